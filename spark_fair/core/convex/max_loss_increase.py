"""The reverse problem: the smallest covariance factor whose objective stays within a budget."""

import numpy as np

from spark_fair.core.convex.covariance import Bounds, Covariances
from spark_fair.core.convex.solver import Solution, minimize
from spark_fair.core.data.blocks import Array
from spark_fair.core.data.passes import Steps
from spark_fair.core.problem.objective import Objective

_FACTOR_TOLERANCE = 1e-4
_MOST_TRIALS = 25


def factor_limits(covariances: Covariances, unconstrained: Solution, factor: float) -> Array:
    return factor * np.abs(covariances.matrix @ unconstrained.theta)


def smallest_factor(
    objective: Objective, loosest: Bounds, unconstrained: Solution, increase: float
) -> Steps[tuple[float, Solution]]:
    """False position on √(excess objective), which is close to linear in the factor."""
    if increase == 0:
        return 1.0, unconstrained
    allowed = np.sqrt(increase * unconstrained.value)
    within, best = (1.0, -allowed), unconstrained
    beyond, factor, latest, was_within = (0.0, np.inf), 0.0, unconstrained, None
    for _ in range(_MOST_TRIALS):
        bounds = loosest.with_limits(factor_limits(loosest.covariances, unconstrained, factor))
        latest = yield from minimize(objective, bounds, latest.restarted())
        over = np.sqrt(max(latest.value - unconstrained.value, 0.0)) - allowed
        is_within = latest.value * (1 + 1e-9) <= (1 + increase) * unconstrained.value
        is_within = is_within and not bounds.is_contradictory
        # Halving the end that stays put (the Illinois rule) keeps both ends moving.
        fade = 0.5 if is_within == was_within else 1.0
        if is_within:
            within, beyond, best = (factor, over), (beyond[0], beyond[1] * fade), latest
        else:
            within, beyond = (within[0], within[1] * fade), (factor, max(over, 1e-12))
        if bounds.is_contradictory:
            # The excess says nothing of how far off the factor is, so bisect.
            beyond = (factor, -within[1])
        gap = within[0] - beyond[0]
        if gap <= _FACTOR_TOLERANCE or (is_within and over > -_FACTOR_TOLERANCE * allowed):
            break
        aimed = beyond[0] + gap * beyond[1] / (beyond[1] - within[1]) + _FACTOR_TOLERANCE / 4
        factor, was_within = float(min(aimed, within[0] - _FACTOR_TOLERANCE / 4)), is_within
    return within[0], best
