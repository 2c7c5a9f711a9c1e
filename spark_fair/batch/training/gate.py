"""Whether a new model may go into service unattended. Works on counts, with no Spark session."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np

from spark_fair.core.fairness.ratios import GroupRatios, lowest_ratio, verdict
from spark_fair.evaluation import is_larger_better
from spark_fair.report import formats

Verdict = Literal["pass", "inconclusive", "fail"]

_GRAVEST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")
_AMONG = {None: "", 1: ", among favorable labels", 0: ", among unfavorable labels"}
_STANDINGS: dict[str, tuple[Verdict, str]] = {
    "none": ("pass", "meets {:g}"),
    "inconclusive": ("inconclusive", "is under {:g}, but the gap may be chance"),
    "adverse": ("fail", "is under {:g}, and the gap is significant"),
}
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


def check_ratios(compared: Mapping[tuple[str, int | None], GroupRatios]) -> list[Check]:
    """A check for each attribute and label, as `Audit.compared` gives them."""
    is_any_held = not all(ratios.is_exempt for ratios in compared.values())
    return [
        _check_ratio(f"ratio by {attribute}{_AMONG[label]}", ratios, is_any_held)
        for (attribute, label), ratios in compared.items()
    ]


def _check_ratio(name: str, ratios: GroupRatios, is_any_held: bool) -> Check:
    exempt = ", ".join(ratios.names(ratios.exempt))
    note = f" Too small to be held to it, and exempt: {exempt}." if exempt else ""
    if ratios.is_exempt or not ratios.deciding.any():
        is_waived = is_any_held and ratios.is_exempt
        detail = (
            f"{'Not judged' if is_waived else 'Undefined'}: fewer than two groups reach --min-group-size."
        )
        return Check(name, "pass" if is_waived else "fail", None, detail + note)
    figure = lowest_ratio([ratios])
    if figure is None:
        undefined = np.flatnonzero(ratios.deciding & np.isnan(ratios.ratios))
        group = int(undefined[ratios.has_rate[undefined].argmin()])
        return Check(
            name, "fail", None, f"Undefined for '{ratios.counts.names[group]}': {ratios.reason(group)}."
        )
    finding = verdict([ratios])
    worst = int(np.where(ratios.deciding & (ratios.findings == finding), ratios.ratios, np.inf).argmin())
    (outcome, standing), required = _STANDINGS[finding], ratios.min_ratio
    detail = f"The ratio of '{ratios.counts.names[worst]}', {formats.ratio(ratios.ratios[worst], required)}"
    return Check(name, outcome, figure, f"{detail}, {standing.format(required)}.{note}")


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
    written = formats.percent if metric in ("accuracy", "precision") else formats.decimal
    if baseline is None:
        return Check(metric, "pass", value, f"{written(value)}. No model is in service to compare with.")
    if baseline_value is None:
        detail = f"{written(value)}, but undefined for {baseline}, the model in service, on the same rows."
        return Check(metric, "fail", value, detail)
    drop = baseline_value - value if is_larger_better(metric) else value - baseline_value
    has_fallen = round(drop, 12) > max_drop
    detail = f"{written(value)}, against {written(baseline_value)} for {baseline}, the model in service"
    detail += f": worse by more than {max_drop:g}." if has_fallen else f"; a fall of {max_drop:g} is allowed."
    return Check(metric, "fail" if has_fallen else "pass", value, detail)


def check_changes(changed: float | None, baseline: str | None, max_change: float) -> Check:
    """`changed` is the share of the held-out decisions that differ from those of `baseline`."""
    name = "changed decisions"
    if baseline is None:
        return Check(name, "pass", None, "No model is in service to compare with.")
    if changed is None:
        return Check(name, "fail", None, f"Undefined: {baseline}, the model in service, cannot be measured.")
    is_over = round(changed, 12) > max_change
    detail = f"{formats.percent(changed)} differ from those of {baseline}, the model in service"
    detail += (
        f": more than the {100 * max_change:g}% allowed." if is_over else f"; {100 * max_change:g}% may."
    )
    return Check(name, "fail" if is_over else "pass", changed, detail)
