"""Leakage and proxy checks: the columns that, each alone, give away the label or a protected attribute."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from spark_fair.core.binning.bins import value_key
from spark_fair.engine.arrow_columns import texts_of

REVEALING = 0.6
"""A share of variance explained. Agreeing with an even two-way attribute 90% of the time gives 0.64."""

_BINS = 20
_FEWEST_MEMBERS = 20
_SAME_ORDER = 0.95
_FORETOLD = 0.25
"""The share of the rarer outcome that a feature may single out with no mistake before it is suspect."""


def sample_frame(sample: pa.Table, columns: Mapping[str, str]) -> pd.DataFrame:
    """A profile's sample, under the users' names, which `columns` maps to its own."""

    def series(values: pa.ChunkedArray) -> pd.Series:
        is_text = values.type in (pa.string(), pa.large_string())
        return pd.Series(texts_of(values), dtype=object) if is_text else values.to_pandas()

    return pd.DataFrame({name: series(sample[key]) for name, key in columns.items()})


def find_leaks(
    sample: pd.DataFrame,
    features: Sequence[str],
    categorical: Sequence[str],
    numeric: Mapping[str, list[str]],
    labels: pd.Series,
    champion: str | None,
) -> Iterator[tuple[str, str]]:
    """Each such feature, and what it reveals of an attribute, or of the `labels` unless it is a champion."""
    if sample.empty:
        return
    targets = {name: _indicators(sample[name]) for name in categorical}
    targets |= {name: sample[columns].to_numpy(float) for name, columns in numeric.items()}
    for name in features:
        cells = cells_of(sample[name] if sample[name].dtype.kind == "f" else _respelt(sample[name]))
        for attribute, target in targets.items():
            if (share := explained_share(cells, target)) >= REVEALING:
                yield name, f"'{attribute}': alone, it explains {share:.0%} of its variance, or of a group's"
        if name != champion and (evidence := _foretelling(cells, labels)):
            yield name, f"the label, and may be recorded after it: alone, it {evidence}"


def cells_of(feature: pd.Series) -> np.ndarray:
    """Each row's level or quantile, numbered from 0. Missing is one more."""
    if feature.dtype.kind == "f" and feature.nunique() > _BINS:
        feature = (feature.rank(method="min", pct=True) * _BINS).round()
    return pd.factorize(feature, use_na_sentinel=False)[0]


def explained_share(cells: np.ndarray, targets: np.ndarray) -> float:
    """The highest adjusted R² of any column of `targets` on the cells."""
    is_known = np.isfinite(targets).all(axis=1)
    cells, targets = cells[is_known], targets[is_known]
    rows = np.bincount(cells)
    freedom = len(cells) - np.count_nonzero(rows)
    if freedom < _FEWEST_MEMBERS:
        return 0.0
    shares = [0.0]
    for target in targets.T[np.ptp(targets, axis=0) > 0]:
        means = np.bincount(cells, target) / np.maximum(rows, 1)
        shares.append(1 - ((target - means[cells]) ** 2).sum() / freedom / target.var(ddof=1))
    return float(max(shares))


def _foretelling(cells: np.ndarray, values: pd.Series) -> str:
    # One fair feature may explain much of an amount, but hardly the order of all of it, or who had a claim.
    if values.nunique() > 2:
        share = explained_share(cells, values.rank().to_numpy(float)[:, None])
        if share >= _SAME_ORDER:
            return f"explains {share:.0%} of the variance of the label's ranks"
    labels = (values != 0).to_numpy(float)
    if (share := explained_share(cells, labels[:, None])) >= REVEALING:
        return f"explains {share:.0%} of the label's variance"
    # A recovery or a late fee marks only some of the defaults, but nothing else.
    is_rarer = labels == float(labels.mean() < 0.5)
    rows, rarer = np.bincount(cells), np.bincount(cells, is_rarer)
    foretold = rarer[(rarer == rows) & (rows >= _FEWEST_MEMBERS)].sum() / max(is_rarer.sum(), 1)
    return f"singles out {foretold:.0%} of the rarer outcome with no mistake" if foretold >= _FORETOLD else ""


def _respelt(texts: pd.Series) -> pd.Series:
    return texts.map({text: value_key(text) for text in texts.dropna().unique()})


def _indicators(groups: pd.Series) -> np.ndarray:
    """NaN where the group is unknown."""
    indicators = pd.get_dummies(_respelt(groups), dtype=float)
    indicators = indicators.loc[:, indicators.sum() >= _FEWEST_MEMBERS].to_numpy(float)
    return np.where(groups.isna().to_numpy()[:, None], np.nan, indicators)
