"""Whether an impact ratio under its threshold is more than chance.

That two rates differ is not enough: a model at 0.9 differs from 1 in every large month, and dips under 0.8
in many a small one. Nor can the ratio be asked to prove itself under the threshold, which would miss half of
the falls to 0.7. So it counts if it is surely under the threshold, or surely under its value in training.
"""

from dataclasses import dataclass, replace

import numpy as np

from spark_fair.core.fairness.ratios import GroupCounts, GroupRatios

FEWEST_COMPARED = 20
"""With fewer rows in a group, the score test cannot be trusted so far out in its tail."""


@dataclass(frozen=True)
class RatioFall:
    """`before` is the ratio of the same two groups in training, and NaN if there was none."""

    group: str
    reference: str
    ratio: float
    before: float


def ratio_fall(now: GroupRatios, training: GroupCounts | None, level: float) -> RatioFall | None:
    """The lowest ratio that counts. Chance alone yields one with a probability of about `level` at most.

    Every pair of held groups is tried, so that a few lucky rows of a third cannot hide a gap between two.
    """
    if not (now.ratios[now.deciding] < now.min_ratio).any() or not now.pairs:
        return None
    names, is_large = now.counts.names, now.counts.sample[1] >= FEWEST_COMPARED
    confidence = 1 - 2 * level / len(now.pairs)
    falls = []
    for divisor in sorted({divisor for _, divisor in now.pairs if is_large[divisor]}):
        against = replace(now, named_reference=names[divisor], confidence=confidence)
        if not (against.ratios < now.min_ratio).any():
            continue
        ratios, high = against.ratios, against.tests[1]
        before, low = _in_training(against, training)
        # Zou and Donner's limit for a difference, from the limits of its two terms.
        has_fallen = before - ratios > np.hypot(high - ratios, before - low)
        counts = (
            now.deciding & is_large & (against.findings == "adverse") & (has_fallen | (high < now.min_ratio))
        )
        falls += [
            RatioFall(names[i], names[divisor], ratios[i], before[i]) for i in np.flatnonzero(counts).tolist()
        ]
    return min(falls, key=lambda fall: fall.ratio, default=None)


def _in_training(now: GroupRatios, training: GroupCounts | None) -> np.ndarray:
    """(2, groups of `now`): each one's ratio to the same reference, and its lower limit."""
    known = {}
    if training is not None:
        then = replace(now, counts=training)
        known = dict(zip(training.names, zip(then.ratios, then.tests[0], strict=True), strict=True))
    return np.array([known.get(name, (np.nan, np.nan)) for name in now.counts.names]).T
