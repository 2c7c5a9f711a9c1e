"""What a goal may change: it takes weight away from what does harm, and rewards nothing new.

Each limit is a range for one coordinate, around its value in the fit without the goal. A category's levels,
and the bins of a number with no direction, are first put in that fit's order, so that the gaps between them
are coordinates too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from spark_fair.core.data.blocks import Array
from spark_fair.core.problem.box import Box
from spark_fair.core.problem.objective import Objective
from spark_fair.core.settings import Goal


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
