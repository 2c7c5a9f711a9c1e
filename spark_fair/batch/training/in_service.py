"""The model in service on a candidate's held-out rows: how it stands, and whose decisions would change."""

import logging
from collections.abc import Iterator
from dataclasses import replace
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
from spark_fair.batch.store.scorer import DECISION, SCORE, Scorer
from spark_fair.batch.training import gate
from spark_fair.batch.training.examination import InService
from spark_fair.core.fairness.quality import share
from spark_fair.engine.columns import column
from spark_fair.errors import InvalidInputError
from spark_fair.evaluation import row_log_loss
from spark_fair.report.formats import json_safe

log = logging.getLogger(__name__)

_KEPT = "_fair_kept"
_PROPOSED = "_fair_proposed"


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
