"""A job's rows: its input, read as given or as in training, its restricted attributes, and its record."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_fair.batch.columns.encodings import Category, Feature
from spark_fair.batch.dataset.attributes import group_kinds
from spark_fair.batch.dataset.selection import add_derived, date_range, filters_of, select_rows
from spark_fair.batch.io.inference import convert_text
from spark_fair.batch.io.readings import (
    ColumnKind,
    Reading,
    ReadRequest,
    Table,
    saved_missing,
    saved_readings,
)
from spark_fair.batch.io.sources import resolve
from spark_fair.batch.io.tables import column_kinds, read_input, read_table
from spark_fair.batch.names import find_column, matching_names, name_key
from spark_fair.batch.runtime import secrets
from spark_fair.batch.settings.groups import (
    MISSING_VALUES,
    AttributeSettings,
    CsvSettings,
    InputSettings,
    Settings,
)
from spark_fair.batch.settings.model import TrainingDataSettings
from spark_fair.engine.columns import column, group_column, quoted
from spark_fair.errors import InvalidInputError, SparkFairError

_SQL_SETTINGS = {"where", "validation_where", "derive"}
_NAMING_NOTHING_NEEDED = {"exclude", "columns", "missing_value", "not_missing"}
log = logging.getLogger(__name__)

MATCHED = "_fair_matched"
_KEY = "_fair_key"
S = TypeVar("S", bound=CsvSettings)
_RECORDED = (
    "input",
    "sheet",
    "where",
    "date_col",
    "derive",
    "sensitive_input",
    "validation",
    "validation_where",
    "id",
)


def id_text(df: DataFrame, name: str) -> Column:
    """An id as text, so that 7 in one table is "7" in another, and "7.0" where pandas met a gap."""
    text = F.trim(group_column(df, find_column(df, name, "--id"), "--id"))
    return F.when(text.contains("."), F.regexp_replace(text, r"^([0-9]+)\.0+$", "$1")).otherwise(text)


class RestrictedTable:
    def __init__(self, df: DataFrame, settings: AttributeSettings) -> None:
        """Read the table that goes with `df`, and refuse it if an id repeats."""
        assert settings.sensitive_input and settings.id
        setting = "--sensitive-input"
        address = resolve(
            settings.sensitive_input,
            settings.sensitive_input_format,
            settings.sensitive_input_option,
            setting,
        )
        # It comes from another system, so what was said of --input's layout does not apply to it.
        csv = CsvSettings(missing_value=settings.missing_value, not_missing=settings.not_missing)
        read = read_table(df.sparkSession, [address], csv, ReadRequest(group_kinds(settings)), setting)
        table, self.readings = read.rows, read.readings
        key = find_column(table, settings.id, f"For {setting}, --id")
        self._id = settings.id
        self.columns = [name for name in table.columns if name != key]
        if shared := [name for name in self.columns if matching_names(name, df.columns)]:
            raise InvalidInputError(
                f"--input and {setting} both have a column '{shared[0]}'. Only --id may be in both; "
                "drop or rename the other."
            )
        self._table = table.select(id_text(table, key).alias(_KEY), *map(column, self.columns)).dropna(
            subset=_KEY
        )
        repeated = (
            self._table.groupBy(_KEY).count().where("count > 1").agg(F.count("*"), F.min(_KEY)).collect()[0]
        )
        if repeated[0]:
            raise InvalidInputError(
                f"{setting} has {repeated[0]:,} duplicated id(s) in '{key}', such as '{repeated[1]}'. "
                "A join would count those people twice. Keep one row for each id."
            )

    def join(self, df: DataFrame) -> DataFrame:
        """Every row of `df`, with the restricted columns and MATCHED, which are null where no id matches."""
        keyed = df.withColumn(_KEY, id_text(df, self._id))
        return keyed.join(self._table.withColumn(MATCHED, F.lit(True)), _KEY, "left").drop(_KEY)


def count_unmatched(df: DataFrame) -> int:
    """Report the joined rows whose id the restricted table lacks."""
    rows, matched = df.agg(F.count("*"), F.count(MATCHED)).collect()[0]
    if rows and not matched:
        raise InvalidInputError(
            f"None of the {rows:,} rows has an id that --sensitive-input has. Check that --id is written "
            "alike in both, leading zeros included."
        )
    if matched < rows:
        log.warning(
            "%s of %s rows have an unmatched id: --sensitive-input has no row for it. Their groups are "
            "unknown.",
            f"{rows - matched:,}",
            f"{rows:,}",
        )
    return rows - matched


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
    with_strays = [name for name, reading in readings.items() if reading.is_numeric and kinds[name] == "text"]
    marks = {reading.decimal for reading in readings.values() if reading.decimal}
    usual = min(marks) if len(marks) == 1 else None
    plain = convert_text(selected, with_strays, settings.model_copy(update={"decimal": "."}), ReadRequest())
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


def with_trainings_missing(settings: S, manifest: dict[str, Any]) -> S:
    """A placeholder such as -999 must not become a number just because tonight's flags omit it."""
    return settings.model_copy(update=saved_missing(manifest, settings))


def trained_readings(manifest: dict[str, Any], features: Sequence[Feature]) -> dict[str, Reading]:
    """A word such as NA that the model learnt as a level stays one, in any format."""
    readings = saved_readings(manifest)
    for feature in features:
        if isinstance(feature, Category) and (reading := readings.get(feature.name)):
            levels = {*reading.kept_words, *map(str.lower, feature.slot_of_spelling)}
            kept = [word for word in map(str.lower, MISSING_VALUES) if word in levels]
            readings[feature.name] = replace(reading, kept_words=kept)
    return readings


def provenance(settings: AttributeSettings, account: dict[str, Any]) -> dict[str, Any]:
    given = settings.model_dump(mode="json")
    first, last = date_range(settings)
    facts = {name: given[name] for name in _RECORDED if given.get(name)}
    facts |= {
        key: value for key, value in settings.input_option.items() if key.lower() in ("dbtable", "query")
    }
    if last:
        facts["dates"] = f"{first} to {last}" if first else f"up to {last}"
    return secrets.masked(facts) | {"input_rows": account}


def account_for(
    table: Table, settings: InputSettings, used: int, left_out: Mapping[str, int] | None = None
) -> dict[str, Any]:
    """`left_out` has the selected rows that were not used, by words that complete "rows ...".

    A database applies the filters itself, so the rows that they remove there are never read.
    """
    selected, total = used + sum((left_out or {}).values()), table.count
    if total is None:
        total = table.rows.count() if filters_of(settings) and table.rows.inputFiles() else selected
    if total != selected and not filters_of(settings):
        raise SparkFairError(
            f"--input had {total:,} rows, and then {selected:,}. Run again once it is still."
        )
    reasons = {str(why): rows for why, rows in (table.left_out + Counter(left_out)).items()}
    read, filtered = total + table.left_out.total(), total - selected
    parts = [f"{used:,} used", *[f"{filtered:,} filtered"] * bool(filters_of(settings))]
    parts += [f"{rows:,} {why} left out" for why, rows in reasons.items()]
    log.info("Read %s rows: %s.", f"{read:,}", "; ".join(parts))
    return {
        "read": read,
        "used": used,
        "filtered": filtered,
        "left_out": sum(reasons.values()),
        "why": reasons,
    }
