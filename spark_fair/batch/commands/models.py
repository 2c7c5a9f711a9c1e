"""`models`: look at a store, and decide what is in service."""

import datetime
import io
import json
import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from spark_fair.batch.io import locations
from spark_fair.batch.runtime.failures import storage_errors_explained
from spark_fair.batch.runtime.result import ExitStatus, Result
from spark_fair.batch.runtime.session import is_submitted, job_session
from spark_fair.batch.settings.jobs import ModelsSettings
from spark_fair.batch.store.export import exported
from spark_fair.batch.store.history import ServiceEvent
from spark_fair.batch.store.scorer import Scorer, check_pipeline_files
from spark_fair.batch.store.versions import ModelStore, StoreHeldError
from spark_fair.errors import InvalidInputError, SparkFairError
from spark_fair.report.tables import TextTable

log = logging.getLogger(__name__)

_QUALITY = {"auc": "areaUnderROC", "deviance_explained": "devianceExplained"}
_OVERRIDE = "To promote it all the same, give --override and --reason."


def run(settings: ModelsSettings) -> Result:
    actions: dict[str, Callable[[ModelStore, ModelsSettings], Result]] = {
        "list": _list,
        "show": _show,
        "promote": _promote,
        "rollback": _roll_back,
        "hold": _set_hold,
        "release": _set_hold,
        "export": _export,
    }
    action = actions[settings.action]
    # A store on this machine's disk needs no JVM, until a pipeline is loaded.
    if not is_submitted() and Path(settings.store).is_dir():
        with storage_errors_explained():
            return action(ModelStore(locations.LocalLocation(Path(settings.store))), settings)
    with job_session("models", settings) as spark:
        return action(ModelStore(locations.locate_setting(spark, settings.store)), settings)


def _list(store: ModelStore, settings: ModelsSettings) -> Result:
    history, in_service, hold = store.history(), store.in_service(), store.hold_in_force()
    served = {event.version for event in history}
    manifests = {
        version: store.readable_manifest(version)
        for version in sorted({*store.versions(), *filter(None, [in_service])})
    }
    # A name has the time to the second only.
    order = sorted(manifests, key=lambda v: (v.split("-")[0], (manifests[v] or {}).get("created", "")))
    versions = [_listed(v, manifests[v], _status(v, in_service, served)) for v in order]
    events = [_recorded(event) for event in history]
    facts = {
        "in_service": in_service,
        "approved": store.approved(),
        "hold": hold and _recorded(hold),
        "versions": versions,
        "history": events,
    }
    if settings.format == "json":
        return Result(facts)
    parts = [str(TextTable.from_pandas(pd.DataFrame(rows))) for rows in (versions, events) if rows]
    parts += [str(StoreHeldError(hold))] if hold else []
    return Result(facts, text="\n\n".join(parts) or "The store has no versions yet.")


def _listed(version: str, manifest: dict[str, Any] | None, status: str) -> dict[str, Any]:
    metrics = manifest["metrics"] if manifest else {"impactRatio": None, "areaUnderROC": None}
    return {
        "version": version,
        "status": status if manifest else "unreadable",
        "verdict": manifest and manifest["gate"]["verdict"],
        "impact_ratio": metrics["impactRatio"],
        **{name: metrics[key] for name, key in _QUALITY.items() if key in metrics},
        "train_rows": manifest and manifest["rows"]["train"],
        "run_id": manifest and manifest["run_id"],
    }


def _show(store: ModelStore, settings: ModelsSettings) -> Result:
    in_service = store.in_service()
    version = _in_service_at(store, settings.at) if settings.at else settings.version
    version = version or _default_version(store)
    history = store.history()
    facts = {
        "version": version,
        "status": _status(version, in_service, {event.version for event in history}),
        "report": str(store.folder(version) / "report.html"),
        "history": [_recorded(event) for event in history if event.version == version],
        **store.manifest(version),
    }
    return Result(facts, text=json.dumps(facts, indent=2))


def _export(store: ModelStore, settings: ModelsSettings) -> Result:
    version = settings.version or _default_version(store)
    manifest = store.manifest(version)
    if version != store.in_service():
        verdict = manifest["gate"]["verdict"]
        log.warning("Version %s is not in service. The gate's verdict on it was: %s.", version, verdict)
    with job_session("models", settings):
        card = Scorer.from_store(store, version).additive
    text = exported(card, manifest, settings)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a level that was printed as an escape would match no row
    return Result({"version": version}, text=text.removesuffix("\n"))


def _default_version(store: ModelStore) -> str:
    if (version := store.in_service() or store.newest()) is None:
        raise InvalidInputError(f"The store {store.root} has no versions yet. Train one first.")
    return version


def _in_service_at(store: ModelStore, moment: datetime.datetime) -> str:
    moment = moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)
    event = store.service.last_at(moment)
    if event is None or event.version is None:
        raise InvalidInputError(f"Nothing was in service at {moment}. `models list` shows the history.")
    return event.version


def _promote(store: ModelStore, settings: ModelsSettings) -> Result:
    version = settings.version
    assert version is not None
    gate = store.manifest(version)["gate"]
    has_passed = gate["verdict"] == "pass"
    if not has_passed and not settings.override:
        failed = [
            f"{check['name']}: {check['detail']}" for check in gate["checks"] if check["verdict"] != "pass"
        ]
        log.error(
            "The gate's verdict on %s is %s. %s %s", version, gate["verdict"], " ".join(failed), _OVERRIDE
        )
        return _not_promoted(store)
    _check_loads(store, version, settings)
    in_service = store.in_service()  # only now, since a nightly run may have ended while Spark started
    reason = settings.reason or "Passed the gate."
    if is_stale := in_service not in (None, version, gate["compared_with"]):
        caveat = f"The gate compared it with {gate['compared_with'] or 'no model'}, not with {in_service}."
        log.warning("Version %s may be worse than the one in service. %s", version, caveat)
        reason += f" ({caveat})"
    is_override = settings.override and (not has_passed or store.is_held())
    try:
        event = store.promote(version, settings.by, reason, override=is_override)
    except StoreHeldError as error:
        log.error("Version %s was not promoted. %s %s", version, error, _OVERRIDE)
        return _not_promoted(store)
    facts = {"promoted": True, "compared_with": gate["compared_with"], "comparison_is_stale": is_stale}
    return _changed(store, event, facts)


def _not_promoted(store: ModelStore) -> Result:
    return Result({"in_service": store.in_service(), "promoted": False}, ExitStatus.NOT_PASSED)


def _roll_back(store: ModelStore, settings: ModelsSettings) -> Result:
    reason = settings.reason or "No reason was given."
    event = store.roll_back(settings.by, reason, check=lambda version: _check_loads(store, version, settings))
    log.info("The store is held, so %s stays in service until `spark-fair models release`.", event.version)
    return _changed(store, event, {})


def _set_hold(store: ModelStore, settings: ModelsSettings) -> Result:
    assert settings.reason is not None
    event = store.set_hold(settings.action == "hold", settings.by, settings.reason)
    if event is None:
        log.warning("The store is not held, so nothing was recorded.")
        return Result({"in_service": store.in_service(), "held": False})
    return _changed(store, event, {})


def _check_loads(store: ModelStore, version: str, settings: ModelsSettings) -> None:
    """Load it as `score` will. A rollback is urgent, so a machine without Java checks the files instead."""
    store.manifest(version)
    with ExitStack() as session:
        try:
            session.enter_context(job_session("models", settings))
        except SparkFairError as error:
            check_pipeline_files(store.folder(version))
            log.warning("The files of version %s are there, but it was not loaded. %s", version, error)
        else:
            Scorer.from_store(store, version)


def _changed(store: ModelStore, event: ServiceEvent, facts: dict[str, Any]) -> Result:
    return Result({"in_service": event.version, "held": store.is_held(), **facts, **_recorded(event)})


def _status(version: str, in_service: str | None, served: set[str | None]) -> str:
    return "in service" if version == in_service else "retired" if version in served else "candidate"


def _recorded(event: ServiceEvent) -> dict[str, Any]:
    return {name: getattr(event, name) for name in ("at", "action", "version", "by", "override", "reason")}
