import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from spark_fair.core.drift import Histogram, homogeneity_p_value, share_p_value, stability_index

histograms = st.lists(st.integers(0, 500), min_size=4, max_size=4).filter(any).map(tuple).map(Histogram)


def test_the_stability_index_is_the_textbook_sum_with_missing_values_as_a_bin():
    before, now = Histogram((500, 400), missing=100), Histogram((30, 50), missing=20)
    by_hand = -0.2 * math.log(0.3 / 0.5) + 0.1 * math.log(0.5 / 0.4) + 0.1 * math.log(0.2 / 0.1)
    assert stability_index(before, now) == pytest.approx(by_hand)


def test_a_rare_bin_that_a_small_period_lacks_is_no_shift():
    assert stability_index(Histogram((10_000, 9_980, 20)), Histogram((25, 25, 0))) < 1e-4


@given(histograms, histograms)
def test_the_index_is_finite_symmetric_and_not_negative(before, now):
    assert 0 <= stability_index(before, now) < math.inf
    assert stability_index(before, now) == pytest.approx(stability_index(now, before))


def test_p_values_are_scipys():
    before, now = Histogram((500, 400, 300), missing=150), Histogram((60, 90, 50), missing=20)
    table = [before.counts, now.counts]
    assert homogeneity_p_value(before, now) == pytest.approx(stats.chi2_contingency(table).pvalue)
    one_sided = stats.fisher_exact([[12, 88], [30, 970]], alternative="greater").pvalue
    assert share_p_value((30, 1_000), (12, 100)) == pytest.approx(2 * one_sided)


@pytest.mark.parametrize(("trained", "rows"), [(20_000, 50), (100, 20_000), (500, 500)])
def test_thin_bins_and_a_small_profile_keep_the_test_at_its_level(trained, rows):
    random = np.random.default_rng(0)
    shares = [0.6, 0.2, 0.1, 0.05, 0.03, 0.01, 0.005, 0.003, 0.002]
    p_values = [
        homogeneity_p_value(*(Histogram(tuple(random.multinomial(n, shares))) for n in (trained, rows)))
        for _ in range(2_000)
    ]
    assert 0.002 < np.mean(np.array(p_values) < 0.01) < 0.02
