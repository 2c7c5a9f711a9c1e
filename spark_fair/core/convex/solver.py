"""Minimising the objective within its bounds: one quadratic model, and one constrained step, a pass.

The hinge is smoothed, and the smoothing is cut each time its own optimum is near. The reverse problem asks
for the smallest covariance factor whose objective stays within a budget.
"""

from dataclasses import dataclass, replace

import numpy as np

from spark_fair.core.convex.covariance import Bounds, Covariances
from spark_fair.core.convex.curvature import Curvature, first_curvature, next_curvature
from spark_fair.core.convex.step import Step, constrained_step
from spark_fair.core.data.blocks import Array, Block, transposed_times
from spark_fair.core.data.passes import Request, Steps, Sums, add
from spark_fair.core.data.sample import RareFeatures
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.problem.objective import (
    Derivatives,
    Deviance,
    Hinge,
    Loss,
    Objective,
    RowWeights,
    derivative_sums,
    hessian_sums,
)

_LENGTHS = np.array([1.0, 0.7, 0.5, 0.35, 0.25, 0.125, 2.0**-4, 2.0**-6])
_SMOOTHING_CUT = 4.0
_DAMPINGS = (1e-12, 1e-10, 1e-8)
# Separable data drives the objective to zero, where no relative tolerance can be met.
_SMALLEST_OBJECTIVE = 1e-4
# At this tolerance a rare feature's last digits do not count, and the sample's curvature will do for it too.
_ROUGH_FROM = 5e-5
_FACTOR_TOLERANCE = 1e-4
_MOST_TRIALS = 25


@dataclass(frozen=True)
class Evaluation(Derivatives):
    exact_value: float
    """With the hinge itself, where `value` has the smoothed one."""
    smoothing_gap: float
    """A bound on how far the smoothed optimum is from the exact one: their duality gap."""
    gradient_by_smoothing: Array | None
    line: Array
    """Values at the lengths tried, without derivatives."""


def anchored(objective: Objective, smoothing: float) -> Objective:
    """A vanishing penalty, or the smoothed hinge would fall for ever along a separating direction."""
    return replace(objective, penalty=objective.penalty + 1e-4 * smoothing**2) if smoothing else objective


def evaluate(
    objective: Objective,
    smoothing: float,
    theta: Array,
    with_hessian: bool,
    line: tuple[Array, Array] | None = None,
) -> Steps[Evaluation]:
    coordinates, smoothed = objective.coordinates, anchored(objective, smoothing)
    direction, offsets = line or (np.zeros(0), np.zeros(0))
    task = _Task(
        objective.loss(smoothing),
        objective.row_weights,
        coordinates.linear(theta),
        with_hessian,
        None if line is None else coordinates.linear(direction),
        offsets,
    )
    sample, local = objective.curvature_from, None
    if with_hessian and sample is not None:
        # A rare feature's curvature can rest on a single row, so the rows that have one are all counted.
        rare_features = sample.rare_features if objective.tolerance < _ROUGH_FROM else None
        task = replace(task, rare_features=rare_features)
        local = {"hessian": sample.total(Request(replace(task, of_rare_rows=False), "curvature"))["hessian"]}
        task = replace(task, with_hessian=rare_features is not None)
    description = "loss, gradient and Hessian" if with_hessian and local is None else "loss and gradient"
    sums = add(
        local, (yield Request(task, description, objective.floats(task.with_hessian), reads_attributes=False))
    )
    point = smoothed.derivatives(theta, sums)
    line_values = sums["line"] + np.array([smoothed.penalty_at(theta + t * direction) for t in offsets])
    if not smoothing:
        return Evaluation(
            **vars(point),
            exact_value=point.value,
            smoothing_gap=0.0,
            gradient_by_smoothing=None,
            line=line_values,
        )
    anchor = smoothed.penalty - objective.penalty
    return Evaluation(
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
    rare_features: RareFeatures | None = None
    """If given, the Hessian is of the rows that have one, or else of the others."""
    of_rare_rows: bool = True

    def __call__(self, block: Block) -> Sums:
        weights, features = self.row_weights.of(block), block.shifted(self.model.shift)
        loss, signs = (
            (self.loss.on(block), 1.0) if isinstance(self.loss, Deviance) else (self.loss, block.signs)
        )
        signed_weights, t = weights * signs, signs * self.model.margins(block)
        values, slopes, curvatures = loss.derivatives(t)
        sums = derivative_sums(features, weights @ values, signed_weights * slopes, weights * curvatures)
        if self.with_hessian and self.rare_features is None:
            sums["hessian"] = hessian_sums(features, weights * curvatures)
        elif self.with_hessian and self.rare_features is not None:
            rows = np.flatnonzero((self.rare_features.of(block) > 0) == self.of_rare_rows)
            sums["hessian"] = hessian_sums(features[rows], (weights * curvatures)[rows])
        along = 0.0 if self.direction is None else signs * self.direction.margins(block)
        sums["line"] = np.array([weights @ loss.value(t + offset * along) for offset in self.offsets])
        if isinstance(self.loss, Hinge):
            u = 1.0 - t
            hinge = np.maximum(u, 0.0)
            drifts = signed_weights * curvatures * u / self.loss.smoothing
            sums["hinge"], sums["gap"] = weights @ hinge, weights @ (hinge + slopes * u)
            sums["drift"], sums["drifting_features"] = drifts.sum(), transposed_times(features, drifts)
        return sums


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


def minimize(objective: Objective, bounds: Bounds, start: Solution) -> Steps[Solution]:
    """Every point visited is within the bounds."""
    learner = objective.learner
    is_hinge = learner.loss == "hinge"
    smoothing = start.smoothing if is_hinge else 0.0
    theta = bounds.nearest(start.theta, start.curvature)
    if not len(theta):
        return Solution(theta, converged=True)
    point = yield from evaluate(objective, smoothing, theta, objective.uses_hessian)
    curvature = first_curvature(point, anchored(objective, smoothing).penalty)
    history, centred_value, reach = [point.exact_value], np.inf, 1.0
    # A step's predicted gain understates what is left along a kink, or down a slope that no penalty ends.
    safety = 10 if is_hinge else 3 if objective.is_strongly_convex else 30
    converged, misses, damping = False, 0, 0.0
    # A rare feature's step overshoots its rows' kinks, and the whole step is then cut short. But under a
    # bound, or without a penalty, such a feature may really have far to go.
    is_damped = is_hinge and objective.uses_hessian and objective.is_strongly_convex and bounds.is_empty
    is_damped = is_damped and objective.box.is_open and bool((objective.coordinates.rarities > 1).any())
    while len(history) <= learner.max_iter:
        step = _step(curvature, point.gradient, bounds, point.theta)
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
            step = _step(curvature, gradient, bounds, point.theta) or step
            reach, expected = 1.0, np.inf
        if is_damped:
            held_back = damping + objective.coordinates.damping(gradient)
            damped = first_curvature(point, anchored(objective, smoothing).penalty + held_back)
            step = _step(damped, gradient, bounds, point.theta) or step
        # Near the optimum of a penalised smooth loss the Hessian hardly changes, and is not worth its cost.
        is_settled = (
            not is_hinge and learner.reg_param > 0 and objective.coordinates.reach(step.direction) < 0.3
        )
        with_hessian = objective.uses_hessian and not (is_settled and point.hessian is not None)
        moved = yield from _search_line(objective, smoothing, point, step, reach, with_hessian, expected)
        if moved is None:
            converged = remaining + smoothing_error <= 10 * allowed
            if converged or damping >= _DAMPINGS[-1] or point.hessian is None:
                break
            # Rows far from the boundary leave H singular, and the step lost to rounding. Damp it from now on.
            damping = next(larger for larger in _DAMPINGS if larger > damping)
            curvature = first_curvature(point, anchored(objective, smoothing).penalty + damping)
            continue
        following, length = moved
        penalty = anchored(objective, smoothing).penalty + damping
        move, change = following.theta - point.theta, following.gradient - gradient
        # After a cut in the smoothing, a tiny move shows the error of the tangent, and not the curvature.
        is_informative = np.isfinite(expected) or length > 1e-3
        curvature = next_curvature(curvature, following, penalty, move, change * is_informative)
        if not 0.5 < (history[-1] - following.value) / max(step.gain, 1e-300) < 1.5:
            # If a sample's curvature misleads twice, all the rows give it from then on.
            misses += 1
            objective = replace(objective, curvature_from=None) if misses > 1 else objective
        point, reach = following, min(1.0, 3 * length) if objective.uses_hessian else 1.0
        history.append(point.exact_value)
    last_move = step.direction if converged and step is not None and not is_hinge else np.zeros(len(theta))
    # The last step is taken unseen, so only if it is short enough for its model to be right.
    taken = last_move * (objective.coordinates.reach(last_move) < 2)
    theta = bounds.box.clipped(point.theta + taken)
    if converged and step is not None and not taken.any():
        theta = _onto_face(bounds, curvature, theta, step)
    slope = (
        point.gradient @ taken
        + bounds.box.penalty_at(point.theta + taken)
        - bounds.box.penalty_at(point.theta)
    )
    value = point.exact_value + float(slope) / 2
    return Solution(theta, smoothing, value, converged, tuple(history), curvature, last_move)


def _step(curvature: Curvature, gradient: Array, bounds: Bounds, theta: Array) -> Step | None:
    step = constrained_step(curvature, gradient, bounds.on_step_from(theta))
    if step is None:
        return None
    return replace(step, direction=bounds.nearest(theta + step.direction, curvature) - theta)


def _onto_face(bounds: Bounds, curvature: Curvature, theta: Array, step: Step) -> Array:
    """θ moved just enough to rest where the step would. Short steps near a bound, but never reach it."""
    box = bounds.box
    end = box.clipped(theta + step.direction)
    rests = box.at_rest(end)
    if (end == theta)[rests].all():
        return theta
    face = replace(box, lower=np.where(rests, end, box.lower), upper=np.where(rests, end, box.upper))
    return Bounds(bounds.covariances, bounds.limits, face).nearest(theta, curvature)


def _remaining(objective: Objective, step: Step, history: list[float]) -> float:
    """An estimate of how far the objective can still fall."""
    gain = max(step.gain, step.energy)
    if (
        objective.curvature_from is not None
        and len(history) > 1
        and objective.coordinates.reach(step.direction) < 1
    ):
        # The last step is taken unseen. It will leave no more than five times the part that the one
        # before left.
        return gain * float(np.clip(5 * gain / max(history[-2] - history[-1], 1e-300), 0.05, 1.0))
    if objective.uses_hessian or gain < 1e-16:
        return gain
    # A limited memory underrates flat directions, so recent progress has to be small as well.
    recent = history[-max(2, len(history) // 8) :]
    return max(10 * gain, (max(recent) - min(recent)) / 4)


def _search_line(
    objective: Objective,
    smoothing: float,
    point: Evaluation,
    step: Step,
    reach: float,
    with_hessian: bool,
    expected: float,
) -> Steps[tuple[Evaluation, float] | None]:
    """The next point and the step length taken, or None if no length helps.

    Derivatives are taken at `reach` in the hope that it will do. The hinge often needs less, so its
    shorter lengths are valued in the same pass. `expected` is infinite if the smoothing has changed.
    """
    direction = step.direction
    lengths = np.append(reach * _LENGTHS, 0.0)
    line = (direction, lengths - reach) if smoothing else None
    trial = yield from evaluate(objective, smoothing, point.theta + reach * direction, with_hessian, line)
    start_value = trial.line[-1] if smoothing else point.value
    wanted = 0.5 * (start_value - trial.line.min()) if smoothing else 0.1 * reach * expected
    if start_value - trial.value >= wanted and trial.value < start_value:
        return trial, reach
    values = trial.line
    if not smoothing or values.argmin() >= len(_LENGTHS) - 1:
        lengths = np.append(reach * 2.0 ** -np.array([*range(1, 9), *range(10, 42, 2)]), 0.0)
        values = (yield from evaluate(objective, smoothing, point.theta, False, (direction, lengths))).line
    length = float(lengths[values.argmin()])
    if values.min() >= values[-1] and np.isfinite(expected):
        return None
    following = yield from evaluate(
        objective, smoothing, point.theta + length * direction, objective.uses_hessian
    )
    return following, length or 1.0


def factor_limits(covariances: Covariances, unconstrained: Solution, factor: float) -> Array:
    return factor * np.abs(covariances.matrix @ unconstrained.theta)


def smallest_factor(
    objective: Objective, loosest: Bounds, unconstrained: Solution, increase: float
) -> Steps[tuple[float, Solution]]:
    """False position on √(excess objective), which is close to linear in the factor."""
    if increase == 0:
        return 1.0, unconstrained
    allowed = np.sqrt(increase * unconstrained.value)
    within, best = (1.0, -allowed), unconstrained
    beyond, factor, latest, was_within = (0.0, np.inf), 0.0, unconstrained, None
    for _ in range(_MOST_TRIALS):
        bounds = loosest.with_limits(factor_limits(loosest.covariances, unconstrained, factor))
        latest = yield from minimize(objective, bounds, latest.restarted())
        over = np.sqrt(max(latest.value - unconstrained.value, 0.0)) - allowed
        is_within = latest.value * (1 + 1e-9) <= (1 + increase) * unconstrained.value
        is_within = is_within and not bounds.is_contradictory
        # Halving the end that stays put (the Illinois rule) keeps both ends moving.
        fade = 0.5 if is_within == was_within else 1.0
        if is_within:
            within, beyond, best = (factor, over), (beyond[0], beyond[1] * fade), latest
        else:
            within, beyond = (within[0], within[1] * fade), (factor, max(over, 1e-12))
        if bounds.is_contradictory:
            # The excess says nothing of how far off the factor is, so bisect.
            beyond = (factor, -within[1])
        gap = within[0] - beyond[0]
        if gap <= _FACTOR_TOLERANCE or (is_within and over > -_FACTOR_TOLERANCE * allowed):
            break
        aimed = beyond[0] + gap * beyond[1] / (beyond[1] - within[1]) + _FACTOR_TOLERANCE / 4
        factor, was_within = float(min(aimed, within[0] - _FACTOR_TOLERANCE / 4)), is_within
    return within[0], best
