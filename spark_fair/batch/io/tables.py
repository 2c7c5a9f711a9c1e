"""Any sources as one typed table."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from spark_fair.batch.io import inference, locations
from spark_fair.batch.io.cell_shapes import CellShapes
from spark_fair.batch.io.inference import Converted, Inference
from spark_fair.batch.io.layout import RowKind, check_width
from spark_fair.batch.io.readings import (
    PlainKind,
    Reading,
    ReadRequest,
    Table,
    code_column,
    is_hidden,
    missing_words,
)
from spark_fair.batch.io.sources import Address, format_of, input_addresses, read_typed
from spark_fair.batch.io.text_files import batches_of, read_batch
from spark_fair.batch.names import check_name, name_key
from spark_fair.batch.runtime import failures
from spark_fair.batch.runtime.failures import refused_as_input
from spark_fair.batch.settings.groups import MISSING_VALUES, CsvSettings, InputSettings
from spark_fair.engine.columns import HIDDEN, quoted
from spark_fair.errors import InvalidInputError

_COPY = f"{HIDDEN}copy_"
# Reader's options that stand for a setting. They are the way to describe --sensitive-input.
_SETTING_OF_OPTION = {"sep": "separator", "delimiter": "separator"} | {
    name: name for name in ("encoding", "header", "sheet")
}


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
    """The rows of all the addresses. All the errors that they have are named together."""
    formats = [(address, format_of(spark, address, setting)) for address in addresses]
    parts: list[tuple[str, Table]] = []
    with failures.gathered():
        if paths := [str(address.path) for address, format in formats if format == "csv"]:
            with refused_as_input(f"{setting} {paths[0]} cannot be read as csv"):
                parts.append((paths[0], _text_table(spark, paths, csv, addresses[0].options, request)))
        for address, format in formats:
            if format != "csv":
                name = address.path or "(the JDBC source)"
                if parts and not request.trained:  # or 0.135 in one source would be stacked on 13.5%
                    request = replace(
                        request, trained={n: r for n, r in parts[0][1].readings.items() if r.unit}
                    )
                with refused_as_input(f"{setting} {name} cannot be read as {format}"):
                    df = read_typed(spark, address, format)
                    check_width(len(df.columns), f"{setting} {name}")
                    parts.append((name, _typed_table(df, csv, request)))
    first = parts[0][1]
    if len(parts) == 1:
        return first
    # Their columns are copied as read, since the sources may not write them alike.
    rows = _stacked(
        [(name, part.rows.drop(*(_COPY + each for each in part.rows.columns))) for name, part in parts]
    )
    return replace(first, rows=rows, copied=list(map(quoted, column_kinds(rows))), count=None)


def _text_table(
    spark: SparkSession,
    paths: list[str],
    settings: CsvSettings,
    options: dict[str, str],
    request: ReadRequest,
) -> Table:
    """Files may differ in layout and column order, but must have the same columns."""
    moved = {name: value for key, value in options.items() if (name := _SETTING_OF_OPTION.get(key.lower()))}
    options = {key: value for key, value in options.items() if key.lower() not in _SETTING_OF_OPTION}
    try:
        settings = CsvSettings.model_validate(
            settings.model_dump(include=set(CsvSettings.model_fields)) | moved
        )
    except ValueError:
        raise InvalidInputError(f"The options {moved} are not valid. See the CSV flags in --help.") from None
    missing = request.missing_values(MISSING_VALUES + settings.missing_value)
    batches = batches_of(spark, paths, settings)
    if any(batch.is_sheet for batch in batches):  # its numbers have this mark, whatever its text has
        settings = settings.model_copy(update={"decimal": settings.decimal or "."})
    texts = [read_batch(spark, batch, options, missing, request) for batch in batches]
    rows = _stacked(
        [(locations.shown(batch.files[0]), text.rows) for batch, text in zip(batches, texts, strict=True)]
    )
    shapes = [{name_key(name): counted for name, counted in text.shapes.items()} for text in texts]
    profiles = {
        name: CellShapes(sum((each.get(name_key(name), Counter()) for each in shapes), Counter()))
        for name in texts[0].shapes
    }
    needed = {name: cells for name, cells in profiles.items() if request.needed(name)}
    # A column that the job does not need still shows in which locale the file was saved.
    shown = {
        name: max(marks)
        for batch in batches
        for index, name in enumerate(batch.layout.names)
        if (marks := batch.layout.numeric.get(index)) and name not in needed
    } | inference.marks_shown(needed)
    shown = {name: mark for name, mark in shown.items() if request.kind_of(name) not in ("text", "id")}
    usual = "." if all(batch.dialect.separator == "," for batch in batches) else None
    types = Inference(rows, settings, request, missing, shown, usual)
    converted = {name: types.convert(name, cells) for name, cells in needed.items()}
    copies = {
        name: converted[name].value
        if request.training_of(name) and name in converted
        else inference.copied(name, cells)
        for name, cells in profiles.items()
        if request.copy == "typed"
        if request.kind_of(name) != "text" or name in converted
    }
    kinds = sum((text.kinds for text in texts), Counter())
    count = kinds.pop(RowKind.DATA, 0)
    return replace(_as_table(rows, converted, request, copies), count=count, left_out=Counter(kinds))


def _typed_table(df: DataFrame, settings: CsvSettings, request: ReadRequest) -> Table:
    """A typed source has nulls of its own, so the usual words are missing only in a model's inputs."""
    types = {check_name(field.name): field.dataType for field in df.schema.fields}
    converted, amounts = {}, []
    for name, kind in column_kinds(df).items():
        if not request.needed(name):
            continue
        trained, value = request.training_of(name), quoted(name)
        missing = request.missing_values(
            missing_words(settings, trained.kept_words) if trained else settings.missing_value
        )
        code = None
        if isinstance(types[name], T.StringType):
            amounts += [name] * (request.kind_of(name) in ("integer", "number"))
            if missing.words or missing.codes:
                code = missing.code_in_text(f"trim({value})")
                value = f"IF({missing.is_missing_text(f'trim({value})')}, NULL, {value})"
        elif kind != "text":
            code = missing.code_in_number(value)
            value = inference.scaled(
                value, inference.percent_scale(name, False, trained, settings) if trained else 1
            )
            value = f"IF({code} IS NULL, {value}, NULL)" if missing.codes else value
        converted[name] = Converted(Reading(kind, codes=missing.codes), value, code)
    return _as_table(df, converted | inference.convert_text(df, amounts, settings, request), request, {})


def _as_table(
    source: DataFrame, converted: Mapping[str, Converted], request: ReadRequest, copies: Mapping[str, str]
) -> Table:
    """`copies` has SQL for the columns that are not copied just as `source` holds them."""
    values, hidden, copied = {}, {}, []
    for name in source.columns:
        each, copy = converted.get(name), copies.get(name, quoted(name))
        values[name] = each.value if each else copy
        if each and each.code and request.codes and len(each.reading.codes) > 1:
            hidden[code_column(name)] = each.code
        if request.copy and values[name] != copy:
            hidden[_COPY + name] = copy
        copied.append(f"{quoted(_COPY + name if _COPY + name in hidden else name)} AS {quoted(name)}")
    if hidden or any(sql != quoted(name) for name, sql in values.items()):
        source = source.selectExpr(*(f"{sql} AS {quoted(name)}" for name, sql in (values | hidden).items()))
    return Table(source, {name: each.reading for name, each in converted.items()}, copied)


def _stacked(parts: list[tuple[str, DataFrame]]) -> DataFrame:
    """Stack (source, rows) pairs by column name, as the first spells it."""
    (first_source, first), *others = parts
    spelling = {name_key(name): name for _, part in reversed(parts) for name in part.columns}
    for source, part in others:
        if odd := {*map(name_key, column_kinds(first))} ^ {*map(name_key, column_kinds(part))}:
            raise InvalidInputError(
                f"{source} and {first_source} do not have the same columns: only one has "
                f"{', '.join(sorted(odd))}. Read them in separate runs, or make their columns agree."
            )
        require_same_kinds(first, part, f"{first_source} and {source}")
    renamed = (part.toDF(*(spelling[name_key(name)] for name in part.columns)) for _, part in others)
    return functools.reduce(
        lambda above, part: above.unionByName(part, allowMissingColumns=True), renamed, first
    )


def column_kinds(df: DataFrame) -> dict[str, PlainKind]:
    types = {field.name: field.dataType for field in df.schema.fields if not is_hidden(field.name)}
    return {
        name: "integer"
        if isinstance(type, T.IntegralType)
        else "number"
        if isinstance(type, T.NumericType)
        else "text"
        for name, type in types.items()
    }


def require_same_kinds(first: DataFrame, second: DataFrame, which: str) -> None:
    """Spark would stack numbers and text by turning one into the other."""
    are_text = {name_key(name): kind == "text" for name, kind in column_kinds(first).items()}
    for name, kind in column_kinds(second).items():
        if are_text.get(name_key(name), kind == "text") != (kind == "text"):
            text = (second if kind == "text" else first).selectExpr(f"string({quoted(name)}) AS value")
            odd = text.where("value IS NOT NULL AND try_cast(value AS double) IS NULL").head(1)
            example = f", such as '{odd[0][0]}'," if odd else ""
            raise InvalidInputError(
                f"{which} disagree on column '{name}': it holds text{example} in one and numbers in the "
                "other. Mend the values, or name them with --missing-value."
            )
