"""Telling favorable from unfavorable values of a decision or label column, after aggregation."""

from typing import Any

import pandas as pd

from spark_fair.audit.settings import as_list
from spark_fair.core.binning.spelling import value_key
from spark_fair.engine.columns import group_name
from spark_fair.errors import InvalidInputError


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
