"""Scoring with a scorecard, against MLlib's pipeline of bins, one-hot coding and logistic regression."""

from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from benchmarks.scorecard import CATEGORIES, NUMBERS, WARM_UP_ROWS, applications, mllib_pipeline
from benchmarks.timing import Contender
from benchmarks.workloads import Workloads
from spark_fair.reasons import add_reasons
from spark_fair.scorecard import FairScorecard


def _score(model: Any, df: DataFrame, *, with_reasons: bool = False) -> None:
    scored, outputs = model.transform(df), ["rawPrediction", "probability", "prediction"]
    if with_reasons:
        scored, outputs = add_reasons(model, scored), [*outputs, "reasons"]
    scored.select(*outputs).write.format("noop").save(mode="overwrite")


def contenders(work: Workloads) -> list[Contender]:
    df = applications(work, 2_000_000)
    few = df.limit(WARM_UP_ROWS)
    model = FairScorecard(inputCols=[*NUMBERS, *CATEGORIES], sensitiveCols=["group"], selectionRate=0.7).fit(
        few
    )
    theirs = partial(_score, mllib_pipeline(model.getMaxBins()).fit(few), df)
    ours, explained = partial(_score, model, df), partial(_score, model, df, with_reasons=True)
    return [
        Contender("MLlib", theirs, warm_up=theirs),
        Contender("scorecard", ours, peer="MLlib", warm_up=ours),
        Contender("with four reasons for the 30% denied", explained, peer="MLlib", warm_up=explained),
    ]
