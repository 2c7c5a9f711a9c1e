"""Cutting a continuous attribute, such as age, into named bands."""

import math
from collections.abc import Sequence
from itertools import pairwise

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.engine.columns import group_name, in_precision_of, number_column
from spark_fair.errors import InvalidInputError


def band_column(df: DataFrame, name: str, edges: Sequence[float]) -> Column:
    """The band of each row, as a string column. Null and NaN are unknown, which is null.

    An edge opens a band: [25, 60] gives "under 25", "25 to under 60" and "60 and over".
    """
    cuts = _checked_edges(name, edges)
    value = number_column(df, name, "bands")
    texts = [group_name(cut) for cut in cuts]
    names = [f"under {texts[0]}", *(f"{low} to under {high}" for low, high in pairwise(texts))]
    band = F.when(value.isNull() | F.isnan(value), F.lit(None).cast("string"))
    for cut, band_name in zip(cuts, names, strict=True):
        band = band.when(value < in_precision_of(df, name, cut), band_name)
    return band.otherwise(f"{texts[-1]} and over")


def _checked_edges(name: str, edges: Sequence[float]) -> list[float]:
    try:
        cuts = [] if isinstance(edges, str) else [float(edge) for edge in edges]
    except (TypeError, ValueError):
        cuts = []
    if not cuts or not all(map(math.isfinite, cuts)) or any(low >= high for low, high in pairwise(cuts)):
        raise InvalidInputError(
            f"The bands of '{name}' have the edges {edges!r}. "
            "Give a list of finite numbers in rising order, such as [25, 60]."
        )
    return cuts
