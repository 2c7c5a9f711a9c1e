"""The cells of CSV files that share one layout, as trimmed text, and the faults that would misread them."""

import functools
import logging
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.batch.io.csv_layout import CsvLayout, Record
from spark_fair.batch.io.files import literal_path
from spark_fair.batch.io.numbers import Form, form_of
from spark_fair.engine.columns import column
from spark_fair.errors import InvalidInputError

log = logging.getLogger(__name__)

_RAGGED = "ragged"
_JAVA_CHARSETS = {
    "utf-16-le": "UTF-16LE",
    "utf-16-be": "UTF-16BE",
    "utf-32-le": "UTF-32LE",
    "utf-32-be": "UTF-32BE",
    "cp932": "windows-31j",
    "cp949": "x-windows-949",
    "cp950": "x-windows-950",
    "mac-roman": "x-MacRoman",
}
_BLANKS = " \t\r\n\0\u00a0\u3000\ufeff"


@dataclass(frozen=True)
class Cells:
    """`text` has the columns c0, c1, ... in the order of `names`, null where a value is missing."""

    text: DataFrame
    names: list[str]
    forms: list[Form]


def read_cells(
    spark: SparkSession,
    files: list[str],
    layout: CsvLayout,
    missing: Callable[[str], list[str]],
    options: dict[str, str],
) -> Cells:
    """Read the files, and check every row in one scan. `missing` gives a column's words for no value."""
    label = files[0] if len(files) == 1 else f"{files[0]} (or one of {len(files) - 1} files like it)"
    label = label.removeprefix("file:")
    # Only line-by-line reading can split a large file among tasks, so it is tried first.
    whole_file = layout.has_quoted_newline or layout.encoding.startswith(("utf-16", "utf-32"))
    for multi_line in [True] if whole_file else [False, True]:
        text, partitions = _data_rows(spark, files, layout, multi_line, missing, options)
        found = _survey(text, layout)
        if not found.ragged:
            break
    _refuse_faults(found, layout, label, trusts_quotes="multiline" in map(str.lower, options))
    if layout.titles:
        log.info("Skipped %d row(s) above the table in %s.", len(layout.titles), label)
    if not layout.encoding.startswith("utf"):
        log.info("Read %s as %s. If accents look wrong, give --encoding.", label, layout.encoding)
    if found.totals:
        log.warning(
            "%s has a row that starts with 'Total'. It was read as data; remove it if it is a sum.", label
        )
    return Cells(text.drop(_RAGGED), [*layout.names, *partitions], [Form(form or 0) for form in found.forms])


def _data_rows(
    spark: SparkSession,
    files: list[str],
    layout: CsvLayout,
    multi_line: bool,
    missing: Callable[[str], list[str]],
    options: dict[str, str],
) -> tuple[DataFrame, list[str]]:
    """The rows, and the names of the columns that come from partition folders."""
    names = [f"c{index}" for index in range(len(layout.names))]
    raw = (
        spark.read.schema(T.StructType([T.StructField(name, T.StringType()) for name in [*names, _RAGGED]]))
        .options(sep=layout.separator, escape=layout.escape, multiLine=multi_line)
        .options(encoding=_JAVA_CHARSETS.get(layout.encoding, layout.encoding))
        .options(ignoreLeadingWhiteSpace=True, ignoreTrailingWhiteSpace=True)
        .options(**options)
        .options(header=False, mode="PERMISSIVE", columnNameOfCorruptRecord=_RAGGED)
        .csv([literal_path(file) for file in files])
    )
    # Spark cannot skip a file's first rows, so titles and headers are known by their content.
    content = F.btrim(F.translate(F.concat_ws("\x1f", *names), _BLANKS + '"', ""), F.lit("\x1f"))
    skipped = [_content(record[: len(names)]) for record in (*layout.titles, layout.header or (), ())]
    cells = [F.btrim(F.col(name), F.lit(_BLANKS)) for name in names]
    partitions = raw.columns[len(names) + 1 :]
    cells += [column(name).cast("string") for name in partitions]
    text = [
        unless_missing(cell, ["", *missing(name)]).alias(f"c{index}")
        for index, (name, cell) in enumerate(zip([*layout.names, *partitions], cells, strict=True))
    ]
    return raw.where(~content.isin(skipped)).select(*text, _RAGGED), partitions


def _content(record: Record) -> str:
    cells = (cell.translate(dict.fromkeys(map(ord, _BLANKS + '"'))) for cell in record)
    return "\x1f".join(filter(None, cells))


def unless_missing(text: Column, words: list[str]) -> Column:
    return F.when(~F.lower(F.trim(text)).isin([word.lower() for word in words]), text)


def _survey(text: DataFrame, layout: CsvLayout) -> Row:
    cells = [F.col(name) for name in text.columns if name != _RAGGED]
    line = F.concat_ws("\x1f", *cells)
    separator = re.escape(layout.separator)
    # An unclosed quote takes in the rows after it, and leaves no other trace.
    holds_a_row = rf"[\r\n](?:[^\r\n\x1f{separator}]*{separator}){{{max(len(layout.names) - 1, 1)}}}"
    has_gap = functools.reduce(operator.or_, (cell.isNull() for cell in cells))
    return text.agg(
        F.count(_RAGGED).alias("ragged"),
        F.min(F.substring(_RAGGED, 1, 200)).alias("ragged_example"),
        F.count_if(line.contains("\ufffd")).alias("undecodable"),
        F.min(F.when(line.rlike(holds_a_row), F.substring(line, 1, 80))).alias("swallowing"),
        F.count_if(line.rlike(r"(?i)^(grand )?totals?:?\x1f") & has_gap).alias("totals"),
        F.array(*(F.bit_or(form_of(cell)) for cell in cells)).alias("forms"),
    ).collect()[0]


def _refuse_faults(found: Row, layout: CsvLayout, label: str, trusts_quotes: bool) -> None:
    if found.ragged:
        raise InvalidInputError(
            f"{label} has {found.ragged:,} row(s) without exactly {len(layout.names)} fields separated by "
            f"{layout.separator!r}, such as {found.ragged_example.strip()!r}. Mend or remove them, quote "
            "values that hold the separator, or give --separator."
        )
    if found.undecodable:
        raise InvalidInputError(
            f"{label} has {found.undecodable:,} row(s) with characters that are not valid {layout.encoding}. "
            "Give --encoding (often windows-1252), or save the file as UTF-8."
        )
    if found.swallowing and not trusts_quotes:
        start = found.swallowing.replace("\x1f", layout.separator)
        raise InvalidInputError(
            f"{label} seems to have a quote that is never closed: the row starting {start!r} has whole rows "
            "inside one field. Close the quote, or give --input-option multiLine=true if the file is right."
        )
