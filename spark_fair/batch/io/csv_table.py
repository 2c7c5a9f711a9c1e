"""CSV files as one typed table. Every row is looked at before a column's type is chosen."""

import functools
import logging
import operator
from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_fair.batch.io import files
from spark_fair.batch.io.csv_cells import read_cells
from spark_fair.batch.io.csv_layout import SAMPLE_BYTES, CsvLayout, detect_layout
from spark_fair.batch.io.numbers import Form, form_of, is_number, plain_number
from spark_fair.batch.io.spelling import name_key
from spark_fair.batch.settings.groups import CsvSettings
from spark_fair.engine.columns import column
from spark_fair.errors import InvalidInputError

log = logging.getLogger(__name__)

ColumnKind = Literal["text", "integer", "number", "id", "passing", "passing text"]
"""What a column is known to hold. An id is an integer if all its values are, and otherwise text.

A passing column is only copied to the output: none of its words stands for a missing value, and it is
numeric only if every value is a plain number.
"""
OTHER_COLUMNS = "*"
"""In a mapping of kinds, stands for every column that it does not name."""

_MIXED = "spark_fair.mixed"
# Spark's reader options that the layout must know of too, and the setting that each stands for.
_LAYOUT_OPTIONS = {"sep": "separator", "delimiter": "separator", "encoding": "encoding", "header": "header"}


def read_csv(
    spark: SparkSession,
    paths: list[str],
    settings: CsvSettings,
    options: dict[str, str],
    kinds: Mapping[str, ColumnKind],
) -> DataFrame:
    """Files may differ in layout and column order, but must have the same columns."""
    settings, options = _move_layout_options(settings, options)
    layouts = _files_by_layout(spark, paths, settings)
    parts: list[tuple[str, DataFrame]] = []
    names: dict[str, str] = {}
    forms: defaultdict[str, Form] = defaultdict(lambda: Form(0))
    for (layout, base), group in layouts.items():
        partitioning = {"basePath": base} if base else {}
        cells = read_cells(
            spark, group, layout, functools.partial(missing_values, settings, kinds), partitioning | options
        )
        selected = []
        for index, (name, form) in enumerate(zip(cells.names, cells.forms, strict=True)):
            if name or form:
                name = names.setdefault(name_key(name or f"_c{index}"), name or f"_c{index}")
                forms[name] |= form
                selected.append(F.col(f"c{index}").alias(name))
        parts.append((group[0], cells.text.select(*selected)))
    text = union(parts)
    known = {name: kind_of(kinds, name) for name in forms}
    numeric = {name: form for name, form in forms.items() if _holds_numbers(form, known.get(name))}
    usual = _usual_decimal(numeric, {layout.separator for layout, _ in layouts})
    typed = []
    for name, form in forms.items():
        value = column(name)
        if name in numeric:
            value = _as_number(
                value, form, known.get(name), settings.decimal or _decimal(text, name, form, usual)
            )
        is_mixed = Form.TEXT in form and form != Form.TEXT and known.get(name) in (None, "integer", "number")
        typed.append(value.alias(name, metadata={_MIXED: True} if is_mixed else {}))
    return text.select(*typed)


def kind_of(kinds: Mapping[str, ColumnKind], name: str) -> ColumnKind | None:
    named = (
        kind for known, kind in kinds.items() if known != OTHER_COLUMNS and name_key(known) == name_key(name)
    )
    return next(named, kinds.get(OTHER_COLUMNS))


def missing_values(settings: CsvSettings, kinds: Mapping[str, ColumnKind], name: str) -> list[str]:
    return [] if kind_of(kinds, name) in ("passing", "passing text") else settings.missing_value


def retyped(selected: DataFrame) -> DataFrame:
    """Columns of numbers and words become numbers, if selecting the rows has left the words out."""
    mixed = [field.name for field in selected.schema.fields if _MIXED in field.metadata]
    if not mixed:
        return selected
    forms = selected.agg(*(F.bit_or(form_of(column(name))) for name in mixed)).collect()[0]
    usable = Form.INTEGER | Form.POINT | Form.EITHER
    return selected.withColumns(
        {
            name: _as_number(column(name), Form(form), None, ".")
            for name, form in zip(mixed, forms, strict=True)
            if form and Form(form) in (usable | Form.AMBIGUOUS if form & Form.POINT else usable)
        }
    )


def union(parts: list[tuple[str, DataFrame]]) -> DataFrame:
    """Stack (source, table) pairs that have the same columns."""
    first, table = parts[0]
    for source, part in parts[1:]:
        odd = {*map(name_key, table.columns)} ^ {*map(name_key, part.columns)}
        if odd:
            raise InvalidInputError(
                f"{source} and {first} do not have the same columns: only one has {', '.join(sorted(odd))}. "
                "Read them in separate runs, or make their columns agree."
            )
    spelling = {name_key(name): name for name in table.columns}
    renamed = (part.toDF(*(spelling[name_key(name)] for name in part.columns)) for _, part in parts[1:])
    return functools.reduce(lambda stacked, part: stacked.unionByName(part), renamed, table)


def _move_layout_options(
    settings: CsvSettings, options: dict[str, str]
) -> tuple[CsvSettings, dict[str, str]]:
    moved = {
        _LAYOUT_OPTIONS[key.lower()]: value
        for key, value in options.items()
        if key.lower() in _LAYOUT_OPTIONS
    }
    own = {name: getattr(settings, name) for name in CsvSettings.model_fields}
    try:
        settings = CsvSettings.model_validate(own | moved)
    except ValueError:
        raise InvalidInputError(
            f"The CSV options {moved} are not valid. See the CSV flags in --help."
        ) from None
    return settings, {key: value for key, value in options.items() if key.lower() not in _LAYOUT_OPTIONS}


def _files_by_layout(
    spark: SparkSession, paths: list[str], settings: CsvSettings
) -> dict[tuple[CsvLayout, str | None], list[str]]:
    """The files that can be read together: by layout, and by the folder above their `name=value` folders."""
    layouts = defaultdict(list)
    found = {file: path for path in paths for file in files.data_files(spark, path)}
    for file, path in found.items():
        is_partitioned = "=" in file and files.locate(spark, path).is_folder()
        sample = files.first_bytes(spark, file, SAMPLE_BYTES)
        if layout := detect_layout(sample, file.removeprefix("file:"), settings):
            layouts[layout, path if is_partitioned else None].append(file)
        else:
            log.info("%s is empty.", file.removeprefix("file:"))
    if not layouts:
        raise InvalidInputError(
            f"{', '.join(paths)} is empty: it has no header and no rows. Check the export."
        )
    return layouts


def _holds_numbers(form: Form, kind: ColumnKind | None) -> bool:
    if kind is None:
        is_code = Form.CODE in form and not form & (Form.POINT | Form.COMMA | Form.AMBIGUOUS)
        return bool(form) and Form.TEXT not in form and not is_code
    if kind == "passing":
        return form in Form.INTEGER or (
            Form.POINT in form and form in Form.INTEGER | Form.POINT | Form.AMBIGUOUS
        )
    return form in (Form(0), Form.INTEGER) if kind == "id" else kind in ("integer", "number")


def _usual_decimal(numeric: dict[str, Form], separators: set[str]) -> str | None:
    """The table's decimal mark, for columns such as 1.234 that do not show their own."""
    shown = functools.reduce(operator.or_, numeric.values(), Form(0)) & (Form.POINT | Form.COMMA)
    if not shown and separators == {","}:
        return "."
    return {Form.POINT: ".", Form.COMMA: ","}.get(shown)


def _decimal(text: DataFrame, name: str, form: Form, usual: str | None) -> str:
    if Form.POINT in form or Form.COMMA in form:
        return "." if Form.POINT in form else ","
    if Form.AMBIGUOUS in form and usual is None:
        example = text.select(column(name)).where(column(name).rlike("[.,]")).head(1)[0][0]
        raise InvalidInputError(
            f"Column '{name}' holds {example}, in which the mark could be a decimal mark or a thousands "
            "separator. Give --decimal . or --decimal ,"
        )
    return usual or "."


def _as_number(text: Column, form: Form, kind: ColumnKind | None, decimal: str) -> Column:
    if form in (Form(0), Form.INTEGER):
        return text.cast("double" if kind == "number" else "long")
    # A column with unreadable cells stays text, so that whoever needs it as numbers can name the cell.
    unreadable = Form.TEXT | (Form.COMMA if decimal == "." else Form.POINT)
    plain = plain_number(text, decimal)
    return (
        F.when(is_number(text, decimal), plain).otherwise(text) if form & unreadable else plain.cast("double")
    )
