"""Whether a model has collapsed or missed its goal, and what stood in the way."""

import numpy as np

from spark_fair.core.data.subgroups import divide
from spark_fair.core.diagnostics.evidence import Evidence
from spark_fair.core.diagnostics.outlook import rounded_down
from spark_fair.core.ratio.cutoff import SHARE_TOLERANCE
from spark_fair.core.ratio.goal import is_degenerate
from spark_fair.core.ratio.search import Ending
from spark_fair.errors import UnmetGoalError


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
    if holds and evidence.outlook.holds:
        if not _misses_share(evidence):
            return None
        return UnmetGoalError(
            f"{opening} at selectionRate={goal.selection_rate:g}. The nearest meets the ratio, but its "
            f"scores tie, so it favors {evidence.share:.1%} of rows. Ask for that share, or add features.",
            evidence.ratio,
        )
    expected, needs = evidence.outlook.compared_rates, evidence.needs()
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
        f"{opening}. The best ratio reached is {rounded_down(evidence.ratio)}{evidence.outlook.reached()}"
        f"{share}. In the way: {blocking}. {evidence.rows_needed()}{', '.join(fixes)}, or set "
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
