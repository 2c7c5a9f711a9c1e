"""The model in service on a candidate's held-out rows: how it stands, and whose decisions would change."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_fair.audit import Audit, counting
from spark_fair.audit.aucs import EVERYONE
from spark_fair.audit.run import audit_cells
from spark_fair.audit.scored_rows import scored_rows
from spark_fair.audit.settings import AuditRequest
from spark_fair.audit.sums import cell_sums, sum_attributes
from spark_fair.batch.dataset.splits import LABEL, Dataset
from spark_fair.batch.runtime.data_errors import data_errors_explained
from spark_fair.batch.settings.jobs import TrainSettings
from spark_fair.batch.store.scorer import DECISION, SCORE, Scorer
from spark_fair.batch.store.versions import ModelStore
from spark_fair.batch.training import gate
from spark_fair.batch.training.holdout_evaluation import HoldoutEvaluation, log_loss, warn_of_undecided
from spark_fair.batch.training.misreading import check_readings
from spark_fair.core.fairness.quality import share
from spark_fair.engine.columns import column
from spark_fair.errors import InvalidInputError
from spark_fair.evaluation import row_log_loss
from spark_fair.report.formats import json_safe
from spark_fair.stages.summary import FairTrainingSummary

log = logging.getLogger(__name__)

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
    selection_rate: float | None = None
    changed: float | None = None
    gained: float | None = None
    lost: float | None = None
    checks: list[gate.Check] = field(default_factory=list)
    groups: list[dict[str, Any]] = field(default_factory=list)

    def metric(self, name: str) -> float | None:
        return getattr(self, {"areaUnderROC": "auc", "logLoss": "log_loss"}.get(name, name))


@dataclass(frozen=True)
class Baselines:
    """Measures stored versions by the settings of the candidate's audit, and on the same rows."""

    store: ModelStore
    candidate: Scorer
    holdout: HoldoutEvaluation
    data: Dataset
    settings: TrainSettings

    def compare(self, version: str | None) -> tuple[InService | None, list[gate.Check]]:
        """How `version`, the one in service, stands, and the gate's checks of the candidate against it."""
        metric, max_drop = self.settings.gate_metric, self.settings.gate_max_drop
        value = self.holdout.metrics[metric]
        if version is None:
            return None, [gate.check_quality(metric, value, None, None, max_drop)]
        serving, name = self.measure(version), f"{version} (in service)"
        for check in serving.checks:
            if check.verdict == "fail":
                log.warning("The model in service, %s, would not pass now. %s", version, check.detail)
        checks = [gate.check_quality(metric, value, name, serving.metric(metric), max_drop)]
        # Or each night could lose a little against the last, without end.
        if (approved := self.store.approved()) and approved != version:
            before = self.measure(approved).metric(metric)
            check = gate.check_quality(metric, value, f"{approved} (last approved)", before, max_drop)
            checks.append(replace(check, name=f"{metric} since approval"))
        if manifest := self.store.readable_manifest(version):
            judged = manifest["gate"].get("judged_groups")
            judged = judged or FairTrainingSummary(manifest["training"]).heldGroups
            checks.append(gate.check_groups(self.holdout.judged_groups, judged, name))
        return serving, [*checks, gate.check_changes(serving.changed, name, self.settings.gate_max_change)]

    def measure(self, version: str) -> InService:
        metric, data = self.settings.gate_metric, self.data
        try:
            with data_errors_explained():
                stored = Scorer.from_store(self.store, version)
                if metric == "logLoss" and not stored.classifier.hasParam("probabilityCol"):
                    raise InvalidInputError("For logLoss, its score must be a probability, and it is not.")
                check_readings(self.store.manifest(version), data, self.settings)
                rows = _both_decisions(stored, self.candidate, data)
                return _measured(version, rows, data.counts["held_out"], self.holdout.report, metric)
        except InvalidInputError as error:
            log.warning("Version %s cannot be measured on the held-out rows. %s", version, error)
            return InService(version, reason=str(error))


def _both_decisions(serving: Scorer, candidate: Scorer, data: Dataset) -> DataFrame:
    groups = data.attributes.for_audit(data.groups)
    names = [*data.attributes.columns, LABEL, *filter(None, [data.weight])]
    # Set aside first, since the model in service derives its own features, perhaps under the same names.
    kept = F.struct(
        *(groups.get(name, column(name)).alias(name) for name in names), F.col(DECISION).alias(_PROPOSED)
    )
    proposed = candidate.decide(data.held_out).withColumn(_KEPT, kept).drop(DECISION, SCORE)
    return serving.decide(proposed, rederive=True).select(f"{_KEPT}.*", DECISION, SCORE)


def _measured(version: str, rows: DataFrame, count: int, report: Audit, metric: str) -> InService:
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
