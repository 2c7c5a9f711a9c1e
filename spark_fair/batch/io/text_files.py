"""CSV files, workbooks and archives as one table of text. Every row is looked at, and counted by its kind."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_fair.batch.io import locations, packed
from spark_fair.batch.io.cell_shapes import profile_cells
from spark_fair.batch.io.inference import example
from spark_fair.batch.io.layout import (
    BETWEEN,
    RAGGED,
    SAMPLE_BYTES,
    Dialect,
    Layout,
    Record,
    RowKind,
    dialect_of,
    layout_of,
    line_of,
    row_tests,
)
from spark_fair.batch.io.readings import MissingValues, ReadRequest
from spark_fair.batch.names import check_name, name_key
from spark_fair.batch.runtime import failures
from spark_fair.batch.runtime.session import from_pandas
from spark_fair.batch.settings.groups import CsvSettings
from spark_fair.engine.columns import quoted
from spark_fair.errors import InvalidInputError

log = logging.getLogger(__name__)

_FEWEST_LINES = 12
_JAVA_CHARSETS = {"cp932": "windows-31j", "cp949": "x-windows-949", "mac-roman": "x-MacRoman"}
_FIXES = {
    RowKind.RAGGED: "The table has {width} fields separated by {separator!r}. Mend or remove those rows, "
    "quote values that hold the separator, or give --separator.",
    RowKind.UNDECODABLE: "It was read as {encoding}. Give --encoding, or save the file as UTF-8.",
    RowKind.UNCLOSED: "Close the quote, or give --input-option multiLine=true if the file is right.",
    RowKind.OVERLONG: "Shorten the cell, or close its quote.",
}


@dataclass(frozen=True)
class Batch:
    """Files that are read together. `base` is the folder above their `name=value` folders."""

    dialect: Dialect
    layout: Layout
    base: str | None
    files: list[str] = field(compare=False)
    records: list[Record] | None = field(compare=False)
    """Of one file that Spark cannot read itself."""
    is_sheet: bool


@dataclass(frozen=True)
class Text:
    """`shapes` has the columns that were profiled, and `kinds` every row but the files' headers."""

    rows: DataFrame
    shapes: dict[str, Counter[str]]
    kinds: Counter[RowKind]


def batches_of(spark: SparkSession, paths: list[str], settings: CsvSettings) -> list[Batch]:
    batches: dict[object, Batch] = {}
    found = {file: path for path in paths for file in locations.data_files(spark, path)}
    for file, path in found.items():
        dialect, records, sample = _opened(spark, file, settings)
        layout = layout_of(sample, locations.shown(file), settings)
        if layout is None:
            log.info("%s is empty.", locations.shown(file))
            continue
        base = path if "=" in file and locations.locate(spark, path).is_folder() else None
        batch = Batch(dialect or Dialect(), layout, base, [], records, is_sheet=not dialect)
        batches.setdefault(file if records else batch, batch).files.append(file)
    if not batches:
        raise InvalidInputError(
            f"{', '.join(paths)} is empty: it has no header and no rows. Check the export."
        )
    return list(batches.values())


def _opened(
    spark: SparkSession, file: str, settings: CsvSettings
) -> tuple[Dialect | None, list[Record] | None, list[Record]]:
    """Its dialect, unless it is a sheet; all its rows, if the driver must read them; and its first rows."""
    name = locations.shown(file)

    def whole() -> bytes:
        packed.check_size(locations.size_of(spark, file), name)
        packed.check_size(len(content := locations.first_bytes(spark, file, packed.MAX_BYTES + 1)), name)
        return content

    for size in (SAMPLE_BYTES, 8 * SAMPLE_BYTES, 64 * SAMPLE_BYTES):  # more, if the lines are long
        sample = locations.first_bytes(spark, file, size)
        is_packed = sample.startswith(packed.ZIP_SIGNATURE)
        if is_packed or len(sample) < size or max(map(sample.count, b"\r\n")) >= _FEWEST_LINES:
            break
    content = packed.unpacked(whole(), name, settings) if is_packed else sample
    if isinstance(content, list):
        return None, content, content
    dialect = dialect_of(content[:SAMPLE_BYTES], name, settings)
    if is_packed or dialect.is_aligned:
        records = list(dialect.records(content if is_packed else whole()))
        return dialect, records, records
    first = list(dialect.records(sample))
    return dialect, None, first[:-1] if len(sample) == size and first[1:] else first  # the last is cut short


def read_batch(
    spark: SparkSession, batch: Batch, options: dict[str, str], missing: MissingValues, request: ReadRequest
) -> Text:
    """A file with nothing but a table in it takes one scan."""
    layout, dialect, width = batch.layout, batch.dialect, len(batch.layout.names)
    source = locations.shown(batch.files[0]) + f" (or one of {len(batch.files) - 1} like it)" * (
        len(batch.files) > 1
    )
    tests = row_tests(layout, dialect.separator, "line")
    if batch.is_sheet or "multiline" in map(str.lower, options):
        del tests[RowKind.UNCLOSED]
    # Only line-by-line reading can split a large file among tasks, so it is tried first.
    multi_line = layout.has_quoted_newline or dialect.encoding.startswith(("utf-16", "utf-32"))
    while True:
        raw = _cells(spark, batch, options, multi_line)
        names = [*layout.names, *raw.columns[width + 1 :]]
        folders = (f"string({quoted(name)}) AS c{at}" for at, name in enumerate(names[width:], width))
        raw = raw.selectExpr(*raw.columns[: width + 1], *folders)
        cases = " ".join(f"WHEN {test} THEN '{kind.name}'" for kind, test in tests.items())
        judged = raw.selectExpr("*", f"{line_of(range(width))} AS line", "input_file_name() AS file")
        judged = judged.selectExpr("*", f"CASE {cases} ELSE 'DATA' END AS kind")
        chosen = [
            at for at, name in enumerate(names) if not name or request.needed(name) or request.copy == "typed"
        ]
        label = "concat(kind, ' ', file)"
        cells = (
            f"IF(kind = 'DATA', array({', '.join([label, *(f'c{at}' for at in chosen)])}), array({label}))"
        )
        shapes, labels = profile_cells(judged, cells, missing)
        kinds: Counter[RowKind] = Counter()
        for text, (count, _, _) in labels.items():
            kinds[RowKind[text.partition(" ")[0]]] += count
        if kinds[RowKind.RAGGED] and not (multi_line or batch.records):
            multi_line = True
        elif 0 not in layout.numeric and any(_footers_above_data(labels)):
            log.warning("%s has rows like totals or notes among its data, so all were read as data.", source)
            del tests[RowKind.FOOTER]
        else:
            break
    for kind in filter(kinds.get, _FIXES):
        row = example(judged, f"IF(kind = '{kind.name}', left(coalesce({RAGGED}, line), 120), NULL)")
        fix = _FIXES[kind].format(width=width, separator=dialect.separator, encoding=dialect.encoding)
        row = row.replace(BETWEEN, dialect.separator).strip()
        failures.report(f"{source} has {kinds[kind]:,} row(s) {kind}, such as {row!r}. {fix}")
    if not dialect.encoding.startswith("utf"):
        log.info("Read %s as %s. If accents look wrong, give --encoding.", source, dialect.encoding)
    found = [
        test
        for kind, test in row_tests(layout, dialect.separator, line_of(range(width))).items()
        if kinds[kind]
    ]
    rows = raw.where(f"NOT coalesce({' OR '.join(found)}, false)") if found else raw
    kinds[RowKind.HEADING] -= len(batch.files) * bool(layout.header)
    if kinds[RowKind.HEADING] < 0:
        failures.report(
            f"The header of {source} cannot be told from its rows. Check its quotes and --encoding."
        )
    profiled = {at: shapes[place] for place, at in enumerate(chosen, 1)}
    columns = dict(_named(names, profiled, source, request))
    return Text(
        rows.selectExpr(*(f"c{at} AS {quoted(name)}" for name, at in columns.items())),
        {name: profiled[at] for name, at in columns.items() if at in profiled},
        kinds,
    )


def _cells(spark: SparkSession, batch: Batch, options: dict[str, str], multi_line: bool) -> DataFrame:
    """The text columns c0, c1, ..., then RAGGED, then those of `name=value` folders."""
    dialect, width = batch.dialect, len(batch.layout.names)
    schema = ", ".join(f"{name} string" for name in [*(f"c{at}" for at in range(width)), RAGGED])
    if batch.records:
        rows = (
            [cell or None for cell in (row + ("",) * width)[:width]]
            + [None if len(row) == width else dialect.separator.join(row)]
            for row in batch.records
        )
        return from_pandas(spark, pd.DataFrame(rows, dtype=object), schema)
    encoding = _JAVA_CHARSETS.get(
        dialect.encoding, dialect.encoding.replace("-le", "le").replace("-be", "be")
    )
    return (
        spark.read.schema(schema)
        .options(sep=dialect.separator, escape=dialect.escape, multiLine=multi_line, encoding=encoding)
        .options(ignoreLeadingWhiteSpace=True, ignoreTrailingWhiteSpace=True)
        .options(**({"basePath": batch.base} if batch.base else {}) | options)
        .options(header=False, mode="PERMISSIVE", columnNameOfCorruptRecord=RAGGED)
        .csv([locations.literal_path(file) for file in batch.files])
    )


def _footers_above_data(labels: dict[str, tuple[int, int, int]]) -> Iterator[bool]:
    """There "Total" may be a level, as in total and partial loss."""
    for label, (_, first, _) in labels.items():
        kind, _, file = label.partition(" ")
        yield kind == RowKind.FOOTER.name and first < labels.get(f"{RowKind.DATA.name} {file}", (0, 0, 0))[2]


def _named(
    names: list[str], shapes: dict[int, Counter[str]], source: str, request: ReadRequest
) -> Iterator[tuple[str, int]]:
    """Leaves out a column with no name and no values, and one whose name is taken unless it is copied."""
    seen: Counter[str] = Counter()
    for index, written in enumerate(names):
        if not written and not any(map(str.strip, shapes[index])):
            continue
        name = check_name(written or f"_c{index}")
        seen[name_key(name)] += 1
        if (count := seen[name_key(name)]) == 1:
            yield name, index
        elif request.needed(name):
            failures.report(
                f"{source} has more than one column named '{name}', which the job needs. Rename one, or name "
                "them all with --columns and --header."
            )
        elif request.copy:
            yield f"{name} ({count})", index
