"""Run in a process of its own, on the first of the HDFS or S3 folders that STORAGES names."""

import itertools
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from pyspark.sql import SparkSession

from spark_fair.batch.examples.loans import loan_applications
from spark_fair.batch.io import locations, swap
from spark_fair.batch.io.locations import HadoopLocation
from spark_fair.batch.store.versions import ModelStore
from tests.batch.conftest import run
from tests.batch.store.made_up import add
from tests.deployment.killed_job import stop_after
from tests.engine.test_persistence import Note
from tests.shared_data import ROOT

CONFIG = ("--config", ROOT / "spark_fair" / "batch" / "examples" / "loans.toml")
STORAGES = os.environ["STORAGES"].split()
ROWS = 6000
# On HDFS the earlier folder has left its place. On S3 a new part has joined the earlier ones.
HALF_SWAPPED = "/old/decisions$|/decisions/part-"


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def spark():
    with SparkSession.builder.config("spark.log.level", "ERROR").getOrCreate() as session:
        yield session


@pytest.fixture
def root(spark, request):
    return locations.locate(spark, STORAGES[0]) / request.node.name[:30]


@contextmanager
def killed_after(changes):
    """From then on no change reaches the storage, as if the process had gone."""
    made = itertools.count()

    def guarded(method):
        def change(*arguments, **options):
            if next(made) >= changes:
                raise Killed
            return method(*arguments, **options)

        return change

    with pytest.MonkeyPatch.context() as patch:
        for name in ("_write", "move_to", "delete", "make_folder"):
            patch.setattr(HadoopLocation, name, guarded(getattr(HadoopLocation, name)))
        yield


def in_a_process(module, *arguments):
    alone = {name: value for name, value in os.environ.items() if "GATEWAY" not in name}
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, env=alone | {"PYTHONPATH": str(ROOT)}, stdout=subprocess.PIPE)


def kill_after(pattern, *arguments):
    assert in_a_process("tests.deployment.killed_job", pattern, *arguments).returncode == -signal.SIGKILL


@pytest.fixture(scope="module")
def nightly(spark):
    """Two trainings at once: their store, the flags that name it and the input, and their results."""
    folder = locations.locate(spark, STORAGES[0]) / "nightly"
    (folder / "loans.csv").write_text(loan_applications(ROWS, seed=3).to_csv(index=False))
    common = (*CONFIG, "--input", folder / "loans.csv", "--store", folder / "store")
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: in_a_process("spark_fair.batch", "train", *common), range(2)))
    assert [each.returncode for each in runs] == [0, 0]
    return ModelStore(folder / "store"), common, [json.loads(each.stdout) for each in runs]


def copies_of_each(decided):
    assert decided.select("application_id").distinct().count() == ROWS
    return {copies for _, copies in decided.groupBy("application_id").count().collect()}


def audited(source, output):
    judged = ("--sensitive", "sex", "--decision", "decision", "--favorable-decision", "repaid")
    return run("audit", "--input", source, *judged, "--output", output)


def test_two_trainings_at_once_both_land_and_the_jobs_use_what_they_made(spark, root, nightly):
    store, common, results = nightly
    assert sorted(event.version for event in store.history()) == store.versions()
    assert store.versions() == sorted(result["version"] for result in results)

    for _ in range(2):
        assert run("score", *common, "--output", root / "decisions").status == 0
    assert copies_of_each(spark.read.parquet((root / "decisions").uri)) == {1}
    assert run("monitor", *common, "--output", root / "monitor").status == 0
    assert json.loads((root / "monitor" / "report.json").read_text())["version"] == store.in_service()


def test_a_promotion_whose_process_is_killed_is_made_once_by_the_next(nightly, monkeypatch):
    monkeypatch.setattr(locations, "_SECONDS_OF_A_CLAIM", 1)
    store, before = nightly[0], nightly[0].history()
    (retired,) = set(store.versions()) - {store.in_service()}
    promote = ("models", "promote", "--store", store.root, "--version", retired)
    kill_after(r"/service/.*\.tmp$", *promote)
    assert store.history() == before
    assert run(*promote).status == 0
    assert store.history()[:-1] == before and store.in_service() == retired


def test_an_overwrite_whose_process_is_killed_is_not_read_and_is_undone(spark, root, nightly):
    score = ("score", *nightly[1], "--output", root / "decisions")
    assert run(*score).status == 0
    kill_after(HALF_SWAPPED, *score)
    assert audited(root / "decisions", root / "audit").status == 2
    assert run(*score, "--output-mode", "append").status == 0
    assert copies_of_each(spark.read.parquet((root / "decisions").uri)) == {2}


def test_so_is_that_of_a_catalog_table(spark, root, nightly, monkeypatch):
    def stop():
        patch.setattr(swap, "_settle", lambda work: None)
        raise Killed

    assert run("score", *nightly[1], "--output", root / "first").status == 0
    spark.read.parquet((root / "first").uri).write.saveAsTable("decisions", path=(root / "decisions").uri)
    score = ("score", *nightly[1], "--output", "table:decisions", "--output-mode")
    assert run(*score, "overwrite").status == 0
    with monkeypatch.context() as patch, pytest.raises(Killed):
        stop_after(patch.setattr, HALF_SWAPPED, stop)
        run(*score, "overwrite")
    assert "score" in audited("table:decisions", root / "audit").refusal()
    monkeypatch.setattr(swap, "_SECONDS_FOR_A_MOVE", 0)
    assert run(*score, "append").status == 0
    assert copies_of_each(spark.table("decisions")) == {2}


def test_a_stage_is_saved_over_another(root):
    for text in ("first", "second"):
        Note(text).write().overwrite().save((root / "note").uri)
    assert Note.load((root / "note").uri).text == "second"


@pytest.mark.parametrize(("storage", "claims_hold"), [(STORAGES[0], True), (STORAGES[-1], False)])
def test_of_many_writers_of_a_record_one_wins(spark, storage, claims_hold, monkeypatch):
    """By their claims; or where those have lapsed, by HDFS's rename or S3's conditional write."""
    monkeypatch.setattr(locations, "_SECONDS_OF_A_CLAIM", 60 * claims_hold)
    folder = locations.locate(spark, storage) / f"records-{claims_hold}"
    with ThreadPoolExecutor(6) as pool:
        for name in "012":
            won = list(pool.map((folder / name).create, "abcdef"))
            assert sum(won) == 1 and (folder / name).read_text() == "abcdef"[won.index(True)]
    assert folder.names() == [*"012"]


def test_a_kill_at_any_step_of_a_promotion_leaves_one_version_or_the_other(root, monkeypatch):
    monkeypatch.setattr(locations, "_SECONDS_OF_A_CLAIM", 0)
    store = ModelStore.open_or_create(root)
    store.promote(add(store), "nightly", "passed")
    for changes in itertools.count():
        before, version = store.in_service(), add(store)
        try:
            with killed_after(changes):
                store.promote(version, "nightly", "passed")
            break
        except Killed:
            assert store.in_service() in (before, version)
            store.promote(version, "nightly", "passed")
    served = [event.version for event in store.history()]
    assert changes >= 2 and served[-1] == version and sorted(served) == store.versions()


def test_a_kill_at_any_step_of_an_overwrite_leaves_the_old_rows_or_the_new(root, monkeypatch):
    def overwrite(folder, night):
        with swap.changing(folder, replace_all=True) as staged:
            for name in (f"part-0-{night}", f"part-1-{night}", "_SUCCESS"):
                (staged / name).write_text(night)

    monkeypatch.setattr(swap, "_SECONDS_FOR_A_MOVE", 0)
    whole = [["_SUCCESS", f"part-0-{night}", f"part-1-{night}"] for night in ("old", "new")]
    for changes in itertools.count():
        folder = root / str(changes) / "decisions"
        overwrite(folder, "old")
        try:
            with killed_after(changes):
                overwrite(folder, "new")
            break
        except Killed:
            shown = [name for name in folder.names() if not name.startswith(".")]
            assert shown in whole or "_SUCCESS" not in shown
            swap.recover(folder)
            assert [name for name in folder.names() if not name.startswith(".")] in whole
    assert changes >= 10 and [name for name in folder.names() if not name.startswith(".")] == whole[1]
    assert not swap.is_changing(folder)
