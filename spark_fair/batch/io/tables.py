"""Any sources as one typed table."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from spark_fair.batch.io.addresses import Address
from spark_fair.batch.io.conversion import Converted
from spark_fair.batch.io.csv_table import read_csv
from spark_fair.batch.io.limits import check_width
from spark_fair.batch.io.missing_values import MissingValues
from spark_fair.batch.io.numbers import PERCENT
from spark_fair.batch.io.readings import Reading, ReadRequest, Table
from spark_fair.batch.io.sources import format_of, input_addresses, read_typed
from spark_fair.batch.io.table_parts import as_table, column_kinds, stacked
from spark_fair.batch.io.text_numbers import convert_columns
from spark_fair.batch.runtime import faults
from spark_fair.batch.runtime.causes import refused_as_input
from spark_fair.batch.settings.groups import CsvSettings, InputSettings, named_missing
from spark_fair.engine.columns import quoted


def read_input(
    spark: SparkSession,
    settings: InputSettings,
    request: ReadRequest | None = None,
    sources: Sequence[str] | None = None,
    setting: str = "--input",
) -> Table:
    """The job's `--input`, or other sources that are read like it."""
    return read_table(spark, input_addresses(settings, sources), settings, request or ReadRequest(), setting)


def read_table(
    spark: SparkSession, addresses: list[Address], csv: CsvSettings, request: ReadRequest, setting: str
) -> Table:
    """The rows of all the addresses. All the faults that they have are named together."""
    formats = [(address, format_of(spark, address, setting)) for address in addresses]
    parts: list[tuple[str, Table]] = []
    with faults.gathered():
        if paths := [str(address.path) for address, format in formats if format == "csv"]:
            with refused_as_input(f"{setting} {paths[0]} cannot be read as csv"):
                parts.append((paths[0], read_csv(spark, paths, csv, addresses[0].options, request)))
        for address, format in formats:
            if format != "csv":
                name = address.path or "(the JDBC source)"
                with refused_as_input(f"{setting} {name} cannot be read as {format}"):
                    df = read_typed(spark, address, format)
                    check_width(len(df.columns), f"{setting} {name}")
                    parts.append((name, _typed_table(df, csv, _like_the_first(request, parts))))
    return stacked(parts)


def _like_the_first(request: ReadRequest, parts: list[tuple[str, Table]]) -> ReadRequest:
    """So that 0.135 in one source is not stacked on 13.5% in another."""
    if request.trained or not parts:
        return request
    first = {name: reading for name, reading in parts[0][1].readings.items() if reading.unit}
    return replace(request, trained=first)


def _typed_table(df: DataFrame, settings: CsvSettings, request: ReadRequest) -> Table:
    """A typed source has nulls of its own, so only what the user named, or training met, is missing."""
    named = named_missing(settings.missing_value)
    missing = request.missing_values(named)
    types = {field.name: field.dataType for field in df.schema.fields}

    def missing_in(name: str) -> MissingValues:
        trained = request.training_of(name)
        return request.missing_values([*named, *trained.missing]) if trained and trained.missing else missing

    converted = {
        name: _without_placeholders(name, types[name], Reading(kind, codes=missing.codes), missing_in(name))
        for name, kind in column_kinds(df).items()
        if not request.is_passing(name)
    }
    if surveyed := [name for name in converted if _needs_a_survey(name, types[name], request)]:
        converted |= convert_columns(df, surveyed, request, missing, decimal=settings.decimal)
    written = {name: quoted(name) for name in types}
    return as_table(df, written, converted, request, keeps_written=request.copy is not None)


def _needs_a_survey(name: str, type: T.DataType, request: ReadRequest) -> bool:
    if isinstance(type, T.StringType):
        return request.kind_of(name) in ("integer", "number") and request.needed(name)
    trained = request.training_of(name)
    return (
        isinstance(type, T.NumericType) and bool(trained and trained.unit == PERCENT) and request.needed(name)
    )


def _without_placeholders(name: str, type: T.DataType, reading: Reading, missing: MissingValues) -> Converted:
    value = quoted(name)
    if isinstance(type, T.StringType) and (missing.words or missing.codes):
        text = f"trim({value})"
        return Converted(
            reading, f"IF({missing.is_missing_text(text)}, NULL, {value})", missing.written_code(text)
        )
    if isinstance(type, T.NumericType) and missing.codes:
        is_code = missing.is_code(value, type)
        return Converted(
            reading, f"IF({is_code}, NULL, {value})", f"IF({is_code}, CAST({value} AS STRING), NULL)"
        )
    return Converted(reading, value)
