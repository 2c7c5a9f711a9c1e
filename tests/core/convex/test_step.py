import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize

from spark_fair.core.convex.curvature import Hessian, LimitedMemory
from spark_fair.core.convex.step import Constraints, constrained_step
from spark_fair.core.problem.coordinates import Box


@pytest.mark.parametrize("seed", range(30))
def test_a_step_in_a_box_is_the_quadratic_programs_optimum_or_none_if_it_has_none(seed):
    rng, size = np.random.default_rng(seed), 30
    # As correlated as the steps of a scorecard, on which holding every stray coordinate at once can fail.
    features = np.cumsum(rng.normal(size=(60, size)), axis=1) / 20
    matrix, gradient = features.T @ features, rng.normal(size=size) / 3
    lower = rng.choice([-np.inf, -0.1, 0.0], size, p=[0.02, 0.28, 0.7])
    box = Box(lower, rng.choice([np.inf, 0.1], size, p=[0.05, 0.95]), rng.choice([0.0, 0.1], size))
    theta, rows = box.clipped(rng.normal(size=size) / 10), rng.normal(size=(4, size))
    mix, least = rng.normal(size=(3, 4)), rng.normal(size=3) * rng.choice([0.3, 6])
    step = constrained_step(
        Hessian(matrix), gradient, Constraints(rows, np.array([0.1]), mix, least, (box, theta))
    )

    p = cp.Variable(size)
    model = gradient @ p + cp.sum_squares(features @ p) / 2 + box.lasso @ (cp.abs(theta + p) - np.abs(theta))
    general = mix @ rows @ p >= least
    constraints = [general, rows[0] @ p == 0.1, theta + p >= box.lower, theta + p <= box.upper]
    expected = cp.Problem(cp.Minimize(model), constraints).solve(solver=cp.CLARABEL)
    if np.isinf(expected):
        assert step is None
    else:
        assert -step.gain == pytest.approx(expected, rel=1e-6, abs=1e-7)
        assert step.direction == pytest.approx(p.value, rel=1e-3, abs=1e-3)
        assert step.multipliers == pytest.approx(
            general.dual_value, abs=1e-3 * general.dual_value.max() + 1e-5
        )


def test_the_limited_memorys_explicit_form_is_the_matrix_that_it_inverts():
    rng = np.random.default_rng(0)
    root, memory = rng.normal(size=(12, 8)), LimitedMemory(rng.uniform(1, 2, 8))
    for move in rng.normal(size=(11, 8)):
        memory = memory.updated(move, root.T @ root @ move)
    matrix, explicit, kept = np.linalg.inv(memory.solve(np.eye(8))), memory.explicit(), np.array([1, 4, 6])
    assert explicit.times(move) == pytest.approx(matrix @ move)
    assert explicit.on(kept, extra=0).solve(np.eye(3)) == pytest.approx(np.linalg.inv(matrix[kept][:, kept]))


def test_dependent_constraints_get_multipliers_without_nnls_which_raises_in_some_scipys(monkeypatch):
    monkeypatch.delattr(optimize, "nnls")
    mix = np.array([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
    constraints = Constraints(np.eye(2), np.zeros(0), mix, np.array([1.0, 1.0, 2.0, 3.0]))
    step = constrained_step(Hessian(np.eye(2)), np.zeros(2), constraints)
    assert step.direction == pytest.approx([1, 2])
    assert step.multipliers @ mix == pytest.approx([1, 2]) and (step.multipliers >= 0).all()
