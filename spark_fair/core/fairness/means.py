"""The ratio of groups' mean prices, with its uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Self

import numpy as np
from scipy import special


@dataclass(frozen=True)
class Mean:
    group: str
    rows: float
    value: float
    error: float


@dataclass(frozen=True)
class MeanRatio:
    """The lowest of an attribute's ratios. `error` is of its logarithm, and `pairs` were compared."""

    low: Mean
    high: Mean
    pairs: int

    @classmethod
    def lowest(cls, means: Sequence[Mean], reference: str | None) -> Self | None:
        """Of any two groups, or of any and the `reference`, whichever pays more. None if there is none."""
        pairs = [(a, b) for a, b in permutations(means, 2) if reference in (None, a.group, b.group)]
        if not pairs or not all(each.value > 0 for each in means):
            return None
        return cls(*min(pairs, key=lambda pair: pair[0].value / pair[1].value), len(pairs) // 2)

    @property
    def ratio(self) -> float:
        return self.low.value / self.high.value

    @property
    def error(self) -> float:
        return float(np.hypot(self.low.error / self.low.value, self.high.error / self.high.value))

    def bound(self, level: float) -> float:
        """The true ratio is under this with the chance `level`."""
        return float(self.ratio * np.exp(special.ndtri(level) * self.error))

    def is_under(self, ratio: float, level: float) -> bool:
        """By more than chance, allowing for the lowest having been picked."""
        return self.bound(1 - level / self.pairs) < ratio
