"""Whether a new model may go into service unattended. Works on counts, with no Spark session."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from spark_fair.audit.settings import Comparison, comparison_name
from spark_fair.batch.names import name_key
from spark_fair.core.binning.bins import value_key
from spark_fair.core.fairness import gate as statistics
from spark_fair.core.fairness.gate import Expected, RatioDecision, Verdict
from spark_fair.core.fairness.ratios import GroupRatios, lowest_ratio
from spark_fair.report import formats

JudgedGroup = tuple[str, str, int | None]
"""An attribute, a group and such a label."""

_GRAVEST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")


@dataclass(frozen=True)
class Check:
    """One question that the gate asks. `value` is None where it is undefined."""

    name: str
    verdict: Verdict
    value: float | None
    detail: str


def verdict_of(checks: Iterable[Check]) -> Verdict:
    return min((check.verdict for check in checks), key=_GRAVEST_FIRST.index)


def ratio_name(attribute: str, label: int | None) -> str:
    return f"ratio by {comparison_name(attribute, label)}"


@dataclass(frozen=True)
class RatioEvidence:
    """`held_out` is as `Audit.compared` gives it. `goal` is the ratio that the model was fitted to."""

    held_out: Mapping[Comparison, GroupRatios]
    expected: Mapping[Comparison, Mapping[str, Expected]]
    goal: float | None = None

    def checks(self) -> list[Check]:
        return [self._check(comparison) for comparison in self.held_out]

    def estimates(self) -> Iterator[dict[str, Any]]:
        """Each group's ratio as the gate takes it, with its interval."""
        for (attribute, label), held_out in self.held_out.items():
            known = self._known((attribute, label))
            for place, group in enumerate(known.counts.names):
                yield {
                    "attribute": attribute,
                    "label": label,
                    "group": group,
                    "rows": known.counts.rows[place],
                    "judged": bool(known.held[place]) and not known.is_exempt,
                    "reference": place == known.reference,
                    "ratio": known.ratios[place],
                    "low": known.tests[0, place],
                    "high": known.tests[1, place],
                    "held_out_ratio": held_out.ratios[place],
                }

    def _known(self, comparison: Comparison) -> GroupRatios:
        return statistics.pooled(self.held_out[comparison], self.expected.get(comparison, {}))

    def _check(self, comparison: Comparison) -> Check:
        name, held_out, known = ratio_name(*comparison), self.held_out[comparison], self._known(comparison)
        names, required = known.counts.names, known.min_ratio
        exempt = formats.listed(
            f"{names[i]} ({formats.ratio(known.ratios[i], required)})"
            for i in np.flatnonzero(held_out.exempt).tolist()
        )
        note = f" Under --min-group-size, so not judged: {exempt}." if exempt else ""
        if held_out.is_exempt or not held_out.deciding.any():
            is_waived = held_out.is_exempt and not all(each.is_exempt for each in self.held_out.values())
            detail = (
                f"{'Not judged' if is_waived else 'Undefined'}: fewer than two groups reach --min-group-size."
            )
            return Check(name, "pass" if is_waived else "fail", None, detail + note)
        if lowest_ratio([held_out]) is None:
            undefined = np.flatnonzero(held_out.deciding & np.isnan(held_out.ratios))
            group = int(undefined[held_out.has_rate[undefined].argmin()])
            detail = f"Undefined for '{names[group]}' on the held-out rows: {held_out.reason(group)}."
            return Check(name, "fail", None, detail)
        comparisons = statistics.count_comparisons(list(self.held_out.values()))
        found = statistics.decide(held_out, known, self.goal or required, comparisons)
        return Check(name, found.verdict, found.ratio, _explained(found, known) + note)


def _explained(found: RatioDecision, known: GroupRatios) -> str:
    names, required = known.counts.names, known.min_ratio
    ratio = f"The ratio of '{names[found.group]}' to '{names[found.divisor]}' is "
    figure = formats.ratio(found.ratio, required)
    ratio += f"{figure} on the held-out rows" if found.by_held_out_alone else f"estimated at {figure}"
    if found.rows_needed:
        group, rows = found.rows_needed
        return (
            f"{ratio}, but there are too few rows to rule out {required - statistics.MARGIN:.3g}. "
            f"'{names[group]}' has {known.counts.rows[group]:,.0f} in all, and it would take about "
            f"{float(f'{rows:.2g}'):,.0f}. Add rows, merge groups or raise --min-group-size."
        )
    if found.verdict == "fail":
        return f"{ratio}: under {required:g}, and too low to be chance."
    if found.ratio < required:
        return f"{ratio}: under {required:g}, but within chance of the goal, and too high to be far under."
    return f"{ratio}, which meets {required:g}."


def check_model(selection_rate: float, is_degenerate: bool, goal_met: bool) -> Check:
    """Giving everyone the same decision meets any ratio."""
    failure = None
    if selection_rate in (0, 1):
        failure = "Degenerate: every held-out row gets the same decision. See --selection-rate."
    elif is_degenerate:
        failure = "Degenerate: the goal has all but removed one of the two decisions."
    elif not goal_met:
        failure = "The fit did not meet its goal."
    detail = failure or f"{formats.percent(selection_rate)} of the held-out rows get the favorable decision."
    return Check("decisions", "fail" if failure else "pass", selection_rate, detail)


def check_skill(auc: float | None, favorable: float, unfavorable: float) -> Check:
    """So does deciding at random. The counts are of the held-out rows of each label."""
    name = "better than chance"
    if auc is None:
        return Check(name, "fail", None, "Undefined: the held-out rows lack one of the labels.")
    lucky = statistics.auc_by_chance(favorable, unfavorable)
    detail = f"The AUC is {formats.decimal(auc)}, and chance can give {formats.decimal(min(lucky, 1))}."
    advice = "" if auc > lucky else " Check the label and the features, or hold out more rows."
    return Check(name, "fail" if advice else "pass", auc, detail + advice)


def check_leakage(leaks: Mapping[str, str]) -> Check:
    """`leaks` has what each such feature reveals."""
    found = " ".join(f"'{name}' all but reveals {what}." for name, what in leaks.items())
    if found:
        return Check("leakage", "fail", len(leaks), f"{found} Give --exclude, or --keep if it may be used.")
    return Check(
        "leakage", "pass", 0, "No feature reveals the label or an attribute, unless --keep names it."
    )


def check_groups(judged: Iterable[JudgedGroup], before: Iterable[JudgedGroup], baseline: str) -> Check:
    """A group that has left the training rows has not left the applicants."""
    present = {(name_key(attribute), value_key(group)) for attribute, group, _ in judged}
    lost = dict.fromkeys(
        f"{attribute} '{group}'"
        for attribute, group, _ in before
        if (name_key(attribute), value_key(group)) not in present
    )
    if not lost:
        return Check("groups", "pass", 0, f"Every group that {baseline} was judged on is judged again.")
    detail = (
        f"Missing, too small or no longer named: {formats.listed(lost)}, on which {baseline} was judged. "
        "Check the input and its filters."
    )
    return Check("groups", "fail", len(lost), detail)


def check_quality(
    metric: str, value: float | None, baseline: str | None, baseline_value: float | None, max_drop: float
) -> Check:
    """Compare with `baseline`, which describes another version, on the same rows."""
    if value is None:
        return Check(
            metric, "fail", None, "Undefined on the held-out rows, which may lack one of the labels."
        )
    written = formats.percent if metric in ("accuracy", "precision") else formats.decimal
    if baseline is None:
        return Check(metric, "pass", value, f"{written(value)}. No model is in service to compare with.")
    if baseline_value is None:
        return Check(metric, "fail", value, f"{written(value)}, but it cannot be measured for {baseline}.")
    drop = baseline_value - value if metric != "logLoss" else value - baseline_value
    has_fallen = round(drop, 12) > max_drop
    detail = f"{written(value)}, against {written(baseline_value)} for {baseline}"
    detail += f": worse by more than {max_drop:g}." if has_fallen else f"; a fall of {max_drop:g} is allowed."
    return Check(metric, "fail" if has_fallen else "pass", value, detail)


def check_changes(noun: str, changed: float | None, baseline: str, max_change: float) -> Check:
    """`changed` is the share of the held-out decisions or prices that differ from those of `baseline`."""
    name = f"changed {noun}"
    if changed is None:
        return Check(name, "fail", None, f"Undefined: those of {baseline} cannot be measured.")
    is_over = round(changed, 12) > max_change
    detail = f"{formats.percent(changed)} differ from those of {baseline}"
    detail += (
        f": more than the {100 * max_change:g}% allowed." if is_over else f"; {100 * max_change:g}% may."
    )
    return Check(name, "fail" if is_over else "pass", changed, detail)
