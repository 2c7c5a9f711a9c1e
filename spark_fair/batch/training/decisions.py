"""A candidate on the held-out rows: its audit, its metrics and the gate's checks."""

import logging
import math
from dataclasses import replace
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.audit import Audit
from spark_fair.audit.aucs import RANK, ScoredRows, scored_rows
from spark_fair.audit.counting import count_cells, select_rows
from spark_fair.audit.run import audit_cells, audit_scored
from spark_fair.audit.settings import AuditRequest, Comparison
from spark_fair.audit.sums import LABELS, cell_sums, code_outcomes, sum_attributes
from spark_fair.batch.dataset.splits import Dataset
from spark_fair.batch.dataset.validity import LABEL
from spark_fair.batch.settings.jobs import TrainSettings
from spark_fair.batch.store.scorer import DECISION, SCORE, Scorer
from spark_fair.batch.training import gate
from spark_fair.batch.training.examination import (
    Examination,
    InService,
    both_decisions,
    log_loss,
    measured,
    warn_of_undecided,
)
from spark_fair.batch.training.pipeline import prepared
from spark_fair.batch.training.report import version_report
from spark_fair.core.fairness.gate import Expected
from spark_fair.core.fairness.quality import share
from spark_fair.core.fairness.ratios import GroupRatios, lowest_ratio
from spark_fair.engine.columns import column
from spark_fair.errors import InvalidInputError
from spark_fair.evaluation import row_log_loss
from spark_fair.models.shared.summary import FairTrainingSummary
from spark_fair.report.formats import json_safe

log = logging.getLogger(__name__)

_MOST_CELLS_SHOWN = 200
_SHARES = [step / 20 for step in range(1, 20)]


class DecisionExamination(Examination):
    changing = "decisions"

    def __init__(self, candidate: Scorer, data: Dataset, settings: TrainSettings) -> None:
        super().__init__(candidate, data, settings, settings.gate_metric)
        summary, has_probability = candidate.model.summary, settings.kind.has("probabilityCol")
        request, expected = _request(data, settings, summary), _expected_by_fit(summary)
        if data.attributes.watched:
            # No fit saw these attributes, so their counted rates are not optimistic.
            counted = _watched_in_training(_decided(candidate, data.train, data), data, request)
            for (attribute, label), ratios in counted.items():
                counts = ratios.counts
                known = map(Expected, counts.rates, counts.rows, counts.sample[1])
                expected[attribute, label] = dict(zip(counts.names, known, strict=True))
                request.held_in_training += [(attribute, name, label) for name in ratios.names(ratios.held)]
        also = {"loss": row_log_loss(F.col(LABEL), F.col(SCORE))} if has_probability else {}
        rows = select_rows(_decided(candidate, data.held_out, data), request, also)
        with scored_rows(rows, request, data.counts["held_out"]) as scored:
            report, cells = audit_scored(scored, request)
            total = cell_sums(cells).sum()
            shares = _at_other_shares(scored, report, total.positive_weight / total.all_weight)
        self._audit = report.with_provenance(spark_version=rows.sparkSession.version)
        _warn_of_ungated_findings(report)
        warn_of_undecided(report, "The new model")
        names = {"accuracy": "accuracy", "areaUnderROC": "auc", "precision": "precision"}
        self.metrics = {"impactRatio": report.impact_ratio}
        self.metrics |= {metric: json_safe(report.overall[name]) for metric, name in names.items()}
        self.metrics |= {"logLoss": log_loss(cells)} if has_probability else {}
        evidence = gate.RatioEvidence(report.compared(), expected, candidate.model.getMinImpactRatio())
        effective = (
            float(share(total[f"{label}_weight"] ** 2, total[f"{label}_squares"]))
            for label in ("positive", "negative")
        )
        self.checks = [
            gate.check_model(report.overall["rate"], summary.degenerate, summary.goalMet),
            *evidence.checks(),
            gate.check_skill(self.metrics["areaUnderROC"], *effective),
            gate.check_leakage(data.leaks),
        ]
        self.estimates, self.judged_groups = tuple(evidence.estimates()), request.held_in_training
        self.facts = {
            "shares": shares,
            "champion": _champion_alone(candidate, data) if data.champion else None,
            "groups": report.groups[
                ["attribute", "group", "count", "share", "rate", "impact_ratio", "finding"]
            ],
        }

    def measure(self, version: str, stored: Scorer) -> InService:
        if self.metric == "logLoss" and not stored.model.hasParam("probabilityCol"):
            raise InvalidInputError("For logLoss, its score must be a probability, and it is not.")
        rows = both_decisions(stored, self.candidate, self.data)
        return measured(version, rows, self.data.counts["held_out"], self._audit, self.metric)

    def report(self, manifest: dict[str, Any], previous: dict[str, Any] | None) -> Audit:
        return version_report(self._audit, manifest, previous)


def _decided(candidate: Scorer, rows: DataFrame, data: Dataset) -> DataFrame:
    attributes = data.attributes
    columns = {name: column(name) for name in filter(None, [*attributes.columns, data.weight, LABEL, SCORE])}
    columns |= attributes.for_audit(data.groups) | _in_words(data)
    return candidate.decide(rows).select(*(value.alias(name) for name, value in columns.items()))


def _expected_by_fit(summary: FairTrainingSummary) -> dict[Comparison, dict[str, Expected]]:
    expected: dict[Comparison, dict[str, Expected]] = {}
    for row in [*summary.groups.to_dict("records"), *summary.parityGroups.to_dict("records")]:
        known = Expected(row["expected_rate"], row["count"], row["effective_count"])
        expected.setdefault((row["attribute"], row.get("label")), {})[row["group"]] = known
    return expected


def _watched_in_training(
    rows: DataFrame, data: Dataset, request: AuditRequest
) -> dict[Comparison, GroupRatios]:
    request = replace(request, score=None, favorable_score=None)
    cells = count_cells(select_rows(rows, request), request, None)
    for name in ("decision", "label"):
        code_outcomes(cells, name, name, data.outcomes.favorable[0])
    return audit_cells(cells, request, "", None, {}).compared(attributes=data.attributes.watched)


def _at_other_shares(scored: ScoredRows, report: Audit, of_labels: float) -> dict[str, Any]:
    """The lowest ratio at other cut-offs, of which one selects the share of the labels that are favorable."""
    request = AuditRequest(**report.settings)
    cells = scored.cells_by_rank([1 - each for each in sorted({*_SHARES, of_labels}, reverse=True)])
    code_outcomes(cells, "label", request.label, request.favorable_label)
    cells = cells.dropna(subset=RANK).astype({RANK: float})
    among = {label: name for name, label in LABELS.items()}
    points = [{"share": report.overall["rate"], "impact_ratio": report.impact_ratio}]
    for rank in sorted(set(cells[RANK]))[1:]:
        moved = cells.assign(decision=(cells[RANK] >= rank).astype(float))
        sums, total = {each.name: each for each in sum_attributes(moved, request)}, cell_sums(moved).sum()
        ratio = lowest_ratio(sums[name].judge(request, among[label]) for name, label in report.compared())
        points.append({"share": total.all_selected / total.all_weight, "impact_ratio": ratio})
    return {"of_labels": of_labels, "points": sorted(points, key=lambda point: point["share"])}


def _champion_alone(candidate: Scorer, data: Dataset) -> dict[str, Any] | None:
    """Its figures on the held-out rows, at the candidate's share, with the candidate's under `model`."""
    try:
        found = candidate.model.compareWithChampion(prepared(data.held_out, data, candidate.preparation))
    except InvalidInputError as error:
        log.warning("The champion cannot be measured on the held-out rows. %s", error)
        return None
    figures = found.to_dict()
    return {**figures.pop("champion"), **figures}


def _warn_of_ungated_findings(report: Audit) -> None:
    table = report.attributes
    is_ungated = (table.finding == "adverse") & ~table.attribute.isin(report.settings["judged"])
    for row in table[is_ungated].itertuples():
        log.warning(
            "The gate does not judge %s, whose lowest ratio on the held-out rows is %.3f. See "
            "--intersectional.",
            *(row.attribute, row.impact_ratio),
        )


def _names(data: Dataset) -> tuple[str, str]:
    """What the report calls the decision and the score, unless an attribute is called so."""
    taken = {name.lower() for name in (*data.attributes.columns, data.outcomes.column)}
    decision, score = (f"model_{name}" if name in taken else name for name in ("decision", "score"))
    return decision, score


def _in_words(data: Dataset) -> dict[str, Column]:
    """The columns named and valued as the user knows them, since the report quotes them."""
    favorable, unfavorable = data.outcomes.favorable[0], data.outcomes.unfavorable[0]
    decision, score = _names(data)
    words = {
        name: F.when(F.col(coded) == 1, favorable).when(F.col(coded) == 0, unfavorable)
        for name, coded in [(decision, DECISION), (data.outcomes.column, LABEL)]
    }
    return {**words, score: F.col(SCORE)}


def _request(data: Dataset, settings: TrainSettings, summary: FairTrainingSummary) -> AuditRequest:
    decision, score = _names(data)
    favorable = data.outcomes.favorable[0]
    cells = math.prod(summary.groups.dropna(subset="group").attribute.value_counts().tolist())
    return AuditRequest(
        sensitive=data.attributes.categorical,
        bands=dict(data.attributes.bands),
        group_probabilities=data.attributes.probabilities,
        intersectional=settings.intersectional or cells <= _MOST_CELLS_SHOWN,
        decision=decision,
        favorable_decision=favorable,
        weight=data.weight,
        min_impact_ratio=settings.required_ratio,
        reference_groups=data.reference_groups,
        # So that a hold-out without the reference group is an undefined ratio, not a bad setting.
        expected_groups={name: [group] for name, group in data.reference_groups.items()},
        min_group_size=settings.min_group_size,
        label=data.outcomes.column,
        favorable_label=favorable,
        score=score,
        favorable_score="high",
        parity=settings.parity,
        judged=data.attributes.compared(settings.intersectional),
        held_in_training=summary.heldGroups,
        uncrossed=data.attributes.watched,
    )
