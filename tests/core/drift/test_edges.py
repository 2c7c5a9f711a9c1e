import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_fair.core.drift import FEWEST_ROWS, decile_edges, usual_range


def bin_sizes(values, edges):
    return np.bincount(np.searchsorted(edges, values, side="right"), minlength=len(edges) + 1)


def test_edges_cut_a_smooth_column_into_tenths():
    values = np.random.default_rng(0).lognormal(10, 1, 5_000)
    assert bin_sizes(values, decile_edges(values)) == pytest.approx([500] * 10, abs=2)


def test_a_column_of_mostly_zeros_still_has_bins_for_its_other_values():
    values = np.append(np.zeros(4_600), np.random.default_rng(0).lognormal(8, 1, 400))
    sizes = bin_sizes(values, decile_edges(values))
    assert sizes[0] == 4_600 and len(sizes) >= 5


@given(st.integers(0, 99), st.integers(1, 400), st.integers(-1, 3), st.sampled_from([1e-9, 1, 1e12]))
def test_no_edge_is_a_value_and_no_bin_is_a_few_people(seed, rows, decimals, scale):
    values = np.random.default_rng(seed).standard_cauchy(rows).round(decimals) * scale
    edges = decile_edges(values)
    assert edges == sorted(set(edges)) and not set(edges) & set(values)
    assert not edges or bin_sizes(values, edges).min() >= FEWEST_ROWS
    assert (bin_sizes(values.astype(np.float32), edges) == bin_sizes(values, edges)).all()
    if edges:
        low, high = usual_range(values)
        assert low < edges[0] and edges[-1] < high


def test_the_richest_few_leave_no_trace():
    incomes = np.sort(np.random.default_rng(0).lognormal(11, 0.5, 1_000))
    richer = np.append(incomes[:-19], incomes[-19:] * 1_000)
    assert (decile_edges(richer), usual_range(richer)) == (decile_edges(incomes), usual_range(incomes))


def test_other_units_and_codes_are_outside_the_usual_range_and_growth_is_not():
    incomes = np.random.default_rng(0).lognormal(4, 0.5, 1_000)
    low, high = usual_range(incomes)
    assert max(-999, incomes.max() / 1_000) < low < incomes.min()
    assert np.quantile(incomes * 1.5, 0.999) < high < incomes.min() * 1_000


def test_a_flag_that_was_hardly_ever_set_is_outside_the_range_when_set():
    low, high = usual_range(np.append(np.zeros(995), np.ones(5)))
    assert low <= 0 < high < 1
