import numpy as np
import pytest

from spark_fair.core.drift import ratio_fall
from spark_fair.core.fairness.ratios import GroupCounts, GroupRatios

TRAINING = GroupCounts.unweighted("abc", [5_000, 5_000, 500], [3_000, 2_700, 280])


def fall(rows, selected, training=TRAINING, level=0.005, **rule):
    counts = GroupCounts.unweighted("abc"[: len(rows)], rows, selected)
    return ratio_fall(GroupRatios(counts, held_in_training=counts.names, **rule), training, level)


def test_a_fall_is_reported_with_both_ratios():
    found = fall([1_000, 1_000], [600, 420])
    assert (found.group, found.reference, found.ratio, found.before) == ("b", "a", 0.7, 0.9)


def test_a_sure_fall_that_stays_above_the_threshold_is_none():
    assert fall([100_000, 100_000], [60_000, 48_000]) is None


def test_a_dip_that_differs_from_parity_but_not_from_training_is_none():
    counts = GroupCounts.unweighted("ab", [300, 300], [190, 148])
    assert GroupRatios(counts, confidence=0.995).findings[1] == "adverse"
    assert fall([300, 300], [190, 148]) is None


def test_a_small_training_set_proves_less():
    assert fall([1_000, 1_000], [600, 460]) is not None
    assert fall([1_000, 1_000], [600, 460], GroupCounts.unweighted("ab", [100, 100], [60, 54])) is None


@pytest.mark.parametrize("training", [None, GroupCounts.unweighted("ab", [5_000, 5_000], [3_000, 1_800])])
def test_a_ratio_surely_under_the_threshold_needs_no_fall(training):
    assert fall([1_000, 1_000], [600, 360], training).ratio == 0.6


def test_three_lucky_rows_neither_hide_a_gap_nor_make_one():
    assert fall([1_000, 1_000, 3], [600, 360, 3]).reference == "a"
    assert fall([1_000, 1_000, 3], [600, 540, 3]) is None
    assert fall([1_000, 1_000, 3], [990, 980, 0]) is None


def test_only_a_named_reference_is_divided_by():
    assert fall([1_000, 1_000], [600, 360], named_reference="b") is None


def test_a_group_with_no_one_selected_is_a_fall():
    assert fall([1_000, 40], [600, 0]).ratio == 0


@pytest.mark.parametrize("rows", [30, 300, 5_000])
def test_a_model_that_sits_on_the_threshold_is_seldom_said_to_fall(rows):
    random, rates = np.random.default_rng(rows), [0.6, 0.48]
    falls = [
        fall(
            [rows] * 2,
            random.binomial(rows, rates),
            GroupCounts.unweighted("ab", [1_000] * 2, random.binomial(1_000, rates)),
            level=0.05,
        )
        for _ in range(300)
    ]
    assert np.mean([found is not None for found in falls]) <= 0.05
