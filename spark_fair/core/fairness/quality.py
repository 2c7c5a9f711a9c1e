"""How well decisions and scores match the labels, from sums. "Positive" is the favorable label."""

from dataclasses import dataclass
from typing import Any

import numpy as np

LEAST_PROBABILITY = 1e-15
"""The log loss counts no probability as less, so that it stays finite."""


def share(part: Any, whole: Any) -> Any:
    """NaN where there is nothing to divide by."""
    return part / np.where(whole > 0, whole, np.nan)


@dataclass(frozen=True)
class Confusion:
    """Weights of each label, and of those selected among them: numbers, or arrays of them."""

    positives: Any
    true_positives: Any
    negatives: Any
    false_positives: Any

    def figures(self) -> dict[str, Any]:
        labeled = self.positives + self.negatives
        return {
            "base_rate": share(self.positives, labeled),
            "accuracy": share(self.true_positives + self.negatives - self.false_positives, labeled),
            "true_positive_rate": share(self.true_positives, self.positives),
            "false_positive_rate": share(self.false_positives, self.negatives),
            "precision": share(self.true_positives, self.true_positives + self.false_positives),
        }


def auc(negatives: np.ndarray, positives: np.ndarray, wins_within: np.ndarray | None = None) -> Any:
    """From each label's weight in rising bins of score, along the last axis. NaN without both labels.

    Pairs within a bin are ties, which count half, unless `wins_within` has counted them.
    """
    within = positives * negatives / 2 if wins_within is None else wins_within
    wins = within + positives * (negatives.cumsum(axis=-1) - negatives)
    return share(wins.sum(axis=-1), positives.sum(axis=-1) * negatives.sum(axis=-1))


def auc_variance(auc: float, rows: float, favorable_share: float) -> float:
    """The highest that it can be, however the scores are spread (Birnbaum and Klose)."""
    return auc * (1 - auc) / (rows * min(favorable_share, 1 - favorable_share))
