"""Finding features that all but reveal a sensitive attribute."""

import logging

import pandas as pd
from pyspark.sql import DataFrame

from spark_fair.batch.dataset.attributes import Attributes
from spark_fair.batch.dataset.feature_columns import Category, Number, level_of, number_of
from spark_fair.engine.columns import column

log = logging.getLogger(__name__)

REVEALING = 0.6
"""A share of variance explained. Agreeing with an even two-way attribute 90% of the time gives 0.64."""

_SAMPLE_ROWS = 10_000
_SAMPLE_CELLS = 1_000_000
_BINS = 20
_FEWEST_MEMBERS = 20


def warn_of_proxies(
    df: DataFrame, rows: int, features: list[Number | Category], attributes: Attributes
) -> None:
    """Look at a bounded sample of `df`, which has `rows` rows and its groups in place."""
    inputs = [(number_of if isinstance(f, Number) else level_of)(df, f.name) for f in features]
    size = min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // len(inputs), 1_000))
    sample = (
        df.sample(fraction=min(size / rows, 1.0), seed=0)
        .select(*inputs, *map(column, attributes.columns))
        .collect()
    )
    table = pd.DataFrame(sample, columns=[*(feature.name for feature in features), *attributes.columns])
    targets = {name: _indicators(table[name]) for name in attributes.categorical}
    targets |= {name: table[shares].astype(float) for name, shares in attributes.probabilities.items()}
    targets |= {name: table[[name]].astype(float) for name in attributes.continuous}
    for feature in features:
        for attribute, target in targets.items():
            share = explained_share(table[feature.name], target)
            if share >= REVEALING:
                log.warning(
                    "The feature '%s' all but reveals '%s': alone, it explains %.0f%% of the variance of the "
                    "attribute or of one of its groups. Consider --exclude %s.",
                    feature.name,
                    attribute,
                    100 * share,
                    feature.name,
                )


def explained_share(feature: pd.Series, targets: pd.DataFrame) -> float:
    """The highest adjusted R² of any target on the feature's levels, or on its quantiles."""
    known = targets.dropna()
    known = known.loc[:, known.nunique() > 1]
    feature = feature[known.index]
    if feature.dtype.kind == "f" and feature.nunique() > _BINS:
        feature = (feature.rank(method="min", pct=True) * _BINS).round()
    cells = pd.Series(pd.factorize(feature)[0], index=known.index)
    freedom = len(known) - cells.nunique()
    if known.empty or freedom < _FEWEST_MEMBERS:
        return 0.0
    within = ((known - known.groupby(cells).transform("mean")) ** 2).sum() / freedom
    return float((1 - within / known.var()).max())


def _indicators(groups: pd.Series) -> pd.DataFrame:
    indicators = pd.get_dummies(groups.dropna(), dtype=float)
    return indicators.loc[:, indicators.sum() >= _FEWEST_MEMBERS]
