"""Whether a new model may go into service unattended. Works on an audit's tables, with no Spark session."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import pandas as pd

from spark_fair.audit.findings import group_table
from spark_fair.evaluation import is_larger_better
from spark_fair.report import formats

Verdict = Literal["pass", "inconclusive", "fail"]

_GRAVEST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")
_AIM_ABOVE_GATE = Fraction(5, 100)
_HIGHEST_AIM = 0.99  # counted rates are hardly ever exactly equal


@dataclass(frozen=True)
class Check:
    """One question that the gate asks. `value` is None where it is undefined."""

    name: str
    verdict: Verdict
    value: float | None
    detail: str


def default_goal(gate_ratio: float) -> float:
    """A model trained to exactly the gate's ratio would miss it every other night."""
    return max(gate_ratio, min(float(Fraction(str(gate_ratio)) + _AIM_ABOVE_GATE), _HIGHEST_AIM))


def verdict_of(checks: Iterable[Check]) -> Verdict:
    return min((check.verdict for check in checks), key=_GRAVEST_FIRST.index)


def check_ratio(
    name: str,
    groups: pd.DataFrame,
    held_in_training: Collection[str],
    required: float,
    reference_is_named: bool = False,
) -> Check:
    """Judge one attribute's rows of an audit whose threshold was `required`.

    A group counts if it was large enough in training or is in the held-out rows. Going by the held-out rows
    alone would let a model pass because the group that it harms is scarce among them.
    """
    present = groups[groups["count"] > 0]
    if absent := sorted(set(held_in_training) - set(present.group)):
        return Check(name, "fail", None, f"Undefined: the held-out rows have no one in '{absent[0]}'.")
    is_held = present.group.isin(list(held_in_training)) | ~present.small.astype(bool)
    held, exempt = present[is_held], present[~is_held]
    if len(held) < 2:
        return Check(name, "fail", None, "Undefined: fewer than two groups reach --min-group-size.")
    if not reference_is_named and held.rate.max() > held.rate[held.reference.astype(bool)].max():
        # The audit never divides by a small group, but one that is held can be the most favored.
        size = held.effective_count
        held = group_table(
            name,
            held.group,
            held["count"],
            held.selected,
            weights=size,
            selected_weights=size * held.rate.fillna(0),
            squared_weights=size,
            min_impact_ratio=required,
            min_group_size=0,
        )
    if (undefined := held[held.finding == "undefined"]).size:
        return Check(
            name, "fail", None, f"Undefined for '{undefined.group.iloc[0]}': {undefined.reason.iloc[0]}."
        )
    verdict: Verdict = "pass"
    judged, standing = held, f"meets {required:g}"
    if (adverse := held[held.finding == "adverse"]).size:
        verdict, judged, standing = "fail", adverse, f"is under {required:g}, and the gap is significant"
    elif (doubtful := held[held.finding == "inconclusive"]).size:
        verdict, judged, standing = (
            "inconclusive",
            doubtful,
            f"is under {required:g}, but the gap may be chance",
        )
    worst = judged.loc[judged.impact_ratio.idxmin()]
    detail = f"The ratio of '{worst.group}', {formats.ratio(worst.impact_ratio, required)}, {standing}."
    if len(exempt):
        detail += f" Too small to be held to it: {', '.join(exempt.group)}."
    return Check(name, verdict, min(float(held.impact_ratio.min()), 1.0), detail)


def check_model(selection_rate: float, is_degenerate: bool, goal_met: bool) -> Check:
    """Giving everyone the same decision meets any ratio."""
    fault = None
    if selection_rate in (0, 1):
        fault = "Degenerate: every held-out row gets the same decision. See --selection-rate."
    elif is_degenerate:
        fault = "Degenerate: the goal has all but removed one of the two decisions."
    elif not goal_met:
        fault = "The fairness goal was not met on the training rows."
    detail = fault or f"{formats.percent(selection_rate)} of the held-out rows get the favorable decision."
    return Check("decisions", "fail" if fault else "pass", selection_rate, detail)


def check_quality(
    metric: str, value: float | None, baseline: str | None, baseline_value: float | None, max_drop: float
) -> Check:
    """Compare with `baseline`, the version in service, on the same rows."""
    if value is None:
        return Check(
            metric, "fail", None, "Undefined on the held-out rows, which may lack one of the labels."
        )
    if baseline is None:
        return Check(metric, "pass", value, f"{value:.4f}. No model is in service to compare with.")
    if baseline_value is None:
        detail = f"{value:.4f}, but it is undefined for {baseline}, the model in service, on the same rows."
        return Check(metric, "fail", value, detail)
    drop = baseline_value - value if is_larger_better(metric) else value - baseline_value
    has_fallen = round(drop, 12) > max_drop
    detail = f"{value:.4f}, against {baseline_value:.4f} for {baseline}, the model in service"
    detail += f": worse by more than {max_drop:g}." if has_fallen else f"; a fall of {max_drop:g} is allowed."
    return Check(metric, "fail" if has_fallen else "pass", value, detail)
