"""The regression's maths against statsmodels, cvxpy and SciPy, with no JVM."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, sparse

from spark_fair.core.data.blocks import Block
from spark_fair.core.data.passes import LocalData
from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.regression.fit import train_regressions
from spark_fair.core.settings import Family, Goal, Learner
from tests.problems import portfolio

FAMILIES = [(power, link) for power in (0.0, 1.0, 1.5, 2.0) for link in ("log", "identity")]
FREE = {"covariance_bound": np.inf}


def fitted(
    problem, power, link, *, offsets=0.0, storage=np.asarray, sample_rows=60_000, solver="auto", **goal
):
    (block,) = problem.data(storage=storage).blocks
    side = Block(np.c_[problem.y, offsets + 0 * problem.y], problem.y != 0, problem.w, ())
    data = LocalData([replace(block, positive=problem.y != 0, side=side)])
    learner = Learner(loss="deviance", reg_param=0.0, family=Family(power, link), solver=solver, max_iter=300)
    request = learner, Goal(**{"keep_signs": False} | goal)
    return train_regressions(data, problem.attributes, [request], SampleLimits(sample_rows))[0]


def family(power, link):
    return sm.families.Tweedie(
        {"log": sm.families.links.Log, "identity": sm.families.links.Identity}[link](), power
    )


def means(problem, theta, link):
    margins = problem.x @ theta[:-1] + theta[-1]
    return np.exp(margins) if link == "log" else margins


def objective(problem, theta, power, link):
    return (
        family(power, link).deviance(problem.y, means(problem, theta, link), problem.w) / problem.w.sum() / 2
    )


def theta_of(fit):
    return np.append(fit.models[0].coefficients, fit.models[0].intercept)


def group_means(problem, values):
    groups = problem.sensitive["group"]
    return np.array(
        [np.average(values[groups == g], weights=problem.w[groups == g]) for g in np.unique(groups)]
    )


@pytest.mark.filterwarnings("ignore:The Identity link function")
@pytest.mark.parametrize(("power", "link"), FAMILIES)
@pytest.mark.parametrize(
    "way", [{}, {"storage": sparse.csr_matrix, "solver": "l-bfgs"}, {"sample_rows": 500}]
)
def test_with_no_goal_it_is_the_model_of_statsmodels(power, link, way):
    problem = portfolio(1, power, link)
    offsets = np.random.default_rng(2).uniform(0, 0.3, len(problem.y))
    design = np.c_[problem.x, np.ones(len(problem.y))]
    theirs = sm.GLM(problem.y, design, family(power, link), offset=offsets, var_weights=problem.w).fit(
        tol=1e-12
    )
    ours = fitted(problem, power, link, offsets=offsets, **way, **FREE)
    assert ours.converged
    assert ours.objectives[0] == pytest.approx(theirs.deviance / problem.w.sum() / 2, rel=1e-6)
    assert theta_of(ours) == pytest.approx(theirs.params, rel=0.01, abs=0.01)


@pytest.mark.parametrize(("power", "link"), [(0.0, "identity"), (1.0, "log"), (1.5, "log"), (2.0, "log")])
def test_under_a_covariance_bound_it_is_the_optimum_of_cvxpy(power, link):
    problem = portfolio(3, power, link, rows=600)
    theta, y, w = cp.Variable(problem.x.shape[1] + 1), problem.y, problem.w / problem.w.sum()
    margins, z = problem.x @ theta[:-1] + theta[-1], (problem.sensitive["group"] == "g1") * 1.0
    losses = {
        0.0: lambda: cp.square(margins - y) / 2,
        1.0: lambda: cp.exp(margins) - cp.multiply(y, margins),
        1.5: lambda: 2 * cp.exp(margins / 2) + 2 * cp.multiply(y, cp.exp(-margins / 2)),
        2.0: lambda: margins + cp.multiply(y, cp.exp(-margins)),
    }
    cp.Problem(cp.Minimize(w @ losses[power]()), [cp.abs((w * (z - w @ z)) @ margins) <= 0.005]).solve(
        "CLARABEL"
    )
    ours = fitted(problem, power, link, covariance_bound=0.005)
    assert ours.objectives[0] > 1.0001 * ours.objectives[1]
    assert ours.objectives[0] == pytest.approx(objective(problem, theta.value, power, link), rel=1e-6)


@pytest.mark.parametrize(("power", "link"), FAMILIES)
@pytest.mark.parametrize(("shares", "sample_rows"), [((0.6, 0.4), 60_000), ((0.5, 0.3, 0.2), 500)])
def test_under_a_ratio_of_means_it_is_the_optimum_of_scipy(power, link, shares, sample_rows):
    problem = portfolio(4, power, link, shares=shares)
    ours = fitted(problem, power, link, min_impact_ratio=0.99, sample_rows=sample_rows)

    def room(theta):
        found = group_means(problem, means(problem, theta, link))
        return (found[:, None] - 0.99 * found).ravel() / found.mean()

    level = np.average(problem.y, weights=problem.w)
    start = np.append(np.zeros(problem.x.shape[1]), np.log(level) if link == "log" else level)
    scale = objective(problem, start, power, link)
    theirs = optimize.minimize(
        lambda theta: objective(problem, theta, power, link) / scale,
        start,
        method="SLSQP",
        constraints={"type": "ineq", "fun": room},
        options={"ftol": 1e-13, "maxiter": 500},
    )
    assert -1e-9 < room(theta_of(ours)).min() < 1e-6 and ours.converged
    assert objective(problem, theta_of(ours), power, link) == pytest.approx(theirs.fun * scale, rel=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_a_ratio_reverses_no_sign_and_at_most_triples_a_coefficient(seed):
    problem = portfolio(seed, 1.0, "log")
    fit = fitted(problem, 1.0, "log", min_impact_ratio=0.99, keep_signs=True)
    growth = fit.models[0].coefficients / fit.models[1].coefficients
    found = group_means(problem, means(problem, theta_of(fit), "log"))
    assert growth.min() > -1e-9 and growth.max() < 3 + 1e-9 and found.min() / found.max() > 0.99 - 1e-9


@pytest.mark.parametrize("power", [1.0, 1.5])
@pytest.mark.parametrize("goal", [FREE, {"min_impact_ratio": 0.98, "keep_signs": True}])
def test_a_level_with_no_claims_and_a_huge_claim_neither_overflow_nor_stall(power, goal):
    problem = portfolio(5, power, "log")
    problem.x = np.c_[problem.x, (problem.y == 0) & (np.arange(len(problem.y)) < 200)]
    problem.y[-1] = 1000 * problem.y.mean()
    fit = fitted(problem, power, "log", **goal)
    assert fit.converged and fit.passes < 100 and np.isfinite(means(problem, theta_of(fit), "log")).all()


def test_passes_do_not_grow_with_the_rows():
    passes = [
        fitted(
            portfolio(6, 1.0, "log", rows=rows), 1.0, "log", min_impact_ratio=0.98, sample_rows=5000
        ).passes
        for rows in (20_000, 200_000)
    ]
    assert passes[1] <= passes[0] + 2 <= 18
