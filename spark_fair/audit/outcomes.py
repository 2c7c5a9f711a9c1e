"""Telling favorable from unfavorable values of a decision or label column, after aggregation."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from spark_fair.audit.settings import as_list
from spark_fair.engine.columns import group_name
from spark_fair.errors import InvalidInputError


@dataclass(frozen=True)
class Outcomes:
    """The values found in a column, by name."""

    favorable: list[str]
    unfavorable: list[str]

    def code(self, values: pd.Series) -> pd.Series:
        """1 for favorable, 0 for unfavorable and NaN for missing."""
        codes = dict.fromkeys(self.favorable, 1.0) | dict.fromkeys(self.unfavorable, 0.0)
        return values.map(codes).astype(float)


def find_outcomes(values: pd.Series, counts: pd.Series, name: str, favorable: Any, setting: str) -> Outcomes:
    """Split the values of column `name`, refusing what looks like a mistake in the column or the setting."""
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
    return Outcomes(
        favorable=[value for value in rows.index if _meaning(value) in wanted],
        unfavorable=[value for value in rows.index if _meaning(value) not in wanted],
    )


def _meaning(text: str) -> float | str:
    """One value for 1, 1.0, "1" and true, so that a setting matches whatever type the column has."""
    text = text.strip()
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    try:
        return float(text)
    except ValueError:
        return text
