import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats import proportion

from spark_fair.audit.figures import group_table
from spark_fair.core.fairness.ratios import GroupCounts, GroupRatios

# The worked example of New York City's rule under Local Law 144: selected, applicants, published ratio.
NYC_BY_SEX = [(667, 1390, 1.0), (555, 1181, 0.979)]
NYC_BY_RACE = [
    *((204, 408, 0.97), (412, 797, 1.0), (170, 390, 0.84), (52, 119, 0.85)),
    *((302, 616, 0.95), (18, 41, 0.85), (96, 213, 0.87)),
]
NYC_CROSSED = [
    *((90, 205, 0.841), (215, 412, 1.0), (95, 226, 0.806), (37, 87, 0.815), (167, 321, 0.997)),
    *((11, 24, 0.878), (52, 115, 0.866), (82, 190, 0.827), (197, 385, 0.981), (75, 164, 0.876)),
    *((15, 32, 0.898), (135, 295, 0.877), (7, 17, 0.789), (44, 98, 0.860)),
]


def table(*groups, weights=None, selected_weights=None, squared_weights=None, **options):
    """Groups a, b, c... from (selected, count)."""
    names = list("abcdefghijklmnop"[: len(groups)])
    selected, rows = np.array([group[:2] for group in groups], float).T
    counts = GroupCounts.unweighted(names, rows, selected)
    if weights is not None:
        counts = GroupCounts(names, rows, *map(np.array, (weights, selected_weights, squared_weights)), rows)
    return group_table("attribute", GroupRatios(counts, **options), rows, selected).set_index("group")


def test_a_ratio_of_exactly_four_fifths_is_not_below_the_threshold():
    result = table((600, 1000), (450, 1000), (480, 1000), (510, 1000))
    assert list(result.impact_ratio) == [1, 0.75, 0.8, 0.85]
    assert list(result.finding) == ["none", "adverse", "none", "none"]


def test_counts_are_compared_exactly_where_floating_point_would_fail():
    assert (60 / 100) / (75 / 100) < 0.8
    assert table((75, 100), (60, 100)).finding.b == "none"
    assert table((75 * 10**12, 10**14), (60 * 10**12 - 1, 10**14)).finding.b == "adverse"


def test_rounding_in_sums_of_weights_does_not_cross_the_threshold():
    def total(rows):
        return float(np.cumsum([0.1] * rows)[-1])

    result = table(
        (75, 100),
        (60, 100),
        weights=[total(100)] * 2,
        selected_weights=[total(75), total(60)],
        squared_weights=[1, 1],
    )
    assert (result.impact_ratio.b, result.finding.b) == (0.8, "none")


@pytest.mark.parametrize(("example", "places"), [(NYC_BY_SEX, 3), (NYC_BY_RACE, 2), (NYC_CROSSED, 3)])
def test_new_york_citys_example_tables_are_reproduced(example, places):
    assert list(table(*example).impact_ratio.round(places)) == [ratio for *_, ratio in example]


def test_seven_of_seventeen_is_inconclusive():
    result = table(*NYC_CROSSED)
    assert result.finding[result.finding != "none"].to_dict() == {"m": "inconclusive"}
    assert result.ratio_low.m < 0.8 < 1 < result.ratio_high.m


def test_a_category_under_two_percent_can_be_left_out_but_keeps_its_count_and_rate():
    result = table(*NYC_BY_RACE, exclude_below=0.02)
    assert list(result.index[result.excluded]) == ["f"]
    assert (result["count"].f, result.rate.f) == (41, 18 / 41)
    assert math.isnan(result.impact_ratio.f)
    assert "2%" in result.reason.f


def test_a_category_of_exactly_two_percent_stays_in_and_an_excluded_one_is_never_the_reference():
    assert not table((490, 980), (5, 20), exclude_below=0.02).excluded.any()
    assert table((40, 40), (2000, 4000), (1000, 4000), exclude_below=0.02).reference.b


@given(st.integers(1, 199), st.integers(1, 299), st.sampled_from([0.9, 0.95, 0.99]))
def test_intervals_tests_and_odds_agree_with_scipy_and_statsmodels(selected, reference_selected, confidence):
    row = table((selected, 200), (reference_selected, 300), named_reference="b", confidence=confidence).loc[
        "a"
    ]
    counts = [[200 - selected, selected], [300 - reference_selected, reference_selected]]
    for end in (row.ratio_low, row.ratio_high):
        score = proportion.score_test_proportions_2indep(
            selected, 200, reference_selected, 300, value=end, compare="ratio", correction=False
        )
        assert score.pvalue == pytest.approx(1 - confidence)
    assert row.ratio_low < row.impact_ratio < row.ratio_high
    assert row.denial_odds_ratio == pytest.approx(stats.fisher_exact(counts).statistic)
    assert row.p_value == pytest.approx(stats.chi2_contingency(counts, correction=False).pvalue)
    exact = stats.binomtest(selected, 200).proportion_ci(confidence)
    assert (row.rate_low, row.rate_high) == pytest.approx(tuple(exact))


def test_koopmans_own_example_is_reproduced():
    row = table((36, 40), (16, 80), named_reference="b").loc["a"]  # Biometrics 40 (1984), 513-517
    assert (row.ratio_low, row.ratio_high) == pytest.approx((2.94, 7.15), abs=0.005)


@pytest.mark.parametrize(("size", "base_size"), [(5, 40), (17, 60), (30, 30)])
def test_small_samples_are_covered_and_the_test_agrees_with_the_interval(size, base_size):
    hits, base_hits = np.arange(size + 1), np.arange(1, base_size + 1)
    ends = []
    for base in base_hits:
        counts = GroupCounts.unweighted(
            [*map(str, hits), "base"], [size] * len(hits) + [base_size], [*hits, base]
        )
        judged = GroupRatios(counts, named_reference="base")
        low, high, p_value = judged.tests[:, :-1]
        assert list(p_value < 0.05) == list((high < 1) | (low > 1))
        ends.append((low, high))
    low, high = np.transpose(ends, (1, 0, 2))
    coverage = [
        stats.binom.pmf(base_hits, base_size, base)
        @ ((low <= rate / base) & (rate / base <= high))
        @ stats.binom.pmf(hits, size, rate)
        for rate in np.linspace(0.1, 0.9, 9)
        for base in np.linspace(0.3, 0.9, 7)
    ]
    assert min(coverage) > 0.91
    assert np.mean(coverage) == pytest.approx(0.95, abs=0.01)


def test_intervals_stay_wide_when_none_or_all_are_selected():
    none = table((30, 100), (0, 5)).loc["b"]
    assert (none.impact_ratio, none.ratio_low, none.finding) == (0, 0, "inconclusive")
    assert none.ratio_high > 1
    everyone = table((5, 5), (4, 4)).loc["b"]
    assert everyone.p_value == 1
    assert everyone.ratio_low < 0.55 < 1.7 < everyone.ratio_high


def test_weighted_intervals_cover_the_true_ratio_about_as_often_as_stated():
    random, covered = np.random.default_rng(0), 0
    for _ in range(200):
        weights = random.lognormal(size=(2, 400))
        chosen = random.random((2, 400)) < [[0.5], [0.35]]
        sums = {"weights": weights, "selected_weights": weights * chosen, "squared_weights": weights**2}
        sums = {name: values.sum(axis=1) for name, values in sums.items()}
        row = table(*zip(chosen.sum(axis=1), [400, 400], strict=True), named_reference="a", **sums).iloc[1]
        covered += row.ratio_low < 0.7 < row.ratio_high
    assert 182 <= covered <= 198


def test_large_weights_do_not_make_a_small_sample_significant():
    heavy = table((6, 10), (4, 10), weights=[1e4] * 2, selected_weights=[6e3, 4e3], squared_weights=[1e7] * 2)
    assert heavy.p_value.b == table((6, 10), (4, 10)).p_value.b
    assert heavy.finding.b == "inconclusive"


def test_a_small_group_is_the_reference_only_when_all_are_small():
    assert table((2, 2), (50, 100), (45, 100)).reference.b
    assert table((1, 10), (5, 8)).reference.b


def test_a_named_reference_and_a_stricter_threshold_are_used():
    result = table((500, 1000), (600, 1000), (425, 1000), named_reference="a", min_ratio=0.9)
    assert list(result.impact_ratio) == [1, 1.2, 0.85]
    assert list(result.finding) == ["none", "none", "adverse"]


@pytest.mark.parametrize(
    ("groups", "options", "reason"),
    [
        ([(0, 50), (0, 50)], {}, "no one received"),
        ([(0, 50), (9, 50)], {"named_reference": "a"}, "no one in the reference group"),
        ([(20, 50)], {}, "no other group"),
        ([(20, 50), (0, 0)], {}, "no other group"),
    ],
)
def test_a_ratio_with_nothing_to_divide_by_is_undefined_and_says_why(groups, options, reason):
    result = table(*groups, **options)
    assert set(result.finding) == {"undefined"}
    assert result.impact_ratio.isna().all()
    assert reason in result.reason.a
