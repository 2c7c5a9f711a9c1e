"""The end of a training run: the version's manifest, its way into service, and the run's result."""

import importlib.metadata
import logging
import platform
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from pyspark.sql import types as T

from spark_fair import __version__
from spark_fair.batch.columns.encodings import Number
from spark_fair.batch.dataset.selection import date_range
from spark_fair.batch.runtime import secrets
from spark_fair.batch.runtime.result import ExitStatus, Result
from spark_fair.batch.settings.jobs import TrainSettings
from spark_fair.batch.store.history import ServiceChangedError
from spark_fair.batch.store.records import now
from spark_fair.batch.store.scorer import Scorer
from spark_fair.batch.store.versions import ModelStore, StoreHeldError
from spark_fair.batch.training import gate
from spark_fair.batch.training.examination import Examination, InService
from spark_fair.report.formats import json_safe

log = logging.getLogger(__name__)

Recheck = Callable[[str | None], list[gate.Check]]
"""The gate's comparisons again, against another version."""
_LIBRARIES = ("numpy", "scipy", "pandas", "pyarrow")


def build_manifest(
    version: str,
    found: Examination,
    serving: InService | None,
    comparisons: list[gate.Check],
    notes: dict[str, Any],
) -> dict[str, Any]:
    settings, data, candidate = found.settings, found.data, found.candidate
    checks = [*found.checks, *comparisons]
    label_type = data.train.schema[data.outcomes.column].dataType
    keeps_type = isinstance(label_type, T.NumericType | T.BooleanType)
    return json_safe(
        {
            "version": version,
            "created": now(),
            "run_id": settings.run_id,
            "gate": {
                "verdict": gate.verdict_of(checks),
                "compared_with": serving and serving.version,
                "checks": [asdict(check) for check in checks],
                "estimates": found.estimates,
                "judged_groups": found.judged_groups,
            },
            "metrics": found.metrics,
            **found.facts,
            "in_service": serving and asdict(serving),
            "rows": data.counts,
            "input_rows": data.account,
            "dates": dict(zip(("first", "last"), date_range(settings), strict=True)),
            "label": {
                "column": data.outcomes.column,
                "type": label_type.simpleString() if keeps_type else "string",
                "favorable": data.outcomes.favorable,
                "unfavorable": data.outcomes.unfavorable,
            },
            "features": data.features,
            "columns": [asdict(note) for note in data.columns],
            "input": {
                "needed": list(data.source_types),
                "readings": {name: reading.to_json() for name, reading in data.readings.items()},
                "types": data.source_types,
                "derivations": data.derivations,
                "codes_kept_apart": {
                    each.name: each.codes for each in data.learnt if isinstance(each, Number) and each.codes
                },
            },
            "goal_ratio": candidate.model.getMinImpactRatio(),
            "training": candidate.model.summary.to_dict(),
            "card": candidate.card and candidate.card.to_json(),
            **notes,
            "settings": secrets.masked(
                settings.model_dump(mode="json") | {"gate_ratio": settings.required_ratio}
            ),
            "libraries": {
                "spark_fair": __version__,
                "spark": data.train.sparkSession.version,
                "python": platform.python_version(),
                **{name: importlib.metadata.version(name) for name in _LIBRARIES},
            },
        }
    )


def repeat(store: ModelStore, version: str, settings: TrainSettings) -> Result:
    """Finish what the first run with this id left undone, but never undo a later rollback or promotion."""
    log.info("Run id %s has already made version %s, so no other is made.", settings.run_id, version)
    has_served = store.has_served(version)
    if settings.promote and not has_served:
        Scorer.from_store(store, version)  # it may have been damaged since
    result = conclude(store, version, settings, recheck=None, promoted=has_served)
    result.facts["repeated"] = True
    return result


def conclude(
    store: ModelStore, version: str, settings: TrainSettings, recheck: Recheck | None, promoted: bool = False
) -> Result:
    manifest = store.manifest(version)
    verdict = manifest["gate"]["verdict"]
    for check in manifest["gate"]["checks"]:
        level = logging.INFO if check["verdict"] == "pass" else logging.ERROR
        log.log(level, "Gate, %s: %s. %s", check["name"], check["verdict"], check["detail"])
    is_refused = verdict != "pass"
    if settings.promote and not is_refused and not promoted:
        promoted = _promote(store, version, manifest["gate"]["compared_with"], settings, recheck)
        is_refused = not promoted
    in_service = store.in_service()
    if is_refused and not promoted:
        log.error(
            "Version %s was not promoted, and %s. A person may decide otherwise with "
            "`spark-fair models promote --version %s --override --reason ...`.",
            version,
            f"{in_service} stays in service" if in_service else "nothing is in service",
            version,
        )
    compared, quality = manifest["in_service"], "deviance_explained" if settings.regressor else "auc"
    facts = {
        "version": version,
        "verdict": verdict,
        "report": str(store.folder(version) / "report.html"),
        "promoted": promoted,
        "in_service": in_service,
        "held": store.is_held(),
        "repeated": False,
        "metrics": manifest["metrics"],
        "compared": compared
        and {key: compared[key] for key in ("version", "impact_ratio", quality, "changed")},
        "rows": manifest["rows"],
        "input_rows": manifest["input_rows"],
        "features": manifest["features"],
    }
    return Result(facts, ExitStatus.NOT_PASSED if is_refused else ExitStatus.DONE)


def _promote(
    store: ModelStore, version: str, baseline: str | None, settings: TrainSettings, recheck: Recheck | None
) -> bool:
    """Replace only the model that the gate compared with. If another has taken its place, compare again."""
    reason = "Passed the gate."
    while True:
        try:
            store.replace(baseline, version, settings.by, reason)
            log.info("Version %s is in service.", version)
            return True
        except StoreHeldError as error:
            log.error("%s `spark-fair models release` ends the hold.", error)
            return False
        except ServiceChangedError:
            compared, baseline = baseline, store.in_service()
        if baseline in (version, compared):  # a run with the same id got there first, or a hold did
            continue
        if recheck is None:
            log.error("Version %s has gone into service since %s passed the gate.", baseline, version)
            return False
        checks = recheck(baseline)
        details = " ".join(f"{check.name}: {check.detail}" for check in checks)
        if gate.verdict_of(checks) != "pass":
            log.error("Version %s went into service during this run. %s", baseline, details)
            return False
        reason = f"Passed the gate, and again after another promotion. {details}"
