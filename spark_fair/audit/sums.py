"""From cells to additive sums by group, on the driver."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from spark_fair.audit.counting import auc_key, share_name
from spark_fair.audit.settings import AuditRequest
from spark_fair.engine.columns import crossed_name
from spark_fair.errors import InvalidInputError

MAX_AUDIT_GROUPS = 2_000
"""Groups per attribute, or per crossing."""

_LEADING_NUMBER = re.compile(r"(under )?(-?\d+(?:\.\d+)?)(?: |$)")


@dataclass(frozen=True)
class AttributeSums:
    """One attribute: a row of `cell_sums` for each group, indexed by its name."""

    attribute: str
    sums: pd.DataFrame
    auc_keys: list[str]
    reference: str | None


def cell_sums(cells: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    """Every sum that a figure needs, for each cell. `decision` and `label` are coded 1, 0 or NaN.

    "Positive" is the favorable label. All are sums of weights but `selected` and those that end in `count`.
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
        "weight": weight,
        "squares": squares,
        "selected_weight": weight * selected,
        "correct": weight * (label == selected),
        "beats_median": weight * (beats_median == 1),
        "score_sum": np.nan_to_num(values(prefix + "score_sum", missing)),
        "score_squares": np.nan_to_num(values(prefix + "score_squares", missing)),
    }
    for name, member in (("positive", label == 1), ("negative", label == 0), ("scored", beats_median >= 0)):
        sums[f"{name}_count"] = count * member
        sums[f"{name}_weight"] = weight * member
        sums[f"{name}_squares"] = squares * member
        sums[f"{name}_selected"] = weight * (member & selected)
    return pd.DataFrame(sums, index=cells.index)


def sum_attributes(cells: pd.DataFrame, settings: AuditRequest) -> Iterator[AttributeSums]:
    """A tally for each of `settings.attributes`. Rows of unknown group are in none of its sums."""
    sums = cell_sums(cells)
    groups = [cells[f"group{i}"] for i in range(len(settings.sensitive))]
    for attribute, group in zip(settings.sensitive, groups, strict=True):
        yield _by_category(attribute, sums, [group], settings)
    for i, (attribute, names) in enumerate(settings.group_probabilities.items()):
        table = pd.DataFrame(
            [cell_sums(cells, share_name(i, j)).sum() for j in range(len(names))], index=names
        )
        keys = [auc_key(attribute, name) for name in names]
        yield AttributeSums(attribute, table, keys, settings.reference_groups.get(attribute))
    if settings.crossing:
        yield _by_category(settings.crossing, sums, groups, settings)


def _by_category(
    attribute: str, sums: pd.DataFrame, groups: list[pd.Series], settings: AuditRequest
) -> AttributeSums:
    table = sums.groupby(groups).sum()
    if len(table) > MAX_AUDIT_GROUPS:
        fix = "Cut it into bands or broader categories" if len(groups) == 1 else "Turn intersectional off"
        raise InvalidInputError(
            f"'{attribute}' has {len(table):,} groups, and the limit is {MAX_AUDIT_GROUPS:,}. {fix}."
        )
    parts = [key if isinstance(key, tuple) else (key,) for key in table.index]
    order = sorted(range(len(parts)), key=lambda i: [_reading_order(part) for part in parts[i]])
    names = [crossed_name(parts[i]) for i in order]
    keys = [auc_key(attribute, *parts[i]) for i in order]
    absent = [name for name in settings.expected_groups.get(attribute, []) if name not in names]
    values = np.vstack([table.to_numpy()[order], np.zeros((len(absent), sums.shape[1]))])

    reference = settings.reference_groups.get(attribute)
    if reference is None and all(name in settings.reference_groups for name in settings.sensitive):
        crossed = crossed_name(settings.reference_groups[name] for name in settings.sensitive)
        reference = crossed if crossed in names else None
    table = pd.DataFrame(values, index=names + absent, columns=sums.columns)
    return AttributeSums(attribute, table, keys + [""] * len(absent), reference)


def _reading_order(name: str) -> tuple[float, bool, str, str]:
    """Numbers and bands by size, then words by alphabet."""
    match = _LEADING_NUMBER.match(name)
    return (float(match[2]) if match else math.inf, not (match and match[1]), name.casefold(), name)
