"""Goals on groups' mean predictions and on their gaps after controls, and the steps that meet them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from spark_fair.core.convex.covariance import Bounds
from spark_fair.core.convex.curvature import first_curvature, next_curvature
from spark_fair.core.convex.solver import Evaluation, Solution, evaluate
from spark_fair.core.convex.step import constrained_step
from spark_fair.core.data.blocks import OFFSET, Array, Block, gram, subgroup_sums
from spark_fair.core.data.passes import Request, Steps, Sums, together
from spark_fair.core.data.subgroups import Subgroups, divide
from spark_fair.core.explain.design import NO_SAMPLE, Design, find_design, invert
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.problem.objective import Deviance, Objective
from spark_fair.core.ratio.goal import RatioGoal
from spark_fair.core.settings import Control
from spark_fair.errors import InvalidInputError

# The steps aim this far inside each condition, so that rounding cannot leave the model outside.
_INSIDE = 1e-9
_MOST_HALVINGS = 20


@dataclass(frozen=True)
class AdjustedGap:
    """A group's mean margin less another's, after the controls: coefficients·`by_feature` + `constant`."""

    by_feature: Array
    constant: float
    other: int
    """The other's subgroup."""


@dataclass(frozen=True)
class MeanGoal:
    """Each of `low` must have `ratio` of the mean of its `high`, and no gap may pass `max_gap`."""

    subgroups: Subgroups
    low: Array
    high: Array
    ratio: float
    gaps: Sequence[AdjustedGap]
    max_gap: float

    @property
    def is_empty(self) -> bool:
        return not (len(self.low) or self.gaps)

    def conditions(self, objective: Objective, theta: Array) -> Steps[tuple[Array, Array]]:
        """Figures that must not be negative, and their gradients. Under the log link they are logarithms."""
        coordinates, deviance = objective.coordinates, objective.loss()
        assert isinstance(deviance, Deviance)
        task = partial(_means, deviance, coordinates.linear(theta), self.subgroups)
        sums = yield Request(task, "groups' mean predictions", len(self.subgroups) * coordinates.width)
        means = divide(sums["predicted"], sums["weights"])
        slopes = divide(coordinates.gradient(sums["features"], sums["slopes"]), sums["weights"][:, None])
        low, high, others = self.low, self.high, [gap.other for gap in self.gaps]
        by_feature = np.reshape([gap.by_feature for gap in self.gaps], (len(others), coordinates.width))
        rows = coordinates.gradient(by_feature, np.zeros(len(others)))
        gaps = rows @ theta + [gap.constant for gap in self.gaps]
        if deviance.family.link == "log":
            ratios = np.log(means[low] / means[high] / (self.ratio or 1.0))
            ratio_rows = slopes[low] / means[low, None] - slopes[high] / means[high, None]
            room, room_rows = np.log1p(self.max_gap), 0.0
        else:
            ratios = means[low] - self.ratio * means[high]
            ratio_rows = slopes[low] - self.ratio * slopes[high]
            room, room_rows = self.max_gap * means[others], self.max_gap * slopes[others]
        return np.concatenate([ratios, room - gaps]), np.vstack([ratio_rows, room_rows - rows])


def _means(deviance: Deviance, model: Linear, subgroups: Subgroups, block: Block) -> Sums:
    members, means = subgroups.members(block), deviance.on(block).means(model.margins(block))
    slopes = block.weights * (means if deviance.family.link == "log" else 1.0)
    return {
        "weights": members @ block.weights,
        "predicted": members @ (block.weights * means),
        "slopes": members @ slopes,
        "features": subgroup_sums(members, slopes, block.shifted(model.shift)),
    }


def meet(objective: Objective, bounds: Bounds, goal: MeanGoal, start: Solution) -> Steps[Solution]:
    """Sequential quadratic programming: each pass gives the loss's model and the conditions' tangents."""

    def visit(theta: Array) -> Steps[tuple[Evaluation, Array, Array]]:
        both = [evaluate(objective, 0.0, theta, objective.uses_hessian), goal.conditions(objective, theta)]
        point, (values, rows) = yield from together(both)
        return point, values - _INSIDE, rows

    point, values, rows = yield from visit(bounds.nearest(start.theta))
    curvature, history, price = first_curvature(point, objective.penalty), [point.value], 0.0
    converged = False
    while len(history) <= objective.learner.max_iter:
        for part in (1.0, 0.5, 0.1):  # far from the goal, its tangent may leave the box
            wanted = np.where(values < 0, -part * values, -values)
            constraints = bounds.on_step_from(point.theta).with_inequalities(rows, np.eye(len(rows)), wanted)
            if (step := constrained_step(curvature, point.gradient, constraints)) is not None:
                break
        if step is None:
            break
        missed = _missed(values)
        allowed = objective.tolerance * point.value / (10 if objective.uses_hessian else 1000)
        if converged := bool((values > -_INSIDE).all()) and max(step.gain, step.energy) <= allowed:
            break
        # A step is judged by the loss plus a price on what is missed, which must exceed every multiplier.
        price = max(price, 2 * step.multipliers[-len(rows) :].max())
        merit = point.value + price * missed
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            theta = bounds.box.clipped(point.theta + length * step.direction)
            trial, new_values, new_rows = yield from visit(theta)
            if trial.value + price * _missed(new_values) < merit + 1e-13 * point.value:
                break
        else:
            break
        change = trial.gradient - point.gradient - step.multipliers[-len(rows) :] @ (new_rows - rows)
        curvature = next_curvature(curvature, trial, objective.penalty, trial.theta - point.theta, change)
        point, values, rows = trial, new_values, new_rows
        history.append(point.value)
        if length < 1:  # a sample's curvature has misled
            objective = replace(objective, curvature_from=None)
    return Solution(point.theta, 0.0, point.value, bool(converged), (*start.history, *history))


def _missed(values: Array) -> float:
    return float(np.maximum(-values, 0).sum())


def adjusted_gaps(ratio: RatioGoal, controls: Sequence[Control], unit: float) -> Steps[list[AdjustedGap]]:
    """For each pair that a ratio would compare. In a block's `side`, the groups follow the controls."""
    gaps, first = [], sum(control.is_category for control in controls)
    for position, attribute in enumerate(ratio.subgroups.attributes, first):
        if attribute.kind != "groups":
            continue
        design, _ = yield from find_design(Control(attribute.name, position, True), controls, NO_SAMPLE)
        sums = yield Request(partial(_products, design), "the features after the controls", design.width**2)
        inverse, unknowable = invert(sums["gram"])
        for pair in {pair for each in zip(ratio.low, ratio.high, strict=True) for pair in (each, each[::-1])}:
            (section, group), (_, other) = (ratio.places[subgroup] for subgroup in pair)
            if section.attribute.name != attribute.name:
                continue
            own, others = (design.groups.levels.index(name) for name in (group, other))
            if not np.allclose(
                unknowable[own], unknowable[others], atol=1e-6 * np.abs(unknowable).max(initial=0)
            ):
                raise InvalidInputError(
                    f"controlCols tell {attribute.name} '{group}' from '{other}' without fail, so there is "
                    "no gap after them. Leave out the control that stands for the group."
                )
            contrast = inverse[own] - inverse[others]
            gaps.append(AdjustedGap(contrast @ sums["features"], contrast @ sums["offsets"] / unit, pair[1]))
    return gaps


def _products(design: Design, block: Block) -> Sums:
    assert block.side is not None
    controls, weights = design.rows_of(block.side)
    weighted = sparse.csr_matrix(controls.multiply(weights[:, None]).T)
    features = weighted @ block.features
    return {
        "gram": gram(controls, weights),
        "features": features.toarray() if sparse.issparse(features) else features,
        "offsets": weighted @ block.side.features[:, OFFSET],
    }
