"""A candidate's prices on the held-out rows, added up in Spark, and the gate's checks of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.audit import AmountAudit, audit_amounts, counting
from spark_fair.audit.report import Report
from spark_fair.audit.settings import AuditRequest
from spark_fair.audit.sums import AttributeSums, sum_attributes
from spark_fair.batch.dataset.splits import Dataset
from spark_fair.batch.dataset.validity import LABEL
from spark_fair.batch.prices.report import price_report
from spark_fair.batch.settings.jobs import TrainSettings
from spark_fair.batch.settings.model import ModelSettings
from spark_fair.batch.store.scorer import SCORE, Scorer
from spark_fair.batch.training import gate
from spark_fair.batch.training.examination import Examination, InService
from spark_fair.batch.training.gate import Check
from spark_fair.core.fairness.gate import MARGIN, decide_means
from spark_fair.engine.columns import column, group_column
from spark_fair.report import formats
from spark_fair.report.formats import json_safe

_MOST_IMBALANCE = 0.05
_ERRORS_OF_CHANCE = 2.58  # once in 100
PRICE, OTHER_PRICE = "model_price", "_fair_other_price"
_WEIGHT, _OBSERVED, _KEPT = "_fair_exposed_weight", "_fair_observed", "_fair_kept"
_SPREAD = {"p5": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}


@dataclass(frozen=True)
class PricedRows:
    """`rows` have the groups, the controls, PRICE and perhaps OTHER_PRICE."""

    rows: DataFrame
    data: Dataset
    settings: ModelSettings

    def quality(self, price: str = PRICE) -> dict[str, Any]:
        """The deviance explained, against one price for all; and actual ÷ expected, with its error."""
        weight, observed, own = F.col(_WEIGHT), F.col(_OBSERVED), F.col(price)
        saturated = F.sum(weight * F.when(observed != 0, self._loss(observed, observed)).otherwise(0.0))
        mean, expected = F.try_divide(F.sum(weight * observed), F.sum(weight)), F.sum(weight * own)
        lost = F.sum(weight * F.coalesce(self._loss(observed, own), F.lit(float("nan")))) - saturated
        figures = {
            "devianceExplained": 1 - F.try_divide(lost, F.sum(weight) * self._loss(mean, mean) - saturated),
            "actualToExpected": F.try_divide(F.sum(weight * observed), expected),
            "actualToExpectedError": F.try_divide(F.sqrt(F.sum((weight * (observed - own)) ** 2)), expected),
        }
        found = self.rows.where(own.isNotNull()).agg(*(each.alias(name) for name, each in figures.items()))
        return json_safe(found.collect()[0].asDict())

    def _loss(self, observed: Column, price: Column) -> Column:
        power = self.settings.regression_family.power

        def integral(exponent: float) -> Column:
            return F.pow(price, exponent) / exponent if exponent else F.log(price)

        return integral(2 - power) - observed * integral(1 - power)

    def sums(self, price: str = PRICE) -> list[AttributeSums]:
        """Of each attribute that the gate judges."""
        request = AuditRequest(**self._groups, score=price, favorable_score="low", weight=_WEIGHT)
        cells = counting.count_cells(counting.select_rows(self.rows, request), request, median=0.0)
        judged = self.data.attributes.compared(self.settings.intersectional)
        return [each for each in sum_attributes(cells, request) if each.name in judged]

    def audit(self, max_gap: float) -> AmountAudit:
        exposure = F.col(self.data.exposure) if self.data.exposure else F.lit(1.0)
        return audit_amounts(
            self.rows.withColumn(PRICE, F.col(PRICE) * exposure),
            amount=PRICE,
            favorable_amount="low",
            **self._groups,
            controls=self.data.controls,
            exposure=self.data.exposure,
            loss=LABEL,
            weight=self.data.weight,
            max_gap=max_gap,
            logarithm=self.settings.regression_family.link == "log",
        )

    @property
    def _groups(self) -> dict[str, Any]:
        attributes = self.data.attributes
        return {
            "sensitive": attributes.categorical,
            "bands": attributes.bands,
            "group_probabilities": attributes.probabilities,
            "intersectional": self.settings.intersectional,
            "reference_groups": self.data.reference_groups,
            "min_group_size": self.settings.min_group_size,
        }

    def lift(self) -> pd.DataFrame:
        """The mean price and the observed mean in each tenth of the rows, from the cheapest."""
        edges = self.rows.approxQuantile(PRICE, [tenth / 10 for tenth in range(1, 10)], 0.001)
        tenth = sum(((F.col(PRICE) > edge).cast("int") for edge in edges), F.lit(1)).alias("tenth")
        means = (
            F.try_divide(F.sum(F.col(_WEIGHT) * F.col(each)), F.sum(_WEIGHT)) for each in (PRICE, _OBSERVED)
        )
        found = self.rows.dropna(subset=PRICE).groupBy(tenth).agg(*means).collect()
        return pd.DataFrame(sorted(found), columns=["tenth", "predicted", "observed"])

    def changes(self, limit: float) -> Iterator[dict[str, Any]]:
        """How far PRICE is from OTHER_PRICE, for everyone and then by group. `changed` is by over `limit`."""
        change = F.try_divide(F.col(PRICE) - F.col(OTHER_PRICE), F.abs(OTHER_PRICE))
        figures = [
            F.count(F.lit(1)),
            F.avg(F.coalesce(F.abs(change) > limit, F.lit(True)).cast("double")),
            F.avg((change > 1e-9).cast("double")),
            F.percentile_approx(change, list(_SPREAD.values())),
        ]
        banded = self.rows.withColumns({name: self.data.groups[name] for name in self.data.attributes.bands})
        for name in [None, *self.data.attributes.categorical]:
            group = group_column(banded, name, name) if name else F.lit("everyone")
            for own, *sums, spread in banded.groupBy(group.alias("own")).agg(*figures).sort("own").collect():
                named = zip(
                    ("count", "changed", "pay_more", *_SPREAD), [*sums, *(spread or ())], strict=False
                )
                yield {"attribute": name, "group": own, **dict(named)}


@contextmanager
def priced(
    scorer: Scorer, data: Dataset, settings: ModelSettings, other: Scorer | None = None
) -> Iterator[PricedRows]:
    exposure = F.col(data.exposure) if data.exposure else F.lit(1.0)
    names = [*data.attributes.columns, *data.controls, LABEL, data.weight, data.exposure]
    columns = {name: column(name) for name in filter(None, names)} | data.attributes.for_audit(data.groups)
    columns |= {
        PRICE: F.col(SCORE),
        _WEIGHT: exposure * (F.col(data.weight) if data.weight else 1),
        _OBSERVED: F.col(LABEL) / exposure,
    }
    # Set aside first, since the other model derives its own features, perhaps under the same names.
    kept = F.struct(*(value.alias(name) for name, value in columns.items())).alias(_KEPT)
    rows = scorer.decide(data.held_out).select(*map(column, data.held_out.columns), kept)
    rows = other.decide(rows, rederive=True) if other else rows.withColumn(SCORE, F.lit(None).cast("double"))
    rows = rows.select(f"{_KEPT}.*", F.col(SCORE).alias(OTHER_PRICE)).persist()
    try:
        yield PricedRows(rows, data, settings)
    finally:
        rows.unpersist()


def lowest_ratio(sums: list[AttributeSums], settings: ModelSettings) -> float | None:
    found = [each.mean_ratio(settings.min_group_size) for each in sums]
    return min((each.ratio for each in found if each), default=None)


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
