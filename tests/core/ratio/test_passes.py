"""How many passes a ratio takes when the rows are not all on the driver."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_matrix

from spark_fair.core.data.passes import LocalData
from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.diagnostics import Diagnostics
from spark_fair.core.fit import train, training
from spark_fair.core.settings import Goal, Learner
from tests.core.ratio.random_search import FIVE
from tests.problems import adult_96, biased


@pytest.mark.parametrize("sample_rows", [0, 60_000])
def test_a_ratio_fit_on_a_million_rows_takes_few_passes(sample_rows):
    problem = biased(1, 1_000_000 if sample_rows else 200_000, 10, FIVE if sample_rows else (0.6, 0.4))
    fit = problem.fit(min_impact_ratio=0.8, sample_rows=sample_rows, blocks=20)
    assert problem.ratio(problem.favored_by(fit)) >= 0.8
    assert fit.passes <= 25


@pytest.mark.slow
def test_an_svm_with_a_ratio_on_a_million_sparse_rows_takes_few_passes():
    problem = adult_96("sex")
    (block,), rng = problem.data(storage=csr_matrix).blocks, np.random.default_rng(1)
    data = LocalData([block[rng.permutation(len(block))] for _ in range(34)])
    (fit,) = train(data, problem.attributes, [(Learner("hinge"), Goal(min_impact_ratio=0.8))], SampleLimits())
    favored = problem.favored_by(fit)
    assert problem.ratio(favored) >= 0.8
    assert (favored == problem.y).mean() >= 0.835
    assert fit.passes <= 20


def with_far_out_rows(problem):
    """One row in 10,000 has a first feature that is hundreds of times too large, whatever its label."""
    x, rng = problem.x.copy(), np.random.default_rng(0)
    x[::10_000, 0] = rng.uniform(200, 2000, len(x[::10_000]))
    return replace(problem, x=x)


AT_A_SHARE = {"min_impact_ratio": 0.9, "selection_rate": 0.7, "sample_rows": 5000, "blocks": 4}


@pytest.mark.parametrize("storage", [np.asarray, csr_matrix])
def test_far_out_rows_join_the_sample_and_stand_for_themselves_alone(storage):
    problem = with_far_out_rows(biased(3, 100_000, 6))
    fit = problem.fit(storage=storage, **AT_A_SHARE)
    assert Diagnostics(fit).goal_met
    (sample,) = fit.moments.sample.blocks
    first = csr_matrix(sample.features)[:, 0].toarray()[:, 0]
    farthest = np.sort(problem.x[problem.x[:, 0] > 500, 0])
    assert np.array_equal(np.sort(first[first > 500]), farthest)
    assert set(sample.weights[first > 500]) == {1.0}
    assert sample.weights.sum() == pytest.approx(100_000, rel=0.05)


def test_fetching_far_out_rows_saves_more_passes_than_it_takes(monkeypatch):
    def passes():
        problems = (with_far_out_rows(biased(seed, 100_000, 6)) for seed in range(3, 7))
        return np.mean([problem.fit(**AT_A_SHARE).passes for problem in problems])

    fetching = passes()
    assert fetching <= 20
    monkeypatch.setattr(training, "_MOST_ERROR", np.inf)
    assert fetching < passes() - 3


class Described(LocalData):
    def __init__(self, blocks):
        super().__init__(blocks)
        self.descriptions = []

    def total(self, request):
        self.descriptions.append(request.description)
        return super().total(request)


@pytest.mark.parametrize("storage", [np.asarray, csr_matrix])
def test_a_set_share_on_ordinary_features_takes_one_pass_between_the_plain_fit_and_the_search(storage):
    problem, rng = biased(3, 100_000, 6), np.random.default_rng(0)
    # Rare, nearly constant and far from zero: none of these is a heavy tail.
    odd = [rng.random(100_000) < 0.001, rng.random(100_000) < 0.95, 1.7e9 + rng.normal(size=100_000)]
    data = Described(replace(problem, x=np.column_stack([problem.x, *odd])).data(4, storage).blocks)
    goal = Goal(min_impact_ratio=0.9, selection_rate=0.7)
    (fit,) = train(data, problem.attributes, [(Learner(), goal)], SampleLimits(20_000))
    assert Diagnostics(fit).goal_met
    before = data.descriptions[2 : data.descriptions.index("stepping towards the impact ratio")]
    assert [each for each in before if not each.startswith("loss")] == ["finding the cut-off"]
    assert fit.passes <= 17
