import re

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from spark_fair.batch.settings.jobs import default_gate, default_goal
from spark_fair.batch.training import gate
from spark_fair.batch.training.report.baselines import drift_table
from spark_fair.core.fairness.gate import Expected
from spark_fair.core.fairness.ratios import GroupCounts, GroupRatios


def judged(selected_of, held=None, expected=None):
    selected, counts = zip(*selected_of.values(), strict=True)
    ratios = GroupRatios(
        GroupCounts.unweighted(selected_of, counts, selected), held_in_training=held or selected_of
    )
    known = {name: Expected(rate, rows, rows) for name, (rate, rows) in (expected or {}).items()}
    return gate.RatioEvidence({("race", None): ratios}, {("race", None): known}, goal=0.85).checks()[0]


@pytest.mark.parametrize(
    ("groups", "verdict"),
    [
        ({"a": (75_000, 100_000), "b": (60_000, 100_000)}, "pass"),  # floating point puts it under 0.8
        ({"a": (75_000, 100_000), "b": (59_900, 100_000)}, "fail"),
        ({"a": (215, 412), "b": (7, 17)}, "inconclusive"),
        ({"a": (215, 412), "b": (8, 17)}, "inconclusive"),  # 0.9, by luck for all that is known
        ({"a": (750, 1000), "b": (590, 1000), "c": (1, 3)}, "fail"),
        ({"a": (24, 25), "b": (300, 1000)}, "fail"),  # few here, but held in training
        ({"a": (0, 100), "b": (0, 100)}, "fail"),
        ({"a": (50, 100)}, "fail"),
    ],
)
def test_the_verdict_on_a_ratio(groups, verdict):
    assert judged(groups).verdict == verdict


def test_a_few_unlucky_held_out_rows_do_not_outweigh_the_training_rows():
    groups = {"a": (1200, 2000), "b": (24, 53)}
    assert judged(groups).verdict == "inconclusive"
    check = judged(groups, expected={"a": (0.6, 8000), "b": (0.54, 212)})
    assert (check.verdict, check.value) == ("pass", pytest.approx((24 + 0.54 * 212) / 265 / 0.6))
    assert judged(groups, expected={"a": (0.6, 8000), "b": (float("nan"), 212)}).verdict == "inconclusive"


def test_held_out_rows_that_contradict_the_training_rows_fail_a_model_alone():
    check = judged({"a": (600, 1000), "b": (210, 500)}, expected={"a": (0.6, 10**6), "b": (0.57, 10**6)})
    assert check.verdict == "fail" and "0.700 on the held-out rows" in check.detail


def test_no_number_of_training_rows_passes_a_group_with_next_to_none_held_out():
    check = judged({"a": (600, 1000), "b": (1, 2)}, expected={"a": (0.6, 10**6), "b": (0.54, 10**6)})
    assert check.verdict == "inconclusive"


def test_the_rows_that_a_small_group_is_said_to_need_are_enough():
    def check(rows):
        held_out = {"a": (1200, 2000), "b": (0.51 * rows / 5, rows / 5)}
        return judged(held_out, expected={"a": (0.6, 8000), "b": (0.51, 0.8 * rows)})

    needed = re.search(r"'b' has 50 in all, and it would take about (\d+)", check(50).detail)
    assert (check(50).verdict, check(int(needed[1])).verdict) == ("inconclusive", "pass")


def test_a_group_that_the_model_in_service_was_judged_on_must_be_judged_again():
    before = [("Race", "White", None), ("Race", "Black", None)]
    assert gate.check_groups([("race", "white", 1), ("race", "BLACK", 1)], before, "v1").verdict == "pass"
    lost = gate.check_groups([("race", "White", None), ("race", "Asian", None)], before, "v1")
    assert lost.verdict == "fail" and "Race 'Black'" in lost.detail


def test_a_ranking_is_better_than_chance_where_mann_and_whitney_say_so():
    random = np.random.default_rng(0)
    for shift in np.linspace(0, 0.6, 40):
        test = mannwhitneyu(random.normal(shift, size=300), random.normal(size=80), alternative="greater")
        assert (gate.check_skill(test.statistic / 24_000, 300, 80).verdict == "pass") == (test.pvalue < 0.01)


def test_a_group_missing_from_the_held_out_rows_makes_the_ratio_undefined():
    check = judged({"a": (50, 100), "b": (50, 100), "c": (0, 0)})
    assert (check.verdict, check.value) == ("fail", None) and "'c'" in check.detail


def test_only_a_group_too_small_on_both_sides_is_exempt():
    groups = {"a": (50, 100), "b": (50, 100), "c": (0, 12)}
    assert judged(groups).verdict == "fail"
    assert judged({**groups, "c": (0, 40)}, held=["a", "b"]).verdict == "fail"
    exempt = judged(groups, held=["a", "b"])
    assert (exempt.verdict, exempt.value) == (
        "pass",
        1.0,
    ) and "not judged: c (0.000)" in exempt.detail


def test_an_attribute_with_one_large_group_is_not_judged_while_another_is():
    sex = GroupRatios(GroupCounts.unweighted("fm", [400, 400], [180, 200]))
    for rare in (0, 4):
        veteran = GroupRatios(GroupCounts.unweighted("ny", [196, rare], [95, 0]), held_in_training=["n"])
        checks = gate.RatioEvidence({("sex", None): sex, ("veteran", None): veteran}, {}).checks()
        assert [(check.verdict, check.value) for check in checks] == [("pass", 0.9), ("pass", None)]
        assert gate.verdict_of(gate.RatioEvidence({("veteran", None): veteran}, {}).checks()) == "fail"


def test_an_exempt_group_is_never_the_reference():
    check = judged({"a": (90, 270), "b": (90, 270), "c": (5, 5)}, held=["a", "b"])
    assert (check.verdict, check.value) == ("pass", 1.0)


@pytest.mark.parametrize(
    ("metric", "value", "baseline_value", "verdict"),
    [
        ("areaUnderROC", 0.78, 0.80, "pass"),
        ("areaUnderROC", 0.77, 0.80, "fail"),
        ("logLoss", 0.40, 0.50, "pass"),
        ("logLoss", 0.53, 0.50, "fail"),
        ("precision", None, 0.80, "fail"),
        ("precision", 0.80, None, "fail"),
    ],
)
def test_quality_may_fall_only_so_far(metric, value, baseline_value, verdict):
    assert gate.check_quality(metric, value, "v1", baseline_value, 0.02).verdict == verdict


@pytest.mark.parametrize(
    "model", [(1.0, False, True), (0.0, False, True), (0.5, True, True), (0.5, False, False)]
)
def test_a_degenerate_model_or_an_unmet_goal_fails(model):
    assert gate.verdict_of([gate.check_model(*model), judged({"a": (9, 40), "b": (7, 40)})]) == "fail"


def test_the_default_goal_is_above_the_gate():
    assert [default_goal(ratio) for ratio in (0.8, 0.9, 0.97, 1.0)] == [0.85, 0.95, 0.99, 1.0]


def test_the_default_gate_follows_the_goal():
    assert [default_gate(goal) for goal in (None, 0.7, 0.8, 0.83, 0.9, 1)] == [0.8, 0.7, 0.8, 0.8, 0.85, 0.95]


def test_drift_shows_groups_that_came_and_went():
    def groups(**figures):
        return [
            {"attribute": "race", "group": name, "share": s, "rate": r} for name, (s, r) in figures.items()
        ]

    table = drift_table(groups(a=(0.7, 0.5), c=(0.3, 0.4)), groups(a=(0.6, 0.45), b=(0.4, 0.3))).set_index(
        "group"
    )
    assert table.share_change.to_dict() == {"a": 0.1, "c": 0.3, "b": -0.4}
    assert table.rate_change.dropna().to_dict() == {"a": 0.05}


@pytest.mark.parametrize(
    ("changed", "baseline", "verdict"),
    [(0.1 + 0.2, "v1", "pass"), (0.301, "v1", "fail"), (None, "v1", "fail")],
)
def test_a_limit_on_changed_decisions_is_met_only_by_a_measured_share_within_it(changed, baseline, verdict):
    assert gate.check_changes("decisions", changed, baseline, 0.3).verdict == verdict
