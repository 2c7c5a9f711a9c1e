import numpy as np
import pandas as pd
import pytest

from spark_fair.models.shared.leakage import cells_of, explained_share, find_leaks
from tests.models.binned.applicants import INPUTS, applicants
from tests.models.binned.local import fit_locally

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
    leaks = find_leaks(sample, list(sample), [], {}, pd.Series(repaid), "champion")
    assert [name for name, _ in leaks] == list(sample)[1:4]


@pytest.mark.parametrize("seed", range(3))
def test_a_scorecard_warns_of_a_proxy_and_of_leakage_and_not_of_a_column_of_rare_levels(seed):
    table, random = applicants(30_000, seed), np.random.default_rng(seed)
    table["group"] = table.group.mask(random.random(len(table)) < 0.015, "c")
    table["title"] = table.group.map({"a": "Mr", "b": "Ms", "c": "Mr"})
    table["recovered"] = np.where(table.label == 1, 0.0, table.income)
    table["postcode"] = random.integers(0, 45_000, len(table)).astype(str)
    inputs = [*INPUTS, "title", "recovered", "postcode"]
    fitted = fit_locally(table, inputCols=inputs, sensitiveCols=["group"], covarianceBound=float("inf"))
    assert [text.split(",")[0] for text in fitted.warnings if "reveals" in text] == [
        "The column 'title' all but reveals 'group': alone",
        "The column 'recovered' all but reveals the label",
    ]
