import resource
import signal
import subprocess
import sys

import pytest

from spark_fair.batch.io import swap
from spark_fair.batch.io.locations import HadoopLocation, LocalLocation
from spark_fair.batch.io.outputs import write_files
from spark_fair.batch.runtime import scratch
from spark_fair.errors import SparkFairError
from tests.batch.faults import disks_that_fill, killed_at_each_write

NAMES = ("report.json", "report.html", "table.csv")
WRITER = """
import itertools, pathlib, sys
from spark_fair.batch.io.locations import LocalLocation
from spark_fair.batch.io.outputs import write_files
from spark_fair.batch.runtime.failures import storage_errors_explained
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
def test_a_kill_at_any_write_mixes_no_runs_and_the_next_run_clears_it(folder, tmp_path, earlier, monkeypatch):
    if earlier:
        write(folder, earlier)
    with killed_at_each_write(folder, tmp_path / "kills") as states:
        write(folder, "new")
    assert len(states) > 15 and not any({"old", "new"} <= runs_in(state) for state in states)
    monkeypatch.setattr(scratch, "_is_running", lambda process: False)
    for state in states:
        swap.recover(LocalLocation(state))
        assert runs_in(state) in ({earlier}, {"new"}) and not list(state.glob(".*"))


def test_a_kill_at_any_write_never_mixes_the_parts_of_a_folder_that_is_replaced(
    folder, tmp_path, monkeypatch
):
    def replace(run):
        with swap.changing(LocalLocation(folder / "rows"), replace_all=True) as staged:
            for part in range(2):
                (staged / f"{run}{part}").write_text("")

    replace("old")
    with killed_at_each_write(folder, tmp_path / "kills") as states:
        replace("new")
    monkeypatch.setattr(scratch, "_is_running", lambda process: False)
    for rows in (LocalLocation(state / "rows") for state in states):
        assert rows.names() in (["old0", "old1"], ["new0", "new1"], [])
        swap.recover(rows)
        assert len(rows.names()) == 2 and rows.parent.names() == ["notes.txt", "rows"]


def test_a_living_runs_work_is_left_alone_and_one_taken_for_dead_publishes_nothing(folder, monkeypatch):
    with swap.changing(LocalLocation(folder)) as staged:
        (staged / "slow").write_text("")
        write(folder, "meanwhile")
    assert (folder / "slow").exists() and runs_in(folder) == {"meanwhile"}
    with pytest.raises(SparkFairError, match="same time"), swap.changing(LocalLocation(folder)) as staged:
        monkeypatch.setattr(scratch, "_LONGEST_RUN_SECONDS", -1)
        write(folder, "a day later")
        (staged / "half").write_text("")
    assert not (folder / "half").exists()


def test_a_private_report_stays_private(folder):
    write(folder, "old")
    (folder / NAMES[0]).chmod(0o600)
    write(folder, "new")
    assert [(folder / name).stat().st_mode & 0o77 == 0 for name in NAMES] == [True, False, False]


def test_a_disk_that_fills_at_any_write_leaves_one_run_and_nothing_else(folder):
    outcomes = set()
    for disk in disks_that_fill():
        write(folder, "old")
        try:
            with disk:
                write(folder, "new")
            outcome = "new"
        except (OSError, SparkFairError):
            outcome = "old"
        outcomes.add(outcome)
        assert runs_in(folder) == {outcome} and len(list(folder.iterdir())) == len(NAMES) + 1
    assert outcomes == {"old", "new"}


def test_reports_are_replaced_on_a_hadoop_file_system(spark, folder):
    write(folder, "old")
    (folder / NAMES[0]).chmod(0o600)
    write_files(HadoopLocation(spark, f"file:{folder}"), dict.fromkeys(NAMES, "new"))
    assert (folder / NAMES[0]).stat().st_mode & 0o777 == 0o600
    assert runs_in(folder) == {"new"} and not list(folder.glob(".*.tmp"))


def writer(folder, **options):
    command = [sys.executable, "-B", "-c", WRITER, folder, *NAMES]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def test_a_real_kill_leaves_one_run(folder):
    with writer(folder) as process:
        assert [process.stdout.readline() for _ in range(3)][-1] == "3\n"
        process.kill()
    assert process.returncode == -signal.SIGKILL and len(runs_in(folder) - {None}) <= 1
    swap.recover(LocalLocation(folder))
    assert len(runs_in(folder) - {None}) == 1 and len(list(folder.iterdir())) == len(NAMES) + 1


def test_a_real_limit_on_room_is_explained_and_leaves_the_last_run_that_fitted(folder):
    process = writer(folder, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)))
    _, complaint = process.communicate()
    assert "There is no room for" in complaint and "Free some space" in complaint
    assert runs_in(folder) == {"2 " * 200}
