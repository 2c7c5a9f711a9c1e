"""`explain` with ten controls, against one MLlib logistic fit of the same columns."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml import Pipeline
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import OneHotEncoder, StringIndexer, VectorAssembler
from pyspark.sql import DataFrame

from benchmarks.timing import Contender
from benchmarks.workloads import Workloads
from spark_fair.explain import explain

_NUMBERS = [f"number{index}" for index in range(7)]
_LEVELS = {"purpose": 4, "product": 6, "county": 24}
_WARM_UP_ROWS = 80_000


def _applications(rng: np.random.Generator, count: int) -> pa.Table:
    race = rng.choice(5, count, p=[0.45, 0.25, 0.15, 0.1, 0.05])
    numbers = rng.normal(size=(7, count)) + 0.7 * rng.normal(size=count) - 0.15 * race
    codes = {name: rng.integers(levels, size=count) for name, levels in _LEVELS.items()}
    margin = (
        np.linspace(0.1, 0.5, 7) @ numbers + sum(np.sin(code) / 3 for code in codes.values()) - 0.1 * race
    )
    words = pa.array([f"level {index}" for index in range(max(_LEVELS.values()))])
    columns = {name: words.take(code) for name, code in (codes | {"race": race}).items()}
    denied = (margin + rng.logistic(size=count) < -1.5).astype(float)
    return pa.table({**dict(zip(_NUMBERS, numbers, strict=True)), **columns, "denied": denied})


def contenders(work: Workloads) -> list[Contender]:
    """MLlib's encoders are fitted before the clock starts, which favors it. Its fit gives no intervals."""
    categories = [*_LEVELS, "race"]
    types = dict.fromkeys([*_NUMBERS, "denied"], "double") | dict.fromkeys(categories, "string")
    schema = ", ".join(f"{name} {kind}" for name, kind in types.items())
    df = work._generated("denials", 2_000_000, _applications, schema)
    indices, indicators = ([f"{name}_{suffix}" for name in categories] for suffix in ("index", "levels"))
    encoders = [
        StringIndexer(inputCols=categories, outputCols=indices),
        OneHotEncoder(inputCols=indices, outputCols=indicators),
        VectorAssembler(inputCols=[*_NUMBERS, *indicators], outputCol="features"),
    ]
    encoded = Pipeline(stages=encoders).fit(df).transform(df)
    peer = LogisticRegression(labelCol="denied").fit

    def ours(rows: DataFrame) -> Any:
        return explain(
            rows, controls=[*_NUMBERS, *_LEVELS], sensitive="race", decision="denied", favorable_decision=0
        )

    return [
        Contender(
            "LogisticRegression",
            partial(peer, encoded),
            lambda model: {"result": f"{model.summary.totalIterations} iterations"},
            warm_up=partial(peer, encoded.limit(_WARM_UP_ROWS)),
        ),
        Contender(
            "explain",
            partial(ours, df),
            lambda report: {"result": f"highest odds ratio {report.adjusted.odds_ratio.max():.3f}"},
            "LogisticRegression",
            partial(ours, df.limit(_WARM_UP_ROWS)),
        ),
    ]
