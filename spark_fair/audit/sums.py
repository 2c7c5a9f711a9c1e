"""From cells to additive sums by group, on the driver."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from spark_fair.audit.counting import share_name
from spark_fair.audit.settings import AuditRequest, as_list
from spark_fair.core.binning.bins import reading_order, value_key
from spark_fair.core.fairness.gate import Mean, MeanRatio
from spark_fair.core.fairness.ratios import GroupCounts, GroupRatios
from spark_fair.core.fairness.strata import PAIR_TERMS, StratifiedRatios
from spark_fair.engine.columns import group_name, intersection_name
from spark_fair.errors import InvalidInputError

MAX_AUDIT_GROUPS = 2_000
"""Groups per attribute, or per intersection."""

LABELS = {"all": None, "positive": 1, "negative": 0}


def code_outcomes(cells: pd.DataFrame, key: str, name: str | None, favorable: Any) -> dict[bool, list[str]]:
    """Replace the cells' decision or label by 1, 0 or NaN, and return its favorable and other values.

    Refuses what looks like a mistake in column `name` or in the setting.
    """
    if name is None:
        return {}
    values, counts, setting = cells[key], cells["count"], f"favorable_{key}"
    rows = counts.groupby(values).sum().sort_values(ascending=False, kind="stable")
    wanted = {_meaning(group_name(value)) for value in as_list(favorable)}
    meanings = {_meaning(value) for value in rows.index}
    found = ", ".join(f"'{value}' ({count:,} rows)" for value, count in rows.head(8).items())
    found += " and more" if len(rows) > 8 else ""
    # One value alone may be a column of denials, unless it is not even the same kind of thing.
    same_kind = {type(meaning) for meaning in meanings} <= {type(meaning) for meaning in wanted}
    if not wanted & meanings and (len(meanings) > 1 or not same_kind):
        raise InvalidInputError(
            f"{setting} is {favorable!r}, but column '{name}' holds {found}. Name the value that people want."
        )
    if len(meanings) > 2 and not isinstance(favorable, list | tuple | set):
        raise InvalidInputError(
            f"Column '{name}' must hold two values, but holds {len(meanings):,}: {found}. Filter out the "
            f"other rows, or give {setting} as a list, and every value not in it counts as unfavorable."
        )
    codes = {value: float(_meaning(value) in wanted) for value in rows.index}
    cells[key] = values.map(codes).astype(float)
    return {side: [value for value in codes if codes[value] == side] for side in (True, False)}


def _meaning(text: str) -> float | str:
    """`value_key`, with true as 1 and numbers by value, so that a setting matches a column of any type."""
    key = value_key(text)
    try:
        return float({"true": "1", "false": "0"}.get(key, key))
    except ValueError:
        return key


@dataclass(frozen=True)
class AttributeSums:
    """One attribute: a row of `cell_sums` for each group, indexed by its name."""

    name: str
    sums: pd.DataFrame
    reference: str | None
    pairs: pd.DataFrame | None = None
    """Within strata: its rows of `Strata.pair_sums`."""

    def __post_init__(self) -> None:
        if self.reference is not None and self.reference not in self.sums.index:
            raise InvalidInputError(
                f"The reference group of '{self.name}' is '{self.reference}', which the data does not "
                f"have. Its groups are: {', '.join(self.sums.index[:30])}."
            )

    def judge(self, settings: AuditRequest, among: str = "all") -> GroupRatios:
        """The selection rates of "all" rows, or of "positive" or "negative" ones; or the "scored" rate."""
        names = [f"{among}_{name}" for name in ("count", "weight", "selected", "squares")]
        rows, weight, selected, squares, all_rows = self.sums[[*names, "all_count"]].to_numpy(float).T
        place = (self.name, LABELS.get(among))
        held = [group for attribute, group, label in settings.held_in_training if (attribute, label) == place]
        kind: Any = GroupRatios if self.pairs is None or among != "all" else self._stratified(self.pairs)
        return kind(
            GroupCounts(list(self.sums.index), rows, weight, selected, squares, all_rows),
            min_ratio=settings.min_impact_ratio,
            min_group_size=settings.min_group_size,
            named_reference=self.reference,
            confidence=settings.confidence,
            exclude_below=settings.exclude_below or 0.0,
            held_in_training=held or None,
        )

    def means(self, min_rows: float) -> list[Mean]:
        """Of the score, in each group that is large enough. Its moments must be about 0."""
        sums = self.sums[(self.sums.scored_count >= min_rows) & (self.sums.scored_weight > 0)]
        means = sums.score_sum / sums.scored_weight
        variances = (sums.score_squares / sums.scored_weight - means**2).clip(lower=0)
        errors = np.sqrt(variances * sums.scored_squares) / sums.scored_weight
        return list(map(Mean, sums.index, sums.scored_count, means, errors))

    def mean_ratio(self, min_rows: float) -> MeanRatio | None:
        return MeanRatio.lowest(self.means(min_rows), self.reference)

    def _stratified(self, pairs: pd.DataFrame) -> Callable[..., StratifiedRatios]:
        places = tuple(self.sums.index.get_indexer(pairs[side]) for side in ("group", "other"))
        sums = {term: np.zeros((len(self.sums), len(self.sums))) for term in PAIR_TERMS}
        for term, matrix in sums.items():
            matrix[places] = pairs[term]
        return partial(StratifiedRatios, sums=sums)


def cell_sums(cells: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    """Every sum that a figure needs, for each cell. `decision` and `label` are coded 1, 0 or NaN.

    "Positive" is the favorable label. Sums that begin with a set of rows are weighted, but for its `count`.
    """

    def values(name: str, default: np.ndarray) -> np.ndarray:
        return cells[name].to_numpy(dtype=float, na_value=np.nan) if name in cells else default

    missing = np.full(len(cells), np.nan)
    count = values(prefix + "count", missing)
    weight, squares = values(prefix + "weight", count), values(prefix + "squares", count)
    selected = values("decision", missing) == 1
    label, beats_median = values("label", missing), values("beats_median", missing)
    sums = {
        "count": count,
        "selected": count * selected,
        "score_sum": np.nan_to_num(values(prefix + "score_sum", missing)),
        "score_squares": np.nan_to_num(values(prefix + "score_squares", missing)),
    }
    members = {"all": count >= 0, "positive": label == 1, "negative": label == 0, "scored": beats_median >= 0}
    # As in a fit, a row without weight does not make its group large enough to be held.
    counted = count * (values("has_weight", count) > 0)
    sums |= {"unlabeled": count * np.isnan(label), "unscored": count * np.isnan(beats_median)}
    for name, member in members.items():
        sums[f"{name}_count"] = counted * member
        sums[f"{name}_weight"] = weight * member
        sums[f"{name}_squares"] = squares * member
        sums[f"{name}_selected"] = weight * (member & (beats_median == 1 if name == "scored" else selected))
    return pd.DataFrame(sums, index=cells.index)


def sum_attributes(
    cells: pd.DataFrame, settings: AuditRequest, pairs: pd.DataFrame | None = None
) -> Iterator[AttributeSums]:
    """The sums of each of `settings.attributes`. Rows of unknown group are in none of them."""
    sums, references = cell_sums(cells), settings.reference_groups
    for attribute in settings.attributes:
        reference = references.get(attribute)
        if names := settings.group_probabilities.get(attribute):
            i = list(settings.group_probabilities).index(attribute)
            table = pd.DataFrame([cell_sums(cells, share_name(i, j)).sum() for j in range(len(names))], names)
        else:
            table = _by_category(attribute, sums, cells[settings.categories[attribute]].dropna(), settings)
        if (
            attribute == settings.intersection
            and reference is None
            and references.keys() >= {*settings.crossed}
        ):
            crossed = intersection_name(references[name] for name in settings.crossed)
            reference = crossed if crossed in table.index else None
        yield AttributeSums(
            attribute, table, reference, None if pairs is None else pairs[pairs.attribute == attribute]
        )


def _by_category(
    attribute: str, sums: pd.DataFrame, parts: pd.DataFrame, settings: AuditRequest
) -> pd.DataFrame:
    names = [intersection_name(cell) for cell in parts.to_numpy()]
    table = sums.loc[parts.index].groupby(np.array(names, dtype=object)).sum()
    if len(table) > MAX_AUDIT_GROUPS:
        raise too_many_groups(attribute, f"{len(table):,}", settings)
    present = sorted(
        table.index, key=lambda name: [*map(reading_order, name.split(intersection_name(["", ""])))]
    )
    held = [group for name, group, _ in settings.held_in_training if name == attribute]
    groups = dict.fromkeys([*present, *held, *settings.expected_groups.get(attribute, [])])
    return table.reindex(list(groups), fill_value=0.0)


def too_many_groups(attribute: str, count: str, settings: AuditRequest) -> InvalidInputError:
    is_intersection = attribute == settings.intersection
    fix = "Turn intersectional off" if is_intersection else "Cut it into bands or broader categories"
    return InvalidInputError(
        f"'{attribute}' has {count} groups, and the limit is {MAX_AUDIT_GROUPS:,}. {fix}."
    )
