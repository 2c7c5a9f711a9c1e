from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from scipy.sparse import random as sparse_random

from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.diagnostics import Diagnostics
from spark_fair.core.fit import train
from spark_fair.core.settings import Goal, Learner
from spark_fair.errors import InvalidInputError
from tests.core.convex.optima import by_cvxpy, every_kind_of_attribute, limits_of
from tests.problems import Problem, biased

LOSSES = ["logistic", "hinge"]


@pytest.mark.parametrize("solver", ["newton", "l-bfgs"])
@pytest.mark.parametrize("seed", range(24))
def test_random_problems_agree_with_cvxpy(seed, solver):
    rng, problem = np.random.default_rng(seed), every_kind_of_attribute(seed)
    learner = Learner(
        LOSSES[seed // 2 % 2],
        rng.choice([0, 1e-3, 0.1] if solver == "newton" else [1e-3, 0.1]),
        fit_intercept=rng.random() < 0.7,
        standardization=rng.random() < 0.5,
        positive_class_weight=rng.choice([1, 2.5]),
        solver=solver,
    )
    bounds = dict(zip(problem.sensitive, rng.choice([0, 1e-7, 0.02, 0.2, np.inf], 3), strict=True))
    parity = ["selection", "opportunity", "odds"][seed % 3]
    fit = problem.fit(learner, blocks=3, covariance_bound=bounds, parity=parity)

    labels = {"selection": (None,), "opportunity": (1,), "odds": (0, 1)}[parity]
    limits = limits_of(problem, bounds, labels)
    tolerance = 1e-4 if (learner.loss, solver) == ("hinge", "l-bfgs") else 2e-6
    expected = by_cvxpy(problem, learner, limits, labels)
    assert problem.objective_of(fit) == pytest.approx(expected, rel=tolerance)
    rows, deviations = problem.covariance_rows(labels)
    assert (np.abs(rows @ fit.rule.model.coefficients) <= limits + 1e-8 * deviations).all()
    assert list(fit.covariance_limits) == list(limits)


@given(st.integers(0, 10**6), st.sampled_from(LOSSES), st.sampled_from([0, 500, 60_000]))
def test_the_optimum_does_not_depend_on_blocks_order_storage_units_or_offsets(seed, loss, sample_rows):
    rng, problem = np.random.default_rng(seed), biased(seed, 800, 6, (0.5, 0.3, 0.2), weighted=True)
    problem.x[:, :3] *= rng.random((800, 3)) < 0.3
    expected = problem.fit(Learner(loss), covariance_factor=0.4).objective

    order = rng.permutation(800)
    units, offsets = 10.0 ** rng.integers(-6, 7, 6), np.array([0, 0, 0, 1e7, -50, 0])
    sensitive = {"group": problem.sensitive["group"][order]}
    moved = Problem(((problem.x + offsets) * units)[order], problem.y[order], sensitive, 7 * problem.w[order])
    storage = [np.asarray, csr_matrix][seed % 2]
    fit = moved.fit(Learner(loss), covariance_factor=0.4, blocks=5, storage=storage, sample_rows=sample_rows)
    assert moved.objective_of(fit) == pytest.approx(expected, rel=1e-6 if loss == "logistic" else 1e-4)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("reg_param", [0, 1e-4])
def test_constant_and_duplicated_features_change_nothing(loss, reg_param):
    problem = biased(1, 500)
    padded = replace(
        problem, x=np.column_stack([problem.x, problem.x[:, 0], np.full(500, 0.1), np.zeros(500)])
    )
    fit = padded.fit(Learner(loss, reg_param), covariance_bound=0.05, blocks=3)
    coefficients = fit.rule.model.coefficients
    assert list(coefficients[-2:]) == [0, 0]
    assert coefficients[0] == pytest.approx(coefficients[5], abs=0.02)
    assert fit.objective == pytest.approx(problem.fit(fit.learner, covariance_bound=0.05).objective, rel=1e-4)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [(200, 2), (30, 80)], ids=["separable", "more features than rows"])
def test_an_optimum_that_is_not_attained_gives_a_finite_model_and_a_warning(loss, shape):
    x = np.random.default_rng(0).normal(size=shape)
    problem = Problem(x, (x[:, 0] > 0) * 1.0, {"group": np.array(["a", "b"] * (len(x) // 2), dtype=object)})
    fit = problem.fit(Learner(loss, reg_param=0), covariance_bound=np.inf)
    assert (problem.favored_by(fit) == problem.y).all()
    assert np.abs(fit.rule.model.coefficients).max() < 1e5
    assert any("not attained" in warning for warning in Diagnostics(fit).warnings())
    assert not any(
        "not attained" in w
        for w in Diagnostics(problem.fit(Learner(loss), covariance_bound=np.inf)).warnings()
    )


@pytest.mark.parametrize("loss", LOSSES)
def test_an_attained_optimum_without_a_penalty_gets_no_warning(loss):
    assert Diagnostics(biased().fit(Learner(loss, reg_param=0), covariance_bound=np.inf)).warnings() == []


def test_features_that_are_all_constant_give_the_base_rate():
    problem = replace(biased(), x=np.ones((2000, 2)))
    fit = problem.fit(covariance_bound=0.0)
    assert fit.rule.model.intercept == pytest.approx(np.log(0.4 / 0.6))
    assert Diagnostics(fit).degenerate


def test_a_fit_that_runs_out_of_steps_says_so_and_still_holds_its_bound():
    problem = biased()
    fit = problem.fit(Learner(max_iter=1), covariance_bound=0.01)
    assert not fit.converged
    assert any("has not converged" in warning for warning in Diagnostics(fit).warnings())
    assert np.abs(problem.covariance_rows()[0] @ fit.rule.model.coefficients).max() <= 0.01 + 1e-9


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("increase", [0.0, 0.01, 0.1])
def test_a_loss_budget_buys_the_smallest_factor_within_it(loss, increase):
    problem, learner = biased(2, 400, 6, (0.5, 0.3, 0.2)), Learner(loss, 1e-3)
    fit = problem.fit(learner, max_loss_increase=increase)
    budget = (1 + increase) * by_cvxpy(problem, learner, np.full(3, np.inf))
    assert problem.objective_of(fit) <= budget * (1 + 1e-6)
    tighter = (fit.covariance_factor - 0.01) * np.abs(fit.unconstrained_covariances)
    assert by_cvxpy(problem, learner, tighter) > budget


def test_a_generous_loss_budget_reaches_zero_covariance():
    fit = biased().fit(max_loss_increase=5.0)
    assert fit.covariance_factor == 0
    assert fit.covariance_values == pytest.approx(0, abs=1e-10)


def test_a_factor_without_a_penalty_warns_that_the_start_may_not_be_unique():
    warnings = Diagnostics(biased().fit(Learner(reg_param=0), covariance_factor=0.5)).warnings()
    assert any("may not be unique" in warning for warning in warnings)


def test_fits_on_shared_passes_equal_separate_fits_and_cost_few_more_passes():
    problem = biased(3, 5000)
    requests = [(Learner(), Goal(covariance_factor=factor)) for factor in np.linspace(0, 1, 11)]
    requests.append((Learner("hinge", 0.1), Goal(covariance_bound=0.1, parity="odds")))
    shared = train(problem.data(2), problem.attributes, requests, SampleLimits(0))
    separate = [train(problem.data(2), problem.attributes, [r], SampleLimits(0))[0] for r in requests]
    assert [fit.objective for fit in shared] == pytest.approx([fit.objective for fit in separate], rel=1e-6)
    assert shared[0].passes <= max(fit.passes for fit in separate) + 2


def test_passes_do_not_grow_with_the_rows():
    passes = [biased(4, rows, 10).fit(covariance_bound=0.0).passes for rows in (100_000, 1_000_000)]
    assert passes[1] <= passes[0] <= 6


def wide(rows, width):
    rng = np.random.default_rng(0)
    x = sparse_random(rows, width, 20 / width, "csr", random_state=rng, data_rvs=np.ones)
    score = x @ rng.normal(size=width) / 3
    group = np.where(score + 2 * rng.normal(size=rows) > 0, "a", "b").astype(object)
    return Problem(x, (score + rng.logistic(size=rows) > 0) * 1.0, {"group": group})


@pytest.mark.slow
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "goal",
    [
        {"covariance_bound": 0.0},
        {"max_loss_increase": 0.02},
        {"min_impact_ratio": 0.9, "selection_rate": 0.3},
    ],
    ids=lambda goal: next(iter(goal)),
)
def test_wide_data_gets_the_limited_memory_solver_and_a_warning_about_new_rows(loss, goal):
    problem = wide(3000, 3000)
    fit = problem.fit(Learner(loss, 0.1), storage=csr_matrix, **goal)
    diagnostics = Diagnostics(fit)
    assert (fit.solver, fit.converged, diagnostics.goal_met) == ("l-bfgs", True, True)
    assert any("may hold on the training rows only" in warning for warning in diagnostics.warnings())
    if "min_impact_ratio" in goal:
        assert problem.ratio(problem.favored_by(fit)) >= 0.9
    else:
        centred = (problem.sensitive["group"] == "a") - (problem.sensitive["group"] == "a").mean()
        assert (
            abs(centred @ (problem.x @ fit.rule.model.coefficients)) / 3000 <= fit.covariance_limits[0] + 1e-9
        )


def test_widths_past_the_limits_are_refused():
    with pytest.raises(InvalidInputError, match=r"at most 2,048 features, and there are 3,000"):
        wide(50, 3000).fit(Learner(solver="newton"), storage=csr_matrix, covariance_bound=0.0)
    problem = replace(wide(100, 2**20), sensitive={"group": (np.arange(100) % 50).astype(object)})
    with pytest.raises(InvalidInputError, match=r"50 groups × 1,048,576 features is over the limit"):
        problem.fit(storage=csr_matrix, covariance_bound=0.0)
