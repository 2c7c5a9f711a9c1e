"""The solvers' coordinates θ: coefficients of centred, scaled features, then the intercept.

Centring and scaling are applied to the coefficients and the sums, so sparse blocks stay sparse.
"""

from dataclasses import dataclass

import numpy as np

from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.moments import Moments

# Beyond this many deviations from zero, centring the sums loses too many digits; blocks are shifted.
_LARGEST_ALGEBRAIC_OFFSET = 30.0


@dataclass(frozen=True)
class Linear:
    """m = (x − shift)·coefficients + intercept: all that executors need of a model."""

    coefficients: Array
    intercept: float | Array
    shift: Array | None = None

    def margins(self, block: Block) -> Array:
        return block.shifted(self.shift) @ self.coefficients + self.intercept


class Coordinates:
    def __init__(self, moments: Moments, fit_intercept: bool) -> None:
        pivot = moments.counts.pivot
        self.width = len(pivot)
        self.fit_intercept = fit_intercept
        self.varying = np.flatnonzero(moments.deviations > 0)
        self.scales = moments.deviations[self.varying]
        self.size = len(self.varying) + fit_intercept
        self._rarities = np.sqrt(moments.counts.rows / moments.counts.present[self.varying].sum(axis=1))
        is_far = (np.abs(pivot) > _LARGEST_ALGEBRAIC_OFFSET * moments.deviations) & (moments.deviations > 0)
        shift = np.where(is_far & fit_intercept, pivot, 0.0)
        self.shift = shift if shift.any() else None
        self._centres = ((pivot - shift) + moments.mean_less_pivot)[self.varying] * fit_intercept

    def linear(self, theta: Array) -> Linear:
        slopes = theta[: len(self.varying)] / self.scales
        coefficients = np.zeros(self.width)
        coefficients[self.varying] = slopes
        intercept = theta[-1] - self._centres @ slopes if self.fit_intercept else 0.0
        return Linear(coefficients, float(intercept), self.shift)

    def model(self, theta: Array) -> Linear:
        """The model on the user's own features."""
        linear = self.linear(theta)
        moved = 0.0 if self.shift is None else float(self.shift @ linear.coefficients)
        return Linear(linear.coefficients, linear.intercept - moved)

    def gradient(self, feature_sums: Array, totals: Array | float) -> Array:
        """Σ r·∂m/∂θ, from Σ r·(x − shift) and Σ r. Leading axes are kept."""
        totals = np.asarray(totals)[..., None]
        slopes = (feature_sums.take(self.varying, axis=-1) - totals * self._centres) / self.scales
        return np.concatenate([slopes, totals], axis=-1) if self.fit_intercept else slopes

    def hessian(self, products: Array, feature_sums: Array, total: float) -> Array:
        """Σ c·∂m/∂θ·∂m/∂θᵀ, from Σ c·x·xᵀ, Σ c·x and Σ c."""
        return self.gradient(self.gradient(products, feature_sums).T, self.gradient(feature_sums, total))

    def reach(self, move: Array) -> float:
        """About the most that `move` changes a margin: a rare feature's few rows take all of its part."""
        return float(
            np.linalg.norm(move) + np.abs(move[: len(self.varying)] * self._rarities).max(initial=0.0)
        )

    def padded(self, per_feature: Array) -> Array:
        """Values for the varying features, with zero for the intercept."""
        padding = np.zeros((*per_feature.shape[:-1], int(self.fit_intercept)))
        return np.concatenate([per_feature, padding], axis=-1)
