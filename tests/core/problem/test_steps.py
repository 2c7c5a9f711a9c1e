"""Runs of ordered bins, whose coordinates are the steps between neighbours."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy.sparse import csr_matrix

from spark_fair.core.problem.leeway import shape_of
from spark_fair.core.settings import Learner, Run
from tests.problems import Problem

BINS = 12
RISES, FALLS, ARCHES, NOISE = (slice(i * (BINS + 1), i * (BINS + 1) + BINS) for i in range(4))
COLUMNS = (RISES, FALLS, ARCHES, NOISE)


@pytest.fixture(scope="module")
def binned():
    """Four columns, each with a bin for missing after its run; and last a score that is not binned."""
    rng, rows = np.random.default_rng(0), 1500
    group, values = rng.random(rows) < 0.4, rng.normal(size=(rows, 5))
    values[:, 0] += 0.8 * group
    y = values @ [1, -1, 0, 0, 0.5] - (values[:, 2] ** 2 - 1) * 0.7 + rng.logistic(size=rows) > 0
    # The first column's top bin is empty.
    codes = np.searchsorted(np.linspace(-2, 2, BINS - 1), np.minimum(values[:, :4], [1.9, 9, 9, 9]))
    codes[rng.random(codes.shape) < 0.05] = BINS
    x = np.column_stack([np.eye(BINS + 1)[codes].reshape(rows, -1), values[:, 4]])
    return Problem(x, y * 1.0, {"group": np.where(group, "a", "b").astype(object)})


def scorecard(*directions, **settings):
    runs = tuple(Run(bins.start, bins.stop, d) for bins, d in zip(COLUMNS, directions, strict=True))
    return Learner(reg_param=2e-3, standardization=False, runs=runs, **settings)


@pytest.mark.parametrize(("solver", "sample_rows"), [("newton", 60_000), ("newton", 800), ("l-bfgs", 60_000)])
def test_a_ridge_and_signs_on_the_steps_agree_with_cvxpy(binned, solver, sample_rows):
    directions, width = (1, -1, 1, 0), binned.x.shape[1]
    learner = scorecard(*directions, solver=solver, penalty_factors=(*[1.0] * (width - 1), 0.0))
    fit = binned.fit(learner, storage=csr_matrix, sample_rows=sample_rows, covariance_bound=0.02)

    beta, intercept = cp.Variable(width), cp.Variable()
    losses = cp.logistic(-cp.multiply(2 * binned.y - 1, csr_matrix(binned.x) @ beta + intercept))
    ridge = sum(cp.sum_squares(cp.diff(beta[bins])) + cp.square(beta[bins.stop]) for bins in COLUMNS)
    constraints = [cp.abs(binned.covariance_rows()[0] @ beta) <= 0.02]
    constraints += [binned.x[:, bins].mean(axis=0) @ beta[bins] == 0 for bins in COLUMNS]
    constraints += [d * cp.diff(beta[bins]) >= 0 for bins, d in zip(COLUMNS, directions, strict=True) if d]
    expected = cp.Problem(cp.Minimize(cp.mean(losses) + 1e-3 * ridge), constraints).solve(solver=cp.CLARABEL)
    assert fit.objective == pytest.approx(expected, rel=1e-6)
    assert fit.rule.model.coefficients == pytest.approx(beta.value, abs=0.01)
    assert (np.diff(fit.rule.model.coefficients[ARCHES])[-3:] == 0).all()


def test_unnamed_runs_keep_the_direction_shown_without_the_goal_while_a_ratio_is_met(binned):
    fit = binned.fit(scorecard(None, None, None, None), storage=csr_matrix, min_impact_ratio=0.95)
    assert fit.directions == (1, -1, 0, 0)
    assert binned.ratio(binned.favored_by(fit)) >= 0.95
    for model in (fit.rule.model, fit.unconstrained):
        assert np.diff(model.coefficients[RISES]).min() >= 0 >= np.diff(model.coefficients[FALLS]).max()


def test_leaving_a_column_out_gives_the_fit_without_it(binned):
    first = BINS + 1
    fit = binned.fit(scorecard(1, -1, 0, 0, left_out=tuple(range(first))), covariance_bound=0.01)
    without = replace(fit.learner, left_out=(), runs=scorecard(-1, 0, 0, 0).runs[:3])
    expected = replace(binned, x=binned.x[:, first:]).fit(without, covariance_bound=0.01)
    assert not fit.rule.model.coefficients[:first].any()
    assert fit.rule.model.coefficients[first:] == pytest.approx(expected.rule.model.coefficients, abs=1e-8)


@pytest.mark.parametrize("bins", [2, 8, 60])
def test_noise_seldom_shows_a_direction_and_seldom_hides_one(bins):
    noise, information = np.random.default_rng(0).normal(size=(300, bins)), np.ones(bins)
    assert np.mean([shape_of(heights, information).trend != 0 for heights in noise]) < 0.03
    falling = noise - np.linspace(0, 10, bins)
    assert np.mean([shape_of(heights, information).trend == -1 for heights in falling]) > 0.97
