"""A split that puts each row on the same side every night."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.batch.dataset.restricted import id_text
from spark_fair.batch.io.spelling import name_key
from spark_fair.engine.columns import column

_BUCKETS = 1_000_000


def hashed_hold_out(df: DataFrame, fraction: float, id_name: str | None, content: list[str]) -> Column:
    """True for about `fraction` of the ids, or, where there is no id, of the distinct rows of `content`.

    Changing this hash would move rows that a model in service has trained on into its own test.
    """
    cells = (F.coalesce(_canonical(df, name), F.lit("")) for name in sorted(set(content), key=name_key))
    key = F.concat_ws("\x1f", *cells)
    if id_name:
        key = F.coalesce(id_text(df, id_name), key)
    return F.pmod(F.xxhash64(key), F.lit(_BUCKETS)) < round(fraction * _BUCKETS)


def _canonical(df: DataFrame, name: str) -> Column:
    """The same for 12 and 12.0, so that a column's type may change with the night's values."""
    if isinstance(df.schema[name].dataType, T.NumericType):
        return column(name).cast("double").cast("string")
    return F.regexp_replace(F.lower(F.trim(column(name).cast("string"))), r"\.$", "")
