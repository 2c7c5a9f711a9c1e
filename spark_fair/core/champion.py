"""A model beside its champion, which is known only by its score, at the same share of favorable decisions.

For a repair, each row has two features: the model's score and the champion's, both higher where more
favorable. For a search, blocks carry the champion's score as their last attribute.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from spark_fair.core.binning.sketch import LabelledSketch
from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.counts import count_rows
from spark_fair.core.data.moments import measure_moments
from spark_fair.core.data.passes import Data, Request, Steps, Sums, run
from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.data.subgroups import Subgroups
from spark_fair.core.decisions import DecisionCounts, DecisionTask, Rule, ScoreBins
from spark_fair.core.fairness.quality import LEAST_PROBABILITY
from spark_fair.core.feasibility import check_attributes
from spark_fair.core.fit import Fit
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.problem.objective import Logistic, RowWeights
from spark_fair.core.ratio.rates import find_cut
from spark_fair.core.settings import Attribute, Goal, Learner
from spark_fair.errors import InvalidInputError

_FLAWLESS_AUC = 0.995
# On Adult, mortgage, marketing and recidivism data, LightGBM's least calibration slope was 1.1 or more on its
# own rows, and 0.95 or less out of fold.
_UNDERCONFIDENT, _FAR_UNDERCONFIDENT, _AMPLIFIED = 1.05, 1.15, 1.2
_STANDARD_ERRORS = 3
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class SideBySide:
    counts: DecisionCounts
    """Its "favorable_before" are the champion's decisions."""
    auc: float
    champion_auc: float
    champion_cutoff: float


def side_by_side(
    data: Data, attributes: Sequence[Attribute], goal: Goal, cutoff: float, limits: SampleLimits
) -> SideBySide:
    """The model favors the scores above `cutoff`, which no score equals."""
    counts = run(data, count_rows(attributes))
    check_attributes(counts, Learner(), goal)
    moments = run(data, measure_moments(counts, [(None,)], limits))
    if moments.sample is not None and moments.sample.is_everything:
        data = moments.sample
    favors_high, towards_favor = bool(goal.favorable_label), 1 if goal.favorable_label else -1
    model, champion = (Linear(towards_favor * only, 0.0) for only in np.eye(2))

    def scores(block: Block) -> Sums:
        sketches = (LabelledSketch.of(column, block.positive, block.weights) for column in block.features.T)
        return {"favored": block.weights @ (block.features[:, 0] > cutoff), **dict(enumerate(sketches))}

    sums = data.total(Request(scores, "ranking by both scores", reads_attributes=False))
    guess, spread = towards_favor * moments.means[1], max(moments.deviations[1], 1e-9)
    cut = run(data, find_cut(champion, sums["favored"] / counts.weight, favors_high, guess, spread))
    task = DecisionTask(
        rule=Rule(model, towards_favor * cutoff, on_probability=False),
        unconstrained=Rule(champion, cut, on_probability=False),
        favorable_label=goal.favorable_label,
        loss=Logistic(),
        row_weights=RowWeights(0.0, 0.0),
        subgroups=Subgroups(counts.attributes, (0, 1)),
        last_move=None,
    )
    return SideBySide(
        counts=run(data, task.run()).counts,
        auc=sums[0].auc(goal.favorable_label),
        champion_auc=sums[1].auc(goal.favorable_label),
        champion_cutoff=towards_favor * cut,
    )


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


@dataclass(frozen=True, kw_only=True)
class ChampionModel(Linear):
    """Its one feature is the score, or a probability's log-odds, which its coefficient turns to label 1."""

    is_probability: bool

    def margins(self, block: Block) -> Array:
        scores = _scores(block)
        return self.coefficients[0] * (_log_odds(scores) if self.is_probability else scores)

    def score_at(self, margin: float) -> float:
        score = margin * self.coefficients[0]
        return float(special.expit(score) if self.is_probability else score)


def read_champion(name: str, favorable_label: int) -> Steps[tuple[ChampionModel, ScoreBins]]:
    sums = yield Request(_describe, "reading the champion's scores")
    if sums["missing"]:
        raise InvalidInputError(
            f"The champion's score, '{name}', is missing in {sums['missing']:,} of {sums['rows']:,} rows, "
            "and every model must be measured on the same rows. Score those rows, or leave them out."
        )
    low, high = min(sums["ends"]), max(sums["ends"])
    if low == high:
        raise InvalidInputError(
            f"The champion's score, '{name}', is {low:g} in every row, so it ranks no one. Check the column."
        )
    is_probability, sign = bool(low >= 0 and high <= 1), 1.0 if favorable_label else -1.0
    mean, square = sums["log_odds" if is_probability else "scores"] / sums["rows"]
    bins = ScoreBins(sign * mean, float(np.sqrt(max(square - mean**2, 0.0))) or high - low)
    return ChampionModel(np.array([sign]), 0.0, is_probability=is_probability), bins


def _scores(block: Block) -> Array:
    return np.asarray(block.attributes[-1]).ravel()


def _log_odds(probabilities: Array) -> Array:
    return special.logit(np.clip(probabilities, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))


def _describe(block: Block) -> Sums:
    scores = _scores(block)
    powers = {"scores": scores, "log_odds": _log_odds(scores)}
    return {
        "rows": len(block),
        "missing": int(np.isnan(scores).sum()),
        "ends": [scores.min(), scores.max()],
        **{name: np.array([values.sum(), values @ values]) for name, values in powers.items()},
    }
