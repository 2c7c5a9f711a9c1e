"""What every destination does, done plainly for a format that only its connector knows, such as Delta."""

import logging
import re
from collections.abc import Container, Sequence
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.batch.io import locations
from spark_fair.batch.io.notation import DRESSED
from spark_fair.batch.io.outputs import refuse_overlap
from spark_fair.batch.io.sources import Address, read_typed
from spark_fair.batch.names import matching_names, name_key
from spark_fair.batch.runtime.failures import refused_as_input
from spark_fair.engine import sql
from spark_fair.engine.columns import column, quoted
from spark_fair.errors import InvalidInputError
from spark_fair.report.formats import FORMULA_STARTS

SAME_AS_INPUT = "--output is the same table as --input. Write the decisions elsewhere."
log = logging.getLogger(__name__)

# Spark's own formats drop the microseconds.
EXACT_TIMES = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_LIMITED_TEXT = re.compile(r"(?:var)?char\((\d+)\)")


# Spark's defaults escape quotes with a backslash, which no spreadsheet reads, and trim values.
CSV_OPTIONS = {
    "header": "true",
    "escape": '"',
    "ignoreLeadingWhiteSpace": "false",
    "ignoreTrailingWhiteSpace": "false",
}
_GUARD = "'"
_FORMULA = rf"^(?=[\t\r]|\s*[{re.escape(''.join(FORMULA_STARTS))}])(?!{DRESSED}$)"


def flattened(rows: DataFrame, but: Container[str] = ()) -> DataFrame:
    """Lists and structs as text, for columns that can hold neither."""
    return rows.select(*(column(f.name) if f.name in but else _as_text(f).alias(f.name) for f in rows.schema))


def named_as_in(table: str, columns: list[str], rows: DataFrame) -> DataFrame:
    """The rows under the table's own spelling of their names."""
    spelling = {name_key(name): name for name in columns}
    names = [name if name in columns else spelling.get(name_key(name), name) for name in rows.columns]
    if extra := [name for name in names if name not in columns]:
        raise InvalidInputError(
            f"--output {table} has no column {', '.join(map(repr, extra))}, and its definition is never "
            "changed. Add what is missing to it, or write elsewhere."
        )
    if unfilled := [name for name in columns if name not in names]:
        log.info("The rows have no %s, which --output leaves at its default.", ", ".join(unfilled))
    return rows.toDF(*names)


def converted(table: str, types: dict[str, str], rows: DataFrame, *, exactly: bool = False) -> DataFrame:
    """The rows with these SQL types. A value that its column cannot hold is refused before any is written."""
    values, errors = {}, []
    for field in rows.schema:
        if (wanted := types.get(field.name)) and wanted != field.dataType.simpleString():
            values[field.name], is_lost = _conversion(field, wanted, exactly)
            errors.append(F.when(is_lost, F.array(F.lit(field.name), column(field.name).cast("string"))))
    if errors and (found := rows.select(F.coalesce(*errors).alias("error")).dropna().first()):
        name, value = found.error
        raise InvalidInputError(
            f"The column '{name}' of --output {table} is {types[name]}, which cannot hold '{value[:100]}'. "
            "Nothing was written. Mend the value, change the column's type, or write elsewhere."
        )
    return rows.select(*(values.get(name, column(name)).alias(name) for name in rows.columns))


def _conversion(field: T.StructField, wanted: str, exactly: bool) -> tuple[Column, Column]:
    """The converted value, and whether it has lost something. A table may round to its own precision."""
    given, value = column(field.name), f"try_cast({quoted(field.name)} AS {wanted})"
    if limited := _LIMITED_TEXT.fullmatch(wanted):
        return given.cast("string"), F.length(F.rtrim(given.cast("string"))) > int(limited[1])
    if exactly or (isinstance(field.dataType, T.FractionalType) and wanted.endswith("int")):
        return F.expr(value), ~given.eqNullSafe(
            F.expr(f"try_cast({value} AS {field.dataType.simpleString()})")
        )
    return F.expr(value), given.isNotNull() & F.expr(value).isNull()


def _as_text(field: T.StructField) -> Column:
    kind, value = field.dataType, column(field.name)
    if isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.StringType):
        return F.array_join(value, "; ")
    return (
        F.to_json(value, EXACT_TIMES) if isinstance(kind, T.ArrayType | T.MapType | T.StructType) else value
    )


def as_csv_cells(rows: DataFrame) -> DataFrame:
    """No text or name may start a formula, and no number has an exponent. `rows` hold no lists or structs."""
    return rows.selectExpr(
        *(f"{_cell(field)} AS {quoted(re.sub(_FORMULA, _GUARD, field.name))}" for field in rows.schema.fields)
    )


def _cell(field: T.StructField) -> str:
    value = quoted(field.name)
    if isinstance(field.dataType, T.StringType):
        is_harmless = " OR ".join(f"ascii({value}) BETWEEN {ord(a)} AND {ord(z)}" for a, z in ("09", "Az"))
        guarded = f"regexp_replace({value}, {sql.text(_FORMULA)}, {sql.text(_GUARD)})"
        return f"IF({is_harmless}, {value}, {guarded})"
    if isinstance(field.dataType, T.FractionalType):
        text = f"CAST({value} AS STRING)"
        return f"IF(contains({text}, 'E'), {_in_full(text)}, {text})"
    return value


def _in_full(text: str) -> str:
    """The same digits with the point moved: 2.50000005E7 is 25000000.5, and 1.0E-4 is 0.0001."""
    digits = f"trim(TRAILING '0' FROM translate(substring_index({text}, 'E', 1), '-.', ''))"
    whole = f"(int(substring_index({text}, 'E', -1)) + 1)"
    fraction = f"coalesce(nullif(substring({digits}, {whole} + 1), ''), '0')"
    large, small = f"rpad({digits}, {whole}, '0'), '.', {fraction}", f"'0.', repeat('0', -{whole}), {digits}"
    return f"concat(IF(startswith({text}, '-'), '-', ''), IF({whole} > 0, concat({large}), concat({small})))"


class Sink:
    def __init__(self, spark: SparkSession, address: Address, mode: str | None) -> None:
        self.spark, self.address, self.mode = spark, address, mode or "append"
        self.name, self.format = str(address.path or address.option("dbtable")), str(address.format)

    def check(self, inputs: Sequence[Address]) -> None:
        """Refuse now what would fail or do harm after the rows are computed."""
        if self.address in inputs:
            raise InvalidInputError(SAME_AS_INPUT)
        if ":" not in self.name.partition(":/")[0]:  # BigQuery's project:dataset.table is no path
            refuse_overlap(self.spark, [locations.locate(self.spark, self.name)], inputs)

    def check_is_not_read_by(self, rows: DataFrame) -> None:
        """As through a view. Call it before `rows` are cached, since a cache hides their files."""
        earlier = self._earlier() if self.mode == "overwrite" else None
        if earlier is not None and set(earlier.inputFiles()) & set(rows.inputFiles()):
            raise InvalidInputError(SAME_AS_INPUT)

    def exists(self) -> bool:
        return self._earlier() is not None

    def has_room_for(self, name: str) -> bool:
        schema = self._kept_schema()
        return schema is None or bool(matching_names(name, schema.names))

    def write(self, rows: DataFrame) -> None:
        """All the rows are computed before earlier output is touched."""
        # A cache would compute a lost part again, and might then write rows that were never checked.
        held: Any = rows.localCheckpoint(eager=True)
        try:
            with refused_as_input(f"--output {self.name} cannot be written as {self.format}"):
                self._write(held)
        finally:
            held._jdf.queryExecution().analyzed().rdd().unpersist(False)

    def _write(self, rows: DataFrame) -> None:
        rows.write.format(self.format).options(**self.address.options).mode(self.mode).save(self.name)

    def _earlier(self) -> DataFrame | None:
        try:
            return read_typed(self.spark, self.address, self.format)
        except (PySparkException, Py4JJavaError):
            return None

    def _kept_schema(self) -> T.StructType | None:
        """The columns that new rows are limited to. None if they may have any."""
        if (earlier := self._earlier()) is not None:
            return earlier.schema
        # These make a table that is not there. Of any other format, nothing is known.
        return None if self.format in ("delta", "jdbc", "table") else T.StructType()
