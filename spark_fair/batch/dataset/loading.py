"""The rows of a job that compares groups: input, restricted attributes, derived columns, selection."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, SparkSession

from spark_fair.batch.dataset.attributes import group_kinds
from spark_fair.batch.dataset.restricted import RestrictedTable
from spark_fair.batch.dataset.selection import add_derived, filters_of, select_rows
from spark_fair.batch.io.inference import convert_text
from spark_fair.batch.io.readings import ColumnKind, Reading, ReadRequest, Table
from spark_fair.batch.io.spelling import name_key
from spark_fair.batch.io.tables import column_kinds, read_input
from spark_fair.batch.settings.groups import AttributeSettings, Settings
from spark_fair.batch.settings.model import TrainingDataSettings
from spark_fair.engine.columns import quoted

_SQL_SETTINGS = {"where", "validation_where", "derive"}
_NAMING_NOTHING_NEEDED = {"exclude", "columns", "missing_value", "not_missing"}


@dataclass(frozen=True)
class Loaded:
    """`rows` are selected and completed. `readings` covers the input's columns that the job needs."""

    table: Table
    rows: DataFrame
    readings: dict[str, Reading]
    restricted: RestrictedTable | None
    request: ReadRequest
    """For other rows that are to be read as these were."""

    @property
    def all_readings(self) -> dict[str, Reading]:
        """With those of the restricted table."""
        return (self.restricted.readings if self.restricted else {}) | self.readings


def load(
    spark: SparkSession,
    settings: AttributeSettings,
    kinds: dict[str, ColumnKind],
    also_needed: Iterable[str] = (),
    codes: bool = False,
) -> Loaded:
    """A text column of any source is read as numbers if `kinds` says so. `codes` is as in a ReadRequest."""
    request = ReadRequest(
        kinds | group_kinds(settings), needed=_needed(settings, [*also_needed, *kinds]), codes=codes
    )
    table = read_input(spark, settings, request)
    restricted = RestrictedTable(table.rows, settings) if settings.sensitive_input else None
    rows = complete(table.rows, restricted, settings)
    selected, readings = select_rows(rows, settings), table.readings
    if filters_of(settings):
        selected, readings = _retyped(selected, readings, settings)
    return Loaded(table, selected, readings, restricted, replace(request, trained=readings))


def complete(df: DataFrame, restricted: RestrictedTable | None, settings: AttributeSettings) -> DataFrame:
    """Add the restricted columns, then the derived ones, which may use them."""
    return add_derived(restricted.join(df) if restricted else df, settings.derive)


def _needed(settings: AttributeSettings, also: list[str]) -> Callable[[str], bool]:
    is_named = named_in(settings, also)
    if not isinstance(settings, TrainingDataSettings) or settings.feature:
        return is_named
    excluded = set(map(name_key, settings.exclude))
    return lambda name: name_key(name) not in excluded or is_named(name)


def _retyped(
    selected: DataFrame, readings: dict[str, Reading], settings: AttributeSettings
) -> tuple[DataFrame, dict[str, Reading]]:
    """Columns of numbers and words become numbers, if selecting the rows has left the words out."""
    kinds = column_kinds(selected)
    mixed = [name for name, reading in readings.items() if reading.why_text]
    # These were known to be numbers, so their good cells are plain already.
    misfitting = [name for name, reading in readings.items() if reading.is_numeric and kinds[name] == "text"]
    marks = {reading.decimal for reading in readings.values() if reading.decimal}
    usual = min(marks) if len(marks) == 1 else None
    plain = convert_text(selected, misfitting, settings.model_copy(update={"decimal": "."}), ReadRequest())
    again = convert_text(selected, mixed, settings, ReadRequest(), usual)
    values = {name: each.value for name, each in (plain | again).items() if each.reading.is_numeric}
    if values:
        selected = selected.selectExpr(
            *(f"{values.get(name, quoted(name))} AS {quoted(name)}" for name in selected.columns)
        )
    return selected, readings | {
        name: replace(each.reading, missing=readings[name].missing) for name, each in again.items()
    }


def named_in(settings: Settings, also: Iterable[str] = ()) -> Callable[[str], bool]:
    """Every setting is searched, so that a new one is never missed."""
    given = settings.model_dump(exclude=_NAMING_NOTHING_NEEDED)
    keys = set(map(name_key, [*also, *_texts(list(given.values()))]))
    sql = "\n".join(_texts([given.get(setting) for setting in _SQL_SETTINGS]))
    in_backticks = (name.replace("``", "`") for name in re.findall("`((?:[^`]|``)+)`", sql))
    keys |= set(map(name_key, [*re.findall(r"\w+", sql), *in_backticks]))
    has_star = bool(re.search(r"[(,]\s*\*", sql))
    return lambda name: has_star or name_key(name) in keys


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([*value, *value.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
