from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy.sparse import csr_matrix

from spark_fair.core.diagnostics import Diagnostics
from spark_fair.core.settings import Learner
from spark_fair.errors import InvalidInputError
from tests.core.convex.optima import by_cvxpy, every_kind_of_attribute, limits_of
from tests.core.convex.test_solver import wide
from tests.problems import biased, reversible

GOALS = [
    {"covariance_bound": 0.02},
    {"covariance_factor": 0.1},
    {"max_loss_increase": 0.25},
    {"min_impact_ratio": 0.9},
    {"min_impact_ratio": 0.9, "selection_rate": 0.5},
]


def with_signs_of(coefficients, learner):
    lower, upper = np.where(coefficients > 0, 0, -np.inf), np.where(coefficients < 0, 0, np.inf)
    return replace(learner, lower_bounds=tuple(lower), upper_bounds=tuple(upper))


@pytest.fixture(scope="module")
def problem():
    return reversible()


@pytest.mark.parametrize("seed", range(18))
def test_bounds_and_elastic_net_under_a_covariance_bound_agree_with_cvxpy(seed):
    rng, problem = np.random.default_rng(seed), every_kind_of_attribute(seed)
    lower = rng.choice([-np.inf, 0, -0.05, 0.02], 16, p=[0.4, 0.45, 0.1, 0.05])
    upper = np.maximum(lower, rng.choice([np.inf, 0, 0.1], 16, p=[0.7, 0.2, 0.1]))
    learner = Learner(
        ["logistic", "hinge"][seed % 2],
        rng.choice([1e-3, 0.03]),
        fit_intercept=rng.random() < 0.7,
        standardization=rng.random() < 0.5,
        solver="l-bfgs" if seed % 3 == 2 else "newton",
        elastic_net_param=rng.choice([0, 0.5, 1]),
        lower_bounds=tuple(lower),
        upper_bounds=tuple(upper),
    )
    bounds = dict(zip(problem.sensitive, rng.choice([0, 0.02, 0.2, np.inf], 3), strict=True))
    fit = problem.fit(learner, blocks=2, sample_rows=[60_000, 200][seed // 2 % 2], covariance_bound=bounds)

    limits, coefficients = limits_of(problem, bounds), fit.rule.model.coefficients
    tolerance = 1e-4 if (learner.loss, learner.solver) == ("hinge", "l-bfgs") else 1e-6
    assert problem.objective_of(fit) == pytest.approx(by_cvxpy(problem, learner, limits), rel=tolerance)
    assert fit.objective == pytest.approx(problem.objective_of(fit), rel=1e-10)
    rows, deviations = problem.covariance_rows()
    assert (np.abs(rows @ coefficients) <= limits + 1e-8 * deviations).all()
    assert (lower <= coefficients).all() and (coefficients <= upper).all()
    is_near = np.minimum(coefficients - lower, upper - coefficients) < 1e-7
    assert is_near.any() and ((coefficients == lower) | (coefficients == upper))[is_near].all()


@pytest.mark.parametrize("solver", ["newton", "l-bfgs"])
@pytest.mark.parametrize("goal", GOALS, ids=lambda goal: "+".join(goal))
def test_every_goal_is_met_with_signs_kept_and_would_otherwise_reverse_one(problem, goal, solver):
    free = problem.fit(Learner(solver=solver), **goal)
    assert free.unconstrained.coefficients[1] > 0 > free.rule.model.coefficients[1]

    fit = problem.fit(Learner(solver=solver), keep_signs=True, max_growth=np.inf, **goal)
    assert (fit.rule.model.coefficients * fit.unconstrained.coefficients >= 0).all()
    assert Diagnostics(fit).goal_met
    if "min_impact_ratio" in goal:
        assert problem.ratio(problem.favored_by(fit)) >= 0.9
    else:
        assert fit.rule.model.coefficients[1] == 0
        signed = with_signs_of(fit.unconstrained.coefficients, Learner())
        assert fit.objective == pytest.approx(by_cvxpy(problem, signed, fit.covariance_limits), rel=1e-6)


def test_a_lasso_leaves_exact_zeros_under_a_ratio():
    problem = biased(5, 2000, 4, gap=0.6)
    noise = np.random.default_rng(0).normal(size=(2000, 12))
    problem = replace(problem, x=np.column_stack([problem.x, noise]))
    fit = problem.fit(Learner(reg_param=0.04, elastic_net_param=1.0), min_impact_ratio=0.85)
    assert fit.objective > fit.unconstrained_objective and problem.ratio(problem.favored_by(fit)) >= 0.85
    sizes = np.abs(fit.rule.model.coefficients)
    assert (sizes[4:] == 0).sum() >= 4 and sizes[sizes > 0].min() > 1e-8


def test_wide_data_meets_the_conditions_of_an_optimum_with_thousands_of_bounds():
    problem = wide(2000, 3000)
    learner = Learner(reg_param=0.02, elastic_net_param=0.3, standardization=True, lower_bounds=(0.0,) * 3000)
    fit = problem.fit(replace(learner, tol=1e-9), storage=csr_matrix, covariance_bound=0.0)
    assert (fit.solver, fit.converged) == ("l-bfgs", True)

    model, scales = fit.rule.model, fit.moments.deviations
    residuals = 1 / (1 + np.exp(-(problem.x @ model.coefficients + model.intercept))) - problem.y
    slopes = problem.x.T @ residuals / 2000 + 0.02 * (0.7 * scales**2 * model.coefficients + 0.3 * scales)
    in_group = problem.sensitive["group"] == "a"
    row, is_free = problem.x.T @ (in_group - in_group.mean()) / 2000, model.coefficients > 0
    slopes -= row * (row[is_free] @ slopes[is_free]) / (row[is_free] @ row[is_free])
    assert 200 < is_free.sum() < 2000 and abs(row @ model.coefficients) < 1e-9
    assert np.abs(slopes[is_free]).max() < 1e-6 and slopes[~is_free].min() > -1e-6


def test_bounds_that_contradict_the_goal_are_named_and_give_the_nearest_model(problem):
    learner = Learner(lower_bounds=(0.5, 0.2, 0, 0), upper_bounds=(np.inf, np.inf, 0, 0))
    fit = problem.fit(learner, covariance_bound=0.01)
    failure = Diagnostics(fit, ["income", "assets", "debt", "tenure"]).failure
    assert "contradict the goal" in str(failure) and "'group'" in str(failure)
    assert "debt, tenure" in str(failure) and failure.groups[0][0] == "group"
    assert fit.rule.model.coefficients == pytest.approx([0.5, 0.2, 0, 0], abs=0.002)


def test_a_loss_budget_stops_at_the_smallest_factor_that_the_bounds_allow(problem):
    learner = Learner(lower_bounds=(0.5, 0.2, 0, 0), upper_bounds=(np.inf, np.inf, 0, 0))
    fit = problem.fit(learner, max_loss_increase=5.0)
    least = abs(problem.covariance_rows()[0][0] @ [0.5, 0.2, 0, 0])
    assert Diagnostics(fit).goal_met
    assert fit.covariance_factor == pytest.approx(least / abs(fit.unconstrained_covariances[0]), abs=2e-4)


def test_a_ratio_that_the_signs_put_out_of_reach_names_the_features_held(problem):
    problem = replace(problem, x=problem.x[:, :2])
    fit = problem.fit(keep_signs=True, min_impact_ratio=0.95, selection_rate=0.5)
    assert "a limit on the goal: assets" in str(Diagnostics(fit, ["income", "assets"]).failure)


def test_signs_that_leave_only_a_constant_model_are_named(problem):
    fit = replace(problem, x=problem.x[:, :2]).fit(keep_signs=True, covariance_bound=0.0)
    diagnostics = Diagnostics(fit, ["income", "assets"])
    assert fit.is_constant and not diagnostics.goal_met
    assert "a limit on the goal: " in diagnostics.warnings()[0]


def test_bounds_of_the_wrong_length_or_on_a_constant_feature_are_refused(problem):
    with pytest.raises(InvalidInputError, match="upperBoundsOnCoefficients has 2 values, and there are 4"):
        problem.fit(Learner(upper_bounds=(1.0, 1.0)), covariance_bound=0.0)
    constant = replace(problem, x=problem.x * [1, 1, 0, 1])
    with pytest.raises(InvalidInputError, match="Feature 2 is the same in every row"):
        constant.fit(Learner(lower_bounds=(0.0, 0.0, 0.1, 0.0)), covariance_bound=0.0)


@pytest.mark.parametrize("seed", [0, 2])
def test_under_a_covariance_bound_the_rules_optimum_is_cvxpys(seed):
    rng = np.random.default_rng(seed)
    problem = biased(seed, 800, 4)
    is_second = problem.sensitive["group"] == "g1"
    level = (rng.integers(3, size=800) + is_second * rng.integers(2, size=800) + problem.y).astype(int)
    problem.x = np.column_stack([problem.x, np.eye(5)[level][:, 1:]])
    learner = Learner(reg_param=1e-3, categories=((4, 5, 6, 7),), tol=1e-9)
    free = problem.fit(learner, covariance_bound=np.inf).rule.model.coefficients
    rows, _ = problem.covariance_rows()
    bound = 0.2 * np.abs(rows @ free).max()

    beta, intercept = cp.Variable(8), cp.Variable()
    levels = np.vstack([np.zeros(8), np.eye(8)[4:]])
    steps = np.vstack([np.eye(8)[:4], np.diff(levels[np.argsort(levels @ free)], axis=0)])
    limits = [
        steps @ beta >= np.minimum(3 * steps @ free, 0),
        steps @ beta <= np.maximum(3 * steps @ free, 0),
    ]
    loss = cp.mean(cp.logistic(-cp.multiply(2 * problem.y - 1, problem.x @ beta + intercept)))
    penalty = 1e-3 / 2 * cp.sum_squares(cp.multiply(problem.deviations(), beta))
    optimum = cp.Problem(cp.Minimize(loss + penalty), [*limits, cp.abs(rows @ beta) <= bound]).solve(
        cp.CLARABEL
    )

    fit = problem.fit(learner, covariance_bound=bound, keep_signs=True)
    assert problem.objective_of(fit) == pytest.approx(optimum, abs=1e-6)
    assert optimum > problem.fit(learner, covariance_bound=bound).objective + 1e-5
