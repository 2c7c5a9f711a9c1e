"""What is written about a version: its manifest and its report."""

import importlib.metadata
import platform
from dataclasses import asdict
from typing import Any

import pandas as pd
from pyspark.sql import types as T

from spark_fair import __version__
from spark_fair.audit import Audit
from spark_fair.batch.dataset.selection import date_range
from spark_fair.batch.dataset.splits import Dataset
from spark_fair.batch.runtime import secrets
from spark_fair.batch.settings.jobs import TrainSettings
from spark_fair.batch.store.records import now
from spark_fair.batch.store.scorer import Scorer
from spark_fair.batch.training import gate
from spark_fair.batch.training.drift import drift_table
from spark_fair.batch.training.holdout_evaluation import HoldoutEvaluation
from spark_fair.batch.training.in_service import InService, comparisons
from spark_fair.report.formats import json_safe
from spark_fair.stages.summary import FairTrainingSummary

_GATE_SCOPE = "The gate judges only what is listed here; the rest of this report may show more."
_LIBRARIES = ("numpy", "scipy", "pandas", "pyarrow")
_TRAINING_COLUMNS = ["count", "rate", "impact_ratio", "unconstrained_rate", "gained", "lost"]


def build_manifest(
    version: str,
    settings: TrainSettings,
    data: Dataset,
    *,
    candidate: Scorer,
    holdout: HoldoutEvaluation,
    serving: InService | None,
    warnings: list[str],
) -> dict[str, Any]:
    checks = [*holdout.checks, *comparisons(serving, holdout.metrics, settings)]
    ratios: list[Any] = [check.value for check in checks if check.name.startswith("ratio")]
    label_type = data.train.schema[data.outcomes.column].dataType
    keeps_type = isinstance(label_type, T.NumericType | T.BooleanType)
    groups = holdout.report.groups[
        ["attribute", "group", "count", "share", "rate", "impact_ratio", "finding"]
    ]
    return json_safe(
        {
            "version": version,
            "created": now(),
            "run_id": settings.run_id,
            "gate": {
                "verdict": gate.verdict_of(checks),
                "compared_with": serving and serving.version,
                "checks": [asdict(check) for check in checks],
            },
            "metrics": {"impactRatio": None if None in ratios else min(ratios), **holdout.metrics},
            "in_service": serving and asdict(serving),
            "rows": data.counts,
            "dates": dict(zip(("first", "last"), date_range(settings), strict=True)),
            "label": {
                "column": data.outcomes.column,
                "type": label_type.simpleString() if keeps_type else "string",
                "favorable": data.outcomes.favorable,
                "unfavorable": data.outcomes.unfavorable,
            },
            "features": data.features,
            "input": {
                "needed": data.sources,
                "kinds": data.kinds,
                "types": data.source_types,
                "derivations": data.derivations,
            },
            "groups": groups,
            "training": candidate.classifier.summary.to_dict(),
            "warnings": warnings,
            "settings": secrets.masked(settings.model_dump(mode="json")),
            "libraries": {
                "spark_fair": __version__,
                "spark": data.train.sparkSession.version,
                "python": platform.python_version(),
                **{name: importlib.metadata.version(name) for name in _LIBRARIES},
            },
        }
    )


def version_report(audit: Audit, manifest: dict[str, Any], previous: dict[str, Any] | None) -> Audit:
    """The audit of the held-out rows, with the gate, the training rows and the drift since `previous`."""
    checks = pd.DataFrame(manifest["gate"]["checks"]).rename(columns={"name": "check"})
    verdict = manifest["gate"]["verdict"]
    meaning = "may be promoted " + (
        "unattended" if verdict == "pass" else "only if a person overrides the gate"
    )
    training, rows = manifest["training"], manifest["rows"]
    notes = [
        f"Goal: {training['goal']}. Gains and losses are against the same model with no goal.",
        f"Trained on {rows['train']:,} rows; the {rows['held_out']:,} rows of this report were held out. "
        "A ratio that is much better below than on the held-out rows was met by fitting noise.",
    ]
    trained = FairTrainingSummary(training).groups
    report = (
        audit.with_title(f"Model version {manifest['version']}")
        .with_section(
            f"Gate: {verdict}",
            f"This version {meaning}. {_GATE_SCOPE}",
            checks[["check", "verdict", "detail"]],
        )
        .with_section("Training rows", notes, trained[["attribute", "group", *_TRAINING_COLUMNS]])
    )
    if manifest["warnings"]:
        report = report.with_section("Warnings of this run", manifest["warnings"])
    if previous is None:
        report = report.with_section("Drift", "This is the first version, so there is none to compare with.")
    else:
        note = (
            "Each group's share of the held-out rows and its favorable rate, against version "
            f"{previous['version']} on that version's own held-out rows."
        )
        report = report.with_section("Drift", note, drift_table(manifest["groups"], previous["groups"]))
    return report.with_provenance(
        version=manifest["version"], run_id=manifest["run_id"], features=manifest["features"]
    )
