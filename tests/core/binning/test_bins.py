from functools import reduce
from operator import add

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from spark_fair.core.binning.bins import choose_levels
from spark_fair.core.binning.edges import find_edges, roundest, step_penalty
from spark_fair.core.binning.sketch import MAX_CELLS, LabelledSketch, Sketch

ROWS = 30_000
SHAPES = {
    "normal": lambda rng: rng.normal(size=ROWS),
    "long tail": lambda rng: np.exp(4 * rng.normal(size=ROWS)),
    "timestamps": lambda rng: 1.7e12 + rng.integers(0, 10**6, ROWS),
    "a wild outlier": lambda rng: np.append(rng.random(ROWS - 1), 1e300),
    "tiny": lambda rng: -1e-200 * rng.random(ROWS),
}
finite = st.floats(allow_nan=False, allow_infinity=False)


def counts(values, edges, weights=None):
    return np.bincount(np.searchsorted(edges, values, side="right"), weights, len(edges) + 1)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_sketch_is_the_same_however_the_rows_are_split_and_cuts_near_the_quantiles(shape):
    values = SHAPES[shape](np.random.default_rng(0))
    whole = Sketch.of(values)
    merged = reduce(add, map(Sketch.of, np.split(np.sort(values)[::-1], [0, 7, 9000, 21_000])))
    assert len(whole.lows) <= MAX_CELLS
    for name, field in vars(whole).items():
        np.testing.assert_array_equal(getattr(merged, name), field)
    np.testing.assert_allclose(counts(values, find_edges(whole, 20, 10)), ROWS / 20, rtol=0.6)


@given(st.lists(finite, max_size=80), st.integers(2, 12), st.integers(0, 9))
def test_edges_rise_and_leave_no_bin_too_small(values, max_bins, min_rows):
    edges = find_edges(Sketch.of(np.array(values)), max_bins, min_rows)
    assert list(edges) == sorted(set(edges)) and len(edges) < max_bins
    assert not edges or counts(values, edges).min() >= max(min_rows, 1)


def test_a_column_that_is_mostly_zero_spends_its_other_bins_on_the_rest():
    values = np.append(np.zeros(9500), np.arange(1.0, 501))
    found = counts(values, find_edges(Sketch.of(values), 11, 10))
    assert len(found) == 11 and found[0] == 9500


def test_few_values_get_a_bin_each_and_only_finite_ones_count():
    values = np.repeat([-0.0, 0.0, 1, 2, 7, np.nan, np.inf], [5, 5, 900, 10, 10, 50, 50])
    assert find_edges(Sketch.of(values), 32, 10) == (0.5, 1.5, 5)


@pytest.mark.parametrize(("step", "levels"), [(0.1, 3), (0.01, 100), (1, 40), (1, 90_000), (0.001, 9000)])
def test_no_row_changes_its_bin_with_the_last_digits_of_its_value(step, levels):
    values = (step * (7 + np.random.default_rng(0).integers(levels, size=ROWS))).round(3)
    narrow = values.astype("float32").astype(float)
    for trained_on in (values, narrow):
        edges = find_edges(Sketch.of(trained_on), 16, 10)
        assert len(edges) >= min(levels - 1, 12)
        for stored in (narrow, values - 1e-9, values + 1e-9):
            np.testing.assert_array_equal(counts(stored, edges), counts(values, edges))


def test_a_weight_moves_the_edges_as_copies_of_the_row_would():
    values, weights = np.arange(500.0), 1 + 3 * (np.arange(500) > 400)
    weighted = find_edges(Sketch.of(values, weights.astype(float)), 8, 1)
    assert weighted == find_edges(Sketch.of(np.repeat(values, weights)), 8, 1)
    assert weighted != find_edges(Sketch.of(values), 8, 1)


@pytest.mark.parametrize(
    ("above", "at_most", "expected"),
    [
        (41_870, 43_100, 43_000),
        (0.29, 0.31, 0.3),
        (-3.2, 8, 0),
        (39, 40, 40),
        (40, 41, 41),
        (-0.36, -0.34, -0.35),
    ],
)
def test_an_edge_is_the_shortest_number_that_will_do(above, at_most, expected):
    assert roundest(above, at_most, ideal=at_most) == expected


def test_rare_and_surplus_levels_are_pooled_within_the_most_bins():
    rows = {"10": 50, "2": 40, "b": 30, "a": 30}
    assert choose_levels(rows, 4, 10) == ("2", "10", "a", "b")
    assert choose_levels(rows | {"rare": 9}, 4, 10) == ("2", "10", "a")
    assert choose_levels(rows | {"(other)": 99}, 9, 10) == ("2", "10", "a", "b")
    in_order = ("-1", "2.5", "under 10", "10 to 20", "120 months", "apple", "Banana")
    assert choose_levels(dict.fromkeys(sorted(in_order), 10), 9, 10) == in_order


def test_jumps_are_smoothed_less_than_a_slope_and_a_slope_less_than_noise():
    rng = np.random.default_rng(0)
    values, edges = rng.random(ROWS), np.arange(1, 20) / 20

    def penalty(log_odds):
        return step_penalty(LabelledSketch.of(values, rng.logistic(size=ROWS) < log_odds, None), edges)

    assert penalty(2 * (values // 0.1 % 2)) < penalty(5 * values) / 3 < penalty(0.0) / 9


@pytest.mark.parametrize("decimals", [0, 9])
def test_the_auc_of_sketches_is_scikit_learns(decimals):
    rng = np.random.default_rng(1)
    scores, weights = rng.normal(size=ROWS).round(decimals), rng.random(ROWS)
    labels = rng.logistic(size=ROWS) < scores
    sketch, expected = (
        LabelledSketch.of(scores, labels, weights),
        roc_auc_score(labels, scores, sample_weight=weights),
    )
    assert (sketch.auc(1), sketch.auc(0)) == pytest.approx((expected, 1 - expected), abs=1e-4)
