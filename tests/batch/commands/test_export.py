import pytest

from tests.shared_data import ROOT

LINEAR_STORE = ROOT / "tests" / "fixtures" / "1.0.0" / "store"


def test_a_linear_version_is_refused_by_name(job):
    refusal = job("models", "export", "--store", LINEAR_STORE, "--format", "sql").refusal()
    assert "is a linear model (--classifier logistic)" in refusal and "--classifier scorecard" in refusal


@pytest.mark.parametrize("words", [["export"], ["export", "--format", "json"], ["list", "--format", "sql"]])
def test_a_format_belongs_to_its_action(job, words):
    assert (
        "export takes --format sql, pmml or csv" in job("models", *words, "--store", LINEAR_STORE).refusal()
    )
