import errno
import os
import resource
import signal
import subprocess
import sys

import pytest

from spark_fair.batch.io.files import HadoopLocation, LocalLocation
from spark_fair.batch.io.reports import write_files
from tests.batch.faults import disks_that_fill, killed_at_each_write

NAMES = ("report.json", "report.html", "table.csv")
WRITER = """
import itertools, pathlib, sys
from spark_fair.batch.io.files import LocalLocation
from spark_fair.batch.io.reports import write_files
from spark_fair.batch.runtime.storage_errors import storage_errors_explained
with storage_errors_explained():
    for run in itertools.count(1):
        texts = {name: f"{run} " * 100 * run for name in sys.argv[2:]}
        write_files(LocalLocation(pathlib.Path(sys.argv[1])), texts)
        print(run, flush=True)
"""


def write(folder, run):
    write_files(LocalLocation(folder), dict.fromkeys(NAMES, run))


def runs_in(folder):
    return {(folder / name).read_text() if (folder / name).exists() else None for name in NAMES}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "notes.txt").write_text("mine")
    return tmp_path / "out"


@pytest.mark.parametrize("earlier", ["old", None])
def test_a_kill_at_any_write_leaves_all_the_files_of_one_run(folder, tmp_path, earlier):
    if earlier:
        write(folder, earlier)
    with killed_at_each_write(folder, tmp_path / "kills") as states:
        write(folder, "new")
    assert len(states) > 15 and {frozenset(runs_in(state)) for state in states} == {
        frozenset([earlier]),
        frozenset(["new"]),
    }
    assert sorted(path.name for path in folder.iterdir()) == sorted([*NAMES, "notes.txt"])
    for state in states:
        write(state, "next")
        assert runs_in(state) == {"next"} and not any((state / name).is_symlink() for name in NAMES)


def test_without_links_a_kill_never_leaves_two_runs_side_by_side(folder, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(os, "symlink", refuse)
    write(folder, "old")
    with killed_at_each_write(folder, tmp_path / "kills") as states:
        write(folder, "new")
    assert not any({"old", "new"} <= runs_in(state) for state in states) and runs_in(folder) == {"new"}


def test_a_disk_that_fills_at_any_write_leaves_one_run_and_nothing_else(folder):
    outcomes = set()
    for disk in disks_that_fill():
        write(folder, "old")
        try:
            with disk:
                write(folder, "new")
            outcome = "new"
        except OSError:
            outcome = "old"
        outcomes.add(outcome)
        assert runs_in(folder) == {outcome} and len(list(folder.iterdir())) == len(NAMES) + 1
    assert outcomes == {"old", "new"}


def test_reports_are_replaced_on_a_hadoop_file_system(spark, folder):
    for run in ("old", "new"):
        write_files(HadoopLocation(spark, f"file:{folder}"), dict.fromkeys(NAMES, run))
    assert runs_in(folder) == {"new"} and not list(folder.glob(".*.tmp"))


def writer(folder, **options):
    command = [sys.executable, "-B", "-c", WRITER, folder, *NAMES]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def test_a_real_kill_leaves_one_run(folder):
    with writer(folder) as process:
        assert [process.stdout.readline() for _ in range(3)][-1] == "3\n"
        process.kill()
    assert process.returncode == -signal.SIGKILL and len(runs_in(folder)) == 1 and None not in runs_in(folder)


def test_a_real_limit_on_room_is_explained_and_leaves_the_last_run_that_fitted(folder):
    process = writer(folder, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)))
    _, complaint = process.communicate()
    assert "There is no room for" in complaint and "Free some space" in complaint
    assert runs_in(folder) == {"2 " * 200}
