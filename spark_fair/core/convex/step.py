"""The constrained step. A box on the coordinates gets an active set on the driver, around SLSQP.

A *face* holds some coordinates on a bound or a kink, and gives SLSQP the others, with the few general
constraints. Coordinates that leave their range are then held, and those that pull inwards are released.

A face may have too few free coordinates to meet the general constraints. Each of their rows therefore gets
a costly slack, which the method of multipliers drives to zero.

In coordinates whitened by H, the step is the free Newton step plus the shortest correction that meets
the constraints. SLSQP therefore sees a small problem with an identity Hessian, however wide the data.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize

from spark_fair.core.convex.curvature import Compact, Curvature, Hessian
from spark_fair.core.data.blocks import Array
from spark_fair.core.problem.coordinates import Box

# How far a slack gives under a force, beside a typical coordinate. Less is more than SLSQP can resolve.
_GIVE = 1e-8
_MOST_ROUNDS = 12
_MOST_FACES = 3000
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


@dataclass(frozen=True)
class _Face:
    point: Array
    free: Array
    sides: Array
    """The side of zero that each free coordinate is on, which sets the slope of its lasso."""


@dataclass(frozen=True)
class _Optimum:
    """Of the model on a face, whether or not it is within the box."""

    point: Array
    value: float
    slopes: Array
    """The Lagrangian's gradient, without the lasso."""
    slacks: Array
    step: Step


def constrained_step(curvature: Curvature, gradient: Array, constraints: Constraints) -> Step | None:
    """Minimise gradient·p + ½·pᵀHp, and the box's lasso. None if the constraints contradict each other."""
    if constraints.within is None:
        return slsqp_step(curvature, gradient, constraints)
    return _ActiveSet(curvature, gradient, constraints, *constraints.within).solve()


class _ActiveSet:
    def __init__(
        self, curvature: Curvature, gradient: Array, constraints: Constraints, box: Box, theta: Array
    ) -> None:
        self.curvature, self.gradient, self.constraints = curvature.explicit(), gradient, constraints
        self.box, self.theta = box, theta
        # A slack s has unit curvature, adds reach·s to its row, and costs price·s besides.
        self.softness = np.sqrt(_GIVE / self.curvature.typical)
        self.reaches = self.softness * np.maximum(np.linalg.norm(constraints.rows, axis=1), 1e-30)
        self.prices = np.zeros(len(constraints.rows))
        self.faces_left = _MOST_FACES
        self._factored: tuple[Array, Hessian | Compact] | None = None

    def solve(self) -> Step | None:
        point = self.box.clipped(self.theta)
        face, missed = _Face(point, ~self.box.at_rest(point), np.sign(point)), np.inf
        for _ in range(_MOST_ROUNDS):
            found = self._minimize(face)
            if found is None:
                return None
            face, optimum = found
            self.prices = self.prices + optimum.slacks
            missed, before = self.softness * np.abs(optimum.slacks).max(initial=0.0), missed
            if missed < 1e-12 or missed > 0.9 * before:
                break
        if missed > 1e-8:
            return None
        direction = optimum.point - self.theta
        energy = max(float(direction @ self.curvature.times(direction)) / 2, 0.0)
        lasso_rise = self.box.penalty_at(optimum.point) - self.box.penalty_at(self.theta)
        gain = -float(self.gradient @ direction) - energy - lasso_rise
        return replace(optimum.step, direction=direction, energy=energy, gain=gain)

    def _minimize(self, face: _Face) -> tuple[_Face, _Optimum] | None:
        """The model falls with every face kept, so none is seen twice."""
        best = self._descend(face, self._hold_all)
        while best is not None and self.faces_left > 0:
            released = self._released(*best)
            if released is None:
                break
            for hold in (self._hold_all, self._hold_first):
                found = self._descend(released, hold)
                if found is not None and found[1].value < best[1].value:
                    best = found
                    break
            else:
                break
        return best

    def _descend(
        self, face: _Face, hold: Callable[[_Face, Array, Array], _Face]
    ) -> tuple[_Face, _Optimum] | None:
        """Hold more coordinates until the face's optimum is within the box."""
        while (optimum := self._optimum(face)) is not None:
            has_kink = face.free & (self.box.lasso > 0)
            kept = np.where(has_kink & (optimum.point * face.sides < 0), 0.0, optimum.point)
            kept = np.clip(kept, self.box.lower, self.box.upper)
            if (kept == optimum.point).all():
                return replace(face, point=kept), optimum
            face = hold(face, optimum.point, kept)
        return None

    @staticmethod
    def _hold_all(face: _Face, wanted: Array, kept: Array) -> _Face:
        """Every coordinate that left its range. This nearly always lowers the model, and in a few faces."""
        return replace(face, point=kept, free=face.free & (kept == wanted))

    @staticmethod
    def _hold_first(face: _Face, wanted: Array, kept: Array) -> _Face:
        """Only the first to leave on the way there. This is sure to lower the model."""
        leaves, move = kept != wanted, wanted - face.point
        parts = np.divide(kept - face.point, move, out=np.ones(len(move)), where=leaves & (move != 0))
        first = leaves & (parts <= parts[leaves].min())
        point = np.where(first, kept, face.point + max(parts[first].min(), 0.0) * move)
        return replace(face, point=point, free=face.free & ~first)

    def _released(self, face: _Face, optimum: _Optimum) -> _Face | None:
        """The face with each held coordinate freed that would lower the model by moving. None if none."""
        point, box = face.point, self.box
        above, below = np.where(point >= 0, 1.0, -1.0), np.where(point > 0, 1.0, -1.0)
        least = 1e-11 * self.curvature.typical
        rises = ~face.free & (point < box.upper) & (optimum.slopes + above * box.lasso < -least)
        falls = ~face.free & (point > box.lower) & (optimum.slopes + below * box.lasso > least)
        if not (rises | falls).any():
            return None
        return _Face(point, face.free | rises | falls, np.select([rises, falls], [above, below], face.sides))

    def _optimum(self, face: _Face) -> _Optimum | None:
        self.faces_left -= 1
        free, rows = np.flatnonzero(face.free), self.constraints.rows
        move = np.where(face.free, 0.0, face.point - self.theta)
        slopes = self.gradient + self.curvature.times(move) + self.box.lasso * face.sides
        if self._factored is None or not np.array_equal(self._factored[0], free):
            self._factored = free, self.curvature.on(free, extra=len(rows))
        step = slsqp_step(
            self._factored[1],
            np.concatenate([slopes[free], self.prices]),
            replace(self.constraints.after(move), rows=np.hstack([rows[:, free], np.diag(self.reaches)])),
        )
        if step is None:
            return None
        move[free], slacks = step.direction[: len(free)], step.direction[len(free) :]
        point, bent = np.where(face.free, self.theta + move, face.point), self.curvature.times(move)
        value = (self.gradient + bent / 2) @ move + self.box.lasso @ (np.abs(point) - np.abs(self.theta))
        value += (self.prices + slacks / 2) @ slacks
        forces = (self.prices + slacks) / self.reaches
        return _Optimum(point, float(value), self.gradient + bent - forces @ rows, slacks, step)
