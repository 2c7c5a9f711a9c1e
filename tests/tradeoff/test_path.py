import io
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.feature import VectorSlicer
from pyspark.sql import functions as F
from sklearn import metrics

from spark_fair.classification import FairLinearSVC, FairLogisticRegression
from spark_fair.errors import InvalidInputError, SparkFairError, SparkFairWarning, UnmetGoalError
from spark_fair.tradeoff import tradeoff
from tests.browser import check_page
from tests.problems import Problem, biased

FACTORS = [0.5, 1.0, 0.0, 0.1]
HOSTILE = "=<script>alert(1)</script> $\\x$"


def part(problem, rows):
    sensitive = {name: values[rows] for name, values in problem.sensitive.items()}
    return Problem(problem.x[rows], problem.y[rows], sensitive, problem.w[rows])


def margins(problem, model):
    return problem.x @ model.coefficients.toArray() + model.intercept


def logistic(**params):
    return FairLogisticRegression(**{"sensitiveCols": ["group"], "weightCol": "weight", **params})


@pytest.fixture(scope="module")
def problems():
    whole = biased(rows=4000, shares=(0.5, 0.3, 0.2), weighted=True)
    groups = whole.sensitive["group"]
    groups[groups == "g2"] = HOSTILE
    groups[::50] = None
    whole.sensitive["age"] = 40 + 5 * whole.x[:, 0] + np.random.default_rng(0).normal(size=4000)
    return {"train": part(whole, slice(2500)), "validation": part(whole, slice(2500, None))}


@pytest.fixture(scope="module")
def frames(spark, problems):
    return problems["train"].frame(spark, 2), problems["validation"].frame(spark, 2, "mixed")


@pytest.fixture(scope="module")
def path(frames):
    return tradeoff(logistic(), *frames, factors=FACTORS)


@pytest.mark.filterwarnings("ignore::spark_fair.errors.SparkFairWarning")
def test_points_come_in_the_order_asked_and_equal_separate_fits(path, frames):
    assert [model.getCovarianceFactor() for model in path.models] == FACTORS
    assert list(path.table.covariance_factor) == FACTORS
    for index in (0, 2):
        alone = logistic(covarianceFactor=FACTORS[index]).fit(frames[0])
        assert path.table.objective[index] == pytest.approx(alone.summary.objective, rel=1e-6)
        np.testing.assert_allclose(path.models[index].coefficients, alone.coefficients, atol=2e-3)


@pytest.mark.parametrize("rows", ["train", "validation"])
def test_the_table_agrees_with_scikit_learn_and_with_the_definitions(path, problems, rows):
    problem = problems[rows]
    y, weighted = problem.y, {"sample_weight": problem.w}
    by_group = Problem(problem.x, y, {"group": problem.sensitive["group"]}, problem.w)
    for (_, point), model in zip(path.table.iterrows(), path.models, strict=True):
        m = margins(problem, model)
        assert point[f"{rows}_accuracy"] == pytest.approx(metrics.accuracy_score(y, m > 0, **weighted))
        assert point[f"{rows}_precision"] == pytest.approx(metrics.precision_score(y, m > 0, **weighted))
        assert point[f"{rows}_auc"] == pytest.approx(metrics.roc_auc_score(y, m, **weighted), abs=1e-4)
        probabilities = 1 / (1 + np.exp(-m))
        assert point[f"{rows}_log_loss"] == pytest.approx(metrics.log_loss(y, probabilities, **weighted))
        assert point[f"{rows}_impact_ratio"] == pytest.approx(by_group.ratio(m > 0))
        rates = by_group.rates(m > 0, "group")
        covariances = by_group.covariance_rows()[0] @ model.coefficients.toArray()
        for figure, expected in (
            ("rate", rates),
            ("ratio", rates / rates.max()),
            ("covariance", covariances),
        ):
            found = [point[f"{rows}_{figure}[group={group}]"] for group in (HOSTILE, "g0", "g1")]
            assert found == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(
    ("metric", "column", "sign"),
    [("accuracy", "accuracy", 1), ("areaUnderROC", "auc", 1), ("logLoss", "log_loss", -1)],
)
def test_the_best_model_is_the_best_of_those_that_meet_the_ratio_on_validation_rows(
    path, metric, column, sign
):
    table = path.table
    required = table.validation_impact_ratio[0]
    allowed = table[table.validation_impact_ratio >= required]
    assert 1 < len(allowed) < len(table)
    assert path.best(required, metric) is path.models[(sign * allowed[f"validation_{column}"]).idxmax()]
    assert path.best(None, metric) is path.models[1]


def test_when_no_model_qualifies_the_error_names_the_nearest_ratio_and_the_groups(path):
    with pytest.raises(UnmetGoalError, match="path of ratios") as caught:
        path.best(1.0)
    assert caught.value.best_ratio == path.table.validation_impact_ratio.max()
    assert {attribute for attribute, _ in caught.value.groups} == {"group"}
    assert "No model has an impact ratio of at least 1" in path.to_html(min_impact_ratio=1.0)


def test_a_path_of_ratios_follows_parity_the_favorable_label_and_the_reference_group(frames, problems):
    estimator = FairLinearSVC(
        sensitiveCols=["group"], parity="odds", favorableLabel=0, referenceGroups={"group": "g1"}
    )
    path = tradeoff(estimator, frames[0], ratios=[0.7, 0.9])
    assert list(path.table.train_impact_ratio) == pytest.approx([m.summary.impactRatio for m in path.models])
    assert list(path.table.train_accuracy) == pytest.approx([m.summary.accuracy for m in path.models])
    assert (path.table.train_impact_ratio >= [0.7, 0.9]).all()
    train = problems["train"]
    rows = (train.sensitive["group"] == "g0") & (train.y == 1)
    expected = (margins(train, path.models[1])[rows] <= 0).mean()
    assert path.table["train_rate[group=g0, label=1]"][1] == pytest.approx(expected)
    assert "No rows were held out" in path.to_html()
    with pytest.raises(InvalidInputError, match="logLoss needs probabilities"):
        path.best(metric="logLoss")


def test_a_continuous_attribute_has_covariances_but_no_ratio(frames, problems):
    path = tradeoff(FairLogisticRegression(continuousSensitiveCols=["age"]), *frames, factors=[1, 0])
    held_out = problems["validation"]
    expected = [np.cov(held_out.sensitive["age"], margins(held_out, m), ddof=0)[0, 1] for m in path.models]
    assert list(path.table["validation_covariance[age]"]) == pytest.approx(expected)
    with pytest.raises(UnmetGoalError, match="undefined"):
        path.best()
    assert "Covariance with the score" in path.to_html(min_impact_ratio=None)


def test_a_degenerate_point_stays_in_the_table_and_is_never_the_best(spark):
    rng = np.random.default_rng(0)
    group = rng.integers(0, 2, 1000)
    x = (2 * group + rng.normal(size=1000))[:, None]
    y = (x[:, 0] + rng.logistic(size=1000) > 0).astype(float)
    frame = Problem(x, y, {"group": np.array(["a", "b"], dtype=object)[group]}).frame(spark, 1)
    with pytest.warns(SparkFairWarning, match="degenerate at covariance_factor 0"):
        path = tradeoff(logistic(), frame, factors=[1, 0])
    assert list(path.table.degenerate) == [False, True]
    assert path.table.train_impact_ratio[1] == 1
    with pytest.raises(UnmetGoalError):
        path.best(0.8)


def test_validation_rows_that_lack_a_group_are_said_to(frames):
    train, validation = frames
    with pytest.warns(SparkFairWarning, match="too few of group=g1"):
        path = tradeoff(logistic(), train, validation.where("group != 'g1'"), factors=[0])
    assert path.table["validation_rate[group=g1]"].isna().all()
    assert path.table.validation_impact_ratio.isna().all()
    with pytest.warns(SparkFairWarning, match="too few of"):
        path = tradeoff(logistic(), train, validation.where("group = 'g1'"), factors=[0])
    with pytest.raises(UnmetGoalError, match="undefined"):
        path.best(0.1)


def test_unusable_validation_rows_are_refused_by_name(frames):
    train, validation = frames
    narrow = VectorSlicer(inputCol="all", outputCol="features", indices=[0, 1])
    for rows, message in [
        (validation.drop("group"), "In the validation rows: sensitiveCols names the column 'group'"),
        (validation.withColumn("label", F.lit(2)), "In the validation rows: Column 'label'"),
        (validation.where("id < 0"), "no validation rows"),
        (narrow.transform(validation.withColumnRenamed("features", "all")), "has 2 features"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            tradeoff(logistic(), train, rows, factors=[1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"factors": [1], "ratios": [0.8]}, "both are given"),
        ({"factors": []}, "list of 1 to"),
        ({"ratios": 0.8}, "list of 1 to"),
        ({"ratios": [80]}, "minImpactRatio is 80"),
        ({"factors": [-1]}, "covarianceFactor is -1"),
        ({"estimator": Pipeline(stages=[])}, "not a Pipeline"),
        ({"train": pd.DataFrame()}, "needs a Spark DataFrame"),
    ],
)
def test_bad_arguments_are_refused(frames, arguments, message):
    with pytest.raises(InvalidInputError, match=message):
        tradeoff(**{"estimator": logistic(), "train": frames[0], **arguments})


def test_the_csv_holds_the_whole_table(path):
    read = pd.read_csv(io.StringIO(path.to_csv()))
    numbers = list(path.table.select_dtypes("number"))
    pd.testing.assert_frame_equal(read[numbers], path.table[numbers])


def test_the_page_is_self_contained_and_keeps_group_names_as_text(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    text = check_page(path.to_html({"input": "loans.csv"}, min_impact_ratio=0.5))
    chosen = path.table.loc[path.best_index(0.5)]
    assert f"The model at covariance factor {chosen.covariance_factor:g} has the best accuracy" in text
    assert f"{chosen.validation_accuracy:.1%}" in text
    assert HOSTILE in text
    assert "loans.csv" in text
    with pytest.raises(SparkFairError, match=r"spark-fair\[plot\]"):
        path.plot()


def test_the_plot_draws_the_table(path):
    from matplotlib import pyplot

    figure = path.plot(0.5)
    with warnings.catch_warnings(action="error"):
        figure.savefig(io.BytesIO())
    ordered = path.table.sort_values("covariance_factor")
    drawn = figure.axes[0].lines[0].get_xydata()
    np.testing.assert_array_equal(drawn, ordered[["validation_impact_ratio", "validation_accuracy"]])
    pyplot.close(figure)
