"""Which rows are held out. A split by hash puts each row on the same side every night."""

import logging

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.batch.dataset.loading import Loaded, complete, id_text
from spark_fair.batch.dataset.outcomes import Outcomes
from spark_fair.batch.dataset.selection import condition
from spark_fair.batch.io.readings import is_hidden
from spark_fair.batch.io.tables import read_input, require_same_kinds
from spark_fair.batch.names import find_column, matching_names, name_key
from spark_fair.batch.runtime import failures
from spark_fair.batch.settings.model import TrainingDataSettings
from spark_fair.engine.columns import quoted

log = logging.getLogger(__name__)

HELD_OUT = "_fair_held_out"
_BUCKETS = 1_000_000


def is_hashed(settings: TrainingDataSettings) -> bool:
    return not (settings.validation or settings.validation_where)


def with_hold_out(
    loaded: Loaded, settings: TrainingDataSettings, *, content: list[str], used: list[str], extra: list[str]
) -> DataFrame:
    """The `used` columns, those of `extra` that every source has, and HELD_OUT."""
    df = loaded.rows
    if is_hashed(settings):
        held_out = hashed_hold_out(df, settings.validation_fraction, settings.id, content)
    elif settings.validation_where:
        held_out = condition(df, settings.validation_where, "--validation-where")
    else:
        held_out = F.lit(False)
    rows = df.select("*", held_out.alias(HELD_OUT)).selectExpr(*map(quoted, [*used, *extra, HELD_OUT]))
    if not settings.validation:
        return rows
    other = read_input(df.sparkSession, settings, loaded.request, settings.validation, "--validation").rows
    other = complete(other, loaded.restricted, settings)
    names = {name: find_column(other, name, "For --validation, --input") for name in used}
    names |= {name: match for name in extra for match in matching_names(name, other.columns)}
    absent = [f"NULL AS {quoted(name)}" for name in extra if name not in names and is_hidden(name)]
    renamed = (f"{quoted(match)} AS {quoted(name)}" for name, match in names.items())
    other = other.selectExpr(*renamed, f"true AS {HELD_OUT}")
    require_same_kinds(rows, other, "--input and --validation")
    other = other.selectExpr("*", *absent)
    return rows.selectExpr(*map(quoted, other.columns)).union(other)


def hashed_hold_out(df: DataFrame, fraction: float, id_name: str | None, content: list[str]) -> Column:
    """True for about `fraction` of the ids, or, where there is no id, of the distinct rows of `content`.

    Changing this hash would move rows that a model in service has trained on into its own test.
    """
    types = {field.name: field.dataType for field in df.schema.fields}
    cells = (f"coalesce({_canonical(name, types[name])}, '')" for name in sorted(set(content), key=name_key))
    key = F.expr(f"concat_ws({', '.join(['chr(31)', *cells])})")
    if id_name:
        key = F.coalesce(id_text(df, id_name), key)
    return F.pmod(F.xxhash64(key), F.lit(_BUCKETS)) < round(fraction * _BUCKETS)


def _canonical(name: str, kind: T.DataType) -> str:
    """The same for 12 and 12.0, so that a column's type may change with the night's values."""
    if isinstance(kind, T.NumericType):
        return f"string(double({quoted(name)}))"
    text = f"lower(trim(string({quoted(name)})))"
    return f"if(contains(string({quoted(name)}), '.'), regexp_replace({text}, '[.]$', ''), {text})"


def check_sides(
    settings: TrainingDataSettings, outcomes: Outcomes | None, *, train: int, favorable: int, held_out: int
) -> None:
    if not train or not held_out:
        split = "--validation" if settings.validation else "--validation-where"
        fix = "Give more rows, or --id" if is_hashed(settings) else f"Check {split}, --where and the dates"
        failures.report(
            f"There are {train:,} rows to train on and {held_out:,} held out, but both are needed. {fix}."
        )
        return
    if outcomes and favorable in (0, train):
        side = outcomes.favorable if favorable else outcomes.unfavorable
        failures.report(
            f"All {train:,} training rows have the label {' or '.join(map(repr, side))} in "
            f"'{outcomes.column}'. A model needs both outcomes to learn from. Check the input, the filters "
            "and --favorable-label."
        )
    share, asked = held_out / (train + held_out), settings.validation_fraction
    if is_hashed(settings) and abs(share - asked) > max(asked / 4, 4 * (asked / (train + held_out)) ** 0.5):
        log.warning(
            "%.0f%% of the rows are held out, not %.0f%%: rows that hash alike go to the same side. "
            "Give an --id that tells them apart.",
            100 * share,
            100 * asked,
        )
