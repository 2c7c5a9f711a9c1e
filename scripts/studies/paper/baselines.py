"""The paper's two baselines, which change an unconstrained model's decisions.

A changed decision has no margin, so their factor applies to the covariance of the decisions themselves.
"""

import math

import numpy as np


def shuffled(decisions: np.ndarray, factor: float, seed: int) -> np.ndarray:
    """'Random': shuffles 1 − factor of the rows, which scales every covariance by `factor` on average."""
    random = np.random.default_rng(seed)
    rows = random.permutation(len(decisions))[: round((1 - factor) * len(decisions))]
    changed = decisions.copy()
    changed[rows] = random.permutation(decisions[rows])
    return changed


def flipped(decisions: np.ndarray, protected: np.ndarray, factor: float, priority: np.ndarray) -> np.ndarray:
    """'Ad-hoc': accepts the fewest rejected `protected` rows that meet the factor, by falling `priority`."""
    # With one binary attribute, the covariance is proportional to the gap between the two rates.
    gap = decisions[~protected].mean() - decisions[protected].mean()
    count = math.ceil(max(gap, 0) * (1 - factor) * protected.sum() - 1e-9)
    rejected = np.flatnonzero(protected & ~decisions)
    changed = decisions.copy()
    changed[rejected[np.argsort(-priority[rejected], kind="stable")[:count]]] = True
    return changed
