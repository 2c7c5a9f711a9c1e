"""One pass for the convex solver: the objective and its derivatives at a point, and values along a line."""

from dataclasses import dataclass, replace

import numpy as np

from spark_fair.core.data.blocks import Array, Block, transposed_times
from spark_fair.core.data.passes import Request, Steps, Sums, add
from spark_fair.core.data.sample import RareFeatures
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.problem.losses import Deviance, Hinge, Loss
from spark_fair.core.problem.objective import (
    Derivatives,
    Objective,
    RowWeights,
    derivative_sums,
    hessian_sums,
)

# At this tolerance a rare feature's last digits do not count, and the sample's curvature will do for it too.
_ROUGH_FROM = 5e-5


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
