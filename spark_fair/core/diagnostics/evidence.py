"""A finished fit, judged by its counted decisions and by the rates to expect on new people."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from spark_fair.core.data.blocks import Array
from spark_fair.core.data.moments import Labels
from spark_fair.core.data.subgroups import Section, Subgroups
from spark_fair.core.decisions import DecisionCounts
from spark_fair.core.fairness.ratios import FOUR_FIFTHS, GroupCounts, GroupRatios, lowest_ratio
from spark_fair.core.fit import Fit
from spark_fair.core.ratio.goal import judge
from spark_fair.core.settings import Goal

# With fewer rows than this in a group for each feature, a model can meet a goal by fitting those rows.
_ROWS_PER_FEATURE = 10


def rounded_down(ratio: float | None) -> str:
    """So that a miss never reads as the goal itself."""
    return "undefined" if ratio is None else f"{np.floor(ratio * 1000) / 1000:.3f}"


class OutOfSample:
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


def judge_counts(
    counts: DecisionCounts, goal: Goal, labels: Labels, which: str = "favorable"
) -> dict[Section, GroupRatios]:
    """The counted decisions of each categorical attribute, within each of `labels`."""
    sizes = counts.sizes
    sums = [sizes.rows, sizes.weights, counts.weights[which], sizes.squared_weights]
    by_label = np.array([counts.merged(values, labels) for values in sums]).clip(0)
    any_label = counts.merged(sizes.rows, (None,))
    whole = {s.attribute: s.members for s in Subgroups(counts.subgroups.attributes, (None,)).sections()}
    judged = {}
    for section in Subgroups(counts.subgroups.attributes, labels).sections():
        if (attribute := section.attribute).is_categorical:
            rows, weight, selected, squares = by_label[:, section.members]
            groups = GroupCounts(
                attribute.groups, rows, weight, selected, squares, any_label[whole[attribute]]
            )
            judged[section] = judge(goal, attribute.name, groups)
    return judged


class Evidence:
    def __init__(self, fit: Fit, feature_names: Sequence[str] | None = None) -> None:
        self.fit, self.goal, self.names = fit, fit.goal, feature_names
        self.counts = fit.decisions.counts
        self.rates = self.counts.rates(fit.goal.compared_labels)
        self.share = self.counts.share()
        self.quality = self.counts.quality(fit.goal.favorable_label)
        self.is_bounded = bool(np.isfinite(fit.covariance_limits).any())
        self.judged = judge_counts(self.counts, fit.goal, fit.goal.compared_labels)
        self.ratio = lowest_ratio(self.judged.values())
        self.out_of_sample = OutOfSample(fit, self.judged)

    def held_features(self) -> str:
        """Sentences on the columns whose limits may be what stands in the way, and on how to lift them."""
        fit, goal = self.fit, self.goal
        if not len(fit.held_features):
            return ""
        # Those that part the groups most come first.
        weights = np.abs(fit.covariances.by_feature).max(axis=0, initial=0.0) / np.maximum(
            fit.moments.deviations, 1e-300
        )
        held = fit.held_features[np.argsort(-weights[fit.held_features], kind="stable")]
        lifts = ["Raise maxGrowth"] * bool(goal.keeps_signs and np.isfinite(goal.max_growth))
        lifts += ["set keepSigns=False, which lets the goal reward what goes with a group"] * goal.keeps_signs
        lifts += ["take columns out of fixedCols"] * bool(goal.fixed)
        advice = ", or ".join(lifts)
        advice = f" {advice[0].upper()}{advice[1:]}." if lifts else ""
        return f" Held by a bound, a direction or a limit on the goal: {self.feature_names(held)}.{advice}"

    def feature_names(self, features: Sequence[int] | Array) -> str:
        names = list(dict.fromkeys(self.names[i] if self.names else f"feature {i}" for i in features))
        return ", ".join(names[:8]) + f" and {len(names) - 8:,} more" * (len(names) > 8)

    def groups(self, subgroups: Iterable[int]) -> list[tuple[str, str]]:
        places = (self.fit.ratio.places[subgroup] for subgroup in subgroups)
        return list(dict.fromkeys((section.attribute.name, group) for section, group in places))

    def needs(self) -> dict[int, int]:
        return self.fit.ratio.rows_needed(self.counts.rates(self.goal.compared_labels, "favorable_before"))

    def rows_needed(self) -> str:
        ratio = self.fit.ratio
        needs = [
            f"{self.subgroup_name(subgroup)} has {ratio.sizes.rows[subgroup]:,.0f} rows and would need "
            f"about {float(f'{rows:.2g}'):,.0f}"
            for subgroup, rows in self.needs().items()
        ]
        return (
            f"Too small for that confidence at the usual selection rate: {'; '.join(needs)}. "
            if needs
            else ""
        )

    def subgroup_name(self, subgroup: int) -> str:
        section, group = self.fit.ratio.places[subgroup]
        return f"{section.attribute.name} '{group}'{among(section)}"

    def subgroup_names(self, subgroups: list[int]) -> str:
        more = f" and {len(subgroups) - 8} more" if len(subgroups) > 8 else ""
        return ", ".join(self.subgroup_name(subgroup) for subgroup in subgroups[:8]) + more


def column_of(feature_name: str) -> str:
    """A one-hot feature is named COLUMN=LEVEL."""
    return feature_name.partition("=")[0]


def among(section: Section) -> str:
    return "" if section.label is None else f" with label {section.label}"


def goal_sentence(evidence: Evidence) -> str:
    goal, attributes = evidence.goal, evidence.fit.moments.counts.attributes
    categorical = ", ".join(a.name for a in attributes if a.is_categorical)
    everything = ", ".join(a.name for a in attributes)
    parts = []
    if goal.min_impact_ratio is not None:
        parts.append(f"impact ratio of at least {goal.min_impact_ratio:g} by {categorical}")
        if goal.ratio_confidence:
            parts[-1] += f", with {100 * goal.ratio_confidence:g}% confidence"
        elif goal.is_for_population:
            parts[-1] += ", on new people too"
    if isinstance(goal.covariance_bound, Mapping):
        parts += [f"covariance with {name} of at most {c:g}" for name, c in goal.covariance_bound.items()]
    elif goal.covariance_factor is not None:
        parts.append(
            f"covariance with {everything} of at most {goal.covariance_factor:g} × the unconstrained"
        )
    elif goal.max_loss_increase is not None:
        budget = f"{100 * goal.max_loss_increase:g}% more loss (factor {evidence.fit.covariance_factor:.3g})"
        parts.append(f"the smallest covariance with {everything} within {budget}")
    elif evidence.is_bounded and goal.covariance_bound is not None:
        parts.append(f"covariance with {everything} of at most {goal.covariance_bound:g}")
    elif evidence.is_bounded:
        parts.append(f"zero covariance with {', '.join(a.name for a in attributes if not a.is_categorical)}")
    if parts and goal.parity != "selection":
        parts.append(
            "among rows with the favorable label" if goal.parity == "opportunity" else "within each label"
        )
    parts = parts or ["none: the fit is unconstrained"]
    if goal.selection_rate is not None:
        parts.append(f"{100 * goal.selection_rate:g}% of rows favored")
    return "; ".join(parts)
