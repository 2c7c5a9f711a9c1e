"""What a goal may change: it takes weight away from what does harm, and rewards nothing new.

Each limit is a range for one coordinate, around its value in the fit without the goal. A category's levels,
and the bins of a number with no direction, are first put in that fit's order, so that the gaps between them
are coordinates too.

A repair splits its champion's score into its least-squares part on the bins and a rest. The coordinates are
each column's whole effect, with its part in the score, and the weight of the rest. Directions and a goal's
leeway then apply to what a column really does, and a weight of 0 is the plain scorecard. The penalty stays on
the correction, so that it is no larger than it need be.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import spsolve

from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.passes import Request, Steps, Sums
from spark_fair.core.problem.coordinates import Box
from spark_fair.core.problem.objective import Objective, hessian_sums
from spark_fair.core.settings import Goal, Learner, Run

# The part of a column's variation, beyond what chance explains, that a direction may flatten.
_MOST_FLATTENED = 0.05
# Keeps the rest from being scaled up without end, where the bins explain all of the score.
_LEAST_REST = 1e-2


@dataclass(frozen=True)
class Leeway:
    objective: Objective
    """With the limits in its box, and perhaps in other coordinates."""
    change: sparse.csr_array | None

    @staticmethod
    def of(objective: Objective, goal: Goal, unconstrained: Array, means: Array) -> "Leeway":
        leeway = Leeway(objective, None)
        if goal.keeps_signs:
            orders = [
                *_of_levels(objective, unconstrained, means),
                *_of_bins(objective, unconstrained, means),
            ]
            leeway = Leeway(*_in_order(objective, orders)) if orders else leeway
        box = _box(leeway.objective, goal, leeway.inside(unconstrained))
        return replace(leeway, objective=replace(leeway.objective, box=box))

    def inside(self, theta: Array) -> Array:
        """The same model, in this objective's coordinates."""
        return theta if self.change is None else spsolve(sparse.csc_matrix(self.change), theta)


class _Order(NamedTuple):
    """Some coordinates, each a sum of the gaps between heights that are next to each other in rank."""

    places: Array
    gaps: Array
    """(coordinate, gap): 1, −1 or 0."""
    beyond: Array
    """For each gap, the share of the rows on its far side."""
    rarities: Array


def _of_levels(objective: Objective, theta: Array, means: Array) -> Iterator[_Order]:
    """A category's levels on each side of 0, outwards. A level that was dropped is at 0."""
    coordinates, box = objective.coordinates, objective.box
    is_unbounded = np.isinf(box.lower) & np.isinf(box.upper)
    for features in map(np.array, objective.learner.categories):
        if (means[features] < 0).any() or means[features].sum() > 1 + 1e-9:
            continue  # named like levels, but not one-hot
        levels = np.flatnonzero(np.isin(coordinates.varying, features))
        levels = levels[is_unbounded[levels]]
        for side in (1, -1):
            heights = side * theta[levels] / coordinates.scales[levels]
            chain = levels[heights > 0][heights[heights > 0].argsort(kind="stable")]
            if len(chain) > 1:
                gaps = np.tri(len(chain))
                rarities = (coordinates.rarities[chain] ** -2 @ gaps) ** -0.5
                yield _Order(chain, gaps, means[coordinates.varying[chain]] @ gaps, rarities)


def _of_bins(objective: Objective, theta: Array, means: Array) -> Iterator[_Order]:
    """Of a number with no direction. Flattening its rises and growing its falls would turn it upside down."""
    coordinates = objective.coordinates
    for bins in (run.features for run in objective.learner.runs if not run.direction):
        steps = np.flatnonzero((coordinates.varying >= bins.start) & (coordinates.varying < bins.stop))
        if len(steps) > 1:
            heights = np.cumsum([0.0, *theta[steps] / coordinates.scales[steps]])
            is_above = 1.0 * (heights.argsort(kind="stable").argsort()[:, None] > np.arange(len(steps)))
            shares = np.add.reduceat(means[bins], [0, *coordinates.varying[steps] - bins.start])
            smaller_side = np.minimum(shares @ is_above, shares @ (1 - is_above))
            yield _Order(steps, np.diff(is_above, axis=0), shares @ is_above, smaller_side**-0.5)


def _in_order(objective: Objective, orders: list[_Order]) -> tuple[Objective, sparse.csr_array]:
    coordinates = objective.coordinates
    scales, rarities = coordinates.scales.copy(), coordinates.rarities.copy()
    steps = sparse.lil_array(sparse.identity(coordinates.size))
    for places, gaps, beyond, own_rarities in orders:
        steps[np.ix_(places, places)] = gaps
        scales[places] = np.sqrt(np.maximum(beyond * (1 - beyond), scales[places].min() ** 2))
        rarities[places] = np.maximum(own_rarities, 1.0)
    return objective.in_steps(steps.tocsr(), scales, rarities)


def _box(objective: Objective, goal: Goal, theta: Array) -> Box:
    """It holds `theta`, which is within the learner's own bounds, so the two cannot contradict each other."""
    coordinates, box = objective.coordinates, objective.box
    theta = box.clipped(theta)
    lower, upper = np.full(len(theta), -np.inf), np.full(len(theta), np.inf)
    if goal.keeps_signs and np.isfinite(goal.max_growth):
        slopes = slice(len(coordinates.varying))
        farthest = goal.max_growth * theta[slopes]
        lower[slopes], upper[slopes] = np.minimum(farthest, 0.0), np.maximum(farthest, 0.0)
    elif goal.keeps_signs:
        box = box.with_signs(coordinates.padded(theta[: len(coordinates.varying)]))
    fixed = np.flatnonzero(np.isin(coordinates.varying, goal.fixed))
    lower[fixed] = upper[fixed] = theta[fixed]
    return replace(box, lower=np.maximum(box.lower, lower), upper=np.minimum(box.upper, upper))


def with_shown_directions(
    learner: Learner, coefficients: Array, outcomes: Array, information: Array
) -> Learner:
    """A direction for each run that has none, unless its column both rises and falls.

    `coefficients` are of a free fit, and `outcomes` are each bin's own mean on about the same scale. Beside a
    column that is much like it, a column's points can run against its own trend, which no applicant could be
    told. So that trend decides, and the fit then leaves such a column flat.
    """

    def directed(run: Run) -> Run:
        fitted = shape_of(coefficients[run.features], information[run.features])
        own = shape_of(outcomes[run.features], information[run.features])
        return replace(run, direction=0 if fitted.turns else own.trend or fitted.trend)

    return replace(
        learner, runs=tuple(directed(run) if run.direction is None else run for run in learner.runs)
    )


class Shape(NamedTuple):
    trend: int
    """1 if the heights mostly rise, −1 if they mostly fall, and 0 if neither by more than chance."""
    turns: bool
    """Whether they both rise and fall, by more than chance."""


def shape_of(heights: Array, information: Array) -> Shape:
    """`information` is the inverse of each height's variance, so that sums of squares are χ² statistics."""
    heights, information = heights[information > 0], information[information > 0]
    steps = len(heights) - 1
    if steps < 1:
        return Shape(0, False)
    variation = information @ (heights - np.average(heights, weights=information)) ** 2
    flattened, direction = min(
        (information @ (sign * heights - _isotonic(sign * heights, information)) ** 2, sign)
        for sign in (1, -1)
    )
    # About the 99th percentiles, on pure noise, of what the best monotone curve explains and leaves.
    trend_by_chance, wobble_by_chance = 6.6 + 2 * np.log(steps), steps + 3 * np.sqrt(2 * steps)
    has_trend = variation - flattened > max(trend_by_chance, flattened)
    return Shape(direction * int(has_trend), flattened - wobble_by_chance > _MOST_FLATTENED * variation)


def _isotonic(values: Array, weights: Array) -> Array:
    """The nearest curve that never falls, by pooling adjacent violators. SciPy has it only from 1.12."""
    pools: list[tuple[float, float, int]] = []
    for mean, weight in zip(values, weights, strict=True):
        size = 1
        while pools and pools[-1][0] > mean:
            other_mean, other_weight, other_size = pools.pop()
            mean = (mean * weight + other_mean * other_weight) / (weight + other_weight)
            weight, size = weight + other_weight, size + other_size
        pools.append((mean, weight, size))
    return np.repeat([mean for mean, _, _ in pools], [size for _, _, size in pools])


def has_champion(learner: Learner, width: int) -> bool:
    return learner.grid is not None and learner.grid.starts[-1] < width


def feature_products(objective: Objective) -> Steps[Sums]:
    shift, weights = objective.coordinates.shift, objective.row_weights

    def products(block: Block) -> Sums:
        return hessian_sums(block.shifted(shift), weights.of(block))

    floats = objective.floats(with_hessian=True)
    return (yield Request(products, "the champion's part on the bins", floats, reads_attributes=False))


def in_whole_effects(objective: Objective, products: Sums, asked: Learner) -> tuple[Objective, Array]:
    """The objective, and the part as a coefficient for each feature.

    Where `asked` names a column's direction, it is that of the card's own points, which stay apart.
    """
    coordinates = objective.coordinates
    part, champion = np.zeros(coordinates.size), len(coordinates.varying) - 1
    if coordinates.width - 1 not in coordinates.varying:
        return objective, np.zeros(coordinates.width)
    named = [feature for run in asked.runs if run.direction for feature in range(run.start, run.stop)]
    bins = np.flatnonzero(~np.isin(coordinates.varying[:champion], named))
    covariances = coordinates.hessian(**products)
    part[bins] = linalg.pinvh(covariances[np.ix_(bins, bins)], rtol=1e-9) @ covariances[bins, champion]
    rest = np.sqrt(max(covariances[champion, champion] - part @ covariances[champion], _LEAST_REST**2))
    steps = sparse.lil_array(sparse.identity(coordinates.size))
    steps[bins, champion] = -part[bins] * coordinates.scales[champion] / coordinates.scales[bins]
    scales = np.append(coordinates.scales[:champion], rest * coordinates.scales[champion])
    changed, _ = objective.in_steps(steps.tocsr(), scales, coordinates.rarities)
    return changed, coordinates.linear(part).coefficients * coordinates.scales[champion]
