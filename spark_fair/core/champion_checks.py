"""Signs that a champion's training scores are not what it will give new people."""

import numpy as np
from scipy import special

from spark_fair.core.binning.labelled import LabelledSketch
from spark_fair.core.data.blocks import Array
from spark_fair.core.fit import Fit

_FLAWLESS_AUC = 0.995
# On Adult, mortgage, marketing and recidivism data, LightGBM's least calibration slope was 1.1 or more on its
# own rows, and 0.95 or less out of fold.
_UNDERCONFIDENT, _FAR_UNDERCONFIDENT, _AMPLIFIED = 1.05, 1.15, 1.2
_STANDARD_ERRORS = 3
_NEARLY_ALL = 0.9


def runs_backwards(scores: LabelledSketch, favorable_label: int) -> bool:
    negatives, positives = scores.negative.rows.sum(), scores.positive.rows.sum()
    by_chance = np.sqrt((negatives + positives + 1) / (12 * negatives * positives))
    return bool(scores.auc(favorable_label) < 0.5 - _STANDARD_ERRORS * by_chance)


def stray_rows(scores: LabelledSketch) -> int:
    """The rows outside 0 to 1, if nearly all others are within it: probabilities beside a code for none."""
    cells = scores.both
    outside = cells.rows[(cells.lows < 0) | (cells.highs > 1)].sum()
    return round(outside) if outside <= (1 - _NEARLY_ALL) * cells.rows.sum() else 0


def in_sample_sign(scores: LabelledSketch, fit: Fit) -> str | None:
    """What suggests that the champion was trained on these same rows, if anything does."""
    auc = scores.auc(fit.goal.favorable_label)
    if auc > _FLAWLESS_AUC:
        return f"their AUC is {auc:.3f}"
    # Points have no known scale, so their calibration says nothing.
    slope = _least_calibration_slope(scores) if scores.kind != "points" else np.inf
    if scores.kind == "probability" and slope > _FAR_UNDERCONFIDENT:
        return "they are right far more often than they claim to be"
    if slope > _UNDERCONFIDENT and _is_amplified(fit):
        return "the part of them that the columns cannot explain predicts better than the rest"
    return None


def _is_amplified(fit: Fit) -> bool:
    """Whether the correction takes back what the columns explain, to give the remainder more weight.

    What a model has memorised is in that remainder. An honest model's is its least reliable part.
    """
    if fit.moments.sample is None:
        return False
    (block,) = fit.moments.sample.blocks
    scores = block.features @ (np.arange(fit.moments.counts.width) == fit.moments.counts.width - 1)
    (variance, covariance), _ = np.cov(scores, fit.unconstrained.margins(block), aweights=block.weights)
    return bool(abs(fit.unconstrained.coefficients[-1]) * variance > _AMPLIFIED * abs(covariance))


def _least_calibration_slope(scores: LabelledSketch) -> float:
    """The size of the labels' logistic slope on the champion's log-odds, less what chance may add."""
    sides = (scores.negative, scores.positive)
    values = np.concatenate([(side.lows + side.highs) / 2 for side in sides])
    if scores.kind == "probability":
        values = special.logit(np.clip(values, 1e-4, 1 - 1e-4))
    labels = np.repeat([0.0, 1.0], [len(side.lows) for side in sides])
    weights = np.concatenate([side.weights for side in sides])
    weights *= scores.both.rows.sum() / weights.sum()
    design = np.column_stack([values, np.ones(len(values))])
    line: Array = np.zeros(2)
    for _ in range(12):
        chances = special.expit(design @ line)
        inverse = np.linalg.pinv(design.T * (weights * chances * (1 - chances)) @ design)
        line = line + inverse @ design.T @ (weights * (labels - chances))
    return float(abs(line[0]) - _STANDARD_ERRORS * np.sqrt(inverse[0, 0]))
