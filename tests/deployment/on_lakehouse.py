"""Run by test_lakes.py in a process of its own, on Spark 3.5 with Iceberg's and Delta's connectors."""

from pathlib import Path

import pytest
from pyspark.sql import SparkSession

from spark_fair.batch.examples.loans import loan_applications
from tests.batch.conftest import run
from tests.shared_data import ROOT

CONFIG = ("--config", ROOT / "spark_fair" / "batch" / "examples" / "loans.toml")


@pytest.fixture(scope="module")
def spark():
    with SparkSession.builder.config("spark.log.level", "ERROR").getOrCreate() as session:
        loan_applications(6000, seed=3).to_parquet("loans.parquet")
        for table, kind in (("ice.bank.loans", "iceberg"), ("loans", "delta")):
            session.sql(
                f"CREATE TABLE {table} USING {kind} AS SELECT * FROM "
                f"parquet.`{Path('loans.parquet').resolve()}`"
            )
            session.sql(f"DELETE FROM {table} WHERE purpose = 'car'")
        yield session


@pytest.fixture(scope="module")
def score(spark):
    done = run("train", *CONFIG, "--input", "table:ice.bank.loans", "--store", "store")
    assert done.status == 0, done.err

    def scored(source, output, *flags):
        done = run("score", *CONFIG, "--store", "store", "--input", source, "--output", output, *flags)
        assert done.status == 0, done.err
        return done.json["rows"]

    return scored


@pytest.fixture(scope="module")
def kept(spark):
    return spark.read.parquet("loans.parquet").where("NOT purpose <=> 'car'").count()


def test_a_tables_folder_is_read_without_its_deleted_rows(score, kept):
    assert score("ice/bank/loans", "out") == score("spark-warehouse/loans", "out") == kept < 6000
    part = ("--input", "ice/bank/loans/data", "--output", "out")
    assert "table:NAME" in run("score", *CONFIG, "--store", "store", *part).refusal()


def test_an_iceberg_table_partitioned_by_day_is_appended_to_and_replaced(spark, score, kept):
    score("table:ice.bank.loans", "shape")
    columns = spark.read.parquet("shape")._jdf.schema().toDDL()
    spark.sql(f"CREATE TABLE ice.bank.decisions ({columns}) USING iceberg PARTITIONED BY (days(scored_at))")
    for mode, copies in (("append", 1), ("append", 2), ("overwrite", 1)):
        score("table:ice.bank.loans", "table:ice.bank.decisions", "--output-mode", mode)
        assert spark.table("ice.bank.decisions").count() == copies * kept


def test_delta_fills_its_generated_column_and_takes_a_folder_too(spark, score, kept):
    score("table:loans", "delta-out", "--output-format", "delta")
    written = spark.read.format("delta").load("delta-out")
    assert written.count() == kept
    tables = spark._jvm.io.delta.tables.DeltaTable
    generated = tables.columnBuilder(spark._jsparkSession, "doubled").dataType("double")
    builder = tables.create(spark._jsparkSession).tableName("decisions").addColumns(written._jdf.schema())
    builder.addColumn(generated.generatedAlwaysAs("score * 2").build()).execute()
    for mode in ("append", "overwrite"):
        score("table:loans", "table:decisions", "--output-mode", mode)
        assert spark.table("decisions").where("doubled = 2 * score").count() == kept
