"""A row's loss as a function of t = y·m, with its first two derivatives."""

from dataclasses import dataclass

import numpy as np

from spark_fair.core.data.blocks import Array


@dataclass(frozen=True)
class Logistic:
    """log(1 + e^−t)"""

    def value(self, t: Array) -> Array:
        return np.log1p(np.exp(-np.abs(t))) - np.minimum(t, 0.0)

    def derivatives(self, t: Array) -> tuple[Array, Array, Array]:
        small = np.exp(-np.abs(t))
        large = 1.0 / (1.0 + small)
        slope = -large * np.maximum(small, t < 0)
        return np.log1p(small) - np.minimum(t, 0.0), slope, small * large * large


@dataclass(frozen=True)
class Hinge:
    """(u + √(u² + h²))/2 with u = 1 − t, which is max(0, u) when the smoothing h is 0."""

    smoothing: float = 0.0

    def value(self, t: Array) -> Array:
        u = 1.0 - t
        if self.smoothing == 0:
            return np.maximum(u, 0.0)
        return np.maximum(u, 0.0) + self._excess(u, np.sqrt(u * u + self.smoothing**2))

    def derivatives(self, t: Array) -> tuple[Array, Array, Array]:
        u = 1.0 - t
        root = np.sqrt(u * u + self.smoothing**2)
        value = np.maximum(u, 0.0) + self._excess(u, root)
        return value, -value / root, self.smoothing**2 / 2 / (root * root * root)

    def _excess(self, u: Array, root: Array) -> Array:
        # (root − |u|)/2, written so that it does not cancel far from the kink.
        return self.smoothing**2 / 2 / (root + np.abs(u))


Loss = Logistic | Hinge
