"""A candidate's prices on the held-out rows, and the gate's checks of them."""

from collections.abc import Iterator
from typing import Any

from spark_fair.audit import AmountAudit
from spark_fair.audit.report import Report
from spark_fair.audit.sums import AttributeSums
from spark_fair.batch.dataset.splits import Dataset
from spark_fair.batch.prices.figures import OTHER_PRICE, lowest_ratio, priced
from spark_fair.batch.prices.report import price_report
from spark_fair.batch.settings.jobs import TrainSettings
from spark_fair.batch.store.scorer import Scorer
from spark_fair.batch.training import gate
from spark_fair.batch.training.examination import Examination, InService
from spark_fair.batch.training.gate import Check
from spark_fair.core.fairness.gate import MARGIN, decide_means
from spark_fair.report import formats

_MOST_IMBALANCE = 0.05
_ERRORS_OF_CHANCE = 2.58  # once in 100


class PriceExamination(Examination):
    changing = "prices"

    def __init__(self, candidate: Scorer, data: Dataset, settings: TrainSettings) -> None:
        super().__init__(candidate, data, settings, "devianceExplained")
        model, limit = candidate.model, candidate.model.getMaxAdjustedGap()
        with priced(
            candidate, data, settings, Scorer.of_fit(candidate.preparation, model._without_goal(), {})
        ) as rows:
            sums, quality, free = rows.sums(), rows.quality(), rows.quality(OTHER_PRICE)
            self._audit = rows.audit(limit or min(1 / settings.required_ratio - 1, 1) or 1e-9)
            self.metrics = {"impactRatio": lowest_ratio(sums, settings), **quality}
            self.facts = {
                "groups": self._audit.groups[["attribute", "group", "count", "mean", "loss_ratio"]],
                "without_goal": {"impactRatio": lowest_ratio(rows.sums(OTHER_PRICE), settings), **free},
                "lift": rows.lift(),
                "changes_by_goal": list(rows.changes(settings.gate_price_change)),
            }
        self.judged_groups = [
            (each.name, mean.group, None) for each in sums for mean in each.means(settings.min_group_size)
        ]
        is_met = model.summary.goalMet
        self.checks = [
            Check("goal", "pass" if is_met else "fail", None, f"The fit {'met' if is_met else 'missed'} it."),
            *self._ratio_checks(sums),
            *_gap_checks(self._audit, limit),
            _check_skill(quality["devianceExplained"]),
            _check_balance(quality["actualToExpected"], quality["actualToExpectedError"]),
            gate.check_leakage(data.leaks),
        ]

    def _ratio_checks(self, sums: list[AttributeSums]) -> Iterator[Check]:
        required = self.settings.required_ratio
        for each in sums if self.settings.gates_ratio else ():
            name = gate.ratio_name(each.name, None)
            if (found := each.mean_ratio(self.settings.min_group_size)) is None:
                why = "a mean is not positive, or fewer than two held-out groups reach --min-group-size"
                yield Check(name, "fail", None, f"Undefined: {why}.")
                continue
            verdict = decide_means(found, required, self.candidate.model.getMinImpactRatio() or 0, len(sums))
            ending = {
                "pass": "which meets it" if found.ratio >= required else "but within chance of the goal",
                "fail": "and too low to be chance",
                "inconclusive": f"but there are too few rows to rule out {required - MARGIN:.3g}",
            }
            detail = (
                f"The mean price of '{found.low.group}' is {formats.ratio(found.ratio, required)} of that of "
                f"'{found.high.group}', against a required {required:g}, {ending[verdict]}."
            )
            yield Check(name, verdict, found.ratio, detail)

    def measure(self, version: str, stored: Scorer) -> InService:
        with priced(self.candidate, self.data, self.settings, stored) as rows:
            everyone, *groups = rows.changes(self.settings.gate_price_change)
            return InService(
                version,
                impact_ratio=lowest_ratio(rows.sums(OTHER_PRICE), self.settings),
                deviance_explained=rows.quality(OTHER_PRICE)["devianceExplained"],
                changed=everyone["changed"],
                groups=[everyone, *groups],
            )

    def report(self, manifest: dict[str, Any], previous: dict[str, Any] | None) -> Report:
        return price_report(
            self._audit,
            manifest,
            getattr(self.candidate.model, "relativities", None),
            self.candidate.additive,
        )


def _gap_checks(audit: AmountAudit, limit: float | None) -> Iterator[Check]:
    """A gap that is held at its limit is over it on every other hold-out, so chance is allowed for."""
    if limit is None:
        return
    for attribute, rows in audit.groups[~audit.groups.exempt].groupby("attribute", sort=False):
        widest = rows.adjusted_gap.max(skipna=False)
        beyond_chance = rows.adjusted_gap - 2 * (rows.adjusted_gap - rows.adjusted_low)
        is_over = formats.is_missing(widest) or beyond_chance.max() > limit
        detail = f"After the controls it is {formats.percent(widest)}, and the goal {formats.percent(limit)}."
        yield Check(f"adjusted gap by {attribute}", "fail" if is_over else "pass", widest, detail)


def _check_skill(explained: float | None) -> Check:
    advice = "" if (explained or 0) > 0 else " Check the label and the features, or hold out more rows."
    detail = f"It explains {formats.percent(explained)} of the deviance.{advice}"
    return Check("better than one price", "fail" if advice else "pass", explained, detail)


def _check_balance(ratio: float | None, error: float | None) -> Check:
    allowed = max(_MOST_IMBALANCE, _ERRORS_OF_CHANCE * abs(error or 0))
    detail = f"Actual ÷ expected is {formats.decimal(ratio)}; it may be {formats.decimal(allowed)} from 1."
    return Check(
        "balance", "pass" if ratio is not None and abs(ratio - 1) <= allowed else "fail", ratio, detail
    )
