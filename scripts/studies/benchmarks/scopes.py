"""The population scope against the training scope, where one group is small enough to be modelled."""

from functools import partial
from typing import Any

from pyspark.sql import functions as F

from benchmarks.timing import Contender
from benchmarks.workloads import Workloads
from spark_fair.classification import FairLogisticRegression

_WARM_UP_ROWS = 80_000


def _describe(model: Any) -> dict[str, Any]:
    summary = model.summary
    return {
        "passes": summary.numPasses,
        "impact ratio": f"{summary.impactRatio:.3f}",
        "expected": f"{summary.expectedImpactRatio:.3f}",
        "accuracy": f"{summary.accuracy:.4f}",
    }


def contenders(work: Workloads) -> list[Contender]:
    large = work.dense(2_000_000, 100, correlated=True)
    is_rare = (F.col("group") == "second") & (F.pmod(F.hash("features"), F.lit(800)) == 0)
    # Checkpointed, so that hashing the rows is not part of the time.
    small = large.withColumn("group", F.when(is_rare, "third").otherwise(F.col("group"))).localCheckpoint()
    contenders = []
    for groups, df in (("two large groups", large), ("and one of 1,000 rows", small)):
        for scope in ("training", "population"):
            fit = FairLogisticRegression(sensitiveCols=["group"], ratioScope=scope, onUnmetGoal="warn").fit
            peer = f"{groups}, training" if scope == "population" else None
            warm_up = partial(fit, df.limit(_WARM_UP_ROWS))
            contenders.append(Contender(f"{groups}, {scope}", partial(fit, df), _describe, peer, warm_up))
    return contenders
