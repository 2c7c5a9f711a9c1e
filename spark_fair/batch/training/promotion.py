"""The end of a training run: from a committed version to the one in service, and the run's result."""

import logging
from collections.abc import Callable

from spark_fair.batch.runtime.result import ExitStatus, Result
from spark_fair.batch.settings.jobs import TrainSettings
from spark_fair.batch.store.history import ServiceChangedError
from spark_fair.batch.store.scorer import Scorer
from spark_fair.batch.store.versions import ModelStore, StoreHeldError
from spark_fair.batch.training import gate

log = logging.getLogger(__name__)

Recheck = Callable[[str | None], list[gate.Check]]
"""The gate's comparisons again, against another version."""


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
