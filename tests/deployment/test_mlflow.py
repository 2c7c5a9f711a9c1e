"""A version logged over http by MLflow's oldest supported release and its newest, each to its own server."""

import json
import tomllib
from pathlib import Path

import py4j
import pyspark
import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.deployment.processes import run
from tests.deployment.tools import MLFLOW_OFFLINE, PASSWORD, get, mlflow_server, tool_python
from tests.shared_data import ROOT

pytestmark = pytest.mark.deployment

(VERSION,) = (ROOT / "tests/fixtures/1.0.0/store/versions").iterdir()
AS_TRAIN_DOES = """
import json, logging, pathlib, sys
from spark_fair.batch.io import locations
from spark_fair.batch.runtime import logs
from spark_fair.batch.store import tracking

folder = locations.LocalLocation(pathlib.Path(sys.argv[2]))
manifest = json.loads((folder / "manifest.json").read_text())
manifest["groups"] = [
    {"attribute": "age", "group": "<40", "rate": 0.25}, {"attribute": "age", "group": ">40", "rate": 0.5}
]
with logs.job_log(logging.INFO):
    print(tracking.log_version("loans", sys.argv[1], folder, manifest, True))
"""


@pytest.mark.parametrize("age", ["oldest", "newest"])
def test_the_server_gets_a_versions_figures_and_files_and_nothing_shows_its_password(age, tmp_path):
    python = tool_python(f"mlflow-{age}")
    (tmp_path / "path").mkdir()
    for package in (ROOT / "spark_fair", Path(pyspark.__file__).parent, Path(py4j.__file__).parent):
        (tmp_path / "path" / package.name).symlink_to(package)
    with mlflow_server(python, tmp_path) as server:
        command = [python, "-c", AS_TRAIN_DOES, f"http://risk:{PASSWORD}@{server}", VERSION]
        done = run(command, tmp_path, PYTHONPATH=tmp_path / "path", no_proxy="127.0.0.1", **MLFLOW_OFFLINE)
        assert len(done.stdout.split()) == 1 and done.stdout != "None\n", done.stdout + done.stderr
        answer = get(server, f"api/2.0/mlflow/runs/get?run_id={done.stdout.strip()}")
    logged = json.loads(answer)["run"]
    metrics = {metric["key"]: metric["value"] for metric in logged["data"]["metrics"]}
    assert logged["info"]["status"] == "FINISHED"
    assert (metrics["rate age under 40"], metrics["rate age over 40"]) == (0.25, 0.5)
    assert {"key": "label", "value": "outcome"} in logged["data"]["params"]
    kept = {file.name: file.read_text() for file in (tmp_path / "artifacts").rglob("*.*")}
    assert kept == {file.name: file.read_text() for file in VERSION.glob("*.*")}
    assert PASSWORD not in done.stderr + answer and not (tmp_path / "mlartifacts").exists()


def test_the_oldest_release_that_is_run_is_the_oldest_that_is_allowed():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    (floor,) = Requirement(extras["mlflow"][0]).specifier
    pins = (ROOT / "constraints" / "mlflow-oldest.txt").read_text().splitlines()[1:]
    assert (
        Version(dict(pin.split("==") for pin in pins)["mlflow"]).release[:2] == Version(floor.version).release
    )
