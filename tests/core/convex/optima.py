"""Optima by cvxpy, from the definitions in docs/method.md."""

import cvxpy as cp
import numpy as np

from tests.problems import biased


def by_cvxpy(problem, learner, limits, labels=(None,)):
    beta, intercept = cp.Variable(problem.x.shape[1]), cp.Variable() if learner.fit_intercept else 0.0
    t = cp.multiply(2 * problem.y - 1, problem.x @ beta + intercept)
    losses = cp.logistic(-t) if learner.loss == "logistic" else cp.pos(1 - t)
    v = problem.w * np.where(problem.y == 1, learner.positive_class_weight, 1.0)
    scaled = cp.multiply(problem.deviations() if learner.standardization else 1.0, beta)
    penalty = (1 - learner.elastic_net_param) / 2 * cp.sum_squares(scaled)
    if learner.elastic_net_param:
        penalty += learner.elastic_net_param * cp.norm1(scaled)
    rows, _ = problem.covariance_rows(labels)
    held = np.isfinite(limits)
    constraints = [cp.abs(rows[held] @ beta) <= limits[held]] if held.any() else []
    for sign, bounds in ((1, np.array(learner.lower_bounds)), (-1, np.array(learner.upper_bounds))):
        finite = np.flatnonzero(np.isfinite(bounds))
        constraints += [sign * beta[finite] >= sign * bounds[finite]] if len(finite) else []
    objective = v / v.sum() @ losses + learner.reg_param * penalty
    return cp.Problem(cp.Minimize(objective), constraints).solve(solver=cp.CLARABEL)


def limits_of(problem, bounds, labels=(None,)):
    """Each attribute's bound, once for each of its covariances."""
    return np.concatenate(
        [np.full(len(labels) * problem.indicators(name).shape[1], bound) for name, bound in bounds.items()]
    )


def every_kind_of_attribute(seed):
    rng = np.random.default_rng(seed)
    problem = biased(seed, 300, 16, (0.5, 0.3, 0.2), weighted=seed % 2 == 1)
    problem.x *= rng.uniform(0.2, 5, 16)
    problem.sensitive["group"][rng.random(300) < 0.1] = None
    problem.sensitive["age"] = np.where(
        rng.random(300) < 0.1, np.nan, 40 + problem.x[:, 0] + rng.normal(size=300)
    )
    share = 1 / (1 + np.exp(problem.x[:, 1] / 3 + rng.normal(size=300)))
    problem.sensitive["race"] = np.column_stack([share, 1 - share])
    return problem
