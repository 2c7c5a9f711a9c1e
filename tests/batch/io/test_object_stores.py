"""Output, reports and the model store on a file system whose renames fail halfway."""

import itertools
import shutil
from pathlib import Path

import pandas as pd
import pytest
from py4j.protocol import Py4JJavaError

from spark_fair.batch.io import locations, swap
from spark_fair.batch.io.locations import HadoopLocation
from spark_fair.batch.io.sinks import open_sink
from spark_fair.batch.io.sources import resolve
from spark_fair.batch.runtime import scratch
from spark_fair.batch.store.versions import ModelStore
from spark_fair.errors import InvalidInputError, SparkFairError
from tests.batch.io.test_tables import read
from tests.batch.object_store import ObjectStore
from tests.batch.store.made_up import add

OLD, NEW = {"part-a0", "part-a1"}, {"part-b0", "part-b1"}


@pytest.fixture(scope="module")
def objects(spark):
    return ObjectStore(spark)


@pytest.fixture(autouse=True)
def _no_waiting_for_the_dead(monkeypatch):
    monkeypatch.setattr(swap, "_SECONDS_FOR_A_MOVE", 0)


def folder_of(spark, path, names):
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir()
    for name in (*names, "_SUCCESS"):
        (path / name).touch()
    return locations.locate(spark, f"objects:{path}")


def parts(path):
    return {part.name for part in path.glob("part-*")}


@pytest.mark.slow
@pytest.mark.parametrize("stays_down", [False, True], ids=["fails", "dies"])
@pytest.mark.parametrize(("replace_all", "whole"), [(True, NEW), (False, OLD | NEW)])
def test_a_failure_at_any_step_leaves_the_output_of_whole_runs(
    spark, objects, tmp_path, replace_all, whole, stays_down
):
    out = tmp_path / "out"
    for steps in itertools.count():
        folder = folder_of(spark, out, OLD)
        with objects.mended_afterwards():
            objects.fail_after(steps, stays_down)
            try:
                with swap.changing(folder, replace_all=replace_all) as staged:
                    folder_of(spark, Path(staged.uri.removeprefix("objects:")), NEW)
                break
            except Exception as error:
                assert "Slow Down" in str(error)
        assert parts(out) >= OLD or parts(out) >= NEW
        assert parts(out) in (OLD, whole) or not (out / "_SUCCESS").exists()
        swap.recover(folder)
        assert parts(out) in (OLD, NEW) and (out / "_SUCCESS").exists() and not swap.is_changing(folder)
    assert steps >= 8 and parts(out) == whole and (out / "_SUCCESS").exists()


def test_a_partition_that_was_half_moved_is_put_back_whole(spark, objects, tmp_path):
    (tmp_path / "out").mkdir()
    folder_of(spark, tmp_path / "out" / "day=1", OLD)
    folder = locations.locate(spark, f"objects:{tmp_path}/out")
    with objects.mended_afterwards(), pytest.raises(SparkFairError, match="Slow Down"):
        objects.fail_after(4)
        with swap.changing(folder, replace_all=True) as staged:
            folder_of(spark, Path(staged.uri.removeprefix("objects:")) / "day=1", NEW)
    swap.recover(folder)
    assert parts(tmp_path / "out" / "day=1") == OLD and folder.names() == ["day=1"]


def test_a_run_that_is_still_copying_a_partition_is_waited_for(spark, objects, tmp_path, monkeypatch):
    copying = tmp_path / scratch.name_for("spark_fair") / "old" / "day=1"
    copying.mkdir(parents=True)
    left = ["part-0", "part-1", "part-2"]
    monkeypatch.setattr(swap.time, "sleep", lambda _: left and (copying / left.pop()).touch())
    assert swap.recover(locations.locate(spark, f"objects:{tmp_path}")) and not left


def test_a_folder_that_a_dead_run_left_is_refused_as_input_and_mended_by_the_next(
    spark, objects, tmp_path, monkeypatch
):
    out, switch = f"objects:{tmp_path}/out", swap._switch

    def write(mode, first):
        open_sink(spark, resolve(out, None, {}, "--output"), mode, []).write(spark.range(first, first + 2))

    def switch_and_die(*arguments):
        objects.fail_after(5, stays_down=True)
        switch(*arguments)

    write(None, 0)
    with monkeypatch.context() as patch, objects.mended_afterwards():
        patch.setattr(swap, "_switch", switch_and_die)
        with pytest.raises(SparkFairError, match=r"Slow Down.*again"):
            write(None, 10)
    with pytest.raises(InvalidInputError, match="some rows twice"):
        read(spark, out)
    write("append", 20)
    assert sorted(pd.read_parquet(tmp_path / "out").id) == [0, 1, 20, 21]


def test_the_stores_records_need_no_rename(spark, objects, tmp_path):
    root = locations.locate(spark, f"objects:{tmp_path}")
    with objects.mended_afterwards():
        objects.fail_after(0)
        store = ModelStore.open_or_create(root / "store")
        versions = [store.promote(add(store), "nightly", "passed").version for _ in range(2)]
        assert not (root / "store" / "store.json").create("another")
    assert [event.version for event in store.history()] == versions


def test_a_writer_whose_record_a_rival_wrote_over_knows_that_it_lost(spark, objects, tmp_path, monkeypatch):
    write = HadoopLocation._write

    def overtaken(file, text, overwrite):
        write(file, text, overwrite=overwrite)
        write(file, "the rival's", overwrite=True)

    monkeypatch.setattr(HadoopLocation, "_write", overtaken)
    assert not locations.locate(spark, f"objects:{tmp_path}/event").create("mine")


def test_a_writer_waits_for_a_rivals_claim_unless_it_stays(spark, objects, tmp_path, monkeypatch):
    first, second = (locations.locate(spark, f"objects:{tmp_path}/{name}") for name in ("first", "second"))
    for name in ("first", "second"):
        (tmp_path / scratch.name_for(name)).touch()
    with monkeypatch.context() as patch:
        patch.setattr(locations.time, "sleep", lambda _: (tmp_path / "first").write_text("the rival's"))
        assert not first.create("mine") and first.read_text() == "the rival's"
    monkeypatch.setattr(locations, "_SECONDS_OF_A_CLAIM", 0.1)
    assert second.create("mine")


def test_where_a_file_shows_at_once_as_on_azure_a_failed_record_is_not_seen(spark, tmp_path):
    azure = ObjectStore(spark, "abfs")
    event = locations.locate(spark, f"abfs:{tmp_path}/event")
    with azure.mended_afterwards(), pytest.raises(Py4JJavaError, match="Slow Down"):
        azure.fail_after(0)
        event.create("mine")
    assert not list(tmp_path.iterdir())
    assert event.create("mine") and not event.create("another") and event.read_text() == "mine"


def test_a_name_joins_a_root_that_has_no_host(spark, objects):
    root = locations.locate(spark, "objects:/")
    assert (root / "models").uri == "objects:/models" and (root / "models").parent.uri == root.uri
