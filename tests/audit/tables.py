"""Small tables for the audit's tests."""

import json

import numpy as np
import pandas as pd
from pyspark.sql import functions as F
from pyspark.sql import types as T


def from_counts(spark, counts, columns=("group",)):
    """Rows with a 0/1 `prediction`, from {group or groups: (selected, count)}."""
    rows = [
        (*(key if isinstance(key, tuple) else (key,)), int(i < selected))
        for key, (selected, count) in counts.items()
        for i in range(count)
    ]
    return frame(spark, rows, ", ".join(f"`{name}` string" for name in columns) + ", prediction int")


def frame(spark, rows, schema):
    """A DataFrame that the JVM holds, so that no job has to start a Python worker."""
    fields = spark.createDataFrame([], schema).schema
    text = json.dumps([dict(zip(fields.names, row, strict=True)) for row in rows])
    return spark.range(1, numPartitions=1).select(F.inline(F.from_json(F.lit(text), T.ArrayType(fields))))


def random_people(seed, size=600):
    random = np.random.default_rng(seed)
    sex = random.choice(["F", "M"], size)
    label = random.integers(0, 2, size)
    score = (random.normal(size=size) + label + 0.5 * (sex == "M")).round(1)
    return pd.DataFrame(
        {
            "sex": sex,
            "race": random.choice(["a", "b", "c"], size, p=[0.5, 0.3, 0.2]),
            "label": label,
            "score": score,
            "prediction": (score + random.normal(size=size) > 0.7).astype(float),
            "weight": random.gamma(2, size=size),
        }
    )


def from_pandas(spark, table):
    kinds = {"O": "string", "i": "long", "f": "double", "b": "boolean"}
    schema = ", ".join(f"`{name}` {kinds[kind.kind]}" for name, kind in table.dtypes.items())
    return frame(spark, table.itertuples(index=False), schema)


def by_group(report, attribute=None):
    groups = report.groups
    return (groups if attribute is None else groups[groups.attribute == attribute]).set_index("group")
