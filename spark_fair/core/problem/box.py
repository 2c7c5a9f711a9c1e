"""What is asked of each coordinate on its own: a range, and a lasso penalty with its kink at zero."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spark_fair.core.data.blocks import Array
from spark_fair.core.problem.coordinates import Coordinates
from spark_fair.core.settings import Learner

# Nearer than this to a bound or a kink, a coordinate differs from it by rounding alone.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Box:
    """lower ≤ θ ≤ upper, and Σ lasso·|θ| in the objective."""

    lower: Array
    upper: Array
    lasso: Array

    @staticmethod
    def of(learner: Learner, coordinates: Coordinates, lasso: Array) -> "Box":
        def scaled(bounds: tuple[float, ...], none: float) -> Array:
            given = np.array(bounds)[coordinates.varying] if bounds else none
            return coordinates.padded(given * coordinates.scales, none)

        box = Box(scaled(learner.lower_bounds, -np.inf), scaled(learner.upper_bounds, np.inf), lasso)
        signs = np.zeros(coordinates.width)
        for run in learner.runs:
            signs[run.features] = run.direction or 0
        return box.with_signs(coordinates.padded(signs[coordinates.varying]))

    @cached_property
    def is_open(self) -> bool:
        return not (np.isfinite(self.lower).any() or np.isfinite(self.upper).any() or self.lasso.any())

    def with_signs(self, signs: Array) -> "Box":
        """Each coordinate also kept to the side of zero that `signs` gives it, unless that is 0."""
        return replace(
            self,
            lower=np.where(signs > 0, np.maximum(self.lower, 0.0), self.lower),
            upper=np.where(signs < 0, np.minimum(self.upper, 0.0), self.upper),
        )

    def clipped(self, theta: Array) -> Array:
        """Within the range, and exactly on any bound or kink that it misses only by rounding."""
        if self.is_open:
            return theta
        theta = np.where((self.lasso > 0) & (np.abs(theta) < _ROUNDING), 0.0, theta)
        theta = np.where(theta < self.lower + _ROUNDING, self.lower, theta)
        return np.where(theta > self.upper - _ROUNDING, self.upper, theta)

    def at_bound(self, theta: Array) -> Array:
        return (theta <= self.lower) | (theta >= self.upper)

    def at_rest(self, theta: Array) -> Array:
        """On a bound or a kink."""
        return self.at_bound(theta) | ((theta == 0) & (self.lasso > 0))

    def penalty_at(self, theta: Array) -> float:
        return float(self.lasso @ np.abs(theta))
