"""An output is never worse for a run, as seen through the commands."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from spark_fair.batch.io.sinks import open_sink
from spark_fair.batch.io.sources import resolve
from spark_fair.errors import InvalidInputError
from tests.batch.conftest import LOAN_FLAGS
from tests.shared_data import ROOT


@pytest.fixture
def score(job, trained, loans, tmp_path):
    loans.head(20).to_parquet(tmp_path / "new.parquet")
    return lambda output, *flags, input=tmp_path / "new.parquet": job(
        "score", "--store", trained[0], "--input", input, "--output", output, *flags
    )


def write(spark, folder, sql, mode="append", format=None):
    open_sink(spark, resolve(str(folder), format, {}, "--output"), mode, []).write(spark.sql(sql))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("format", ["parquet", "orc", "csv", "json"])
def test_an_append_takes_the_folders_format_columns_and_types(spark, tmp_path, format):
    out = tmp_path / "out"
    write(spark, out, "SELECT 1.5D AS amount, 'a' AS id, string(null) AS note", format=format)
    write(spark, out, "SELECT 'b' AS ID, 2L AS amount")
    write(spark, out, "SELECT 'x' AS note, 3.5D AS amount, 'c' AS id")
    rows = spark.read.load(str(out), format, header=True, inferSchema=True).select("amount", "id", "note")
    assert sorted(rows.collect()) == [(1.5, "a", None), (2.0, "b", None), (3.5, "c", "x")]
    with pytest.raises(InvalidInputError, match="no column 'extra'"):
        write(spark, out, "SELECT 1 AS extra")
    with pytest.raises(InvalidInputError, match=f"holds {format} files"):
        write(spark, out, "SELECT 'd' AS id", format="avro")
    write(spark, out, "SELECT 1 AS extra", "overwrite")
    assert [part.suffix for part in out.glob("part-*")] == [f".{format}"]


@pytest.mark.parametrize("value", ["'007'", "'A-1'", "1.5D"])
def test_an_append_that_would_change_a_value_is_refused(spark, tmp_path, value):
    write(spark, tmp_path / "out", "SELECT 7L AS id")
    before = contents(tmp_path)
    with pytest.raises(InvalidInputError, match="is bigint, which cannot hold"):
        write(spark, tmp_path / "out", f"SELECT {value} AS id")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("format", ["csv", "json"])
def test_times_keep_their_microseconds_in_text(spark, tmp_path, format):
    moment = "'2026-03-01 10:00:00.123456'"
    write(spark, tmp_path / "out", f"SELECT TIMESTAMP{moment} a, TIMESTAMP_NTZ{moment} b", format=format)
    assert next(tmp_path.glob("out/part-*")).read_text().count("T10:00:00.123456") == 2


def test_a_linked_private_output_stays_linked_and_private_and_is_never_the_input(score, tmp_path):
    out, link = tmp_path / "out", tmp_path / "link"
    assert score(out).status == 0
    link.symlink_to(out)
    group = 4242 if os.geteuid() == 0 else os.getgroups()[-1]
    for path, mode in [(out, 0o2750), *((part, 0o640) for part in out.glob("part-*"))]:
        os.chown(path, -1, group)
        path.chmod(mode)
    assert score(link, "--prefix", "new_").status == 0
    assert link.is_symlink() and "new_score" in pd.read_parquet(out)
    kept = {(path.stat().st_mode & 0o7777, path.stat().st_gid) for path in [out, *out.glob("part-*")]}
    assert kept == {(0o2750, group), (0o640, group)}

    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "a.parquet").symlink_to(next(out.glob("part-*")))
    before = contents(out)
    for source, target in [(link, out), (out, link), (tmp_path / "ou*", out), (tmp_path / "links", out)]:
        assert "overlaps --input" in score(target, input=source).refusal()
    assert contents(out) == before


def test_no_report_replaces_an_input_or_a_stores_record(job, store, loans_csv, tmp_path):
    source = shutil.copy(loans_csv, tmp_path / "tradeoff.csv")
    version = next((store / "versions").iterdir())
    (tmp_path / "latest").symlink_to(version)
    before = contents(tmp_path)
    assert (
        "overlaps --input" in job("tradeoff", "--input", source, *LOAN_FLAGS, "--output", tmp_path).refusal()
    )
    audit = ["audit", "--sensitive", "sex", "--decision", "outcome", "--favorable-decision", "repaid"]
    for command, output in [
        (["monitor", "--store", store], version),
        (audit, tmp_path / "latest"),
        (["score", "--store", store, "--output-mode", "overwrite"], version / "pipeline" / "metadata"),
    ]:
        assert "among the records" in job(*command, "--input", source, "--output", output).refusal()
    assert contents(tmp_path) == before


@pytest.mark.deployment
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda sent: sent.name)
def test_a_stopped_run_says_one_line_and_the_next_finds_nothing_left(score, trained, loans, tmp_path, sent):
    assert score(tmp_path / "out.csv").status == 0
    before = contents(tmp_path / "out.csv")
    pd.concat([loans] * 50).to_parquet(tmp_path / "many.parquet")
    places = ["--store", trained[0], "--input", tmp_path / "many.parquet", "--output", tmp_path / "out.csv"]
    environment = {name: value for name, value in os.environ.items() if "GATEWAY" not in name}
    with subprocess.Popen(
        [sys.executable, "-m", "spark_fair.batch", "score", *places],
        cwd=ROOT,
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        while process.poll() is None and not list(tmp_path.glob(".out.csv.*/new/out.csv/_temporary/0/*")):
            time.sleep(0.01)
        (process.send_signal if sent == signal.SIGTERM else lambda it: os.killpg(process.pid, it))(sent)
        said = process.communicate()[1]
    if sent != signal.SIGKILL:
        assert (process.returncode, said.splitlines()[1:]) == (130, ["spark-fair: error: interrupted"])
    assert contents(tmp_path / "out.csv") == before
    assert score(tmp_path / "out.csv").status == 0 and not list(tmp_path.glob(".*"))
