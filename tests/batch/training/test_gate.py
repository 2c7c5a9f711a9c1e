import pytest

from spark_fair.batch.training import gate
from spark_fair.batch.training.drift import drift_table
from spark_fair.core.fairness.ratios import GroupCounts, GroupRatios


def judged(selected_of, held=None):
    selected, counts = zip(*selected_of.values(), strict=True)
    ratios = GroupRatios(
        GroupCounts.unweighted(selected_of, counts, selected), held_in_training=held or selected_of
    )
    return gate.check_ratios({("race", None): ratios})[0]


@pytest.mark.parametrize(
    ("groups", "verdict"),
    [
        ({"a": (75, 100), "b": (60, 100)}, "pass"),  # exactly 0.8, which floating point puts under it
        ({"a": (215, 412), "b": (7, 17)}, "inconclusive"),
        ({"a": (750, 1000), "b": (590, 1000)}, "fail"),
        ({"a": (750, 1000), "b": (590, 1000), "c": (1, 3)}, "fail"),
        ({"a": (24, 25), "b": (300, 1000)}, "fail"),  # few here, but held in training
        ({"a": (0, 100), "b": (0, 100)}, "fail"),
        ({"a": (50, 100)}, "fail"),
    ],
)
def test_the_verdict_on_a_ratio(groups, verdict):
    assert judged(groups).verdict == verdict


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
    ) and "exempt: c" in exempt.detail


def test_an_attribute_with_one_large_group_is_not_judged_while_another_is():
    sex = GroupRatios(GroupCounts.unweighted("fm", [100, 100], [45, 50]))
    for rare in (0, 4):
        veteran = GroupRatios(GroupCounts.unweighted("ny", [196, rare], [95, 0]), held_in_training=["n"])
        checks = gate.check_ratios({("sex", None): sex, ("veteran", None): veteran})
        assert [(check.verdict, check.value) for check in checks] == [("pass", 0.9), ("pass", None)]
        assert gate.verdict_of(gate.check_ratios({("veteran", None): veteran})) == "fail"


def test_an_exempt_group_is_never_the_reference():
    check = judged({"a": (9, 27), "b": (9, 27), "c": (5, 5)}, held=["a", "b"])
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
    assert [gate.default_goal(ratio) for ratio in (0.8, 0.9, 0.97, 1.0)] == [0.85, 0.95, 0.99, 1.0]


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
    [(0.1 + 0.2, "v1", "pass"), (0.301, "v1", "fail"), (None, "v1", "fail"), (None, None, "pass")],
)
def test_a_limit_on_changed_decisions_is_met_only_by_a_measured_share_within_it(changed, baseline, verdict):
    assert gate.check_changes(changed, baseline, 0.3).verdict == verdict
