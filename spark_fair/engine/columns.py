"""Finding users' columns, and the one policy on what counts as a group."""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.engine import sql
from spark_fair.errors import InvalidInputError, did_you_mean

# What a missing value turns into on its way from pandas or a text file into a string column.
UNKNOWN_TEXT = ("", "nan", "NaN")
HIDDEN = "_fair_"
"""Starts the name of each column that this package adds for its own use."""


def column(name: str) -> Column:
    """The top-level column with exactly this name, dots and backticks included."""
    return F.col(quoted(name))


def quoted(name: str) -> str:
    """A column's name, as Spark SQL takes it."""
    return "`" + name.replace("`", "``") + "`"


def require_spark_frame(df: object, needed_by: str) -> None:
    if not hasattr(df, "sparkSession"):
        # The package tells a pandas DataFrame from Spark's.
        kind = f"{type(df).__module__.partition('.')[0]}.{type(df).__name__}".removeprefix("builtins.")
        raise InvalidInputError(
            f"{needed_by} needs a Spark DataFrame, not a {kind}. Use spark.createDataFrame."
        )


def column_type(df: DataFrame, name: str, setting: str) -> T.DataType:
    """The type of a column that `setting` names, or an error that suggests the nearest name."""
    fields = df.schema.fields
    matches = [f for f in fields if f.name == name] or [f for f in fields if f.name.lower() == name.lower()]
    if len(matches) == 1:
        return matches[0].dataType
    if matches:
        raise InvalidInputError(
            f"{setting} names '{name}', but {len(matches)} columns do. Rename or drop one."
        )
    own = [field.name for field in fields if not field.name.startswith(HIDDEN)]
    hint = did_you_mean(name, own, f"The columns are: {', '.join(own[:30])}.")
    raise InvalidInputError(f"{setting} names the column '{name}', which the data does not have. {hint}")


def check_outputs_are_new(df: DataFrame, names: Iterable[str]) -> None:
    """An empty name stands for an output that is left out."""
    taken = {name.lower() for name in df.columns}
    for name in filter(None, names):
        if name.lower() in taken:
            raise InvalidInputError(
                f"The output column '{name}' already exists. Rename it, or set another name on the model."
            )
        taken.add(name.lower())


def number_column(df: DataFrame, name: str, setting: str) -> Column:
    """A numeric or boolean column, as doubles."""
    kind = column_type(df, name, setting)
    if not isinstance(kind, T.NumericType | T.BooleanType):
        raise InvalidInputError(
            f"{setting} needs numbers, but column '{name}' is {kind.simpleString()}. Cast it to a numeric "
            "type."
        )
    return column(name).cast("double")


def in_precision_of(df: DataFrame, name: str, number: float) -> float:
    """A number as column `name` would store it: in 32 bits, 0.8 is a little above the double 0.8."""
    return float(np.float32(number) if isinstance(column_type(df, name, name), T.FloatType) else number)


def group_column(df: DataFrame, name: str, setting: str) -> Column:
    """A categorical attribute as group names. Unknown (null, NaN or blank) is null; 1.0 is "1"."""
    return F.expr(group_sql(name, column_type(df, name, setting), setting))


def group_sql(name: str, kind: T.DataType, setting: str) -> str:
    """`group_column` as SQL, for a column of a known type."""
    value = quoted(name)
    if isinstance(kind, T.FractionalType):
        number = f"double({value})"
        is_whole = f"abs({number}) < 1e15D AND {number} = rint({number})"
        return (
            f"CASE WHEN {is_whole} THEN string(bigint({number})) "
            f"WHEN NOT isnan({number}) THEN string({value}) END"
        )
    if isinstance(kind, T.BooleanType | T.IntegralType):
        return f"string({value})"
    if isinstance(kind, T.StringType | T.VarcharType | T.CharType):
        return f"CASE WHEN trim({value}) NOT IN ({sql.texts(UNKNOWN_TEXT)}) THEN {value} END"
    raise InvalidInputError(
        f"{setting} needs a string, boolean or whole-number column, but '{name}' is {kind.simpleString()}. "
        "Derive a category from it."
    )


def group_name(value: object) -> str:
    """The name that `group_column` gives to a value, for matching settings such as a reference group."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def intersection_name(parts: Iterable[str]) -> str:
    """The name of an intersection, or of one of its cells: "sex & race", "Female & Black"."""
    return " & ".join(parts)


def intersections(sensitive: Sequence[str], intersectional: bool) -> dict[str, tuple[str, ...]]:
    """The attributes that a model is held to, with their columns: the intersection, or each on its own."""
    parts = [tuple(sensitive)] if intersectional and sensitive else [(name,) for name in sensitive]
    return {intersection_name(names): names for names in parts}


def intersection_column(df: DataFrame, names: Sequence[str], setting: str) -> Column:
    """Each row's cell of an intersection: null, so unknown, if any part is."""
    parts = [group_column(df, name, setting) for name in names]
    return reduce(lambda left, right: F.concat(left, F.lit(intersection_name(["", ""])), right), parts)
