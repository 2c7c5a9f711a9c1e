"""Which values of a label or decision column people want."""

import logging
import re
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.batch.io.values import Values
from spark_fair.core.binning.bins import value_key
from spark_fair.engine.columns import group_column
from spark_fair.errors import InvalidInputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcomes:
    """A column's values on each side, in the data's own words."""

    column: str
    favorable: list[str]
    unfavorable: list[str]
    values: Values

    @property
    def favorable_spellings(self) -> list[str]:
        return [spelling for value in self.favorable for spelling in self.values[value]]

    def coded(self, df: DataFrame) -> Column:
        """1 for favorable, 0 for unfavorable, and null for no value."""
        text = group_column(df, self.column, self.column)
        spellings = self.favorable_spellings
        return text.isin(spellings).cast("double") if spellings else F.when(text.isNotNull(), 0.0)


def split_outcomes(
    name: str, values: Values, favorable: list[str], unfavorable: list[str], noun: str
) -> Outcomes:
    """Sort the values of column `name`. `noun` is "label" or "decision", as in the flags."""
    by_key = {value_key(value): value for value in values}
    wanted, unwanted = (list(dict.fromkeys(map(value_key, side))) for side in (favorable, unfavorable))
    if both := set(wanted) & set(unwanted):
        raise InvalidInputError(
            f"'{min(both)}' is both --favorable-{noun} and --unfavorable-{noun}. Keep one."
        )
    if not values:
        raise InvalidInputError(
            f"--{noun} '{name}' has no value in any row. Check the column and the filters."
        )
    found = _listed(values)
    if noun == "label" and len(values) > 2 and all(re.fullmatch(r"[-\d.]+", key) for key in by_key):
        found += " (if it is a count or an amount to predict, train a --regressor)"
    others = [key for key in by_key if key not in wanted]
    if len(others) == len(by_key):
        # A column of nothing but denials is a finding; two values that are both unasked for are a slip.
        if len(by_key) > 1 and not set(others) <= set(unwanted):
            raise InvalidInputError(
                f"--favorable-{noun} is {', '.join(map(repr, favorable))}, but column '{name}' holds "
                f"{found}. Name the value that people want."
            )
        log.warning("No row of '%s' is %s: it holds only %s.", name, " or ".join(map(repr, favorable)), found)
    unexplained = [by_key[key] for key in others if key not in unwanted]
    if unexplained and (len(by_key) > 2 or unwanted):
        raise InvalidInputError(
            f"Column '{name}' holds {len(by_key):,} values: {found}. Name each with --favorable-{noun} or "
            f"--unfavorable-{noun} ('{unexplained[0]}' is neither), or leave rows out with --where."
        )
    return Outcomes(
        column=name,
        favorable=[by_key[key] for key in wanted if key in by_key],
        unfavorable=[by_key[key] for key in unwanted or others if key in by_key],
        values=values,
    )


def _listed(values: Values, most: int = 10) -> str:
    shown = [f"'{value}' ({spellings.total():,} rows)" for value, spellings in list(values.items())[:most]]
    return ", ".join(shown) + (" and more" if len(values) > most else "")
