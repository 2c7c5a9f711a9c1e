"""What `train` learns of a candidate on the held-out rows, and how it stands against stored versions."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from pydantic.alias_generators import to_snake
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.audit import Audit, counting
from spark_fair.audit.aucs import EVERYONE, scored_rows
from spark_fair.audit.report import Report
from spark_fair.audit.run import audit_cells
from spark_fair.audit.settings import AuditRequest
from spark_fair.audit.sums import cell_sums, sum_attributes
from spark_fair.batch.dataset.splits import Dataset
from spark_fair.batch.dataset.validity import LABEL
from spark_fair.batch.io.cell_shapes import trimmed
from spark_fair.batch.io.notation import PERCENT
from spark_fair.batch.io.readings import MissingValues, Reading, saved_missing, saved_readings
from spark_fair.batch.names import matching_names
from spark_fair.batch.runtime.failures import data_errors_explained
from spark_fair.batch.settings.groups import CsvSettings
from spark_fair.batch.settings.jobs import TrainSettings
from spark_fair.batch.store.scorer import DECISION, SCORE, Scorer
from spark_fair.batch.store.versions import ModelStore
from spark_fair.batch.training import gate
from spark_fair.core.fairness.quality import share
from spark_fair.engine.columns import column, quoted
from spark_fair.errors import InvalidInputError
from spark_fair.evaluation import row_log_loss
from spark_fair.report.formats import json_safe

log = logging.getLogger(__name__)


_OR_PROMOTE = "or review the new version and promote it with `spark-fair models promote`."
_KEPT = "_fair_kept"
_PROPOSED = "_fair_proposed"


@dataclass(frozen=True)
class InService:
    """`changed`, `gained` and `lost` are shares of the rows. With a `reason`, nothing could be measured."""

    version: str
    reason: str | None = None
    impact_ratio: float | None = None
    auc: float | None = None
    accuracy: float | None = None
    precision: float | None = None
    log_loss: float | None = None
    deviance_explained: float | None = None
    selection_rate: float | None = None
    changed: float | None = None
    gained: float | None = None
    lost: float | None = None
    checks: list[gate.Check] = field(default_factory=list)
    groups: list[dict[str, Any]] = field(default_factory=list)

    def metric(self, name: str) -> float | None:
        return getattr(self, "auc" if name == "areaUnderROC" else to_snake(name))


class Examination(ABC):
    """`checks` lacks the comparisons with other versions, which may have to be redone."""

    checks: list[gate.Check]
    judged_groups: list[gate.JudgedGroup]
    estimates: tuple[dict[str, Any], ...] = ()
    metrics: dict[str, Any]
    facts: dict[str, Any]
    """For the manifest."""
    changing: str

    def __init__(self, candidate: Scorer, data: Dataset, settings: TrainSettings, metric: str) -> None:
        """`metric` is the one that versions are compared by."""
        self.candidate, self.data, self.settings, self.metric = candidate, data, settings, metric

    @abstractmethod
    def measure(self, version: str, stored: Scorer) -> InService:
        """Another version, on the same rows."""

    @abstractmethod
    def report(self, manifest: dict[str, Any], previous: dict[str, Any] | None) -> Report:
        """`previous` is the manifest of the version in service."""

    def compare(self, store: ModelStore, version: str | None) -> tuple[InService | None, list[gate.Check]]:
        """How `version`, the one in service, stands, and the gate's checks of the candidate against it."""
        metric, value, max_drop = self.metric, self.metrics[self.metric], self.settings.gate_max_drop
        if version is None:
            return None, [gate.check_quality(metric, value, None, None, max_drop)]
        serving, name = self._stored(store, version), f"{version} (in service)"
        for check in serving.checks:
            if check.verdict == "fail":
                log.warning("The model in service, %s, would not pass now. %s", version, check.detail)
        checks = [gate.check_quality(metric, value, name, serving.metric(metric), max_drop)]
        # Or each night could lose a little against the last, without end.
        if (approved := store.approved()) and approved != version:
            before = self._stored(store, approved).metric(metric)
            check = gate.check_quality(metric, value, f"{approved} (last approved)", before, max_drop)
            checks.append(replace(check, name=f"{metric} since approval"))
        if manifest := store.readable_manifest(version):
            checks.append(gate.check_groups(self.judged_groups, manifest["gate"]["judged_groups"], name))
        most = self.settings.gate_max_change
        return serving, [*checks, gate.check_changes(self.changing, serving.changed, name, most)]

    def _stored(self, store: ModelStore, version: str) -> InService:
        try:
            with data_errors_explained():
                stored = Scorer.from_store(store, version)
                check_readings(store.manifest(version), self.data, self.settings)
                return self.measure(version, stored)
        except InvalidInputError as error:
            log.warning("Version %s cannot be measured on the held-out rows. %s", version, error)
            return InService(version, reason=str(error))


def check_readings(manifest: dict[str, Any], data: Dataset, settings: CsvSettings) -> None:
    readings, dropped = saved_readings(manifest), {}
    named = saved_missing(manifest, CsvSettings())["missing_value"]
    for name in sorted(readings.keys() & manifest["input"]["needed"]):
        for match in matching_names(name, list(data.readings)):
            then, now = readings[name], data.readings[match]
            if _is_on_another_scale(then, now, settings):
                raise InvalidInputError(
                    f"It read '{name}' as {then.describe()}, and these rows have it as {now.describe()}. "
                    f"Write the column as before, {_OR_PROMOTE}"
                )
            if match in data.held_out.columns:
                words = {*named, *then.missing} - {*settings.missing_value, *now.missing}
                dropped[match] = MissingValues.of(words)
    _refuse_placeholders(data.held_out, dropped)


def _is_on_another_scale(then: Reading, now: Reading, settings: CsvSettings) -> bool:
    if not (then.is_numeric and now.is_numeric):
        return now.is_numeric and now.unit is not None
    return (then.unit == PERCENT) != (now.unit == PERCENT) and settings.percent_as != "points"


def _refuse_placeholders(rows: DataFrame, placeholders: Mapping[str, MissingValues]) -> None:
    examples = {}
    for name, missing in placeholders.items():
        value, type = quoted(name), rows.schema[name].dataType
        if isinstance(type, T.StringType) and missing.words:
            examples[name] = f"max(IF({missing.is_missing_text(trimmed(value))}, {value}, NULL))"
        elif isinstance(type, T.NumericType) and missing.codes:
            examples[name] = f"string(max(IF({missing.code_in_number(value)} IS NULL, NULL, {value})))"
    found = rows.selectExpr(*examples.values()).collect()[0] if examples else ()
    for name, text in zip(examples, found, strict=True):
        if text:
            raise InvalidInputError(
                f"It read '{text}' in '{name}' as no value, and these rows have it as a value. "
                f"Name it with --missing-value, {_OR_PROMOTE}"
            )


def both_decisions(serving: Scorer, candidate: Scorer, data: Dataset) -> DataFrame:
    groups = data.attributes.for_audit(data.groups)
    names = [*data.attributes.columns, LABEL, *filter(None, [data.weight])]
    # Set aside first, since the model in service derives its own features, perhaps under the same names.
    kept = F.struct(
        *(groups.get(name, column(name)).alias(name) for name in names), F.col(DECISION).alias(_PROPOSED)
    )
    proposed = candidate.decide(data.held_out).withColumn(_KEPT, kept).drop(DECISION, SCORE)
    return serving.decide(proposed, rederive=True).select(f"{_KEPT}.*", DECISION, SCORE)


def measured(version: str, rows: DataFrame, count: int, report: Audit, metric: str) -> InService:
    request = replace(AuditRequest(**report.settings), decision=DECISION, label=LABEL, score=SCORE)
    also = {"decision_proposed": F.col(_PROPOSED)}
    if metric == "logLoss":
        also["loss"] = row_log_loss(F.col(LABEL), F.col(SCORE))
    with scored_rows(counting.select_rows(rows, request, also), request, count) as scored:
        # No figure here depends on the median.
        cells = scored.cells(median=0.0).astype(
            dict.fromkeys(["decision", "decision_proposed", "label"], float)
        )
        if cells.decision.isna().all():
            raise InvalidInputError("It can decide none of them: each has a feature that it cannot read.")
        aucs = scored.aucs(["1"], by_group=False)
    standing = audit_cells(
        cells, replace(request, score=None, favorable_score=None), "", median=None, aucs={}
    )
    warn_of_undecided(standing, f"Version {version}")
    everyone, *groups = json_safe(list(changes_by_group(cells, request)))
    figures = {
        "impact_ratio": standing.impact_ratio,
        "auc": aucs.get(EVERYONE),
        "log_loss": log_loss(cells) if "loss" in also else None,
        "selection_rate": standing.overall["rate"],
        **{name: standing.overall[name] for name in ("accuracy", "precision")},
        **{name: everyone[name] for name in ("changed", "gained", "lost")},
    }
    checks = gate.RatioEvidence(standing.compared(), expected={}).checks()
    return InService(version, checks=checks, groups=groups, **json_safe(figures))


def changes_by_group(cells: pd.DataFrame, request: AuditRequest) -> Iterator[dict[str, Any]]:
    """A record for everyone, then one for each group. An attribute's unknown rows are the group None.

    A row that only one of the models can decide counts as changed.
    """
    before, after = cells.decision, cells.decision_proposed
    outcomes = {
        "rate_in_service": before == 1,
        "rate": after == 1,
        "changed": before != after,
        "gained": (before != 1) & (after == 1),
        "lost": (before == 1) & (after != 1),
    }
    sums = {
        name: _sums(cells.assign(decision=is_in.astype(float)), request) for name, is_in in outcomes.items()
    }
    for place, (count, weight, _) in sums["rate"].items():
        shares = {name: share(sums[name][place][2], weight) for name in outcomes}
        yield {"attribute": place[0], "group": place[1], "count": count, **shares}


def _sums(cells: pd.DataFrame, request: AuditRequest) -> dict[tuple[str | None, str | None], Any]:
    """Rows, their weight and the weight of those selected, by attribute and group."""
    names = ["count", "all_weight", "all_selected"]
    everyone = cell_sums(cells)[names].sum().to_numpy()
    sums: dict[tuple[str | None, str | None], Any] = {(None, None): everyone}
    for attribute in sum_attributes(cells, request):
        table = attribute.sums[names]
        sums |= {
            (attribute.name, group): row for group, row in zip(table.index, table.to_numpy(), strict=True)
        }
        unknown = (everyone - table.sum().to_numpy()).clip(0)
        if unknown[0] >= 0.5:  # probabilities that add up to 1 leave only rounding
            sums[attribute.name, None] = unknown
    return sums


def log_loss(cells: pd.DataFrame) -> float | None:
    """From cells that have a `loss`."""
    return json_safe(float(share(cells.loss.sum(), cell_sums(cells).scored_weight.sum())))


def warn_of_undecided(report: Audit, model: str) -> None:
    if count := report.overall["undecided"]:
        log.warning(
            "%s cannot decide %s of the held-out rows, so its figures leave them out.", model, f"{count:,}"
        )
