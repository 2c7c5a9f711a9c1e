"""Minimising the objective under covariance bounds: one quadratic model, and one SLSQP step, a pass.

The hinge is smoothed, and the smoothing is cut each time its own optimum is near.
"""

from dataclasses import dataclass, replace

import numpy as np

from spark_fair.core.blocks import Array, Block
from spark_fair.core.coordinates import Linear
from spark_fair.core.covariance import Bounds
from spark_fair.core.curvature import Curvature, first_curvature, next_curvature
from spark_fair.core.losses import Hinge, Loss
from spark_fair.core.objective import Derivatives, Objective, RowWeights, derivative_sums
from spark_fair.core.passes import Request, Steps, Sums
from spark_fair.core.step import Step, constrained_step

_LENGTHS = np.array([1.0, 0.7, 0.5, 0.35, 0.25, 0.125, 2.0**-4, 2.0**-6])
_SMOOTHING_CUT = 4.0
# Separable data drives the objective to zero, where no relative tolerance can be met.
_SMALLEST_OBJECTIVE = 1e-4


@dataclass(frozen=True)
class Solution:
    theta: Array
    smoothing: float = 1.0
    value: float = np.nan
    converged: bool = False
    history: tuple[float, ...] = ()
    curvature: Curvature | None = None
    last_move: Array | None = None

    def restarted(self) -> "Solution":
        """As the start of a nearby problem, whose optimum a sharp hinge would hide."""
        return replace(self, smoothing=max(self.smoothing, 1 / 16))


@dataclass(frozen=True)
class _Point(Derivatives):
    exact_value: float
    """With the hinge itself, where `value` has the smoothed one."""
    smoothing_gap: float
    """A bound on how far the smoothed optimum is from the exact one: their duality gap."""
    gradient_by_smoothing: Array | None
    line: Array
    """Values at the lengths tried, without derivatives."""


def minimize(objective: Objective, bounds: Bounds, start: Solution) -> Steps[Solution]:
    """Every point visited is within the bounds."""
    learner = objective.learner
    is_hinge = learner.loss == "hinge"
    smoothing = start.smoothing if is_hinge else 0.0
    theta = bounds.nearest(start.theta, start.curvature)
    if not len(theta):
        return Solution(theta, converged=True)
    point = yield from _evaluate(objective, smoothing, theta, objective.uses_hessian)
    curvature = first_curvature(point, _anchored(objective, smoothing).penalty)
    history, centred_value, reach = [point.exact_value], np.inf, 1.0
    # A step's predicted gain understates what is left along a kink, or down a slope that no penalty ends.
    safety = 10 if is_hinge else 3 if learner.reg_param >= 1e-5 else 30
    converged = False
    while len(history) <= learner.max_iter:
        step = constrained_step(curvature, point.gradient, bounds.on_step_from(point.theta))
        if step is None:
            break
        allowed = objective.tolerance * max(point.exact_value, _SMALLEST_OBJECTIVE)
        remaining = _remaining(objective, step, history)
        smoothing_error = min(point.smoothing_gap, abs(centred_value - point.exact_value))
        if remaining <= allowed / safety and smoothing_error <= allowed / 2:
            converged = True
            break
        gradient, expected = point.gradient, step.gain
        if is_hinge and remaining <= max(min(point.smoothing_gap, 30 * smoothing_error), allowed) / 10:
            # Follow the tangent of the path of optima: a plain Newton step overshoots a sharper kink.
            centred_value, old, smoothing = point.exact_value, smoothing, smoothing / _SMOOTHING_CUT
            assert point.gradient_by_smoothing is not None
            gradient = gradient + (smoothing - old) * point.gradient_by_smoothing
            step = constrained_step(curvature, gradient, bounds.on_step_from(point.theta)) or step
            reach, expected = 1.0, np.inf
        # Near the optimum of a penalised smooth loss the Hessian hardly changes, and is not worth its cost.
        is_settled = (
            not is_hinge and learner.reg_param > 0 and objective.coordinates.reach(step.direction) < 0.3
        )
        with_hessian = objective.uses_hessian and not (is_settled and point.hessian is not None)
        moved = yield from _search_line(objective, smoothing, point, step, reach, with_hessian, expected)
        if moved is None:
            converged = remaining + smoothing_error <= 10 * allowed
            break
        following, length = moved
        penalty = _anchored(objective, smoothing).penalty
        move, change = following.theta - point.theta, following.gradient - gradient
        curvature = next_curvature(curvature, following, penalty, move, change)
        point, reach = following, min(1.0, 3 * length) if objective.uses_hessian else 1.0
        history.append(point.exact_value)
    last_move = step.direction if converged and step is not None and not is_hinge else np.zeros(len(theta))
    theta = bounds.nearest(point.theta + last_move)
    value = point.exact_value + float(point.gradient @ last_move) / 2
    return Solution(theta, smoothing, value, converged, tuple(history), curvature, last_move)


def _remaining(objective: Objective, step: Step, history: list[float]) -> float:
    """An estimate of how far the objective can still fall."""
    gain = max(step.gain, step.energy)
    if objective.uses_hessian or gain < 1e-16:
        return gain
    # A limited memory underrates flat directions, so recent progress has to be small as well.
    recent = history[-max(2, len(history) // 8) :]
    return max(10 * gain, (max(recent) - min(recent)) / 4)


def _search_line(
    objective: Objective,
    smoothing: float,
    point: _Point,
    step: Step,
    reach: float,
    with_hessian: bool,
    expected: float,
) -> Steps[tuple[_Point, float] | None]:
    """The next point and the step length taken, or None if no length helps.

    Derivatives are taken at `reach` in the hope that it will do. The hinge often needs less, so its
    shorter lengths are valued in the same pass. `expected` is infinite if the smoothing has changed.
    """
    direction = step.direction
    lengths = np.append(reach * _LENGTHS, 0.0)
    line = (direction, lengths - reach) if smoothing else None
    trial = yield from _evaluate(objective, smoothing, point.theta + reach * direction, with_hessian, line)
    start_value = trial.line[-1] if smoothing else point.value
    wanted = 0.5 * (start_value - trial.line.min()) if smoothing else 0.1 * reach * expected
    if start_value - trial.value >= wanted and trial.value < start_value:
        return trial, reach
    values = trial.line
    if not smoothing or values.argmin() >= len(_LENGTHS) - 1:
        lengths = np.append(reach * 2.0 ** -np.array([*range(1, 9), *range(10, 42, 2)]), 0.0)
        values = (yield from _evaluate(objective, smoothing, point.theta, False, (direction, lengths))).line
    length = float(lengths[values.argmin()])
    if values.min() >= values[-1] and np.isfinite(expected):
        return None
    following = yield from _evaluate(
        objective, smoothing, point.theta + length * direction, objective.uses_hessian
    )
    return following, length or 1.0


def _anchored(objective: Objective, smoothing: float) -> Objective:
    """A vanishing penalty, or the smoothed hinge would fall for ever along a separating direction."""
    return replace(objective, penalty=objective.penalty + 1e-4 * smoothing**2) if smoothing else objective


def _evaluate(
    objective: Objective,
    smoothing: float,
    theta: Array,
    with_hessian: bool,
    line: tuple[Array, Array] | None = None,
) -> Steps[_Point]:
    coordinates, anchored = objective.coordinates, _anchored(objective, smoothing)
    direction, offsets = line or (np.zeros(0), np.zeros(0))
    task = _Task(
        objective.loss(smoothing),
        objective.row_weights,
        coordinates.linear(theta),
        with_hessian,
        None if line is None else coordinates.linear(direction),
        offsets,
    )
    description = "loss, gradient and Hessian" if with_hessian else "loss and gradient"
    sums = yield Request(task, description, objective.floats(with_hessian))
    point = anchored.derivatives(theta, sums)
    line_values = sums["line"] + np.array([anchored.penalty_at(theta + t * direction) for t in offsets])
    if not smoothing:
        return _Point(
            **vars(point),
            exact_value=point.value,
            smoothing_gap=0.0,
            gradient_by_smoothing=None,
            line=line_values,
        )
    anchor = anchored.penalty - objective.penalty
    return _Point(
        **vars(point),
        exact_value=sums["hinge"] + objective.penalty_at(theta),
        smoothing_gap=sums["gap"] + float(anchor @ theta**2),
        gradient_by_smoothing=coordinates.gradient(sums["drifting_features"], sums["drift"]),
        line=line_values,
    )


@dataclass(frozen=True)
class _Task:
    loss: Loss
    row_weights: RowWeights
    model: Linear
    with_hessian: bool
    direction: Linear | None
    offsets: Array

    def __call__(self, block: Block) -> Sums:
        weights, features = self.row_weights.of(block), block.shifted(self.model.shift)
        signed_weights = weights * block.signs
        t = block.signs * self.model.margins(block)
        values, slopes, curvatures = self.loss.derivatives(t)
        sums = derivative_sums(
            features, weights @ values, signed_weights * slopes, weights * curvatures, self.with_hessian
        )
        along = 0.0 if self.direction is None else block.signs * self.direction.margins(block)
        sums["line"] = np.array([weights @ self.loss.value(t + offset * along) for offset in self.offsets])
        if isinstance(self.loss, Hinge):
            u = 1.0 - t
            hinge = np.maximum(u, 0.0)
            drifts = signed_weights * curvatures * u / self.loss.smoothing
            sums["hinge"], sums["gap"] = weights @ hinge, weights @ (hinge + slopes * u)
            sums["drift"], sums["drifting_features"] = drifts.sum(), features.T @ drifts
        return sums
