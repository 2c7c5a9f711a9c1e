"""Run in a process of its own, on the HDFS or S3 folder that STORAGE names."""

import itertools
import json
import os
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
from tests.shared_data import ROOT

CONFIG = ("--config", ROOT / "spark_fair" / "batch" / "examples" / "loans.toml")


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def spark():
    with SparkSession.builder.config("spark.log.level", "ERROR").getOrCreate() as session:
        yield session


@pytest.fixture
def root(spark, request):
    return locations.locate(spark, os.environ["STORAGE"]) / request.node.name[:30]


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


def test_two_trainings_at_once_both_land_and_the_jobs_use_what_they_made(spark, root):
    loans = loan_applications(6000, seed=3).to_csv(index=False)
    (root / "loans.csv").write_text(loans)
    common = (*CONFIG, "--input", root / "loans.csv", "--store", root / "store")
    train = [sys.executable, "-m", "spark_fair.batch", "train", *map(str, common)]
    alone = {name: value for name, value in os.environ.items() if "GATEWAY" not in name}
    alone["PYTHONPATH"] = str(ROOT)
    with ThreadPoolExecutor() as pool:
        outputs = pool.map(lambda _: subprocess.check_output(train, env=alone), range(2))
    results = [json.loads(output) for output in outputs]
    store = ModelStore(root / "store")
    assert sorted(event.version for event in store.history()) == store.versions()
    assert store.versions() == sorted(result["version"] for result in results)

    for _ in range(2):
        assert run("score", *common, "--output", root / "decisions").status == 0
    decided = spark.read.parquet((root / "decisions").uri)
    assert decided.count() == decided.select("application_id").distinct().count() == 6000
    assert run("monitor", *common, "--output", root / "monitor").status == 0
    assert json.loads((root / "monitor" / "report.json").read_text())["version"] == store.in_service()


def test_of_many_writers_of_a_record_one_wins(root):
    with ThreadPoolExecutor(6) as pool:
        for name in map(str, range(3)):
            won = list(pool.map((root / name).create, "abcdef"))
            assert sum(won) == 1 and (root / name).read_text() == "abcdef"[won.index(True)]


def test_a_kill_at_any_step_of_a_promotion_leaves_one_version_or_the_other(root):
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
