"""Who runs against whom, on which workload."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pyspark.ml.classification import LinearSVC, LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.regression import GeneralizedLinearRegression, LinearRegression
from pyspark.sql import DataFrame

from benchmarks import adult, card_scoring, explaining, jobs, monitoring, peers, scopes, scorecard
from benchmarks.releases import Release
from benchmarks.timing import Contender
from benchmarks.workloads import Workloads
from spark_fair.audit import audit, audit_amounts
from spark_fair.classification import FairLinearSVC, FairLogisticRegression
from spark_fair.regression import FairGeneralizedLinearRegression
from spark_fair.tradeoff import tradeoff

MILLION = 1_000_000
_WARM_UP_ROWS = 80_000


def _fair(
    name: str, df: DataFrame, peer: str | None, kind: type = FairLogisticRegression, **params: Any
) -> Contender:
    estimator = kind(sensitiveCols=["group"], **params)

    def describe(model: Any) -> dict[str, Any]:
        summary = model.summary
        return {
            "passes": summary.numPasses,
            "objective": f"{summary.objective:.7f}",
            "unconstrained": f"{summary.unconstrainedObjective:.7f}",
            "impact ratio": f"{summary.impactRatio:.3f}",
            "converged": summary.converged,
        }

    return Contender(
        name, partial(estimator.fit, df), describe, peer, partial(estimator.fit, df.limit(_WARM_UP_ROWS))
    )


def _mllib(df: DataFrame, kind: type = LogisticRegression, reg_param: float = 1e-4) -> Contender:
    def describe(model: Any) -> dict[str, Any]:
        summary = model.summary if kind is LogisticRegression else model.summary()
        iterations = summary.totalIterations
        return {
            "passes": f"{iterations} iterations",
            "unconstrained": f"{summary.objectiveHistory[-1]:.7f}",
            "converged": iterations < model.getMaxIter(),
        }

    warm_up = partial(kind(regParam=reg_param, maxIter=20).fit, df.limit(_WARM_UP_ROWS))
    return Contender(kind.__name__, partial(kind(regParam=reg_param).fit, df), describe, None, warm_up)


def _logistic(df: DataFrame, with_ratio: bool = True) -> list[Contender]:
    contenders = [_mllib(df), _fair("logistic, zero covariance", df, "LogisticRegression", covarianceBound=0)]
    return (
        contenders + [_fair("logistic, ratio 0.8", df, "LogisticRegression", minImpactRatio=0.8)] * with_ratio
    )


def _svm(work: Workloads) -> list[Contender]:
    df = work.dense(2 * MILLION, 100, correlated=True)
    return [
        _mllib(df, LinearSVC),
        _fair("SVM, zero covariance", df, "LinearSVC", FairLinearSVC, covarianceBound=0),
    ]


def _wide(work: Workloads) -> list[Contender]:
    df = work.hashed(MILLION)
    ours = _fair("logistic, zero covariance", df, "LogisticRegression", covarianceBound=0, regParam=0.01)
    return [_mllib(df, reg_param=0.01), ours]


def against_release(work: Workloads, checkout: Path) -> list[Contender]:
    """The `dense` fit, by the release and by this version."""
    df, release = work.dense(2 * MILLION, 100, correlated=True), Release(checkout)
    name = f"release {release.version}, zero covariance"
    older = _fair(name, df, None, release.classification.FairLogisticRegression, covarianceBound=0)
    return [
        replace(older, run=partial(release.call, older.run), warm_up=partial(release.call, older.warm_up)),
        _fair("this version, zero covariance", df, name, covarianceBound=0),
    ]


def _path(work: Workloads) -> list[Contender]:
    df = work.dense(MILLION, 100, correlated=True)
    path = partial(
        tradeoff, FairLogisticRegression(sensitiveCols=["group"]), factors=np.linspace(1, 0, 11).tolist()
    )
    return [
        _mllib(df),
        _fair("one fit, factor 0.5", df, "LogisticRegression", covarianceFactor=0.5),
        Contender(
            "11-point path",
            partial(path, df),
            lambda result: {"passes": result.models[0].summary.numPasses},
            "one fit, factor 0.5",
            partial(path, df.limit(_WARM_UP_ROWS)),
        ),
    ]


def _transform(work: Workloads) -> list[Contender]:
    def score(model: Any, df: DataFrame) -> None:
        model.transform(df).select("rawPrediction", "probability", "prediction").write.format("noop").save(
            mode="overwrite"
        )

    contenders = []
    for name, df in (("dense", work.dense(2 * MILLION, 100, correlated=True)), ("sparse", work.adult(100))):
        few = df.limit(_WARM_UP_ROWS)
        theirs = partial(score, LogisticRegression(maxIter=5).fit(few), df)
        ours = partial(score, FairLogisticRegression(sensitiveCols=["group"], covarianceBound=0).fit(few), df)
        contenders += [
            Contender(f"MLlib, {name}", theirs, warm_up=theirs),
            Contender(f"ours, {name}", ours, peer=f"MLlib, {name}", warm_up=ours),
        ]
    return contenders


def _audit(work: Workloads) -> list[Contender]:
    df = work.decisions(20 * MILLION)

    def count() -> Any:
        return df.groupBy("sex", "race", "prediction").count().collect()

    ours = partial(audit, df, sensitive=["sex", "race"])
    return [
        Contender("groupBy count", count, warm_up=count),
        Contender("audit", ours, peer="groupBy count", warm_up=ours),
    ]


def _strata(work: Workloads) -> list[Contender]:
    df = work.staff(20 * MILLION)

    def count() -> Any:
        df.groupBy("job", "sex").sum("hired").write.format("noop").save(mode="overwrite")

    ours = partial(audit, df, sensitive="sex", decision="hired", within="job")
    return [
        Contender("groupBy", count, warm_up=count),
        Contender("audit", ours, peer="groupBy", warm_up=ours),
    ]


def _amounts(work: Workloads) -> list[Contender]:
    df, controls = work.staff(20 * MILLION), [f"x{index}" for index in range(10)]

    def theirs(rows: DataFrame) -> Any:
        rows = rows.selectExpr("*", "ln(pay) AS label", "double(sex = 'F') AS woman")
        return LinearRegression().fit(
            VectorAssembler(inputCols=[*controls, "woman"], outputCol="features").transform(rows)
        )

    ours = partial(audit_amounts, amount="pay", favorable_amount="high", sensitive="sex", controls=controls)
    few = df.limit(_WARM_UP_ROWS)
    return [
        Contender("LinearRegression", partial(theirs, df), warm_up=partial(theirs, few)),
        Contender("audit_amounts", partial(ours, df), peer="LinearRegression", warm_up=partial(ours, few)),
    ]


def _poisson(work: Workloads) -> list[Contender]:
    df, theirs = (
        work.dense(2 * MILLION, 100, correlated=True, counts=True),
        GeneralizedLinearRegression(family="poisson"),
    )
    ours = _fair("Poisson, ratio 0.95", df, "MLlib's GLM", FairGeneralizedLinearRegression, family="poisson")
    return [
        Contender(
            "MLlib's GLM", partial(theirs.fit, df), warm_up=partial(theirs.fit, df.limit(_WARM_UP_ROWS))
        ),
        ours,
    ]


def _growth(work: Workloads) -> list[Contender]:
    small, large = (work.dense(rows * MILLION, 20, correlated=False) for rows in (2, 20))
    return [
        _fair("2M rows", small, None, covarianceBound=0),
        _fair("20M rows", large, "2M rows", covarianceBound=0),
    ]


def _layouts(work: Workloads) -> list[Contender]:
    df = work.dense(2 * MILLION, 20, correlated=False)
    layouts = {
        "as read": df,
        "2,000 partitions": df.repartition(2000),
        "one partition": df.coalesce(1),
        "sorted by label": df.orderBy("label"),
        "sorted by group": df.orderBy("group"),
    }
    # Checkpointed, so that arranging the rows is not part of the time.
    first, *others = (
        _fair(name, rows.localCheckpoint(), None if rows is df else "as read", covarianceBound=0)
        for name, rows in layouts.items()
    )
    # The first rows of a sorted layout have one label, so they cannot warm anything up.
    return [first, *(replace(contender, warm_up=None) for contender in others)]


def _single_machine(library: str, copies: int, work: Workloads) -> list[Contender]:
    df, splits = work.adult(copies), adult.load(work.adult_folder)
    rows = df.count() // sum(len(split.y) for split in splits)
    x, y = (np.concatenate([getattr(split, part) for split in splits] * rows) for part in "xy")
    is_female = np.concatenate([split.sensitive.sex == "Female" for split in splits] * rows)
    x = peers.standardized(x, x)
    if library == "scikit-lego":
        ours = _fair("logistic, zero covariance", df, None, covarianceBound=0)
        theirs = partial(peers.scikit_lego, x, y, is_female)
    else:
        ours = _fair("logistic, ratio 0.8", df, None, minImpactRatio=0.8)
        theirs = partial(peers.fairlearn, x, y, is_female, ratio_bound=0.8)
    return [replace(ours, peer=library), Contender(library, theirs)]


BENCHMARKS: dict[str, tuple[str, Callable[[Workloads], list[Contender]]]] = {
    "train": ("whole jobs on Maryland × 12 in Parquet", jobs.train),
    "score": ("whole jobs on Maryland × 12 in Parquet", partial(jobs.score, "logistic")),
    "score-card": ("whole jobs on Maryland × 12 in Parquet", partial(jobs.score, "scorecard")),
    "compressed-csv": ("whole jobs on Maryland's own file", jobs.compressed_csv),
    "small-csv": ("whole jobs on 2,000 of Maryland's rows in CSV", jobs.small_csv),
    "job-growth": ("whole jobs on Maryland × 12 and × 120", jobs.growth),
    "job-width": ("whole jobs on 20,000 rows of CSV, with 300 and 3,000 columns", jobs.width),
    "growth": ("2M and 20M × 20; logistic, zero covariance", _growth),
    "dense": (
        "2M × 100 dense, correlated",
        lambda work: _logistic(work.dense(2 * MILLION, 100, correlated=True)),
    ),
    "sparse": ("Adult × 100, sparse", lambda work: _logistic(work.adult(100))),
    "svm": ("2M × 100 dense, correlated", _svm),
    "easy": (
        "2M × 20 independent",
        lambda work: _logistic(work.dense(2 * MILLION, 20, correlated=False), False),
    ),
    "adult": ("Adult as it is", lambda work: _logistic(work.adult(1))),
    "wide": ("1M × 262,144 hashed, 40 a row; regParam 0.01", _wide),
    "scopes": ("2M × 100 dense, correlated; ratio 0.8", scopes.contenders),
    "path": ("1M × 100 dense, correlated", _path),
    "scorecard": ("2M × 11 numbers and 4 categories", scorecard.contenders),
    "card-scoring": ("scoring 2M × 11 numbers and 4 categories", card_scoring.contenders),
    "transform": ("scoring the dense and sparse sets", _transform),
    "audit": ("20M decisions by sex, race and their intersection", _audit),
    "strata": ("20M decisions in 100,000 strata", _strata),
    "amounts": ("20M amounts, with ten controls", _amounts),
    "poisson": ("2M × 100 dense, correlated; counts", _poisson),
    "monitor": ("whole jobs on 2M loans in Parquet, by month and two attributes", monitoring.contenders),
    "explain": ("2M decisions by race, with 7 numeric and 3 categorical controls", explaining.contenders),
    "layouts": ("2M × 20 in memory; logistic, zero covariance", _layouts),
    "fairlearn": ("Adult", partial(_single_machine, "fairlearn", 1)),
    "fairlearn10": ("Adult × 10", partial(_single_machine, "fairlearn", 10)),
    "lego": ("Adult", partial(_single_machine, "scikit-lego", 1)),
    "lego10": ("Adult × 10", partial(_single_machine, "scikit-lego", 10)),
}
