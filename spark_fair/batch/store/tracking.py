"""Logging runs of `train` and `monitor` to MLflow, with its oldest supported client and its newest."""

import hashlib
import importlib.util
import io
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any
from urllib.parse import unquote, urlsplit

from spark_fair.batch.io.locations import Location
from spark_fair.batch.runtime import secrets
from spark_fair.errors import InvalidInputError

log = logging.getLogger(__name__)

_Metric = tuple[str, float | None, int]
"""Its name, value and step."""

_LONGEST_NAME, _LONGEST_PARAM = 200, 500  # older tracking servers refuse more
# MLflow takes few signs in a name, and these are all that tells some groups apart.
_SIGNS = {"<=": "up to ", "≤": "up to ", ">=": "from ", "≥": "from ", "<": "under ", ">": "over "}


def require_mlflow() -> None:
    if importlib.util.find_spec("mlflow") is None:
        raise InvalidInputError(
            "--mlflow-experiment needs MLflow. Install spark-fair with its [mlflow] extra."
        )


def log_version(
    experiment: str, uri: str | None, folder: Location, manifest: Any, promoted: bool
) -> str | None:
    """The MLflow run's id."""
    version, verdict = manifest["version"], manifest["gate"]["verdict"]
    totals = manifest["metrics"] | {f"rows.{name}": count for name, count in manifest["rows"].items()}
    by_group = [
        ((figure, row["attribute"], row["group"]), row[figure], 0)
        for row in manifest["groups"]
        for figure in ("rate", "mean")  # of decisions, or of prices
        if figure in row
    ]
    metrics = [*((name, value, 0) for name, value in totals.items()), *_named(by_group)]
    tags = {"version": version, "verdict": verdict, "promoted": promoted, "folder": folder}
    texts = {name: (folder / name).read_text() for name in ("manifest.json", "report.json", "report.html")}
    return _log_run(experiment, uri, version, tags, metrics, manifest["settings"], texts)


def log_monitoring(experiment: str, uri: str | None, report: Any, params: Any, texts: Any) -> str | None:
    """The MLflow run's id. Each period is a step; the last is all of them together."""
    steps = {row["period"]: step for step, row in enumerate(report["periods"])}
    of_periods = ("rows", "selection_rate", "mean_score", "actual_to_expected", "score_psi")
    cells = [
        *(((key,), row, key) for row in report["periods"] for key in of_periods if key in row),
        *((("impactRatio", row["attribute"], row["label"]), row, "impact_ratio") for row in report["ratios"]),
        *((("psi", row["column"]), row, "psi") for row in report["inputs"]),
        *((("areaUnderROC", row["attribute"], row["group"]), row, "auc") for row in report["outcomes"]),
    ]
    figures = [(words, row[key], steps[row["period"]]) for words, row, key in cells]
    metrics = [("alerts", len(report["alerts"]), 0), *_named(figures)]
    tags = {"version": report["version"], "verdict": report["verdict"], "job": "monitor"}
    return _log_run(experiment, uri, f"monitor {report['version']}", tags, metrics, params, texts)


def _named(figures: list[Any]) -> list[_Metric]:
    """From words to names. Figures that would still share one each get a mark, the same from run to run."""
    names = {}
    for words, _, _ in figures:
        text = " ".join(str(word) for word in words if word is not None)
        text = re.sub(f"({'|'.join(_SIGNS)}) ?", lambda sign: _SIGNS[sign[1]], text)
        names[words] = re.sub(r"[^\w -]", "_", text)[:_LONGEST_NAME]
    uses = Counter(name.lower() for name in names.values())  # some stores ignore letter case
    for words, name in names.items():
        if uses[name.lower()] > 1:
            names[words] = f"{name} {hashlib.sha256(repr(words).encode()).hexdigest()[:6]}"
    return [(names[words], value, step) for words, value, step in figures]


def _log_run(
    experiment: str, uri: str | None, name: str, tags: Any, metrics: list[_Metric], params: Any, texts: Any
) -> str | None:
    """The job's own files are the record, so a server that is down costs only a warning."""
    try:
        # MLflow prints links on standard output, which is kept for the job's result.
        with _client(uri) as client, redirect_stdout(io.StringIO()):
            from mlflow.entities import Metric, Param

            known = client.get_experiment_by_name(experiment)
            number = known.experiment_id if known else client.create_experiment(experiment)
            tags = {f"spark_fair.{key}": str(value) for key, value in tags.items()}
            run, status = client.create_run(number, run_name=name, tags=tags).info, "FAILED"
            try:
                client.log_batch(
                    run.run_id,
                    [
                        Metric(key, value, run.start_time, step)
                        for key, value, step in metrics
                        if value is not None
                    ],
                    [Param(k, str(v)[:_LONGEST_PARAM]) for k, v in params.items() if v not in (None, [], {})],
                )
                for file, text in texts.items():
                    client.log_text(run.run_id, text, file)
                status = "FINISHED"
            finally:
                client.set_terminated(run.run_id, status)  # or it would show as running for ever
        return run.run_id
    except Exception as error:
        log.warning("%s is written, but was not logged to MLflow: %s", name, secrets.scrub(str(error)))
        return None


@contextmanager
def _client(uri: str | None) -> Iterator[Any]:
    """MLflow 2 sends artifacts to the process's tracking URI and not to its client's, so that is set too."""
    import mlflow

    uri_before: Any = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    variables_before = dict(os.environ)
    parts = urlsplit(uri := secrets.expand(uri or mlflow.get_tracking_uri()))
    try:
        if parts.scheme in ("http", "https") and parts.password is not None:
            # MLflow repeats its URI in links and errors, but not these variables.
            os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(parts.username or "")
            os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(parts.password)
            uri = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        mlflow.set_tracking_uri(uri)
        yield mlflow.MlflowClient(uri)
    finally:
        mlflow.set_tracking_uri(uri_before)
        for name in ("MLFLOW_TRACKING_URI", "MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD"):
            os.environ.pop(name, None)
            os.environ.update({name: variables_before[name]} if name in variables_before else {})
