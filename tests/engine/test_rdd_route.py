"""Where a fit's rows are kept between passes: in files, and else in the JVM."""

import logging
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from spark_fair.classification import FairLogisticRegression
from spark_fair.engine import jvm, rdd_route
from spark_fair.engine.arrow_frames import RowFiles, mapped
from spark_fair.engine.rdd_route import RddRoute
from tests.deployment.passes import after_pass
from tests.problems import biased
from tests.spark_jobs import counted_jobs

pytestmark = pytest.mark.filterwarnings("ignore::spark_fair.errors.SparkFairWarning")


def files(spark):
    return list(Path(jvm.shared_scratch_folder(spark)).glob("spark_fair-rows-*/*"))


def cached(spark):
    return set(spark.sparkContext._jsc.getPersistentRDDs().keys())


def test_files_hold_every_row_in_order_and_in_large_batches(tmp_path):
    whole = pa.record_batch({"x": np.arange(95_000.0), "text": ["a", None, "bc", "", "d"] * 19_000})
    batches = (whole.slice(start, 10_000) for start in range(0, 95_000, 10_000))
    stored = list(mapped(RowFiles(str(tmp_path), spare_bytes=0).store(batches)))
    assert [len(batch) for batch in stored] == [40_000, 40_000, 15_000]
    assert pa.Table.from_batches(stored).cast(whole.schema) == pa.Table.from_batches([whole])


@pytest.mark.parametrize("has_room", [True, False])
def test_every_pass_sees_the_same_rows_and_nothing_is_left(spark, monkeypatch, caplog, has_room):
    def total(batches):
        return sum(batch["x"].to_numpy().sum() for batch in batches)

    if not has_room:
        monkeypatch.setattr(rdd_route, "_SPARE_DISK_BYTES", 1 << 62)
    drawn = F.expr("cast(reflect('java.lang.Math', 'random') as double)")
    route, before = RddRoute(spark.range(1000, numPartitions=3).select(drawn.alias("x")), 2), cached(spark)
    with caplog.at_level(logging.INFO, "spark_fair"):
        first, second = (route.total(total, 1, "adding") for _ in range(2))
    kept = len(files(spark)), len(cached(spark) - before)
    route.release()
    assert 400 < first < 600 and second == pytest.approx(first, rel=1e-12)
    assert kept == ((3, 0) if has_room else (0, 1))
    assert ("is nearly full" in caplog.text) != has_room
    assert not files(spark) and cached(spark) <= before


@pytest.mark.parametrize(
    ("fact", "value"), [("shared_scratch_folder", None), ("encrypts_its_disks", True)], ids=["cluster", "JVM"]
)
def test_a_pass_is_one_job_and_each_cache_gives_the_same_model(spark, monkeypatch, fact, value):
    df = biased(5, 1500, 4).frame(spark, storage="mixed")
    estimator = FairLogisticRegression(sensitiveCols=["group"], covarianceBound=0.0, warmStartRows=0)
    with counted_jobs(spark) as jobs:
        from_files = estimator.fit(df)
    monkeypatch.setattr(jvm, fact, lambda spark: value)
    from_cache = estimator.fit(df)
    assert len(jobs) == from_files.summary.numPasses == from_cache.summary.numPasses <= 8
    np.testing.assert_allclose(from_files.coefficients, from_cache.coefficients, rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    "lose",
    [
        Path.unlink,
        lambda file: shutil.rmtree(file.parent),
        lambda file: os.truncate(file, 0),
        lambda file: os.truncate(file, file.stat().st_size // 2),
    ],
    ids=["a file", "the folder", "a file's bytes", "a file's end"],
)
def test_rows_lost_in_mid_fit_are_read_again_and_give_the_same_model(spark, lose):
    df, before = biased(5, 1500, 4).frame(spark), cached(spark)
    estimator = FairLogisticRegression(sensitiveCols=["group"], covarianceBound=0.0, warmStartRows=0)
    with after_pass(3, lambda: lose(files(spark)[0])):
        disturbed = estimator.fit(df)
    assert disturbed.summary.numPasses > 3 and not files(spark) and cached(spark) <= before
    np.testing.assert_allclose(disturbed.coefficients, estimator.fit(df).coefficients, rtol=1e-9)


def test_files_are_private_and_removed_when_the_source_fails_half_way(spark):
    def modes(batches):
        return [sum(1 for _ in batches) and os.stat(next(scratch.glob("spark_fair-rows-*"))).st_mode & 0o777]

    scratch = Path(jvm.shared_scratch_folder(spark))
    rows = spark.range(200_000, numPartitions=1)
    route = RddRoute(rows, 2)
    assert route.total(modes, 1, "looking") == [0o700]
    route.release()
    route = RddRoute(rows.selectExpr("if(id < 190000, id, raise_error('a bad row')) as id"), 2)
    with pytest.raises(Exception, match="a bad row"):
        route.total(modes, 1, "looking")
    route.release()
    assert not list(scratch.glob("spark_fair-rows-*"))
