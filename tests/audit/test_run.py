import json
import math

import numpy as np
import pytest
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions as F

from spark_fair.audit import audit, band_column, counting
from spark_fair.engine.collecting import distinct_in_first_rows
from spark_fair.errors import InvalidInputError
from tests.audit.tables import by_group, frame, from_counts, from_pandas, random_people

NAN = float("nan")


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "weight"), [(0, None), (1, "weight")])
def test_random_tables_agree_with_fairlearn_and_scikit_learn(spark, seed, weight):
    from fairlearn import metrics as fairlearn
    from sklearn import metrics

    people = random_people(seed)
    report = audit(
        from_pandas(spark, people),
        sensitive=["sex", "race"],
        label="label",
        score="score",
        favorable_score="high",
        weight=weight,
        min_group_size=0,
    )
    weights = people.weight if weight else np.ones(len(people))
    functions = {
        "rate": fairlearn.selection_rate,
        "accuracy": metrics.accuracy_score,
        "true_positive_rate": fairlearn.true_positive_rate,
        "false_positive_rate": fairlearn.false_positive_rate,
        "precision": metrics.precision_score,
    }
    people["sex & race"] = people.sex + " & " + people.race
    for ours in report.attributes.itertuples():
        theirs = fairlearn.MetricFrame(
            metrics=functions,
            y_true=people.label,
            y_pred=people.prediction.astype(int),
            sensitive_features=people[ours.attribute],
            sample_params={name: {"sample_weight": weights} for name in functions},
        )
        groups, gaps = by_group(report, ours.attribute), theirs.difference()
        assert list(groups.index) == list(theirs.by_group.index)
        np.testing.assert_allclose(groups[list(functions)], theirs.by_group)
        assert [report.overall[name] for name in functions] == pytest.approx(list(theirs.overall))
        assert [ours.impact_ratio, ours.true_positive_ratio, ours.false_positive_ratio] == pytest.approx(
            list(theirs.ratio()[["rate", "true_positive_rate", "false_positive_rate"]])
        )
        our_gaps = ours.parity_gap, ours.accuracy_gap, ours.opportunity_gap, ours.false_positive_gap
        assert [*our_gaps, ours.precision_gap] == pytest.approx(list(gaps))
        assert ours.odds_gap == pytest.approx(max(gaps.true_positive_rate, gaps.false_positive_rate))
        for name, rows in people.groupby(ours.attribute):
            auc = metrics.roc_auc_score(rows.label, rows.score, sample_weight=weights[rows.index])
            assert groups.auc[name] == pytest.approx(auc)


def test_a_score_alone_is_audited_by_its_scoring_rate_and_mirrors_with_its_direction(spark):
    people = random_people(2).drop(columns="prediction")
    people["score"] += 1e9
    df = from_pandas(spark, people.assign(risk=-people.score))
    high = by_group(audit(df, sensitive="sex", score="score", favorable_score="high"))
    low = by_group(audit(df, sensitive="sex", score="risk", favorable_score="low"))

    women, men = (people.score[people.sex == sex] for sex in "FM")
    pooled = (women.var() * (len(women) - 1) + men.var() * (len(men) - 1)) / (len(people) - 2)
    for groups in (high, low):
        assert list(groups.selected) == [(scores > people.score.median()).sum() for scores in (women, men)]
        assert list(groups.scoring_ratio) == list(groups.impact_ratio)
        difference = groups.standardized_mean_difference.F
        assert difference == pytest.approx((women.mean() - men.mean()) / math.sqrt(pooled), rel=1e-5)


def test_a_cutoff_selects_strictly_above_and_the_report_prints_the_rule(spark):
    df = frame(spark, [("a", 0.7), ("b", 0.8), ("c", 0.9), ("c", NAN), ("c", None)], "g string, p double")
    vectors = F.when(F.col("p").isNotNull(), array_to_vector(F.array(1 - F.col("p"), "p")))
    report = audit(df.withColumn("v", vectors), sensitive="g", score="v", favorable_score="high", cutoff=0.8)
    assert list(report.groups.selected) == [0, 0, 1]
    assert report.overall["undecided"] == 2
    assert all("strictly above 0.8" in text for text in (str(report), report.to_html(), report.to_json()))


@pytest.mark.parametrize(
    ("kind", "a", "b", "unknown"),
    [("string", "a", "b", None), ("string", "a", "b", "nan"), ("double", 1, 2, NAN)],
)
def test_null_and_nan_groups_are_counted_as_unknown(spark, kind, a, b, unknown):
    rows = [(group, "x", 1) for group in (a, a, a, a, b, b, unknown)]
    report = audit(frame(spark, rows, f"g {kind}, h string, prediction int"), sensitive=["g", "h"])
    assert by_group(report, "g")["count"].to_dict() == {str(a): 4, str(b): 2}
    assert list(report.attributes.unknown) == [1, 0, 1]
    assert set(report.attributes["count"] + report.attributes.unknown) == {report.overall["count"]} == {7}


def test_an_attribute_that_is_always_unknown_is_undefined_in_every_report(spark):
    df = frame(spark, [(None, "x", 1, 1), (None, "y", 0, 0)], "g string, h string, prediction int, label int")
    for sensitive in (["g"], ["g", "h"]):
        report = audit(df, sensitive=sensitive, label="label", score="label", favorable_score="high")
        assert report.impact_ratio is None
        assert all("no group has rows" in text for text in (str(report), report.to_html(), report.to_json()))


def test_when_every_decision_is_zero_the_ratio_is_undefined_and_null_in_json(spark):
    report = audit(from_counts(spark, {"a": (0, 40), "b": (0, 40)}), sensitive="group")
    saved = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert (saved["finding"], saved["impact_ratio"], saved["groups"][0]["impact_ratio"]) == (
        "undefined",
        None,
        None,
    )
    assert "no one received the favorable decision" in saved["groups"][0]["reason"]


def test_a_group_that_the_data_lacks_is_said_to_be_missing(spark):
    df = from_counts(spark, {"a": (20, 40), "b": (18, 40)})
    report = audit(df, sensitive="group", expected_groups={"group": ["a", "b", "c"]})
    assert list(by_group(report).loc["c", ["count", "finding"]]) == [0, "undefined"]
    assert report.warnings == ["In 'group', the data has no rows of c."]
    assert report.impact_ratio == 0.9


def test_a_group_with_no_favorable_label_is_undefined_rather_than_fair(spark):
    df = from_counts(spark, {"a": (20, 40), "b": (20, 40), "c": (20, 40)})
    report = audit(
        df.selectExpr("*", "group != 'c' and prediction = 1 label"), sensitive="group", label="label"
    )
    groups = by_group(report)
    assert math.isnan(groups.true_positive_rate.c)
    assert math.isnan(report.attributes.opportunity_gap[0])
    assert report.lowest_ratio("opportunity") is None
    assert groups.false_positive_rate.a == 0
    assert groups.false_positive_high.a > 0.15
    assert any("true positive rate is undefined for c" in warning for warning in report.warnings)


def test_approving_nearly_everyone_brings_a_warning_that_points_to_selection_rate(spark):
    report = audit(from_counts(spark, {"a": (1000, 1000), "b": (998, 1000)}), sensitive="group")
    assert report.impact_ratio == 0.998
    assert "selectionRate" in report.warnings[0]


def test_small_groups_get_a_finding_but_do_not_set_the_overall_ratio(spark):
    report = audit(from_counts(spark, {"a": (80, 100), "b": (72, 100), "c": (1, 10)}), sensitive="group")
    assert (report.impact_ratio, report.verdict, report.finding) == (0.9, "none", "adverse")
    assert list(report.groups.exempt) == [False, False, True]
    assert by_group(report).impact_ratio.c == 0.125


def test_groups_that_should_not_be_compared_as_they_are_bring_a_warning(spark):
    df = from_counts(spark, {"a": (20, 50), "b": (30, 50), "Prefer not to say": (45, 50)})
    unknown, lowest = audit(df, sensitive="group", reference_groups={"group": "a"}).warnings
    assert "'Prefer not to say'" in unknown and "--missing-value" in unknown
    assert "'a' has the lowest rate" in lowest


def test_a_cutoff_and_an_edge_are_compared_in_the_columns_own_precision(spark):
    df = frame(spark, [(0.1,), (0.3,), (0.7,)], "p float")  # 0.3f is above 0.3, and 0.7f is under 0.7
    report = audit(df, sensitive="p", bands={"p": [0.7]}, score="p", favorable_score="high", cutoff=0.3)
    assert report.groups[["count", "selected"]].to_numpy().tolist() == [[2, 0], [1, 1]]


def test_named_references_carry_over_to_the_intersection(spark):
    counts = {("F", "x"): (30, 40), ("F", "y"): (10, 40), ("M", "x"): (20, 40), ("M", "y"): (20, 40)}
    df = from_counts(spark, counts, ["the.sex", "race"])
    report = audit(df, sensitive=["the.sex", "race"], reference_groups={"the.sex": "M", "race": "x"})
    assert list(by_group(report, "the.sex & race").impact_ratio) == [1.5, 0.5, 1, 1]


def test_probabilities_count_as_fractional_membership(spark):
    from sklearn import metrics

    people = random_people(3)
    people["p_a"] = np.random.default_rng(3).random(len(people))
    people["p_b"] = 1 - people.p_a
    people.loc[:9, "p_a"] = NAN
    options = {"label": "label", "score": "score", "favorable_score": "high", "weight": "weight"}
    report = audit(from_pandas(spark, people), group_probabilities={"race": ["p_a", "p_b"]}, **options)
    known = people.dropna()
    assert report.attributes.unknown[0] == 10
    for name, group in by_group(report).iterrows():
        weights = known[name] * known.weight
        assert group["count"] == pytest.approx(known[name].sum())
        assert group.rate == pytest.approx(np.average(known.prediction, weights=weights))
        assert group.mean_score == pytest.approx(np.average(known.score, weights=weights))
        assert group.effective_count == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
        assert group.auc == pytest.approx(
            metrics.roc_auc_score(known.label, known.score, sample_weight=weights)
        )


def test_words_can_be_decisions_and_missing_decisions_and_labels_are_counted(spark):
    rows = [("a", "hired", "y"), ("a", "offered", None), ("b", "rejected", "n"), ("b", None, "y")]
    report = audit(
        frame(spark, rows, "g string, outcome string, good string"),
        sensitive="g",
        decision="outcome",
        favorable_decision=["hired", "offered"],
        label="good",
        favorable_label="y",
    )
    expected = {"count": 3, "selected": 2, "undecided": 1, "unlabeled": 1, "accuracy": 1}
    assert {name: report.overall[name] for name in expected} == expected
    assert "'outcome' is missing in 1 of the rows" in report.warnings[0]


def test_an_edge_belongs_to_the_band_above_it(spark):
    df = frame(spark, [(24.9,), (25,), (60.5,), (NAN,), (None,)], "age double")
    bands = [row[0] for row in df.select(band_column(df, "age", [25, 60.5])).collect()]
    assert bands == ["under 25", "25 to under 60.5", "60.5 and over", None, None]


@pytest.mark.parametrize("score", [{}, {"score": "score", "favorable_score": "high", "label": "label"}])
def test_the_input_is_read_once_and_nothing_stays_cached(spark, score):
    reads = spark.sparkContext.accumulator(0)

    def row(i):
        reads.add(1)
        return str(i % 2), str(i % 3), i % 5 % 2, float(i), i % 7 % 2

    source = spark.sparkContext.parallelize(range(50), 1).map(row)
    df = spark.createDataFrame(source, "g string, h string, prediction int, score double, label int")
    cached = spark.sparkContext._jsc.getPersistentRDDs().size()
    audit(df, sensitive=["g", "h"], **score)
    assert reads.value == 50
    assert spark.sparkContext._jsc.getPersistentRDDs().size() <= cached


SCORE = {"score": "x", "favorable_score": "high"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensitive": "gg"}, "Did you mean 'g'"),
        ({"sensitive": []}, "nothing to audit by"),
        ({"sensitive": ["g", "g"]}, "named twice"),
        ({"score": "x"}, "favorable_score is None"),
        ({"cutoff": 1}, "describe a score"),
        ({**SCORE, "cutoff": 1, "decision": "word"}, "Drop one"),
        ({**SCORE, "score": "endless"}, "In 1 of the rows, the score 'endless' is infinite"),
        ({**SCORE, "score": "nothing", "decision": None}, "no usable value"),
        ({"min_impact_ratio": 80}, "min_impact_ratio is 80"),
        ({"exclude_below": 2}, "0.02 for 2%"),
        ({"reference_groups": {"race": "a"}}, "'race', which is not audited"),
        ({"reference_groups": {"g": "A"}}, "groups are: a, b"),
        ({"sensitive": "x", "bands": {"x": [60, 25]}}, "rising order"),
        ({"decision": "word"}, r"favorable_decision is 1, but column 'word' holds 'no' \(2 rows\), 'yes'"),
        ({"label": "x"}, "'x' must hold two values, but holds 3"),
        ({"weight": "x"}, "In 1 of the rows, the weight 'x'"),
        ({"group_probabilities": {"race": ["x", "prediction"]}}, "probabilities of 'race'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(spark, options, message):
    rows = [("a", 1, "yes", -1, 0, None), ("b", 0, "no", 1, 0, None), ("b", 0, "no", 2, math.inf, None)]
    df = frame(spark, rows, "g string, prediction int, word string, x double, endless double, nothing double")
    with pytest.raises(InvalidInputError, match=message):
        audit(df, **{"sensitive": "g", **options})


def test_no_rows_and_too_many_groups_or_cells_are_refused(spark, monkeypatch):
    df = spark.range(3000, numPartitions=1).selectExpr("id", "id % 2 prediction")
    with pytest.raises(InvalidInputError, match="no rows"):
        audit(df.limit(0), sensitive="id")
    with pytest.raises(InvalidInputError, match="'id' has 3,000 groups"):
        audit(df, sensitive="id")
    monkeypatch.setattr(counting, "MAX_CELLS", 100)
    with pytest.raises(InvalidInputError, match=r"more than 100 combinations.*'id' alone"):
        audit(df, sensitive="id")


def test_an_identifier_is_refused_by_its_first_rows_however_many_follow(spark):
    df = spark.range(10**12, numPartitions=4).selectExpr("id", "id % 3 AS g", "id % 2 AS prediction")
    with pytest.raises(InvalidInputError, match="'id' has at least 10,000 groups, and the limit is 2,000"):
        audit(df, sensitive=["g", "id"])
    assert distinct_in_first_rows(df.select("g")) == {"g": 3}
    assert distinct_in_first_rows(df.groupBy("g").count()) == {}
