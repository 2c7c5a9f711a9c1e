"""The pieces that solvers rest on, each against a naive computation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix

from spark_fair.core.convex.curvature import Hessian, LimitedMemory
from spark_fair.core.convex.step import Constraints, constrained_step
from spark_fair.core.data.blocks import gram, subgroup_sums
from spark_fair.core.data.counts import count_rows
from spark_fair.core.data.moments import measure_moments
from spark_fair.core.data.passes import run
from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.problem.objective import Hinge, Logistic
from spark_fair.core.ratio.rates import Cuts
from tests.problems import biased

SEEDS = st.integers(0, 10**6)


@pytest.mark.parametrize("loss", [Logistic(), Hinge(0.3)], ids=str)
def test_derivatives_match_finite_differences_and_do_not_overflow(loss):
    t, h = np.linspace(-4, 4, 33), 1e-4
    value, slope, curvature = loss.derivatives(t)
    above, below = loss.value(t + h), loss.value(t - h)
    assert value == pytest.approx(loss.value(t))
    assert slope == pytest.approx((above - below) / (2 * h), abs=1e-7)
    assert curvature == pytest.approx((above - 2 * value + below) / h**2, abs=1e-6)
    assert np.array(loss.derivatives(np.array([-1e6, 1e6]))) == pytest.approx(
        np.array([[1e6, 0], [-1, 0], [0, 0]]), rel=1e-5, abs=1e-6
    )


@given(SEEDS, st.sampled_from([0.02, 0.5]), st.booleans(), st.booleans())
def test_products_match_a_loop_over_rows(seed, density, sparse_features, sparse_members):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(40, 9)) * (rng.random((40, 9)) < density)
    weights, members = rng.random(40), rng.random((3, 40)).round()
    features = csr_matrix(x) if sparse_features else x
    assert gram(features, weights) == pytest.approx(
        sum(w * np.outer(r, r) for w, r in zip(weights, x, strict=True))
    )
    expected = sum(w * np.outer(m, r) for w, m, r in zip(weights, members.T, x, strict=True))
    assert subgroup_sums(
        csr_matrix(members) if sparse_members else members, weights, features
    ) == pytest.approx(expected)


@given(SEEDS, st.booleans())
def test_a_ladder_of_cut_offs_counts_as_each_would_alone(seed, favors_high):
    rng = np.random.default_rng(seed)
    margins, weights, members = rng.standard_cauchy(200), rng.random(200), rng.random((2, 200))
    cuts = Cuts(0.3, favors_high, 0.001)
    expected = (members * weights) @ ((margins[:, None] > cuts.edges) == favors_high)
    assert cuts.favorable(members, weights, margins) == pytest.approx(expected)


@given(SEEDS, st.booleans())
def test_the_constrained_step_solves_its_quadratic_programme(seed, is_limited):
    import cvxpy as cp

    rng = np.random.default_rng(seed)
    root, rows, mix = rng.normal(size=(12, 8)), rng.normal(size=(5, 8)), rng.normal(size=(60, 5))
    curvature = Hessian(root.T @ root)
    if is_limited:
        curvature = LimitedMemory(np.ones(8))
        for move in rng.normal(size=(4, 8)):
            curvature = curvature.updated(move, root.T @ root @ move)
    hessian = np.linalg.inv(np.array([curvature.solve(unit) for unit in np.eye(8)]))
    gradient, inside = 5 * rng.normal(size=8), rng.normal(size=8)
    constraints = Constraints(rows, rows[:2] @ inside, mix, mix @ rows @ inside - rng.random(60))

    step = constrained_step(curvature, gradient, constraints)
    p = cp.Variable(8)
    inequalities = mix @ rows @ p >= constraints.lower
    model = gradient @ p + cp.quad_form(p, cp.psd_wrap(hessian)) / 2
    value = cp.Problem(cp.Minimize(model), [rows[:2] @ p == constraints.targets, inequalities]).solve(
        cp.CLARABEL
    )
    assert step.direction == pytest.approx(p.value, abs=1e-4)
    assert -step.gain == pytest.approx(value, abs=1e-5)
    assert step.multipliers == pytest.approx(inequalities.dual_value, abs=1e-3)


def test_contradictory_constraints_give_no_step():
    constraints = Constraints(
        np.array([[1.0, 1.0]]), np.zeros(0), np.array([[1.0], [-1.0]]), np.array([1.0, 1.0])
    )
    assert constrained_step(Hessian(np.eye(2)), np.ones(2), constraints) is None


def test_the_sample_is_bounded_and_covers_rare_groups_and_features():
    problem = biased(rows=100_000, shares=(0.999, 0.001))
    problem.x[50:, 0] = 0
    data = problem.data(10)
    counts = run(data, count_rows(problem.attributes))
    (block,) = run(data, measure_moments(counts, [(None,)], SampleLimits(4000))).sample.blocks
    assert len(block) <= 4000
    assert block.weights.sum() == pytest.approx(100_000, rel=0.1)
    assert np.count_nonzero(block.features[:, 0]) == 50
    assert (block.attributes[0].recoded(["g0", "g1"]) == 1).sum() == (
        problem.sensitive["group"] == "g1"
    ).sum()


@pytest.mark.parametrize(("positives", "is_thinned"), [(0.4, True), (0.001, False)])
def test_a_sample_is_thinned_only_if_both_labels_keep_enough_rows(positives, is_thinned):
    problem = biased(rows=40_000, positives=positives)
    data = problem.data(4)
    counts = run(data, count_rows(problem.attributes))
    thinned = run(data, measure_moments(counts, [(None,)], SampleLimits(8000))).sample.thinned
    assert (thinned is not None) == is_thinned
    if is_thinned:
        (block,) = thinned.blocks
        assert len(block) <= 1000 and block.weights.sum() == pytest.approx(40_000, rel=0.1)
