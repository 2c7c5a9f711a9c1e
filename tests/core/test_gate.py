"""The gate's two errors, on fits to sampled rows. The script makes the manual's whole table."""

import importlib

import pytest

from tests.shared_data import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def simulation(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts" / "studies")
    return importlib.import_module("simulate_gate")


@pytest.mark.parametrize(
    ("groups", "smallest", "most_stopped"), [(2, 100, 0.4), (3, 300, 0.1), (2, 1000, 0.1)]
)
def test_the_gate_seldom_passes_a_bad_model_or_stops_a_good_one(simulation, groups, smallest, most_stopped):
    stopped, passed = simulation.errors(*simulation.trials(groups, smallest, share=0.6, count=40))
    assert passed <= 0.1 and stopped <= most_stopped
