import numpy as np
import pandas as pd
import pytest

from spark_fair.batch.columns.checks import cells_of, explained_share, find_leaks
from spark_fair.batch.columns.encodings import Number

ROWS = 20_000


def test_a_proxy_is_measured_as_the_variance_it_explains():
    random = np.random.default_rng(0)
    group = random.random(ROWS) < 0.5

    def share(values):
        return explained_share(cells_of(pd.Series(values)), group.astype(float)[:, None])

    agrees_90_percent = np.where(group ^ (random.random(ROWS) < 0.1), "Mr", "Ms")
    assert share(agrees_90_percent) == pytest.approx((2 * 0.9 - 1) ** 2, abs=0.02)
    assert share(random.normal(size=ROWS) + 8 * group) > 0.9
    assert abs(share(random.integers(0, 2_000, ROWS).astype(str))) < 0.02


def test_a_feature_that_is_recorded_after_the_outcome_is_named_and_a_strong_one_is_not():
    random = np.random.default_rng(0)
    bureau = random.normal(size=ROWS)
    repaid = 2 + 2 * bureau + random.logistic(size=ROWS) > 0
    amount = random.lognormal(7, 1, ROWS)
    sample = pd.DataFrame(
        {
            "bureau": bureau,
            "recovered": np.where(repaid, 0, amount),
            "sometimes_recovered": np.where(repaid | (random.random(ROWS) < 0.5), 0, amount),
            "days_to_default": np.where(repaid, np.nan, amount),
            "champion": repaid + 0.0,
        }
    )
    features = [Number(name, 0.0, 0.0) for name in sample]
    leaks = find_leaks(sample, features, [], {}, pd.Series(repaid), "champion")
    assert [name for name, _ in leaks] == list(sample)[1:4]
