"""The solvers' coordinates θ: coefficients of centred, scaled features, then the intercept; and their box.

In a run of ordered bins, the coordinates are the steps from each bin's coefficient to the next one's.
Centring, scaling and steps are applied to the coefficients and the sums, so sparse blocks stay sparse.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.moments import Moments
from spark_fair.core.settings import Learner

# Beyond this many deviations from zero, centring the sums loses too many digits; blocks are shifted.
_LARGEST_ALGEBRAIC_OFFSET = 30.0
# In margin.
_FARTHEST_THROW = 1.0
# Nearer than this to a bound or a kink, a coordinate differs from it by rounding alone.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Linear:
    """m = (x − shift)·coefficients + intercept: all that executors need of a model."""

    coefficients: Array
    intercept: float | Array
    shift: Array | None = None

    def margins(self, block: Block) -> Array:
        return block.shifted(self.shift) @ self.coefficients + self.intercept


class Coordinates:
    """Coordinate i belongs to feature `varying[i]`: its coefficient or, in a run, the step up to its bin."""

    def __init__(self, moments: Moments, learner: Learner) -> None:
        counts, pivot = moments.counts, moments.counts.pivot
        self.width, self.fit_intercept = len(pivot), learner.fit_intercept
        self._bounds = [bounds for bounds in (learner.lower_bounds, learner.upper_bounds) if bounds]
        deviations, rows = moments.deviations.copy(), counts.present.sum(axis=1)
        self._runs: list[tuple[slice, Array]] = []
        for run in learner.runs:
            bins = run.features
            weights = np.where(rows[bins] > 0, moments.means[bins], 0.0)
            shares = weights / (weights.sum() or 1.0)
            self._runs.append((bins, shares))
            deviations[bins] = np.sqrt(weights.sum() * np.prod(_below_and_above(shares), axis=0))
            rows[bins] = np.min(_below_and_above(rows[bins]), axis=0)
        deviations[list(learner.left_out)] = 0.0
        self.varying = np.flatnonzero(deviations > 0)
        self.scales = deviations[self.varying]
        self.size = len(self.varying) + self.fit_intercept
        self.rarities = np.sqrt(counts.rows / rows[self.varying])
        is_far = (np.abs(pivot) > _LARGEST_ALGEBRAIC_OFFSET * moments.deviations) & (moments.deviations > 0)
        shift = np.where(is_far & self.fit_intercept, pivot, 0.0)
        self.shift = shift if shift.any() else None
        self._units = self.scales
        self._change: sparse.csr_array | None = None
        self._means = ((pivot - shift) + moments.mean_less_pivot) * self.fit_intercept
        self._centres = self._of_features(self._means)

    def changed(self, change: sparse.csr_array, scales: Array, rarities: Array) -> "Coordinates":
        """Other coordinates φ of the same models, with θ = change·φ."""
        changed, slopes = copy(self), slice(len(self.varying))
        change = change[slopes, slopes]
        changed._change = change if self._change is None else self._change @ change
        changed.scales, changed.rarities = scales, rarities
        changed._centres = changed._of_features(self._means)
        return changed

    def linear(self, theta: Array) -> Linear:
        slopes = theta[: len(self.varying)]
        coefficients = np.zeros(self.width)
        coefficients[self.varying] = (slopes if self._change is None else self._change @ slopes) / self._units
        for bins, shares in self._runs:
            # Centred, so that the ridge draws a bin outside the run towards the run's mean.
            heights = np.cumsum(coefficients[bins])
            coefficients[bins] = heights - shares @ heights
        intercept = theta[-1] - self._centres @ slopes if self.fit_intercept else 0.0
        return Linear(coefficients, float(intercept), self.shift)

    def model(self, theta: Array) -> Linear:
        """The model on the user's own features."""
        linear = self.linear(theta)
        coefficients = linear.coefficients
        for bounds in self._bounds:
            # Scaling a bound and back can change its last digit.
            coefficients = np.where(
                np.isclose(coefficients, bounds, rtol=1e-15, atol=0), bounds, coefficients
            )
        moved = 0.0 if self.shift is None else float(self.shift @ coefficients)
        return Linear(coefficients, linear.intercept - moved)

    def gradient(self, feature_sums: Array, totals: Array | float) -> Array:
        """Σ r·∂m/∂θ, from Σ r·(x − shift) and Σ r. Leading axes are kept."""
        totals = np.asarray(totals)[..., None]
        slopes = self._of_features(feature_sums) - totals * self._centres
        return np.concatenate([slopes, totals], axis=-1) if self.fit_intercept else slopes

    def hessian(self, products: Array, feature_sums: Array, total: float) -> Array:
        """Σ c·∂m/∂θ·∂m/∂θᵀ, from Σ c·x·xᵀ, Σ c·x and Σ c."""
        return self.gradient(self.gradient(products, feature_sums).T, self.gradient(feature_sums, total))

    def reach(self, move: Array) -> float:
        """About the most that `move` changes a margin: a rare feature's few rows take all of its part."""
        return float(
            np.linalg.norm(move) + np.abs(move[: len(self.varying)] * self.rarities).max(initial=0.0)
        )

    def damping(self, pulls: Array) -> Array:
        """Extra curvature, under which `pulls` cannot throw a rare feature's few rows far.

        Those rows may have next to no curvature where they are, and a great deal a little further on. The
        damping vanishes with the pulls, so it moves no optimum.
        """
        return np.abs(pulls) * self.padded(self.rarities - 1) / _FARTHEST_THROW

    def padded(self, per_coordinate: Array, for_intercept: float = 0.0) -> Array:
        """Values for the varying features, and then one for the intercept."""
        return np.append(per_coordinate, [for_intercept] * self.fit_intercept)

    def _of_features(self, sums: Array) -> Array:
        """The chain rule from the coefficients to the coordinates, along the last axis."""
        if self._runs:
            sums = sums.astype(float)
        for bins, shares in self._runs:
            centred = sums[..., bins] - shares * sums[..., bins].sum(axis=-1, keepdims=True)
            sums[..., bins] = np.cumsum(centred[..., ::-1], axis=-1)[..., ::-1]
        sums = sums.take(self.varying, axis=-1) / self._units
        return sums if self._change is None else sums @ self._change


def _below_and_above(amounts: Array) -> tuple[Array, Array]:
    """For the step up to each bin, the total in the bins before it, and in it and those after."""
    return np.append(0, np.cumsum(amounts[:-1])), np.cumsum(amounts[::-1])[::-1]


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
