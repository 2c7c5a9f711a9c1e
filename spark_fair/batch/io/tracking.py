"""Logging a stored version to MLflow."""

import importlib.util
import logging
import re
from typing import Any

from spark_fair.batch.io.files import Location
from spark_fair.batch.runtime import secrets
from spark_fair.errors import InvalidInputError

log = logging.getLogger(__name__)

_LONGEST_PARAM = 500  # older tracking servers refuse more


def require_mlflow() -> None:
    if importlib.util.find_spec("mlflow") is None:
        raise InvalidInputError(
            "--mlflow-experiment needs MLflow. Install spark-fair with its [mlflow] extra."
        )


def log_version(
    experiment: str, tracking_uri: str | None, folder: Location, manifest: dict[str, Any], promoted: bool
) -> str | None:
    """The MLflow run's id. The store is the record, so a server that is down costs only a warning."""
    try:
        return _log(experiment, tracking_uri and secrets.expand(tracking_uri), folder, manifest, promoted)
    except Exception as error:
        log.warning("Version %s is stored, but was not logged to MLflow: %s", manifest["version"], error)
        return None


def _log(
    experiment: str, tracking_uri: str | None, folder: Location, manifest: dict[str, Any], promoted: bool
) -> str:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client = MlflowClient(tracking_uri)
    known = client.get_experiment_by_name(experiment)
    tags = {
        "version": manifest["version"],
        "verdict": manifest["gate"]["verdict"],
        "promoted": promoted,
        "folder": folder,
    }
    run = client.create_run(
        known.experiment_id if known else client.create_experiment(experiment),
        run_name=manifest["version"],
        tags={f"spark_fair.{name}": str(value) for name, value in tags.items()},
    ).info
    figures = {**manifest["metrics"], **{f"rows.{name}": count for name, count in manifest["rows"].items()}}
    for group in manifest["groups"]:
        figures[re.sub(r"[^\w -]", "_", f"rate {group['attribute']} {group['group']}")[:200]] = group["rate"]
    client.log_batch(
        run.run_id,
        metrics=[
            Metric(name, value, run.start_time, 0) for name, value in figures.items() if value is not None
        ],
        params=[
            Param(name, str(value)[:_LONGEST_PARAM])
            for name, value in manifest["settings"].items()
            if value not in (None, [], {})
        ],
    )
    for name in ("manifest.json", "report.json", "report.html"):
        client.log_text(run.run_id, (folder / name).read_text(), name)
    client.set_terminated(run.run_id)
    return run.run_id
