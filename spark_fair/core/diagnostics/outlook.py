"""Judging a finished fit by the rates to expect on new people."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from spark_fair.core.data.blocks import Array
from spark_fair.core.data.moments import Labels
from spark_fair.core.data.subgroups import Section
from spark_fair.core.fairness.ratios import FOUR_FIFTHS, GroupRatios, lowest_ratio
from spark_fair.core.fit import Fit

# With fewer rows than this in a group for each feature, a model can meet a goal by fitting those rows.
_ROWS_PER_FEATURE = 10


def rounded_down(ratio: float | None) -> str:
    """So that a miss never reads as the goal itself."""
    return "undefined" if ratio is None else f"{np.floor(ratio * 1000) / 1000:.3f}"


class Outlook:
    def __init__(self, fit: Fit, judged: dict[Section, GroupRatios]) -> None:
        """`judged` has the counted decisions, within the labels that the goal compares."""
        self._fit, self._goal, self._counted = fit, fit.goal, lowest_ratio(judged.values())
        self.compared_rates = self.rates(fit.goal.compared_labels)
        self.ratio: float | None = None
        self.reason = fit.expectation.obstacle
        """Why there is no `ratio`, if so."""
        if self.reason is None:
            self.ratio = lowest_ratio(self._expected(*item) for item in judged.items())
            if self.ratio is None:
                self.reason = "The ratio is undefined." if judged else "No attribute has groups to compare."

    def rates(self, labels: Labels) -> Array:
        """For each subgroup. NaN where there is no estimate."""
        return self._fit.expectation.rates(labels, self._fit.decisions.counts.rates(labels))

    def _expected(self, section: Section, judged: GroupRatios) -> GroupRatios:
        counts, rates = judged.counts, self.compared_rates[section.members]
        is_counted = rates == self._fit.decisions.counts.rates(self._goal.compared_labels)[section.members]
        selected = np.where(is_counted, counts.selected_weight, rates * counts.weight)
        return replace(judged, counts=replace(counts, selected_weight=selected))

    @cached_property
    def confidence(self) -> float | None:
        """The chance that the ratio holds in the population, if a confidence was asked for."""
        if self._goal.ratio_confidence is None:
            return None
        return 0.0 if self.ratio is None else self._fit.ratio.confidence(self.compared_rates)

    @property
    def holds(self) -> bool:
        """Whether the goal's scope and confidence are met. The training scope asks for nothing here."""
        if not self._goal.is_for_population:
            return True
        is_sure = self.confidence is None or self.confidence >= (self._goal.ratio_confidence or 0.0)
        return is_sure and self._fit.ratio.holds(self.compared_rates)

    def reached(self) -> str:
        """The end of a sentence on the ratio that an unmet goal's nearest model has."""
        if not self._goal.is_for_population:
            return ""
        sure = (
            ""
            if self.confidence is None
            else f", which holds with {np.floor(100 * self.confidence):g}% confidence"
        )
        return f" on the training rows, and {rounded_down(self.ratio)} on new people{sure}"

    def warnings(self) -> Iterator[str]:
        fit, wanted = self._fit, self._goal.min_impact_ratio or FOUR_FIFTHS
        fix = "Set minImpactRatio" if self._goal.min_impact_ratio is None else "Unset ratioScope"
        if self.ratio is not None and self._counted is not None and self.ratio < wanted <= self._counted:
            yield (
                f"The ratio to expect on new people is {rounded_down(self.ratio)}, under {wanted:g}: the "
                f"goal may hold on the training rows only. {fix}."
            )
        features = int((fit.moments.deviations > 0).sum())
        fewest = fit.ratio.sizes.rows[fit.ratio.held].min(initial=np.inf)
        if fit.expectation.obstacle and fewest < _ROWS_PER_FEATURE * features:
            yield (
                f"The smallest group has {fewest:,.0f} rows for {features:,} features, so the goal may "
                f"hold on the training rows only. {fix}, or check held-out rows with model.evaluate."
            )
