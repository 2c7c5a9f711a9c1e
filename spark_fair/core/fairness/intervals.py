"""Intervals and tests for rates, one group to an element."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]
Sample = tuple[Floats, Floats]
"""Hits and size, which may be fractional."""


def rate_interval(hits: Floats, size: Floats, confidence: float) -> tuple[Floats, Floats]:
    """Clopper and Pearson's exact interval, which stays wide at 0 of n and at n of n."""
    misses, tail = size - hits, (1 - confidence) / 2
    low = np.where(hits > 0, special.betaincinv(hits, misses + 1, tail), 0.0)
    high = np.where(misses > 0, special.betaincinv(hits + 1, misses, 1 - tail), 1.0)
    return np.where(size > 0, low, np.nan), np.where(size > 0, high, np.nan)


def score(ratio: Floats | float, group: Sample, reference: Sample) -> Floats:
    """Koopman's z, if the true ratio of the rates were `ratio`. At 1, z² is Pearson's chi-squared."""
    (hits, size), (base_hits, base_size) = group, reference
    # The likeliest reference rate under that ratio is the smaller root of a·p² − b·p + c.
    a, b, c = ratio * (size + base_size), ratio * (size + base_hits) + hits + base_size, hits + base_hits
    base = 2 * c / (b + np.sqrt(np.maximum(b * b - 4 * a * c, 0)))
    variance = ratio * base * (1 - ratio * base) / size + ratio**2 * base * (1 - base) / base_size
    return (hits / size - ratio * base_hits / base_size) / np.sqrt(np.maximum(variance, 1e-200))


def ratio_interval(group: Sample, reference: Sample, confidence: float) -> Floats:
    """(2, groups): the ends of the range of ratios that `score` does not reject, by bisection."""
    critical = special.ndtri((1 + confidence) / 2) * np.array([[1], [-1]])
    log_ends = np.zeros((2, len(group[0])))
    for step in 32 * 0.5 ** np.arange(48):
        log_ends += np.where(score(np.exp(log_ends), group, reference) > critical, step, -step)
    return np.exp(log_ends) * [group[0] > 0, np.ones(len(group[0]))]
