"""A row's loss, with its first two derivatives: by t = y·m for a classifier, and by m for a regression."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.settings import Family, Learner

AMOUNT, OFFSET = -2, -1
"""Their places among the features of a block's `side`."""
# In the logarithm of a multiple of the mean. Past it, a trial step would overflow.
_FARTHEST = 60.0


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


@dataclass(frozen=True)
class Deviance:
    """Half of Tweedie's deviance, in the family's `unit`. `on` gives it a block's amounts."""

    family: Family
    amounts: Array | float = 0.0
    offsets: Array | float = 0.0

    @staticmethod
    def of(learner: Learner) -> "Deviance":
        assert learner.family is not None
        return Deviance(learner.family)

    def on(self, block: Block) -> "Deviance":
        assert block.side is not None
        amounts, offsets, family = block.side.features[:, AMOUNT], block.side.features[:, OFFSET], self.family
        offsets = offsets - np.log(family.unit) if family.link == "log" else offsets / family.unit
        return replace(self, amounts=amounts / family.unit, offsets=offsets)

    def means(self, margins: Array) -> Array:
        linear = margins + self.offsets
        return np.exp(linear.clip(-_FARTHEST, _FARTHEST)) if self.family.link == "log" else linear

    def value(self, margins: Array) -> Array:
        return self._at(self.means(margins))

    def derivatives(self, margins: Array) -> tuple[Array, Array, Array]:
        """Where the loss may not be convex, the curvature is its expected one (Fisher's)."""
        means, y, p = self.means(margins), self.amounts, self.family.power
        precisions = np.where(means > 0, means, 1.0) ** -p
        if self.family.link == "identity":
            return self._at(means), (means - y) * precisions, precisions
        level = (2 - p) * means + (p - 1) * y if 1 <= p <= 2 else means
        return self._at(means), (means - y) * means * precisions, level * means * precisions

    def _at(self, means: Array) -> Array:
        y, p = self.amounts, self.family.power
        if p == 0:
            return (y - means) ** 2 / 2
        mu = np.where(means > 0, means, 1.0)
        if p == 1:
            values = special.xlogy(y, y / mu) - y + mu
        elif p == 2:
            values = y / mu - np.log(y / mu) - 1
        else:
            values = y ** (2 - p) / ((1 - p) * (2 - p)) + mu ** (1 - p) * (mu / (2 - p) - y / (1 - p))
        return np.where(means > 0, values, np.inf)


Loss = Logistic | Hinge | Deviance
