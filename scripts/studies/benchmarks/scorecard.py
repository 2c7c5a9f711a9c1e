"""A scorecard with its goal, against MLlib's bins, one-hot coding and logistic regression without one."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml import Pipeline
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import OneHotEncoder, QuantileDiscretizer, StringIndexer, VectorAssembler
from pyspark.sql import DataFrame

from benchmarks.timing import Contender
from benchmarks.workloads import Workloads
from spark_fair.scorecard import FairScorecard

NUMBERS = [f"number_{index}" for index in range(11)]
CATEGORIES = {"category_0": 3, "category_1": 6, "category_2": 12, "category_3": 25}
WARM_UP_ROWS = 80_000


def applications(work: Workloads, rows: int) -> DataFrame:
    """Correlated amounts and categories that follow the group, with curved effects and some gaps."""
    rng, width = np.random.default_rng(0), len(NUMBERS) + len(CATEGORIES)
    truth = rng.normal(size=width) / np.sqrt(width)
    lean = 0.6 * truth + rng.normal(size=width) / np.sqrt(width)

    def part(rng: np.random.Generator, count: int) -> pa.Table:
        is_first = rng.random(count) < 0.6
        latent = rng.normal(size=(count, width)) + 0.5 * rng.normal(size=(count, 1))
        latent += np.outer(is_first - 0.6, lean)
        margins = 2.5 * np.tanh(latent) @ truth - 0.15 * latent[:, 0] ** 2 + 1
        columns = {
            name: np.where(rng.random(count) < 0.02 * (i % 3), np.nan, np.exp(8 + latent[:, i]).round(2))
            for i, name in enumerate(NUMBERS)
        }
        for i, (name, levels) in enumerate(CATEGORIES.items(), len(NUMBERS)):
            codes = np.clip((latent[:, i] + 2.5) / 5 * levels, 0, levels - 1).astype(int)
            columns[name] = pa.array([f"level {level}" for level in range(levels)]).take(codes)
        label = (margins + rng.logistic(size=count) > 0).astype(float)
        return pa.table({**columns, "label": label, "group": np.where(is_first, "first", "second")})

    fields = [*(f"{name} double" for name in NUMBERS), *(f"{name} string" for name in CATEGORIES)]
    return work._generated("applications", rows, part, ", ".join([*fields, "label double, group string"]))


def mllib_pipeline(bins: int) -> Pipeline:
    binned, indexed = [f"{name}_bin" for name in NUMBERS], [f"{name}_bin" for name in CATEGORIES]
    coded = [f"{name}_hot" for name in binned + indexed]
    return Pipeline(
        stages=[
            QuantileDiscretizer(inputCols=NUMBERS, outputCols=binned, numBuckets=bins, handleInvalid="keep"),
            StringIndexer(inputCols=list(CATEGORIES), outputCols=indexed),
            OneHotEncoder(inputCols=binned + indexed, outputCols=coded, handleInvalid="keep"),
            VectorAssembler(inputCols=coded, outputCol="features"),
            LogisticRegression(regParam=1e-4),
        ]
    )


def _describe_ours(model: Any) -> dict[str, Any]:
    summary = model.summary
    return {
        "passes": summary.numPasses,
        "impact ratio": f"{summary.impactRatio:.3f}",
        "unconstrained ratio": f"{summary.unconstrainedImpactRatio:.3f}",
        "unconstrained accuracy": f"{summary.unconstrainedAccuracy:.4f}",
    }


def _describe_mllib(model: Any) -> dict[str, Any]:
    summary = model.stages[-1].summary
    return {
        "passes": f"{summary.totalIterations} iterations",
        "unconstrained accuracy": f"{summary.accuracy:.4f}",
    }


def contenders(work: Workloads) -> list[Contender]:
    df = applications(work, 2_000_000)
    few = df.limit(WARM_UP_ROWS)
    ours = FairScorecard(inputCols=[*NUMBERS, *CATEGORIES], sensitiveCols=["group"], minImpactRatio=0.9)
    theirs, at_a_share = mllib_pipeline(ours.getMaxBins()), ours.copy().setSelectionRate(0.7)
    return [
        Contender("MLlib", partial(theirs.fit, df), _describe_mllib, None, partial(theirs.fit, few)),
        Contender(
            "scorecard, ratio 0.9", partial(ours.fit, df), _describe_ours, "MLlib", partial(ours.fit, few)
        ),
        Contender("the same at a share of 0.7", partial(at_a_share.fit, df), _describe_ours, "MLlib"),
    ]
