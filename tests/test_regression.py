"""The regressors as users meet them."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.feature import RFormula, VectorAssembler
from pyspark.ml.linalg import Vectors
from pyspark.ml.regression import GeneralizedLinearRegression
from pyspark.ml.tuning import ParamGridBuilder, TrainValidationSplit
from pyspark.sql import functions as F
from sklearn.metrics import mean_tweedie_deviance

from spark_fair.classification import FairLogisticRegression
from spark_fair.errors import InvalidInputError, SparkFairWarning, UnmetGoalError
from spark_fair.reasons import add_reasons
from spark_fair.regression import FairGeneralizedLinearRegression, FairRatingTable
from tests.problems import policies, portfolio
from tests.shared_data import shared_file

POWERS = {"gaussian": 0, "poisson": 1, "gamma": 2, "tweedie": 1.5}
FREE = {"covarianceBound": float("inf")}
TABLE = {
    "inputCols": ["age", "power", "region"],
    "labelCol": "cost",
    "exposureCol": "years",
    "family": "tweedie",
    "sensitiveCols": ["sex"],
}


def glm(**params):
    return FairGeneralizedLinearRegression(**{"sensitiveCols": ["group"], "family": "poisson"} | params)


def frame(spark, problem):
    table = pd.DataFrame(problem.x).add_prefix("x")
    df = spark.createDataFrame(table.assign(label=problem.y, w=problem.w, **problem.sensitive))
    return VectorAssembler(inputCols=list(table), outputCol="features").transform(df.coalesce(2))


@pytest.fixture(scope="module")
def counts(spark):
    return frame(spark, portfolio(1, 1.0, "log"))


@pytest.fixture(scope="module")
def book(spark):
    return spark.createDataFrame(policies(8000)).coalesce(2)


@pytest.fixture(scope="module")
def table(book):
    return FairRatingTable(**TABLE, minImpactRatio=0.98).fit(book)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "power", "link"),
    [(*each, link) for each in POWERS.items() for link in ("identity", "log")],
)
def test_with_no_goal_it_is_mllibs_model(spark, family, power, link):
    df = frame(spark, portfolio(2, power, link, rows=800)).withColumn("offset", F.abs("x0") / 10)
    shared = {"family": family, "weightCol": "w", "offsetCol": "offset"}
    own = {"variancePower": power, "linkPower": float(link == "identity")} if power == 1.5 else {"link": link}
    theirs = GeneralizedLinearRegression(**shared, **own, tol=1e-9).fit(df)
    ours = glm(**shared, link=link, **FREE).fit(df)
    # MLlib's own summary of a Tweedie fit counts a label of 0 as 0.1.
    y, w, prices = np.array(theirs.transform(df).select("label", "w", "prediction").collect()).T
    deviance = mean_tweedie_deviance(y, prices, sample_weight=w, power=power)
    assert ours.summary.objective == pytest.approx(deviance / 2, rel=1e-6)
    assert [row.prediction for row in ours.transform(df).collect()] == pytest.approx(prices, rel=0.005)


def test_an_adjusted_gap_is_that_of_an_audit_and_the_optimum_of_cvxpy(spark):
    problem = portfolio(3, 1.0, "log", rows=800)
    df = frame(spark, problem).withColumn("kind", (F.col("x1") > 0).cast("string"))
    model = glm(controlCols=["x0", "kind"], maxAdjustedGap=0.01, weightCol="w", keepSigns=False).fit(df)
    assert model.evaluate(df).groups.adjusted_gap.max() == pytest.approx(0.01, abs=1e-7)
    assert model.summary.adjustedGap == pytest.approx(0.01, abs=1e-7)

    x, y, w = problem.x, problem.y, problem.w / problem.w.sum()
    design = np.c_[problem.sensitive["group"] == "g1", np.ones(len(y)), x[:, 0], x[:, 1] > 0]
    contrast = np.linalg.solve(design.T @ (w[:, None] * design), design.T * w)[0]
    margins = x @ cp.Variable(x.shape[1]) + cp.Variable()
    loss = w @ (cp.exp(margins) - cp.multiply(y, margins))
    best = cp.Problem(cp.Minimize(loss), [cp.abs(contrast @ margins) <= np.log(1.01)]).solve("CLARABEL")
    assert model.summary.objective == pytest.approx(best + w @ (y * np.log(y.clip(1e-9)) - y), rel=1e-6)


def test_sparse_features_past_mllibs_limit(spark):
    rng = np.random.default_rng(0)
    rows = [
        (Vectors.sparse(5000, {0: men + rng.normal(), 1 + int(rng.integers(4999)): 1.0}), "FM"[men])
        for men in rng.integers(2, size=3000).tolist()
    ]
    rows = [(*row, float(rng.poisson(np.exp(row[0][0] / 3)))) for row in rows]
    df = spark.createDataFrame(rows, ["features", "group", "label"]).coalesce(2)
    summary = glm(regParam=0.1).fit(df).summary
    assert summary.unconstrainedImpactRatio < 0.9 and summary.impactRatio == pytest.approx(0.95, abs=1e-6)


def test_a_rating_table_is_its_base_rate_times_its_relativities_and_is_balanced(table, book):
    priced = table.transform(book.drop("sex", "years", "cost")).select("id", "prediction").join(book, "id")
    priced = pd.DataFrame(priced.collect(), columns=priced.columns)
    charged = priced.prediction * priced.years
    means = charged.groupby(priced.sex).sum() / priced.years.groupby(priced.sex).sum()
    assert charged.sum() == pytest.approx(priced.cost.sum(), rel=1e-9)
    assert means.min() / means.max() == pytest.approx(0.98, abs=1e-6)
    groups = table.summary.groups.set_index("group")
    assert groups["mean"].to_dict() == pytest.approx(means.to_dict())
    assert groups.pay_less.M / groups["count"].M > groups.pay_less.F / groups["count"].F
    audited = table.evaluate(book).groups.set_index("group")
    assert audited.loss_ratio.to_dict() == pytest.approx(groups.actual_to_expected.to_dict())

    rates = table.relativities
    youngest, weakest = (rates.relativity[rates.column == name].iloc[0] for name in ("age", "power"))
    north = rates.set_index("bin").relativity["north"]
    quote = book.sparkSession.sql("select 18 age, 1 power, 'north' region")
    assert table.transform(quote).first().prediction == pytest.approx(
        table.baseRate * youngest * weakest * north
    )
    assert f"{table.baseRate!r}"[:10] in table.toCSV() and "deviance explained" in str(table.summary)


@pytest.mark.parametrize("link", ["log", "identity"])
def test_a_direction_holds_and_the_total_is_the_losses(book, link):
    settings = {"family": "gaussian", "link": link, "monotone": {"age": 1, "power": 1}}
    model = FairRatingTable(**TABLE | settings).fit(book)
    rates = model.relativities.query("bin != '(missing)' and column != 'region' and exposure > 0")
    assert (rates.groupby("column").relativity.diff().dropna() > -1e-12).all()
    assert model.summary.actualToExpected == pytest.approx(1, abs=1e-9)
    # Neighbours that the direction makes alike are one bin, with the exposure of them all.
    steps = rates.groupby("column")[["relativity", "unconstrained_relativity"]].diff().dropna()
    assert steps.any(axis=1).all()
    years = book.groupBy().sum("years").first()[0]
    assert list(model.relativities.groupby("column").exposure.sum()) == pytest.approx([years] * 3)


def test_prices_have_no_reasons(counts):
    model = glm().fit(counts)
    with pytest.raises(InvalidInputError, match="need a fitted fair classifier"):
        add_reasons(model, model.transform(counts))


def test_both_are_tuned_saved_and_loaded_in_a_pipeline(book, table, tmp_path):
    linear = glm(sensitiveCols=["sex"], labelCol="claims", exposureCol="years", predictionCol="frequency")
    vector = VectorAssembler(inputCols=["age", "power"], outputCol="features")
    tuned = TrainValidationSplit(
        estimator=Pipeline(stages=[vector, linear]),
        estimatorParamMaps=ParamGridBuilder().addGrid(linear.regParam, [0.0, 1000.0]).build(),
        evaluator=RegressionEvaluator(labelCol="claims", predictionCol="frequency"),
        seed=1,
    ).fit(book)
    assert tuned.bestModel.stages[1].getRegParam() == 0
    both = PipelineModel([*tuned.bestModel.stages, table])
    both.save(str(tmp_path / "both"))
    loaded = PipelineModel.load(str(tmp_path / "both"))
    assert loaded.transform(book).head(50) == both.transform(book).head(50)
    assert loaded.stages[2].summary.to_dict() == table.summary.to_dict()


@pytest.mark.parametrize(
    ("params", "change", "message"),
    [
        ({}, "-label", "'label'.*0 or more"),
        ({"family": "gamma"}, "label", "'label'.*tweedie"),
        ({"exposureCol": "x0"}, "label", "'x0'.*above 0"),
        ({"family": "gaussian"}, "label - 100", "not positive"),
        ({"selectionRate": 0.5}, "label", "no Param selectionRate"),
        ({"variancePower": 1.5}, "label", "only the tweedie"),
        ({"maxAdjustedGap": 0.1}, "label", "controlCols"),
    ],
)
def test_bad_input_is_refused_by_name(counts, params, change, message):
    with pytest.raises(InvalidInputError, match=message):
        glm(**params).fit(counts.withColumn("label", F.expr(change)))


def test_a_count_given_to_a_classifier_points_to_the_regressors(counts):
    with pytest.raises(InvalidInputError, match=r"spark_fair\.regression"):
        FairLogisticRegression(sensitiveCols=["group"]).fit(counts)


def test_a_goal_out_of_reach_gives_the_best_ratio(counts):
    with pytest.raises(UnmetGoalError, match="Held by") as raised:
        glm(minImpactRatio=0.99, lowerBoundsOnCoefficients=[0.2] * 5).fit(counts)
    assert 0 < raised.value.best_ratio < 0.99


@pytest.mark.deployment
@pytest.mark.parametrize(("gender", "premiums"), [(" + Gender", [95.66, 130.47]), ("", [124.05, 114.03])])
def test_the_published_premiums_of_xin_and_huang(spark, tmp_path, gender, premiums):
    motor = pd.read_parquet(shared_file("data/motor-fr.parquet"))
    motor = motor.astype(dict.fromkeys(motor.select_dtypes("Int32"), float))
    motor = motor.assign(band=((motor.Age - 18) // 5).clip(upper=11), claimed=(motor.Indtppd != 0) * 1)
    formula = "claimed ~ Type + Category + Occupation + Group2 + C(band)"
    motor["score"] = smf.logit(formula, motor).fit(disp=0).predict()
    motor.to_parquet(tmp_path / "motor")
    df = spark.read.parquet(str(tmp_path / "motor")).selectExpr(
        "*",
        *(f"pow(Age, {power}) age{power}" for power in (2, 3, 4)),
        *(
            "ln(Age) log_age",
            "string(Bonus) bonus_level",
            "string(Group1) car",
            "try_divide(Indtppd, Numtppd) size",
        ),
    )
    terms = "Age + log_age + age2 + age3 + age4 + bonus_level + Density + score" + gender
    for name, more in {"severity": "", "frequency": " + car"}.items():
        df = (
            RFormula(formula=f"claimed ~ {terms}{more}", featuresCol=f"for_{name}", labelCol="claimed")
            .fit(df)
            .transform(df)
        )
    df, exact = df.cache(), {"sensitiveCols": ["Gender"], "tol": 1e-12, **FREE}
    severity = glm(
        family="gamma", labelCol="size", featuresCol="for_severity", predictionCol="severity", **exact
    )
    frequency = glm(labelCol="Numtppd", exposureCol="Exppdays", featuresCol="for_frequency", **exact)
    priced = frequency.fit(df).transform(severity.fit(df.where("Indtppd > 0")).transform(df))
    found = priced.groupBy("Gender").agg(F.expr("avg(prediction * severity * 365)")).sort("Gender").collect()
    df.unpersist()
    assert [round(row[1], 2) for row in found] == premiums


def test_a_rating_table_warns_of_a_column_that_reveals_an_attribute_of_any_kind(book):
    is_woman = (F.col("sex") == "F").cast("double")
    rows = book.withColumns({"title": F.lower("sex"), "p_f": is_woman, "p_m": 1 - is_woman, "z": is_woman})
    attributes = {"groupProbabilityCols": {"guess": ["p_f", "p_m"]}, "continuousSensitiveCols": ["z"]}
    with pytest.warns(SparkFairWarning, match="'title' all but reveals 'sex'"):
        model = FairRatingTable(**TABLE | FREE | attributes | {"inputCols": ["age", "title"]}).fit(rows)
    revealed = [text.split("'")[1:4:2] for text in model.summary.warnings if "reveals" in text]
    assert revealed == [["title", "sex"], ["title", "guess"], ["title", "z"]]
