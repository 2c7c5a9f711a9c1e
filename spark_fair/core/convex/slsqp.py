"""The step under general constraints: SLSQP on the quadratic model, reduced to the span of the constraints.

In coordinates whitened by H, the step is the free Newton step plus the shortest correction that meets
the constraints. SLSQP therefore sees a small problem with an identity Hessian, however wide the data.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize

from spark_fair.core.convex.curvature import Compact, Curvature
from spark_fair.core.data.blocks import Array
from spark_fair.core.problem.box import Box

_TOLERANCE = 1e-10
_ADDED_AT_ONCE = 24


@dataclass(frozen=True)
class Constraints:
    """On a step p: rows[:e]·p = targets, with e independent rows; and mix·rows·p ≥ lower."""

    rows: Array
    targets: Array
    mix: Array
    lower: Array
    within: tuple[Box, Array] | None = None
    """A box, and the θ for which θ + p must lie in it. This is the active set's part, not SLSQP's."""

    def after(self, move: Array) -> "Constraints":
        """On a step that follows `move`."""
        reached = self.rows @ move
        targets = self.targets - reached[: len(self.targets)]
        return Constraints(self.rows, targets, self.mix, self.lower - self.mix @ reached)

    def with_inequalities(self, rows: Array, mix: Array, lower: Array) -> "Constraints":
        return replace(
            self,
            rows=np.vstack([self.rows, rows]),
            mix=linalg.block_diag(self.mix, mix),
            lower=np.concatenate([self.lower, lower]),
        )


@dataclass(frozen=True)
class Step:
    direction: Array
    multipliers: Array
    """One for each inequality."""
    energy: float
    """½·pᵀHp: the step's size, in units of the objective."""
    gain: float
    """The fall in the objective that the model predicts."""


def slsqp_step(curvature: Curvature | Compact, gradient: Array, constraints: Constraints) -> Step | None:
    """Minimise gradient·p + ½·pᵀHp under the constraints. None if they contradict each other."""
    if not len(constraints.rows):
        free = -curvature.solve(gradient) if len(gradient) else gradient
        energy = float(-gradient @ free) / 2
        return Step(free, np.zeros(len(constraints.lower)), energy, energy)
    triangle, directions = curvature.span(constraints.rows)
    equal, borne = len(constraints.targets), 0.0
    if equal:
        # Take out the part of the gradient that the equalities bear. Where H is nearly singular, it would
        # make the free step so long that its correction cancels every digit.
        forces = linalg.solve_triangular(triangle[:equal, :equal].T, directions[:equal] @ gradient)
        gradient, borne = gradient - forces @ constraints.rows[:equal], float(forces @ constraints.targets)
    free = -curvature.solve(gradient)
    reached = constraints.rows @ free
    correction = np.zeros(len(directions))
    if equal:
        missing = constraints.targets - reached[:equal]
        correction[:equal] = linalg.solve_triangular(triangle[:equal, :equal], missing, lower=True)
    needed = constraints.lower - constraints.mix @ (reached + triangle @ correction)
    solution = _shortest(constraints.mix @ triangle[:, equal:], needed)
    if solution is None:
        return None
    correction[equal:], multipliers = solution
    direction = free + correction @ directions
    slope = float(gradient @ direction)
    # pᵀHp = −gradient·p + correction·(P·H·p), and P·H·p = correction − P·gradient.
    energy = max(float(correction @ (correction - directions @ gradient)) - slope, 0.0) / 2
    return Step(direction, multipliers, energy, -slope - borne - energy)


def _shortest(normals: Array, needed: Array) -> tuple[Array, Array] | None:
    """The shortest u with normals·u ≥ needed, and its multipliers.

    Many groups make thousands of pairs, so SLSQP is given only those that turn out to be violated.
    """
    point, multipliers = np.zeros(normals.shape[1]), np.zeros(len(needed))
    if needed.max(initial=0.0) <= 1e-15:
        return point, multipliers
    lengths = np.maximum(np.linalg.norm(normals, axis=1), 1e-30)
    unit = (needed / lengths).max()
    if unit > 1e12:
        return None
    normals, needed = normals / lengths[:, None], needed / lengths / unit
    working = np.zeros(len(needed), dtype=bool)
    while True:
        shortfall = needed - normals @ point
        slack = _TOLERANCE * max(1.0, float(np.linalg.norm(point)))
        if not shortfall[working].max(initial=0.0) <= 1e4 * slack:
            return None
        worst = np.argsort(np.where(working, np.inf, -shortfall))[:_ADDED_AT_ONCE]
        worst = worst[(shortfall[worst] > slack) & ~working[worst]]
        if not len(worst):
            break
        working[worst] = True
        point = _slsqp(normals[working], needed[working])
    active = working & (shortfall > -1e4 * slack)
    if active.any():
        # Not `nnls`, which in SciPy 1.12 to 1.14 raises on dependent normals, as pairs of groups have.
        multipliers[active] = optimize.lsq_linear(normals[active].T, point, (0, np.inf), method="bvls").x
    return point * unit, multipliers * unit / lengths


def _slsqp(normals: Array, needed: Array) -> Array:
    return optimize.minimize(
        lambda u: (u @ u / 2, u.copy()),
        np.zeros(normals.shape[1]),
        jac=True,
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda u: normals @ u - needed, "jac": lambda u: normals},
        options={"ftol": 1e-13, "maxiter": 20},
    ).x
