"""`train` and `score` against an MLlib script, as whole processes with the default memory, on Maryland."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np
import pandas as pd
import psutil

from benchmarks.timing import Contender
from benchmarks.workloads import Workloads

_COPIES = 12
_OURS = (sys.executable, "-m", "spark_fair.batch")
_PEER = (sys.executable, str(Path(__file__).with_name("mllib_job.py")))
_ROLES = ("--label", "outcome", "--favorable-label", "approved", "--sensitive", "race", "--id", "id")
_GOAL = ("--selection-rate", "0.7", "--min-impact-ratio", "0.9")
_MARYLAND = (*_ROLES, "--exclude", "sex", "--exclude", "ethnicity", *_GOAL)
_GATE_NOT_PASSED = 3
_SETTINGS: dict[str, Any] = {"submit": None, "release": None}
_SCRATCH = TemporaryDirectory()


def configure(master: str | None, release: Path | None) -> None:
    """Where every job runs, and the checkout of an earlier release to run beside this one."""
    _SETTINGS["submit"] = f"--master {master} --executor-memory 2g pyspark-shell" if master else None
    _SETTINGS["release"] = release


def _with_release(contenders: list[Contender], build: Callable[[], list[Contender]]) -> list[Contender]:
    """`build` gives our contenders again. The release's run in its checkout, so they import its code."""
    if not _SETTINGS["release"]:
        return contenders

    def in_release(action: Callable[[], Any]) -> Any:
        with contextlib.chdir(_SETTINGS["release"]):
            return action()

    older = in_release(build)
    return contenders + [
        replace(each, name=f"release: {each.name}", run=partial(in_release, each.run), peer=each.name)
        for each in older
    ]


def _run(*command: object) -> dict[str, Any]:
    """The peak resident memory of the job's Python driver, and of its JVM."""
    environment = {"SPARK_DRIVER_MEMORY": "2g", **os.environ}
    environment["PYSPARK_SUBMIT_ARGS"] = _SETTINGS["submit"] or "pyspark-shell"
    environment.pop("PYTHONPATH", None)
    job = psutil.Popen(
        [str(part) for part in command], env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    peaks, has_ended = {"driver MB": 0, "JVM MB": 0}, threading.Event()

    def watch() -> None:
        while not has_ended.wait(0.5):
            try:
                for name, process in zip(peaks, [job, *job.children()], strict=False):
                    peaks[name] = max(peaks[name], process.memory_info().rss >> 20)
            except psutil.Error:
                continue

    threading.Thread(target=watch, daemon=True).start()
    log = job.communicate()[0].decode()
    has_ended.set()
    # A version that the gate holds back has been through every step.
    if job.returncode and not (job.returncode == _GATE_NOT_PASSED and "Stored version" in log):
        raise RuntimeError(log)
    # The JVM outlives its driver, so the figures of this process and its children would leave it out.
    return {**peaks, "all MB": "", "CPU seconds": ""}


def _job(name: str, *command: object, peer: str | None = None) -> Contender:
    return Contender(name, lambda: _run(*command), describe=dict, peer=peer)


def _train(name: str, source: Path, *flags: str, peer: str | None = None) -> Contender:
    """Into a new store each time, as the MLlib script has no model in service to compare with."""

    def run() -> dict[str, Any]:
        with TemporaryDirectory() as store:
            return _run(*_OURS, "train", "--input", source, "--store", store, *flags)

    return Contender(name, run, describe=dict, peer=peer)


def _in_service(work: Workloads, *flags: str) -> Path:
    store = Path(mkdtemp(dir=_SCRATCH.name), "models")
    _run(*_OURS, "train", "--input", work.maryland(1), "--store", store, "--promote", *_MARYLAND, *flags)
    return store


def _score(name: str, store: Path, source: Path, *flags: str, peer: str | None = None) -> Contender:
    output = store.with_name("decisions")
    return _job(
        name, *_OURS, "score", "--store", store, "--input", source, "--output", output, *flags, peer=peer
    )


def train(work: Workloads) -> list[Contender]:
    source = work.maryland(_COPIES)
    ours = [
        _train("linear", source, *_MARYLAND, peer="MLlib"),
        _train("scorecard", source, *_MARYLAND, "--classifier", "scorecard", peer="MLlib"),
    ]
    theirs = _job("MLlib", *_PEER, "train", source, Path(_SCRATCH.name, "mllib"))
    return _with_release([theirs, *ours], lambda: ours)


def score(classifier: str, work: Workloads) -> list[Contender]:
    source, model = work.maryland(_COPIES), Path(_SCRATCH.name, "mllib")

    def ours() -> list[Contender]:
        store = _in_service(work, "--classifier", classifier)
        return [
            _score("score", store, source, peer="MLlib"),
            _score("score --reasons 4", store, source, "--reasons", "4", peer="MLlib"),
        ]

    _run(*_PEER, "train", work.maryland(1), model)
    theirs = _job("MLlib", *_PEER, "score", source, model, Path(_SCRATCH.name, "predictions"))
    return _with_release([theirs, *ours()], ours)


def compressed_csv(work: Workloads) -> list[Contender]:
    source = work.maryland_file.resolve()
    ours = [_train("train", source, *_MARYLAND, peer="MLlib")]
    theirs = _job("MLlib", *_PEER, "train", source, Path(_SCRATCH.name, "mllib"))
    return _with_release([theirs, *ours], lambda: ours)


def small_csv(work: Workloads) -> list[Contender]:
    source = Path(_SCRATCH.name, "small.csv")
    pd.read_csv(work.maryland_file, dtype=str, nrows=2_000).to_csv(source, index=False)
    return [
        _job("start and count", *_PEER, "count", source),
        _train("train", source, *_MARYLAND, peer="start and count"),
    ]


def growth(work: Workloads) -> list[Contender]:
    few, many, store = work.maryland(_COPIES), work.maryland(10 * _COPIES), _in_service(work)
    return [
        _train("train", few, *_MARYLAND),
        _train("train, ten times the rows", many, *_MARYLAND, peer="train"),
        _score("score", store, few),
        _score("score, ten times the rows", store, many, peer="score"),
    ]


def width(work: Workloads) -> list[Contender]:
    contenders = []
    for columns in (300, 3_000):
        source, is_wide = _wide_csv(round(20_000 * work.scale), columns), columns > 300
        audit = ("audit", "--input", source, "--output", Path(_SCRATCH.name, "audit"), "--sensitive", "race")
        decision = ("--decision", "outcome", "--favorable-decision", "approved")
        contenders += [
            _train(f"train, {columns}", source, *_ROLES, peer="train, 300" if is_wide else None),
            _job(f"audit, {columns}", *_OURS, *audit, *decision, peer="audit, 300" if is_wide else None),
        ]
    return contenders


def _wide_csv(rows: int, columns: int) -> Path:
    """A bureau's attributes: amounts, counts and, in one column of twenty, a category."""
    rng = np.random.default_rng(0)
    race = rng.choice(["first", "second"], rows, p=[0.7, 0.3])
    latent = rng.normal(size=(rows, columns)).astype(np.float32)
    latent[:, :10] += 0.3 * (race == "first")[:, None]
    is_approved = latent[:, :20].sum(axis=1) / 2 + rng.logistic(size=rows) > 0
    table = {"id": np.arange(rows), "race": race, "outcome": np.where(is_approved, "approved", "denied")}
    for index, values in enumerate(latent.T):
        if index % 20 == 19:
            table[f"attribute_{index}"] = np.array(["low", "middle", "high"])[
                np.digitize(values, [-0.5, 0.5])
            ]
        else:
            table[f"attribute_{index}"] = values.round(2) if index % 2 else (3 * np.exp(values)).astype(int)
    path = Path(_SCRATCH.name, f"wide-{columns}.csv")
    pd.DataFrame(table).to_csv(path, index=False)
    return path
