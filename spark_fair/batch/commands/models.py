"""`models`: list, show, promote and roll back."""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from spark_fair.batch.io import files
from spark_fair.batch.runtime.result import ExitStatus, Result
from spark_fair.batch.runtime.session import is_submitted, job_session
from spark_fair.batch.settings.jobs import ModelsSettings
from spark_fair.batch.store.versions import ModelStore, ServiceEvent
from spark_fair.errors import InvalidInputError
from spark_fair.report.tables import TextTable

log = logging.getLogger(__name__)


def run(settings: ModelsSettings) -> Result:
    action = {"list": _list, "show": _show, "promote": _promote, "rollback": _roll_back}[settings.action]
    # A rollback is urgent, and a store on this machine's disk needs no JVM.
    if not is_submitted() and Path(settings.store).is_dir():
        return action(ModelStore(files.LocalLocation(Path(settings.store))), settings)
    with job_session("models", settings) as spark:
        return action(ModelStore(files.locate_setting(spark, settings.store)), settings)


def _list(store: ModelStore, settings: ModelsSettings) -> Result:
    history = store.history()
    manifests = sorted(map(store.manifest, store.versions()), key=lambda manifest: manifest["created"])
    versions = [
        {
            "version": manifest["version"],
            "status": _status(manifest["version"], history),
            "verdict": manifest["gate"]["verdict"],
            "impact_ratio": manifest["metrics"]["impactRatio"],
            "auc": manifest["metrics"]["areaUnderROC"],
            "train_rows": manifest["rows"]["train"],
            "run_id": manifest["run_id"],
        }
        for manifest in manifests
    ]
    events = [_recorded(event) for event in history]
    facts = {"in_service": history[-1].version if history else None, "versions": versions, "history": events}
    if settings.format == "json":
        return Result(facts)
    tables = [str(TextTable.from_pandas(pd.DataFrame(rows))) for rows in (versions, events) if rows]
    return Result(facts, text="\n\n".join(tables) or "The store has no versions yet.")


def _show(store: ModelStore, settings: ModelsSettings) -> Result:
    version = settings.version or store.in_service() or store.newest()
    if version is None:
        raise InvalidInputError(f"The store {store.root} has no versions yet. Train one first.")
    history = store.history()
    facts = {
        "version": version,
        "status": _status(version, history),
        "report": str(store.folder(version) / "report.html"),
        "history": [_recorded(event) for event in history if event.version == version],
        **store.manifest(version),
    }
    return Result(facts, text=json.dumps(facts, indent=2))


def _promote(store: ModelStore, settings: ModelsSettings) -> Result:
    assert settings.version is not None
    gate = store.manifest(settings.version)["gate"]
    has_passed = gate["verdict"] == "pass"
    if not has_passed and not settings.override:
        faults = [
            f"{check['name']}: {check['detail']}" for check in gate["checks"] if check["verdict"] != "pass"
        ]
        log.error(
            "The gate's verdict on %s is %s. %s To promote it all the same, give --override and --reason.",
            settings.version,
            gate["verdict"],
            " ".join(faults),
        )
        return Result({"in_service": store.in_service(), "promoted": False}, ExitStatus.NOT_PASSED)
    event = store.promote(
        settings.version, settings.by, settings.reason or "Passed the gate.", override=not has_passed
    )
    return Result({"in_service": event.version, "promoted": True, **_recorded(event)})


def _roll_back(store: ModelStore, settings: ModelsSettings) -> Result:
    event = store.roll_back(settings.by, settings.reason or "No reason was given.")
    return Result({"in_service": event.version, **_recorded(event)})


def _status(version: str, history: list[ServiceEvent]) -> str:
    if history and history[-1].version == version:
        return "in service"
    return "retired" if any(event.version == version for event in history) else "candidate"


def _recorded(event: ServiceEvent) -> dict[str, Any]:
    record = asdict(event)
    return {name: record[name] for name in ("at", "action", "version", "by", "override", "reason")}
