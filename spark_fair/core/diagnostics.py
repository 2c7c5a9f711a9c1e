"""Judging a finished fit by its counted decisions: whether the goal is met, and what its user must know."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress

import numpy as np

from spark_fair.core.data.blocks import Array
from spark_fair.core.data.subgroups import Section, Subgroups, divide
from spark_fair.core.decisions import DecisionCounts
from spark_fair.core.fairness.ratios import FOUR_FIFTHS, GroupCounts, GroupRatios, lowest_ratio
from spark_fair.core.fit import Fit
from spark_fair.core.outlook import Outlook, rounded_down
from spark_fair.core.ratio.cutoff import SHARE_TOLERANCE
from spark_fair.core.ratio.goal import is_degenerate, judge
from spark_fair.core.ratio.search import Ending
from spark_fair.core.settings import Goal
from spark_fair.errors import UnmetGoalError

_ONE_SIDED = 0.99


def judge_sections(
    fit: Fit, labels: tuple[int | None, ...], which: str = "favorable"
) -> dict[Section, GroupRatios]:
    return judge_counts(fit.decisions.counts, fit.goal, labels, which)


def judge_counts(
    counts: DecisionCounts, goal: Goal, labels: tuple[int | None, ...], which: str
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


class Diagnostics:
    def __init__(self, fit: Fit, feature_names: Sequence[str] | None = None) -> None:
        self._fit, self._goal, self._names = fit, fit.goal, feature_names
        self._counts = fit.decisions.counts
        self._rates = self._counts.rates(fit.goal.compared_labels)
        self._share = self._counts.share()
        self._quality = self._counts.quality(fit.goal.favorable_label)
        self._is_bounded = bool(np.isfinite(fit.covariance_limits).any())
        self._judged = judge_sections(fit, fit.goal.compared_labels)
        self.ratio = lowest_ratio(self._judged.values())
        self._is_for_population = fit.ratio_scope == "population"
        self.outlook = Outlook(fit, self._judged)
        self._collapse = self._find_collapse()
        self.degenerate = self._collapse is not None
        self.failure = self._find_failure()
        is_undefined = fit.goal.min_impact_ratio is not None and self.ratio is None
        self.goal_met = self.failure is None and not self.degenerate and not is_undefined

    def goal_sentence(self) -> str:
        goal, attributes = self._goal, self._fit.moments.counts.attributes
        categorical = ", ".join(a.name for a in attributes if a.is_categorical)
        everything = ", ".join(a.name for a in attributes)
        parts = []
        if goal.min_impact_ratio is not None:
            parts.append(f"impact ratio of at least {goal.min_impact_ratio:g} by {categorical}")
            if goal.ratio_confidence:
                parts[-1] += f", with {100 * goal.ratio_confidence:g}% confidence"
            elif self._is_for_population:
                parts[-1] += ", on new people too"
        if isinstance(goal.covariance_bound, Mapping):
            parts += [f"covariance with {name} of at most {c:g}" for name, c in goal.covariance_bound.items()]
        elif goal.covariance_factor is not None:
            parts.append(
                f"covariance with {everything} of at most {goal.covariance_factor:g} × the unconstrained"
            )
        elif goal.max_loss_increase is not None:
            budget = f"{100 * goal.max_loss_increase:g}% more loss (factor {self._fit.covariance_factor:.3g})"
            parts.append(f"the smallest covariance with {everything} within {budget}")
        elif self._is_bounded and goal.covariance_bound is not None:
            parts.append(f"covariance with {everything} of at most {goal.covariance_bound:g}")
        elif self._is_bounded:
            parts.append(
                f"zero covariance with {', '.join(a.name for a in attributes if not a.is_categorical)}"
            )
        if parts and goal.parity != "selection":
            parts.append(
                "among rows with the favorable label" if goal.parity == "opportunity" else "within each label"
            )
        parts = parts or ["none: the fit is unconstrained"]
        if goal.selection_rate is not None:
            parts.append(f"{100 * goal.selection_rate:g}% of rows favored")
        return "; ".join(parts)

    def warnings(self) -> list[str]:
        """Everything but the failure."""
        outcome = [] if self.failure or not self._collapse else [f"The model is degenerate: {self._collapse}"]
        if not self.failure and not self._collapse:
            outcome = list(self._outcome_warnings())
        return [*outcome, *self._group_warnings(), *self._solver_warnings()]

    def _find_collapse(self) -> str | None:
        fit, share = self._fit, self._share
        if fit.is_constant:
            fix = "Set positiveClassWeight to balance the labels, or use FairLogisticRegression"
            if fit.learner.loss == "logistic":
                fix = "Add features that tell the labels apart"
            fix += ", or loosen the bound" if self._is_bounded else ""
            return f"its optimum is constant, with one score for every row. {fix}.{self._held_features()}"
        wanted = self._goal.selection_rate
        if wanted is not None and is_degenerate(share, wanted):
            return (
                f"tied scores let it favor {share:.1%} of rows, not {wanted:.1%}. Add features that break "
                "the ties."
            )
        fix = f"Set selectionRate or positiveClassWeight, or loosen the goal.{self._held_features()}"
        unconstrained = self._counts.share("favorable_before")
        without_ratio = share if fit.share_without_ratio is None else fit.share_without_ratio
        for after, before in ((without_ratio, unconstrained), (share, without_ratio)):
            if is_degenerate(after, before):
                return f"it favors {after:.1%} of rows, against {before:.1%} without the goal. {fix}"
        if share == 0:
            return f"it favors no one, so no ratio is defined. {fix}"
        return None

    def _find_failure(self) -> UnmetGoalError | None:
        goal, ratio = self._goal, self._fit.ratio
        if self._fit.bounds_contradict_goal:
            return self._contradiction()
        if goal.min_impact_ratio is None:
            if goal.selection_rate is None or not self._collapse:
                return None
            return UnmetGoalError(
                f"selectionRate={goal.selection_rate:g} is not met. The model is degenerate: {self._collapse}"
            )
        opening = f"No model was found that meets minImpactRatio={goal.min_impact_ratio:g}"
        if self._collapse:
            return UnmetGoalError(f"{opening}. The nearest is degenerate: {self._collapse}", self.ratio)
        holds = ratio.holds(self._rates)
        if holds and self.outlook.holds and not self._misses_share():
            return None
        rates, needs = self.outlook.compared_rates if holds else self._rates, self._needs()
        subgroups = list(needs) if holds and needs else ratio.in_the_way(rates)
        blocking = "; ".join(
            f"{self._subgroup_name(subgroup)}, favored at {self._rates[subgroup]:.1%} of "
            f"{ratio.sizes.rows[subgroup]:,.0f} rows"
            + (f" and {rates[subgroup]:.1%} of new people" if holds and self._is_for_population else "")
            for subgroup in subgroups[:5]
        )
        fixes = ["Lower the goal", "merge small groups or raise minGroupSize", "add features"]
        fixes += ["set selectionRate"] * (goal.selection_rate is None)
        if goal.ratio_confidence:
            opening += f" with ratioConfidence={goal.ratio_confidence:g}"
            fixes += ["add rows", "lower the confidence"]
        elif self._is_for_population:
            opening += " with ratioScope='population'"
            fixes += ["add rows", "set ratioScope='training'"]
        share = f", with {self._share:.1%} of rows favored" * self._misses_share()
        return UnmetGoalError(
            f"{opening}. The best ratio reached is {rounded_down(self.ratio)}{self.outlook.reached()}"
            f"{share}. In the way: {blocking}. {self._rows_needed()}{', '.join(fixes)}, or set "
            f"onUnmetGoal='warn' to inspect the nearest model.{self._held_features()}",
            self.ratio,
            self._groups(subgroups),
        )

    def _misses_share(self) -> bool:
        """Whether the search met the ratio only by missing `selection_rate` by more than ties explain."""
        wanted, before = self._goal.selection_rate, self._fit.share_without_ratio
        if wanted is None or before is None or self._fit.search_ending is not Ending.UNMET:
            return False
        return abs(self._share - wanted) > max(abs(before - wanted) + 1e-9, SHARE_TOLERANCE)

    def _contradiction(self) -> UnmetGoalError:
        fit = self._fit
        excess = np.abs(fit.covariance_values) - fit.covariance_limits
        worst = int(divide(excess, fit.covariances.deviations).argmax())
        section, group = fit.covariances.places[worst]
        name = section.attribute.name
        return UnmetGoalError(
            f"The bounds on the coefficients contradict the goal: within them, the nearest model has a "
            f"covariance of {abs(fit.covariance_values[worst]):.3g} with '{name}', where the goal allows "
            f"{fit.covariance_limits[worst]:.3g}. Loosen the goal or the bounds.{self._held_features()}",
            self.ratio,
            [] if group is None else [(name, group)],
        )

    def _held_features(self) -> str:
        """A sentence on the features whose bounds may be what stands in the way."""
        fit = self._fit
        owners = np.arange(fit.moments.counts.width)
        for run in fit.learner.runs:
            owners[run.features] = run.start
        held = np.unique(owners[fit.held_features])
        return f" Held by a bound or a direction: {self._feature_names(held)}." if len(held) else ""

    def _feature_names(self, features: Sequence[int] | Array) -> str:
        more = f" and {len(features) - 8:,} more" if len(features) > 8 else ""
        return ", ".join(self._names[i] if self._names else f"feature {i}" for i in features[:8]) + more

    def _groups(self, subgroups: Iterable[int]) -> list[tuple[str, str]]:
        places = (self._fit.ratio.places[subgroup] for subgroup in subgroups)
        return list(dict.fromkeys((section.attribute.name, group) for section, group in places))

    def _needs(self) -> dict[int, int]:
        return self._fit.ratio.rows_needed(self._counts.rates(self._goal.compared_labels, "favorable_before"))

    def _rows_needed(self) -> str:
        ratio = self._fit.ratio
        needs = [
            f"{self._subgroup_name(subgroup)} has {ratio.sizes.rows[subgroup]:,.0f} rows and would need "
            f"about {float(f'{rows:.2g}'):,.0f}"
            for subgroup, rows in self._needs().items()
        ]
        return (
            f"Too small for that confidence at the usual selection rate: {'; '.join(needs)}. "
            if needs
            else ""
        )

    def _outcome_warnings(self) -> Iterator[str]:
        goal, share = self._goal, self._share
        if goal.selection_rate is not None:
            if abs(share - goal.selection_rate) > SHARE_TOLERANCE:
                yield (
                    f"Tied scores keep the share of favored rows at {share:.1%}, not "
                    f"{goal.selection_rate:.1%}."
                )
        elif max(share, 1 - share) > _ONE_SIDED:
            yield (
                f"Over 99% of rows get the {'' if share > 0.5 else 'un'}favorable decision, so the ratio "
                "says little about the scores. If you will accept a set share of rows, set selectionRate "
                "to it."
            )
        if self._hardly_beats_majority():
            accuracy, majority = self._quality["accuracy"], self._majority()
            yield (
                f"The model {'is less accurate than' if accuracy < majority else 'hardly beats'} the "
                f"majority class: its accuracy is {accuracy:.1%}, and one decision for everyone scores "
                f"{majority:.1%}."
            )
        if (
            goal.min_impact_ratio is None
            and self._is_bounded
            and self.ratio is not None
            and self.ratio < FOUR_FIFTHS
        ):
            yield (
                "The covariance bound holds, but the impact ratio of the real decisions is "
                f"{self.ratio:.2f}, under {FOUR_FIFTHS}. Set minImpactRatio to hold the ratio itself."
            )
        if self._rows_needed():
            yield f"{self._rows_needed()}The model makes up for it by favoring more rows."
        yield from self.outlook.warnings()
        if doubtful := [each for each in self._fit.expectation.doubtful if each in self._fit.ratio.held]:
            yield (
                f"For this many features, few rows resemble {self._subgroup_names(doubtful)}, so the ratio "
                "expected on new people may be too high. Check held-out rows with model.evaluate."
            )

    def _majority(self) -> float:
        weights = self._fit.moments.counts.label_weights
        return float(weights.max() / weights.sum())

    def _hardly_beats_majority(self) -> bool:
        """Whether it mends under a twentieth of the majority rule's errors, by the costs it was given."""
        goal, accuracy, majority = self._goal, self._quality["accuracy"], self._majority()
        if accuracy < majority <= self._counts.quality(goal.favorable_label, "favorable_before")["accuracy"]:
            return True
        if goal.selection_rate is None and max(self._share, 1 - self._share) > _ONE_SIDED:
            return False
        if self._fit.learner.positive_class_weight != 1 or goal.cut != 0 or goal.selection_rate is not None:
            return self._quality["true_positive_rate"] - self._quality["false_positive_rate"] < 0.05
        return accuracy - majority < 0.05 * (1 - majority)

    def _group_warnings(self) -> Iterator[str]:
        goal, judged = self._goal, self._judged
        empty = [
            i for s, ratios in judged.items() for i in compress(s.members, ~ratios.has_rate & ~ratios.exempt)
        ]
        small = [i for s, ratios in judged.items() for i in compress(s.members, ratios.exempt)]
        if empty:
            yield f"The goal is undefined, for want of any row, for {self._subgroup_names(empty)}."
        if small and any(not ratios.is_exempt for ratios in judged.values()):
            yield (
                f"Under minGroupSize={goal.min_group_size:g}, and exempt, so not held to the ratio: "
                f"{self._subgroup_names(small)}."
            )
        for section, ratios in judged.items():
            name = f"'{section.attribute.name}'{_among(section)}"
            if goal.min_impact_ratio is not None and ratios.is_exempt:
                yield f"The ratio is not held for {name}, which lacks two groups large enough to compare."
            yield from (f"In {name}, {caution}" for caution in ratios.cautions())
        if isinstance(goal.covariance_bound, Mapping):
            for attribute in self._fit.moments.counts.attributes:
                is_held = attribute.is_categorical and goal.min_impact_ratio is not None
                if attribute.name not in goal.covariance_bound and not is_held:
                    yield f"covarianceBound leaves out '{attribute.name}', which is therefore unconstrained."

    def _solver_warnings(self) -> Iterator[str]:
        fit = self._fit
        if fit.search_ending is Ending.STEP_LIMIT:
            yield (
                "The search for the ratio was still improving at its limit of steps, so a slightly better "
                "model may exist. A larger regParam or warmStartRows helps it to converge."
            )
        elif not fit.converged and fit.search_ending is not Ending.UNMET:
            yield (
                f"The fit has not converged to tol={fit.learner.tol:g} within "
                f"maxIter={fit.learner.max_iter}. Its bounds hold, but its loss may be higher than it needs "
                "to be. Raise maxIter, tol or regParam."
            )
        if fit.learner.reg_param > 0:
            return
        one_sided = fit.moments.counts.one_sided_features
        if one_sided or fit.decisions.drifting_rows or fit.objective < 1e-4:
            names = self._feature_names(one_sided)
            yield (
                f"The features separate the labels of some rows{f' ({names})' * bool(names)}, so without a "
                "penalty the optimum is not attained, or not unique. The coefficients are finite but some "
                "are arbitrary. Use a regParam above 0 (FairLinearSVC, for the hinge)."
            )
        if self._goal.needs_unconstrained_fit:
            yield (
                "Without a penalty the unconstrained fit may not be unique, nor then the covariances that "
                "covarianceFactor and maxLossIncrease start from. Use a regParam above 0, or covarianceBound."
            )

    def _subgroup_name(self, subgroup: int) -> str:
        section, group = self._fit.ratio.places[subgroup]
        return f"{section.attribute.name} '{group}'{_among(section)}"

    def _subgroup_names(self, subgroups: list[int]) -> str:
        more = f" and {len(subgroups) - 8} more" if len(subgroups) > 8 else ""
        return ", ".join(self._subgroup_name(subgroup) for subgroup in subgroups[:8]) + more


def _among(section: Section) -> str:
    return "" if section.label is None else f" with label {section.label}"
