"""Logging runs of `train` and `monitor` to MLflow."""

import importlib.util
import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from spark_fair.batch.io.files import Location
from spark_fair.batch.runtime import secrets
from spark_fair.errors import InvalidInputError

log = logging.getLogger(__name__)

_LONGEST_PARAM = 500  # older tracking servers refuse more


@dataclass(frozen=True)
class _TrackedRun:
    """`metrics` are (name, value, step). `texts` are files by name."""

    name: str
    tags: dict[str, Any]
    metrics: list[tuple[str, float | None, int]]
    params: dict[str, Any]
    texts: dict[str, str]


def require_mlflow() -> None:
    if importlib.util.find_spec("mlflow") is None:
        raise InvalidInputError(
            "--mlflow-experiment needs MLflow. Install spark-fair with its [mlflow] extra."
        )


def log_version(
    experiment: str, tracking_uri: str | None, folder: Location, manifest: dict[str, Any], promoted: bool
) -> str | None:
    """The MLflow run's id."""

    def run() -> _TrackedRun:
        version, verdict = manifest["version"], manifest["gate"]["verdict"]
        figures = manifest["metrics"] | {f"rows.{name}": count for name, count in manifest["rows"].items()}
        figures |= {
            _metric("rate", row["attribute"], row["group"]): row["rate"] for row in manifest["groups"]
        }
        return _TrackedRun(
            name=version,
            tags={"version": version, "verdict": verdict, "promoted": promoted, "folder": folder},
            metrics=[(name, value, 0) for name, value in figures.items()],
            params=manifest["settings"],
            texts={
                name: (folder / name).read_text() for name in ("manifest.json", "report.json", "report.html")
            },
        )

    return _log_or_warn(experiment, tracking_uri, run, f"Version {manifest['version']} is stored")


def log_monitoring(
    experiment: str,
    tracking_uri: str | None,
    report: dict[str, Any],
    params: dict[str, Any],
    texts: dict[str, str],
) -> str | None:
    """The MLflow run's id. Each period is a step; the last is all of them together."""

    def run() -> _TrackedRun:
        tags = {"version": report["version"], "verdict": report["verdict"], "job": "monitor"}
        metrics = [("alerts", len(report["alerts"]), 0), *_by_period(report)]
        return _TrackedRun(f"monitor {report['version']}", tags, metrics, params, texts)

    return _log_or_warn(experiment, tracking_uri, run, "The report is written")


def _by_period(report: dict[str, Any]) -> Iterator[tuple[str, float | None, int]]:
    steps = {row["period"]: step for step, row in enumerate(report["periods"])}
    for row in report["periods"]:
        yield from (
            (name, row[name], steps[row["period"]]) for name in ("rows", "selection_rate", "score_psi")
        )
    for row in report["ratios"]:
        yield (
            _metric("impactRatio", row["attribute"], row["label"]),
            row["impact_ratio"],
            steps[row["period"]],
        )
    for row in report["inputs"]:
        yield _metric("psi", row["column"]), row["psi"], steps[row["period"]]
    for row in report["outcomes"]:
        yield _metric("areaUnderROC", row["attribute"], row["group"]), row["auc"], steps[row["period"]]


def _metric(*words: object) -> str:
    return re.sub(r"[^\w -]", "_", " ".join(str(word) for word in words if word is not None))[:200]


def _log_or_warn(
    experiment: str, tracking_uri: str | None, run: Callable[[], _TrackedRun], kept: str
) -> str | None:
    """The job's own files are the record, so a server that is down costs only a warning."""
    try:
        return _log(experiment, tracking_uri and secrets.expand(tracking_uri), run())
    except Exception as error:
        log.warning("%s, but was not logged to MLflow: %s", kept, error)
        return None


def _log(experiment: str, tracking_uri: str | None, tracked: _TrackedRun) -> str:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client = MlflowClient(tracking_uri)
    known = client.get_experiment_by_name(experiment)
    run = client.create_run(
        known.experiment_id if known else client.create_experiment(experiment),
        run_name=tracked.name,
        tags={f"spark_fair.{name}": str(value) for name, value in tracked.tags.items()},
    ).info
    client.log_batch(
        run.run_id,
        metrics=[
            Metric(name, value, run.start_time, step)
            for name, value, step in tracked.metrics
            if value is not None
        ],
        params=[
            Param(name, str(value)[:_LONGEST_PARAM])
            for name, value in tracked.params.items()
            if value not in (None, [], {})
        ],
    )
    for name, text in tracked.texts.items():
        client.log_text(run.run_id, text, name)
    client.set_terminated(run.run_id)
    return run.run_id
