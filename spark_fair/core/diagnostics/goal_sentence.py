"""The goal in force, in words."""

from collections.abc import Mapping

from spark_fair.core.diagnostics.evidence import Evidence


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
