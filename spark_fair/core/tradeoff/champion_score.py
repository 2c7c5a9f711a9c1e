"""A model in service, known only by its score, which blocks carry as their last attribute."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.passes import Request, Steps, Sums
from spark_fair.core.data.score_bins import ScoreBins
from spark_fair.core.fairness.quality import LEAST_PROBABILITY
from spark_fair.core.problem.coordinates import Linear
from spark_fair.errors import InvalidInputError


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
