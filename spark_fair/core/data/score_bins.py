"""Histograms of a model's margins, from which AUC follows without sorting the rows."""

from dataclasses import dataclass

import numpy as np

from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.moments import Moments

AUC_BINS = 8192
_LINEAR_PART, _REACH = 0.01, 12.0


@dataclass(frozen=True)
class ScoreBins:
    """Even in asinh(margin − centre), so they are fine near the mean and still reach far outliers."""

    centre: float
    spread: float

    @staticmethod
    def of(coefficients: Array, intercept: float | Array, moments: Moments) -> "ScoreBins":
        spread = np.linalg.norm(coefficients * moments.deviations)
        return ScoreBins(float(coefficients @ moments.means + intercept), float(spread))

    def places(self, block: Block, margins: Array) -> Array:
        """Each row's place in the flattened `histogram`."""
        # Single precision is ample for a bin's number, and its arcsinh is several times faster.
        with np.errstate(over="ignore"):
            scaled = ((margins - self.centre) / (_LINEAR_PART * (self.spread or 1.0))).astype(np.float32)
        positions = (np.arcsinh(scaled) / _REACH + 1) * (AUC_BINS / 2)
        return np.clip(positions, 0, AUC_BINS - 1).astype(np.intp) + AUC_BINS * block.positive

    def histogram(self, block: Block, margins: Array) -> Array:
        """(2, bins): the weight of each label."""
        return np.bincount(self.places(block, margins), block.weights, 2 * AUC_BINS).reshape(2, AUC_BINS)
