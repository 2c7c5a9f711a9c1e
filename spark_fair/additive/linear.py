"""A fitted linear model in the additive form, so that it shares a scorecard's reasons and exports."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from spark_fair.additive.definition import (
    MAX_POINTS,
    TICKS_PER_POINT,
    Additive,
    Effect,
    LinearCard,
    Scale,
    Tariff,
)
from spark_fair.core.binning.bins import Binning
from spark_fair.core.data.blocks import Array

_SCALE = Scale()
_TICKS_PER_MARGIN = _SCALE.points_per_log_odds * TICKS_PER_POINT
_EVEN_ODDS = _SCALE.even_odds_points * TICKS_PER_POINT
# A linear model must pass its threshold, and a card need only reach its cut-off. This is above any rounding.
_JUST_ABOVE = 1e-9


class LinearTerms:
    """A linear model's slots: a classifier's in ticks that are higher where more favorable."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._per_margin = _TICKS_PER_MARGIN * (1 if model.getFavorableLabel() == 1 else -1)
        self.weights: Array = model.coefficients.toArray() * self._per_margin
        self.benefits, self.means = self.weights, model.featureMeans
        deviations = model.summary.coefficientTable["deviation"].to_numpy(float)
        # Release 1.0.0 kept no deviations, and a very wide model keeps only some. Its slots count alike.
        is_known = len(deviations) == len(self.weights)
        self._spreads = self.weights * deviations if is_known else np.sign(self.weights) * _TICKS_PER_MARGIN

    def average(self, slots: Sequence[int]) -> float:
        return float(self.weights[slots] @ self.means[slots])

    def effect(self, binning: Binning, slots: Sequence[int], by_bin: Sequence[float], **rest: Any) -> Effect:
        """Of the column behind `slots`. `by_bin` is what they add up to in each bin."""
        centred = np.array(by_bin) - self.average(slots)
        spread = float(np.linalg.norm(self._spreads[slots]))
        return Effect(binning, tuple(centred.tolist()), spread, len(slots), **rest)

    def card(self, terms: list[Effect]) -> Additive:
        model, most = self._model, MAX_POINTS * TICKS_PER_POINT
        cut = (
            special.logit(model.getThreshold()) if model.hasParam("probabilityCol") else model.getThreshold()
        )
        return LinearCard(
            terms,
            base_ticks=_EVEN_ODDS + model.intercept * self._per_margin + float(self.weights @ self.means),
            cutoff_ticks=float(np.clip(_EVEN_ODDS + cut * self._per_margin, -most, most)) + _JUST_ABOVE,
            rows=model.summary.numRows,
            favorable_label=int(model.getFavorableLabel()),
        )


class PriceTerms(LinearTerms):
    """A regressor's, in its margin. People want that low, and it gives no reasons."""

    def __init__(self, model: Any, link: str) -> None:
        self._intercept, self._link = model.intercept, link
        self.weights, self.means = model.coefficients.toArray(), model.featureMeans
        self.benefits, self._spreads = -self.weights, np.zeros(len(self.weights))

    def card(self, terms: list[Effect]) -> Additive:
        return Tariff(terms, self._intercept + float(self.weights @ self.means), self._link)
