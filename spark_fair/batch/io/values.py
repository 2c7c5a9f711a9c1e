"""The distinct values of categorical columns, and columns that must hold numbers."""

from collections import Counter

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.batch.io.inference import convert_text, example
from spark_fair.batch.io.readings import ReadRequest
from spark_fair.batch.names import merge_spellings
from spark_fair.batch.settings.groups import CsvSettings
from spark_fair.engine.collecting import distinct_in_first_rows
from spark_fair.engine.columns import group_column, number_column
from spark_fair.errors import InvalidInputError

MAX_SPELLINGS = 5_000

Values = dict[str, Counter[str]]
"""Each value of a column by name, with the rows of each of its spellings. Commonest first."""


def refuse_identifiers(df: DataFrame, columns: dict[str, str]) -> None:
    """Where the first rows show it. Counting the values would refuse them too, but only after every row."""
    groups = (group_column(df, name, setting).alias(name) for name, setting in columns.items())
    for name, count in distinct_in_first_rows(df.select(*groups)).items():
        if count > MAX_SPELLINGS:
            raise too_many_values(name, columns[name])


def count_values(df: DataFrame, columns: dict[str, str]) -> dict[str, Values]:
    """The values of several columns, given with the setting that names each, in one scan."""
    names = list(columns)
    if not names:
        return {}
    groups = [group_column(df, name, columns[name]).alias(f"c{index}") for index, name in enumerate(names)]
    refuse_identifiers(df, columns)
    cells = df.groupBy(*groups).count()
    counts = (
        cells.select(F.posexplode(F.array(*cells.columns[:-1])).alias("index", "value"), "count")
        .where(F.col("value").isNotNull())
        .groupBy("index", "value")
        .agg(F.sum("count").alias("rows"))
    )
    found = counts.limit(MAX_SPELLINGS + 1).collect()
    if len(found) > MAX_SPELLINGS:
        name = names[Counter(row["index"] for row in found).most_common(1)[0][0]]
        raise too_many_values(name, columns[name])
    return {
        name: merge_spellings({row.value: row.rows for row in found if row["index"] == index})
        for index, name in enumerate(names)
    }


def too_many_values(name: str, setting: str) -> InvalidInputError:
    return InvalidInputError(
        f"{setting} '{name}' has thousands of distinct values, so it is no category. "
        "Name another column, or group its values with --band or --derive."
        + " To predict an amount, give --regressor."
        * (setting == "--label")
    )


def respelled(df: DataFrame, name: str, values: Values) -> Column:
    """The column with one spelling for each value, and null where it is unknown."""
    text = group_column(df, name, name)
    changes = [(value, [s for s in spellings if s != value]) for value, spellings in values.items()]
    cases = [F.when(text.isin(others), value) for value, others in changes if others]
    return F.coalesce(*cases, text)


def numbers(df: DataFrame, name: str, setting: str) -> Column:
    """A column as doubles. Text is taken if it all reads as numbers, and otherwise the cell is named."""
    if not isinstance(df.schema[name].dataType, T.StringType):
        return number_column(df, name, setting)
    converted = convert_text(df, [name], CsvSettings(), ReadRequest({name: "number"}))[name]
    needs = f"{setting} needs numbers, but column '{name}'"
    if why := converted.reading.why_text:
        raise InvalidInputError(f"{needs} cannot be read so: {why}. Write them all one way.")
    if converted.stray:
        raise InvalidInputError(
            f"{needs} holds '{example(df, converted.stray)}'. Mend it, or name it with --missing-value "
            "if it means no value."
        )
    return F.expr(converted.value)
