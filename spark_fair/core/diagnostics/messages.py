"""What a fit's user is told: warnings about a usable model, and why a goal was missed."""

from collections.abc import Iterator, Mapping
from itertools import compress

import numpy as np

from spark_fair.core.data.subgroups import divide
from spark_fair.core.diagnostics.evidence import Evidence, among, rounded_down
from spark_fair.core.fairness.ratios import FOUR_FIFTHS
from spark_fair.core.ratio.goal import is_degenerate
from spark_fair.core.ratio.rates import SHARE_TOLERANCE
from spark_fair.core.ratio.search import Ending
from spark_fair.errors import UnmetGoalError

_ONE_SIDED = 0.99


def outcome_warnings(evidence: Evidence) -> Iterator[str]:
    goal, share = evidence.goal, evidence.share
    if goal.selection_rate is not None:
        if abs(share - goal.selection_rate) > SHARE_TOLERANCE:
            yield (
                f"Tied scores keep the share of favored rows at {share:.1%}, not {goal.selection_rate:.1%}."
            )
    elif max(share, 1 - share) > _ONE_SIDED:
        yield (
            f"Over 99% of rows get the {'' if share > 0.5 else 'un'}favorable decision, so the ratio "
            "says little about the scores. If you will accept a set share of rows, set selectionRate "
            "to it."
        )
    if _hardly_beats_majority(evidence):
        accuracy, majority = evidence.quality["accuracy"], _majority(evidence)
        yield (
            f"The model {'is less accurate than' if accuracy < majority else 'hardly beats'} the "
            f"majority class: its accuracy is {accuracy:.1%}, and one decision for everyone scores "
            f"{majority:.1%}."
        )
    if (
        goal.min_impact_ratio is None
        and evidence.is_bounded
        and evidence.ratio is not None
        and evidence.ratio < FOUR_FIFTHS
    ):
        yield (
            "The covariance bound holds, but the impact ratio of the real decisions is "
            f"{evidence.ratio:.2f}, under {FOUR_FIFTHS}. Set minImpactRatio to hold the ratio itself."
        )
    if evidence.rows_needed():
        yield f"{evidence.rows_needed()}The model makes up for it by favoring more rows."
    yield from evidence.out_of_sample.warnings()
    if doubtful := [each for each in evidence.fit.expectation.doubtful if each in evidence.fit.ratio.held]:
        yield (
            f"For this many features, few rows resemble {evidence.subgroup_names(doubtful)}, so the ratio "
            "expected on new people may be too high. Check held-out rows with model.evaluate."
        )


def _majority(evidence: Evidence) -> float:
    weights = evidence.fit.moments.counts.label_weights
    return float(weights.max() / weights.sum())


def _hardly_beats_majority(evidence: Evidence) -> bool:
    """Whether it mends under a twentieth of the majority rule's errors, by the costs it was given."""
    goal, accuracy, majority = evidence.goal, evidence.quality["accuracy"], _majority(evidence)
    if accuracy < majority <= evidence.counts.quality(goal.favorable_label, "favorable_before")["accuracy"]:
        return True
    if goal.selection_rate is None and max(evidence.share, 1 - evidence.share) > _ONE_SIDED:
        return False
    if evidence.fit.learner.positive_class_weight != 1 or goal.cut != 0 or goal.selection_rate is not None:
        return evidence.quality["true_positive_rate"] - evidence.quality["false_positive_rate"] < 0.05
    return accuracy - majority < 0.05 * (1 - majority)


def group_warnings(evidence: Evidence) -> Iterator[str]:
    goal, judged = evidence.goal, evidence.judged
    empty = [
        i for s, ratios in judged.items() for i in compress(s.members, ~ratios.has_rate & ~ratios.exempt)
    ]
    small = [i for s, ratios in judged.items() for i in compress(s.members, ratios.exempt)]
    if empty:
        yield f"The goal is undefined, for want of any row, for {evidence.subgroup_names(empty)}."
    if small and any(not ratios.is_exempt for ratios in judged.values()):
        yield (
            f"Under minGroupSize={goal.min_group_size:g}, and exempt, so not held to the ratio: "
            f"{evidence.subgroup_names(small)}."
        )
    for section, ratios in judged.items():
        name = f"'{section.attribute.name}'{among(section)}"
        if goal.min_impact_ratio is not None and ratios.is_exempt:
            yield f"The ratio is not held for {name}, which lacks two groups large enough to compare."
        yield from (f"In {name}, {warning}" for warning in ratios.warnings())
    if isinstance(goal.covariance_bound, Mapping):
        for attribute in evidence.fit.moments.counts.attributes:
            is_held = attribute.is_categorical and goal.min_impact_ratio is not None
            if attribute.name not in goal.covariance_bound and not is_held:
                yield f"covarianceBound leaves out '{attribute.name}', which is therefore unconstrained."


def solver_warnings(evidence: Evidence) -> Iterator[str]:
    fit = evidence.fit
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
        names = evidence.feature_names(one_sided)
        yield (
            f"The features separate the labels of some rows{f' ({names})' * bool(names)}, so without a "
            "penalty the optimum is not attained, or not unique. The coefficients are finite but some "
            "are arbitrary. Use a regParam above 0 (FairLinearSVC, for the hinge)."
        )
    if evidence.goal.needs_unconstrained_fit:
        yield (
            "Without a penalty the unconstrained fit may not be unique, nor then the covariances that "
            "covarianceFactor and maxLossIncrease start from. Use a regParam above 0, or covarianceBound."
        )


def find_collapse(evidence: Evidence) -> str | None:
    fit, share = evidence.fit, evidence.share
    if fit.is_constant:
        fix = "Set positiveClassWeight to balance the labels, or use FairLogisticRegression"
        if fit.learner.loss == "logistic":
            fix = "Add features that tell the labels apart"
        fix += ", or loosen the bound" if evidence.is_bounded else ""
        return f"its optimum is constant, with one score for every row. {fix}.{evidence.held_features()}"
    wanted = evidence.goal.selection_rate
    if wanted is not None and is_degenerate(share, wanted):
        return (
            f"tied scores let it favor {share:.1%} of rows, not {wanted:.1%}. Add features that break "
            "the ties."
        )
    fix = "Set selectionRate or positiveClassWeight, or loosen" if wanted is None else "Loosen"
    fix += f" the goal.{evidence.held_features()}"
    unconstrained = evidence.counts.share("favorable_before")
    without_ratio = share if fit.share_without_ratio is None else fit.share_without_ratio
    for after, before in ((without_ratio, unconstrained), (share, without_ratio)):
        if is_degenerate(after, before):
            return f"it favors {after:.1%} of rows, against {before:.1%} without the goal. {fix}"
    if share == 0:
        return f"it favors no one, so no ratio is defined. {fix}"
    return None


def find_failure(evidence: Evidence, collapse: str | None) -> UnmetGoalError | None:
    goal, ratio = evidence.goal, evidence.fit.ratio
    if evidence.fit.bounds_contradict_goal:
        return _contradiction(evidence)
    if goal.min_impact_ratio is None:
        if goal.selection_rate is None or not collapse:
            return None
        return UnmetGoalError(
            f"selectionRate={goal.selection_rate:g} is not met. The model is degenerate: {collapse}"
        )
    opening = f"No model was found that meets minImpactRatio={goal.min_impact_ratio:g}"
    if collapse:
        return UnmetGoalError(f"{opening}. The nearest is degenerate: {collapse}", evidence.ratio)
    holds = ratio.holds(evidence.rates)
    if holds and evidence.out_of_sample.holds:
        if not _misses_share(evidence):
            return None
        return UnmetGoalError(
            f"{opening} at selectionRate={goal.selection_rate:g}. The nearest meets the ratio, but its "
            f"scores tie, so it favors {evidence.share:.1%} of rows. Ask for that share, or add features.",
            evidence.ratio,
        )
    expected, needs = evidence.out_of_sample.compared_rates, evidence.needs()
    blames_expected = goal.is_for_population and (
        holds or ratio.slack(expected).min() < ratio.slack(evidence.rates).min()
    )
    rates = expected if blames_expected else evidence.rates
    subgroups = list(needs) if holds and needs else ratio.in_the_way(rates)
    blocking = "; ".join(
        f"{evidence.subgroup_name(subgroup)}, favored at {evidence.rates[subgroup]:.1%} of "
        f"{ratio.sizes.rows[subgroup]:,.0f} rows"
        + (f" and {rates[subgroup]:.1%} of new people" if blames_expected else "")
        for subgroup in subgroups[:5]
    )
    fixes = ["Lower the goal", "merge small groups or raise minGroupSize", "add features"]
    fixes += ["set selectionRate"] * (goal.selection_rate is None)
    if goal.ratio_confidence:
        opening += f" with ratioConfidence={goal.ratio_confidence:g}"
        fixes += ["add rows", "lower the confidence"]
    elif goal.is_for_population:
        opening += " on new people"
        fixes += ["add rows"]
    share = f", and tied scores miss selectionRate: {evidence.share:.1%} are favored" * _misses_share(
        evidence
    )
    return UnmetGoalError(
        f"{opening}. The best ratio reached is {rounded_down(evidence.ratio)}"
        f"{evidence.out_of_sample.reached()}{share}. In the way: {blocking}. "
        f"{evidence.rows_needed()}{', '.join(fixes)}, or set "
        f"onUnmetGoal='warn' to inspect the nearest model.{evidence.held_features()}",
        evidence.ratio,
        evidence.groups(subgroups),
    )


def _misses_share(evidence: Evidence) -> bool:
    """Whether the search met the ratio only by missing `selection_rate` by more than ties explain."""
    wanted, before = evidence.goal.selection_rate, evidence.fit.share_without_ratio
    if wanted is None or before is None or evidence.fit.search_ending is not Ending.UNMET:
        return False
    return abs(evidence.share - wanted) > max(abs(before - wanted) + 1e-9, SHARE_TOLERANCE)


def _contradiction(evidence: Evidence) -> UnmetGoalError:
    fit = evidence.fit
    excess = np.abs(fit.covariance_values) - fit.covariance_limits
    worst = int(divide(excess, fit.covariances.deviations).argmax())
    section, group = fit.covariances.places[worst]
    name = section.attribute.name
    return UnmetGoalError(
        f"The bounds on the coefficients contradict the goal: within them, the nearest model has a "
        f"covariance of {abs(fit.covariance_values[worst]):.3g} with '{name}', where the goal allows "
        f"{fit.covariance_limits[worst]:.3g}. Loosen the goal or the bounds.{evidence.held_features()}",
        evidence.ratio,
        [] if group is None else [(name, group)],
    )
