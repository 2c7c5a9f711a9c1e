"""Whether the coefficients of a run of bins show a direction."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spark_fair.core.data.blocks import Array
from spark_fair.core.settings import Learner, Run

# The part of a column's variation, beyond what chance explains, that a direction may flatten.
_MOST_FLATTENED = 0.05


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
