"""Fits through Spark, against published optima, MLlib and `core` on its own."""

import contextlib
import logging
from pathlib import Path

import numpy as np
import pytest
from pyspark.ml.classification import LinearSVC, LogisticRegression
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions as F

from spark_fair.classification import FairHingeClassifier, FairLinearSVC, FairLogisticRegression
from spark_fair.engine import jvm
from spark_fair.engine.spark_data import SparkData
from spark_fair.errors import SparkFairWarning, UnmetGoalError
from tests.problems import FREE, Problem, adult_reference, reference_optima

pytestmark = pytest.mark.filterwarnings("ignore::spark_fair.errors.SparkFairWarning")
ESTIMATORS = {"logistic": FairLogisticRegression, "svm": FairLinearSVC, "hinge": FairHingeClassifier}


def cached(spark):
    """RDDs, and folders of rows."""
    folders = Path(spark.sparkContext._temp_dir).glob("spark_fair-*")
    return {*spark.sparkContext._jsc.getPersistentRDDs().keys(), *folders}


@pytest.fixture(params=["in files", "in the JVM"])
def either_cache(request, monkeypatch):
    if request.param == "in the JVM":
        monkeypatch.setattr(jvm, "shared_scratch_folder", lambda spark: None)


@pytest.mark.slow
def test_reference_optima_are_reached_by_distributed_passes_alone(spark, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    references = reference_optima()
    adult = adult_reference(references[6])
    features = pa.FixedSizeListArray.from_arrays(adult.x.ravel(), adult.x.shape[1])
    table = pa.table({"x": features, "label": adult.y, **{k: list(v) for k, v in adult.sensitive.items()}})
    pq.write_table(table, tmp_path / "adult.parquet")
    df = spark.read.parquet(str(tmp_path / "adult.parquet")).withColumn("features", array_to_vector("x"))
    for name, indices in {"logistic": [1, 2, 7, 22], "svm": [12, 17], "hinge": [25, 26]}.items():
        chosen = [references[index] for index in indices]
        estimator = ESTIMATORS[name](sensitiveCols=["sex"], warmStartRows=0)
        settings = [
            {
                "positiveClassWeight": row.positiveClassWeight,
                "covarianceFactor" if row.covarianceFactor else "covarianceBound": float(
                    row.covarianceFactor or row.covarianceBound
                ),
            }
            | ({} if name == "hinge" else {"regParam": row.regParam})
            for row in chosen
        ]
        maps = [{estimator.getParam(key): value for key, value in each.items()} for each in settings]
        for row, model in zip(chosen, estimator.fit(df.repartition(4), maps), strict=True):
            beta = model.coefficients.toArray()
            objective = adult.objective(beta, model.intercept, name, row.regParam, row.positiveClassWeight)
            assert objective == pytest.approx(row.objective, rel=1e-6)
            covariances, deviations = (part[:2] for part in adult.covariance_rows())
            assert (np.abs(covariances @ beta) <= model.summary.constraints.bound + 1e-8 * deviations).all()


@pytest.mark.parametrize("options", [{}, {"standardization": False, "fitIntercept": False}], ids=str)
def test_unconstrained_logistic_has_mllibs_coefficients(rows, options):
    options = options | {"regParam": 0.01, "weightCol": "weight"}
    theirs = LogisticRegression(tol=1e-10, **options).fit(rows)
    ours = FairLogisticRegression(covarianceBound=np.inf, **options).fit(rows)
    assert ours.coefficients.toArray() == pytest.approx(theirs.coefficients.toArray(), abs=1e-4)
    assert ours.intercept == pytest.approx(theirs.intercept, abs=1e-4)
    assert ours.summary.objective == pytest.approx(theirs.summary.objectiveHistory[-1], rel=1e-8)


@pytest.mark.slow
def test_the_unconstrained_svm_is_no_worse_than_mllibs(rows, problem):
    def objective(estimator):
        model = estimator.setRegParam(0.01).setWeightCol("weight").fit(rows.coalesce(1))
        return problem.objective(model.coefficients.toArray(), model.intercept, "hinge", 0.01)

    assert objective(FairLinearSVC(covarianceBound=np.inf)) <= objective(LinearSVC(maxIter=40)) * (1 + 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "arrange",
    [
        lambda df, problem: df.repartition(12, "group"),
        lambda df, problem: df.orderBy("label", "group").coalesce(1),
        lambda df, problem: problem.frame(df.sparkSession, storage="dense"),
        lambda df, problem: problem.frame(df.sparkSession, storage="sparse"),
    ],
    ids=["empty partitions", "one sorted partition", "dense", "sparse"],
)
def test_the_optimum_does_not_depend_on_how_rows_are_stored(rows, problem, arrange):
    estimator = FairLogisticRegression(
        sensitiveCols=["group"],
        weightCol="weight",
        covarianceBound=0.05,
        warmStartRows=600,
        maxBlockSizeInMB=0.01,
    )
    model = estimator.fit(arrange(rows, problem))
    assert model.summary.objective == pytest.approx(problem.fit(covariance_bound=0.05).objective, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "goal"),
    [
        ("logistic", {"threshold": 0.65, "warmStartRows": 0}),
        ("svm", {"selectionRate": 0.6, "favorableLabel": 0}),
        ("hinge", {"threshold": -0.2}),
    ],
)
def test_the_summary_counts_the_very_decisions_that_transform_makes(rows, name, goal):
    model = ESTIMATORS[name](
        sensitiveCols=["group"], weightCol="weight", minImpactRatio=0.9, **FREE, **goal
    ).fit(rows)
    scored = model.transform(rows.withColumnRenamed("group", "hidden")).select(
        "hidden", "weight", "prediction"
    )
    table = scored.toPandas().assign(favored=lambda t: t.prediction == model.getFavorableLabel())
    rates = (table.favored * table.weight).groupby(table.hidden).sum() / table.weight.groupby(
        table.hidden
    ).sum()
    assert list(model.summary.groups.selected) == list(table.groupby("hidden").favored.sum())
    assert model.summary.impactRatio == pytest.approx(rates.min() / rates.max())
    assert rates.min() / rates.max() >= 0.9
    if "selectionRate" in goal:
        assert np.average(table.favored, weights=table.weight) == pytest.approx(0.6, abs=0.005)


def test_the_summary_shows_the_price_against_the_unconstrained_model(model, problem):
    plain = Problem(problem.x, problem.y, problem.sensitive)
    before = plain.favored_by(plain.fit(covariance_bound=np.inf))
    after = problem.x @ model.coefficients.toArray() + model.intercept > 0
    summary, members = model.summary, problem.indicators("group")
    assert list(summary.groups.gained) == list((after & ~before) @ members)
    assert list(summary.groups.lost) == list((before & ~after) @ members)
    assert list(summary.groups.unconstrained_rate) == pytest.approx(plain.rates(before, "group"))
    assert summary.unconstrainedAccuracy == pytest.approx((before == problem.y).mean())
    assert summary.accuracy == pytest.approx((after == problem.y).mean())
    assert str(summary).startswith("Goal: impact ratio of at least 0.8 by group (met)")


def test_the_population_scope_holds_the_expected_rates_that_the_summary_shows(rows, model):
    summary = FairLogisticRegression(sensitiveCols=["group"], ratioScope="population").fit(rows).summary
    rates = summary.groups.expected_rate
    assert (model.summary.ratioScope, summary.ratioScope) == ("training", "population")
    assert summary.expectedImpactRatio == pytest.approx(rates.min() / rates.max())
    assert min(summary.impactRatio, summary.expectedImpactRatio) >= 0.8 > model.summary.expectedImpactRatio
    assert summary.converged and summary.searchEnd


def test_every_kind_of_attribute_is_read_and_unknowns_are_counted(rows):
    number = F.col("id")
    df = rows.withColumns(
        {
            "is.young": F.when(number % 10 > 0, number % 2 == 0),
            "code": F.when(number % 7 > 0, number % 3.0).otherwise(float("nan")),
            "age": F.when(number % 5 > 0, number % 60),
            "p": F.when(F.col("group") == "g0", 0.8).when(number > 2, 0.3),
        }
    ).withColumn("q", 1 - F.col("p"))
    estimator = FairLogisticRegression(
        sensitiveCols=["is.young", "code"],
        continuousSensitiveCols=["age"],
        groupProbabilityCols={"race": ["p", "q"]},
        referenceGroups={"code": 1},
        **FREE,
    )
    model = estimator.fit(df)
    summary = model.summary
    unknown_race = df.where("p is null").count()
    assert summary.numUnknown == {"is.young": 150, "code": 215, "race": unknown_race, "age": 300}
    groups, unknown = summary.groups, summary.groups[summary.groups.group.isna()].set_index("attribute")
    assert list(groups.group.fillna("?")) == ["false", "true", "?", "0", "1", "2", "?", "p", "q", "?"]
    assert list(groups.groupby("attribute")["count"].sum()) == pytest.approx([1500] * 3)
    favored = model.transform(df).where("code = 'NaN'").toPandas().prediction
    assert unknown.loc["code", ["count", "rate"]].tolist() == pytest.approx([215, favored.mean()])
    assert unknown.impact_ratio.isna().all() and groups.expected_rate.notna().all()
    assert "(unknown)" in str(summary)
    assert list(summary.constraints.bound) == [np.inf] * 7 + [0]

    crossed = FairLogisticRegression(sensitiveCols=["group", "is.young"], intersectional=True).fit(df).summary
    assert list(crossed.groups.group[:2]) == ["g0 & false", "g0 & true"]
    assert crossed.numUnknown == {"group & is.young": 150}
    assert crossed.groups.rate[:-1].min() >= 0.8 * crossed.groups.rate[:-1].max()


def test_an_unmet_goal_raises_or_on_request_returns_a_marked_model(rows):
    df = rows.withColumn("features", array_to_vector(F.array((F.col("group") == "g0").cast("double"))))
    estimator = FairLogisticRegression(sensitiveCols=["group"], threshold=0.4)
    with pytest.raises(UnmetGoalError, match="In the way: group 'g1'") as raised:
        estimator.fit(df)
    assert raised.value.best_ratio == 0
    with pytest.warns(SparkFairWarning, match="No model was found"):
        summary = estimator.setOnUnmetGoal("warn").fit(df).summary
    assert not summary.goalMet
    assert "NOT MET" in str(summary)


def test_input_that_differs_at_each_evaluation_is_read_once(spark):
    def drawn():
        return F.expr("cast(reflect('java.lang.Math', 'random') as double)")

    df = (
        spark.range(3000, numPartitions=3)
        .select(drawn().alias("x"), drawn().alias("noise"), "id")
        .where(drawn() < 0.5)
    )
    df = df.select(
        array_to_vector(F.array("x")).alias("features"),
        (F.col("x") > F.col("noise")).alias("label"),
        (F.col("id") % 2).alias("group"),
    )
    summary = (
        FairLogisticRegression(sensitiveCols=["group"], warmStartRows=0, covarianceBound=1).fit(df).summary
    )
    assert summary.converged
    assert summary.groups["count"].sum() == summary.numRows


@pytest.mark.usefixtures("either_cache")
@pytest.mark.parametrize("interruption", [None, RuntimeError, KeyboardInterrupt])
def test_a_fit_leaves_no_cache_and_changes_nothing(spark, rows, monkeypatch, caplog, interruption):
    context, total, during = spark.sparkContext, SparkData.total, []

    def watched(self, request):
        sums = total(self, request)
        during.append(cached(spark))
        if interruption:
            raise interruption
        return sums

    def state():
        return (
            cached(spark),
            spark.sql("SET").collect(),
            rows.storageLevel,
            context.getLocalProperty("spark.job.description"),
        )

    monkeypatch.setattr(SparkData, "total", watched)
    context.setJobDescription("the caller's own")
    before = state()
    outcome = pytest.raises(interruption) if interruption else contextlib.nullcontext()
    with caplog.at_level(logging.INFO, "spark_fair"), outcome:
        FairLogisticRegression(sensitiveCols=["group"], **FREE).fit(rows)
    after = state()
    context.setJobDescription(None)
    assert after[0] <= before[0]
    assert after[1:] == before[1:]
    assert len(during[0] - before[0]) == 1
    assert "FairLogisticRegression, pass 1: reading rows" in caplog.text


def test_jobs_carry_descriptions(spark, rows):
    context = spark.sparkContext
    context.setLocalProperty("spark.jobGroup.id", "described")
    FairLinearSVC(sensitiveCols=["group"], covarianceBound=1).fit(rows)
    context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    store = context._jsc.sc().statusStore()
    descriptions = {
        store.job(job).description().get() for job in context.statusTracker().getJobIdsForGroup("described")
    }
    assert descriptions == {
        "FairLinearSVC, pass 1: reading rows, counting labels and groups",
        "FairLinearSVC, pass 2: feature scales and covariance sums",
    }


@pytest.mark.slow
@pytest.mark.usefixtures("either_cache")
def test_one_large_partition_is_spread_over_the_cores_and_wide_vectors_fit(spark):
    from pyspark.ml.feature import HashingTF

    words = F.array(*((F.hash("id", F.lit(k)) % 40).cast("string") for k in range(3)))
    df = spark.range(330_000, numPartitions=1).select(
        words.alias("words"), (F.hash("id", F.lit(0)) > 0).alias("group"), "id"
    )
    df = df.withColumn("label", F.hash("id", F.lit(0)) % 40 + F.hash("id", F.lit(9)) % 60 > 0)
    df = HashingTF(inputCol="words", outputCol="features", numFeatures=2**17).transform(df)
    before = cached(spark)
    summary = (
        FairLogisticRegression(sensitiveCols=["group"], covarianceBound=0.02, regParam=1.0, tol=1e-3)
        .fit(df)
        .summary
    )
    assert (summary.solver, summary.converged, summary.numRows) == ("l-bfgs", True, 330_000)
    assert list(summary.constraints.covariance.abs()) == pytest.approx([0.02, 0.02])
    assert cached(spark) <= before
