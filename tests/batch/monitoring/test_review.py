"""The alerts' error rates and wording, without a JVM. `pytest -s` prints the rates."""

import numpy as np
import pytest

from tests.batch.monitoring.simulation import Population, Service, simulate

pytestmark = pytest.mark.slow

RUNS = range(200)
SLOW = pytest.mark.deployment


@pytest.mark.parametrize(
    ("population", "trained", "rows", "periods"),
    [
        (Population(), 8_000, 2_000, 12),
        pytest.param(Population(), 8_000, 100, 12, marks=SLOW),
        (Population(), 400, 5_000, 1),
        pytest.param(Population((0.55, 0.25, 0.12, 0.05, 0.03), ratio=0.82), 4_000, 1_000, 3, marks=SLOW),
    ],
    ids=["a year", "small months", "a small profile", "five groups near the threshold"],
)
def test_at_most_one_run_in_twenty_alerts_when_nothing_has_changed(population, trained, rows, periods):
    alarms = sum(
        bool(simulate(seed, population, trained, rows, [population.ratio] * periods)) for seed in RUNS
    )
    print(f"{alarms} of {len(RUNS)} runs alert")
    assert alarms <= 0.05 * len(RUNS)


@pytest.mark.parametrize(("trained", "periods"), [(2_000, 1), pytest.param(8_000, 12, marks=SLOW)])
def test_a_ratio_that_falls_from_09_to_07_is_caught_in_its_first_period(trained, periods):
    ratios = [0.9] * (periods - 1) + [0.7]
    runs = (simulate(seed, Population(), trained, 2_000, ratios) for seed in RUNS)
    caught = sum(("ratio", str(periods)) in [(each.kind, each.period) for each in alerts] for alerts in runs)
    print(f"{caught} of {len(RUNS)} falls are caught")
    assert caught >= 0.95 * len(RUNS)


@pytest.fixture(scope="module")
def service():
    return Service(Population().draw(np.random.default_rng(0), 8_000))


def draw(rows, seed=1, ratio=0.9):
    return Population(ratio=ratio).draw(np.random.default_rng(seed), rows)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("income", lambda values: values * 1_000, "other units"),
        ("income", lambda values: values / 1_000, "other units"),
        ("income", lambda values: np.where(np.arange(len(values)) % 10, values, -999), "or a code"),
        ("income", lambda values: values * 1.5, "and over"),
        ("gains", lambda values: values * 1_000, "other units"),
        ("late", lambda values: values * np.nan, "100.0% of the rows have no value"),
        ("history", np.nan_to_num, "0.0% of the rows have no value"),
        ("town", lambda values: np.where(np.arange(len(values)) % 8, values, 999), "unseen in training"),
        ("town", lambda values: np.where(values == 0, 1, values), "are '1'"),
    ],
)
def test_a_changed_input_is_named_with_what_happened_to_it(service, name, change, words):
    rows = draw(2_000)
    [alert] = service.monitor([draw(2_000, seed=2), rows | {name: change(rows[name])}]).alerts
    assert (alert.kind, alert.period, alert.subject) == ("feature", "2", name)
    assert words in alert.detail


def test_a_sure_but_small_drift_alerts_only_under_a_tighter_limit(service):
    rows = draw(50_000)
    rows["income"] = rows["income"] * 1.1
    assert not service.monitor([rows]).alerts
    assert [alert.subject for alert in service.monitor([rows], max_psi=0.01).alerts] == ["income"]


def test_a_tiny_period_is_stated_whatever_it_holds(service):
    tiny = draw(10, ratio=0.01)
    found = service.monitor([draw(2_000), tiny | {"income": tiny["income"] * 1_000}])
    assert not found.alerts
    assert found.not_checked == ["In 2 (10): too few rows to check, under the 50 of --min-period-rows."]
    assert not service.monitor([tiny]).is_anything_checked


def test_a_gap_too_thin_to_see_in_any_period_is_found_in_all_together(service):
    found = service.monitor([draw(40, seed, ratio=0.6) for seed in range(30)])
    assert ("ratio", "all") in [(alert.kind, alert.period) for alert in found.alerts]


def test_a_ratio_under_the_threshold_that_may_be_chance_is_stated(service):
    found = service.monitor([draw(100, seed=3, ratio=0.7)])
    assert not found.alerts
    assert "under 0.8, but" in found.not_checked[0]
