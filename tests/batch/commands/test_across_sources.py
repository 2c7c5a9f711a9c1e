"""A model that meets its columns in another format or spelling than training's, or in its own output."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.batch.conftest import LOAN_FLAGS

pytestmark = pytest.mark.slow


def saved(table, path):
    table.to_csv(path, index=False) if path.suffix == ".csv" else table.to_parquet(path)
    return path


@pytest.fixture
def train(job, tmp_path):
    flags = (*LOAN_FLAGS, "--store", tmp_path / "store", "--promote", "--gate-ratio", 0.6)
    return lambda source, *more: job("train", "--input", source, *flags, *more)


@pytest.mark.parametrize(("first", "then", "is_level"), [("parquet", "csv", True), ("csv", "parquet", False)])
def test_na_is_a_level_or_no_value_as_in_training(job, train, loans, tmp_path, first, then, is_level):
    is_na = (loans.outcome == "repaid") & (loans.index % 4 == 0)
    table = loans.assign(region=np.where(is_na, "NA", np.where(loans.index % 3 == 0, None, "Europe")))
    trained = train(saved(table, tmp_path / f"rows.{first}"))
    manifest = json.loads(Path(trained.json["report"]).with_name("manifest.json").read_text())
    assert ("NA" in manifest["input"]["readings"]["region"].get("missing", {})) != is_level
    scores = []
    for kind in (first, then):
        places = ("--input", saved(table, tmp_path / f"rows.{kind}"), "--output", tmp_path / kind)
        done = job("score", "--store", tmp_path / "store", *places)
        assert (done.status, done.json["unseen"]) == (0, {})
        scores.append(pd.read_parquet(tmp_path / kind).sort_values("application_id").score.tolist())
    assert scores[0] == pytest.approx(scores[1])


def test_the_gate_does_not_compare_with_a_model_that_would_misread_the_rows(train, loans, tmp_path):
    shares = loans.debt_to_income.round(3)
    assert train(saved(loans.assign(debt_to_income=shares), tmp_path / "shares.csv")).status == 0
    percents = loans.assign(debt_to_income=shares.map("{:.1%}".format, na_action="ignore"))
    done = train(saved(percents, tmp_path / "percents.csv"))
    assert (done.status, done.json["promoted"]) == (3, False)
    assert "It read 'debt_to_income' as number, and these rows have it as number, in percent" in done.err


@pytest.mark.parametrize(
    ("name", "placeholder", "flags"),
    [("debt_to_income", -999.0, ["--missing-value=-999"]), ("region", "?", [])],
    ids=["a dropped flag", "a typed source"],
)
def test_the_gate_does_not_let_a_model_take_its_placeholders_for_values(
    train, loans, tmp_path, name, placeholder, flags
):
    clean = loans.assign(region=np.where(loans.index % 3 == 0, "North", "South"))
    marked = clean.assign(**{name: clean[name].mask(clean.index % 7 == 0, placeholder)})
    assert train(saved(marked, tmp_path / "marked.csv"), *flags).status == 0
    done = train(saved(marked, tmp_path / "marked.parquet"), "--keep", name)
    assert (done.status, done.json["promoted"]) == (3, False)
    assert f"It read '{placeholder}' in '{name}' as no value" in done.err
    assert "cannot be measured" not in train(saved(clean, tmp_path / "clean.parquet")).err


def test_text_that_is_not_utf_8_is_a_level_all_the_same(train, loans, tmp_path):
    shops = pa.array([b"caf\xe9", b"bar"] * (len(loans) // 2)).view(pa.string())
    pq.write_table(pa.Table.from_pandas(loans).append_column("shop", shops), tmp_path / "rows.parquet")
    assert "shop" in train(tmp_path / "rows.parquet").json["features"]


def test_a_name_that_spark_would_rewrite_is_refused(job, trained, loans, tmp_path):
    source = saved(loans.head().assign(**{"cost ${usd}": 1}), tmp_path / "rows.csv")
    done = job("score", "--store", trained[0], "--input", source, "--output", tmp_path / "out")
    assert "'cost ${usd}'" in done.refusal()


def test_a_table_that_is_read_through_a_view_is_not_overwritten(spark, job, trained, loans, tmp_path):
    rows = spark.read.parquet(str(saved(loans.head(50), tmp_path / "rows.parquet")))
    rows.write.partitionBy("sex").saveAsTable("decided_in_place")
    try:
        spark.table("decided_in_place").where("amount > 0").createOrReplaceTempView("undecided_rows")
        output = ("--output", "table:decided_in_place", "--output-mode", "overwrite")
        done = job("score", "--store", trained[0], "--input", "table:undecided_rows", *output)
        assert "same table as --input" in done.refusal()
    finally:
        spark.sql("DROP TABLE decided_in_place")
