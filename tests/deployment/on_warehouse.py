"""Run by test_warehouse.py in a process of its own, with Hive's metastore and PostgreSQL's driver."""

import os
import re
import sys

import pandas as pd
import pytest
from pyspark.sql import SparkSession

from spark_fair.batch.io.sinks import open_sink
from spark_fair.batch.io.sources import read_typed, resolve
from spark_fair.errors import InvalidInputError
from tests.batch.conftest import run as job
from tests.deployment.servers import DRIVER_CONF
from tests.deployment.tools import PASSWORD, postgres_database
from tests.shared_data import ROOT

RELEASED = ROOT / "tests/fixtures/1.0.0"
SIGN_IN = {"user": "scoring", "password": PASSWORD, "driver": "org.postgresql.Driver"}


@pytest.fixture(scope="module")
def spark():
    os.environ["PYSPARK_PYTHON"] = sys.executable
    conf = DRIVER_CONF | {"spark.log.level": "OFF", "spark.jars": os.environ["POSTGRES_DRIVER"]}
    with (
        SparkSession.builder.master("local[2]").config(map=conf).enableHiveSupport().getOrCreate() as session
    ):
        yield session


@pytest.fixture(scope="module")
def database():
    with postgres_database() as started:
        yield started


def in_database(database, table, **options):
    return resolve(database.url, None, {"dbtable": table, **SIGN_IN, **options}, "--output")


def numbered(spark, first, last, grade="'A'"):
    """In several partitions, and in another order and other types than the tables have."""
    return spark.range(first, last + 1, 1, 4).selectExpr(f"{grade} AS Grade", "string(id) AS id")


def test_rows_are_fetched_a_part_at_a_time(spark, database):
    database.run_as_scoring("CREATE TABLE many AS SELECT generate_series(1, 9000) AS n")
    rows = read_typed(spark, in_database(database, "many"), "jdbc")
    assert rows.groupBy().sum("n").first()[0] == 9000 * 9001 // 2
    assert len(re.findall(r"execute fetch from .* FROM many", database.log.read_text())) == 4


def test_a_table_keeps_its_keys_and_a_write_that_fails_loses_and_adds_nothing(spark, database):
    table = 'public."Graded.v2"'
    database.run_as_scoring(
        f"CREATE TABLE {table} (id int PRIMARY KEY, grade varchar(2) CHECK (grade <> 'F'), seen bool DEFAULT "
        f"true); CREATE INDEX by_grade ON {table} (grade); CREATE VIEW best AS SELECT id FROM {table}"
    )
    objects = "SELECT oid, relname FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1"
    before = database.rows(objects)

    def write(mode, rows):
        open_sink(spark, in_database(database, table), mode, []).write(rows)

    def ids():
        return [id for (id,) in database.rows(f"SELECT id FROM {table} WHERE seen ORDER BY id")]

    write("append", numbered(spark, 1, 4))
    write("append", numbered(spark, 5, 8))
    for mode in ("append", "overwrite"):
        for rows, reason in [
            (numbered(spark, 11, 18, "IF(id = 18, 'F', 'A')"), "violates check constraint"),
            (numbered(spark, 11, 18, "IF(id = 18, 'AAA', 'A')"), "value too long"),
            (numbered(spark, 11, 18).union(numbered(spark, 11, 11)), "duplicate key"),
        ]:
            with pytest.raises(InvalidInputError, match=reason):
                write(mode, rows)
            assert ids() == list(range(1, 9))
    write("overwrite", numbered(spark, 7, 10))
    assert ids() == [7, 8, 9, 10] and database.rows(objects) == before


def test_a_list_goes_into_an_array_or_into_text(spark, database):
    database.run_as_scoring("CREATE TABLE lists (listed text[], joined text)")
    rows = spark.sql("SELECT array('a', 'b') AS listed, array('a', 'b') AS joined")
    open_sink(spark, in_database(database, "lists"), "overwrite", []).write(rows)
    assert database.rows("SELECT * FROM lists") == [(["a", "b"], "a; b")]


def test_a_user_who_may_not_make_tables_can_append_and_is_told_how_to_overwrite(spark, database):
    database.admin.execute(
        "CREATE SCHEMA closed; CREATE TABLE closed.t (id int PRIMARY KEY, grade text); "
        "GRANT USAGE ON SCHEMA closed TO scoring; GRANT SELECT, INSERT, TRUNCATE ON closed.t TO scoring"
    )
    open_sink(spark, in_database(database, "closed.t"), None, []).write(numbered(spark, 1, 2))
    with pytest.raises(InvalidInputError, match=r"permission denied.*truncate=true"):
        open_sink(spark, in_database(database, "closed.t"), "overwrite", []).write(numbered(spark, 3, 3))
    assert database.rows("SELECT count(*) FROM closed.t") == [(2,)]
    open_sink(spark, in_database(database, "closed.t", truncate="true"), "overwrite", []).write(
        numbered(spark, 3, 3)
    )
    assert database.rows("SELECT id FROM closed.t") == [(3,)]


@pytest.mark.parametrize(
    "definition",
    [
        "TABLE {name} (id INT COMMENT 'key', grade VARCHAR(2)) STORED AS TEXTFILE",
        "TABLE {name} (id INT, grade VARCHAR(2)) STORED AS ORC TBLPROPERTIES ('orc.compress' = 'ZLIB')",
        "TABLE {name} (id INT) PARTITIONED BY (grade VARCHAR(2)) STORED AS TEXTFILE",
        "EXTERNAL TABLE {name} (id INT) PARTITIONED BY (grade CHAR(1)) STORED AS PARQUET LOCATION '{folder}'",
        "TABLE {name} (id INT, grade VARCHAR(2)) USING orc LOCATION '{folder}'",
    ],
    ids=["hive", "orc", "partitioned", "external", "external_spark"],
)
def test_a_catalog_table_keeps_its_definition(spark, tmp_path, request, definition):
    name = f"graded_{request.node.callspec.id}"
    spark.sql("CREATE " + definition.format(name=name, folder=tmp_path))

    def defined():
        statement = spark.sql(f"SHOW CREATE TABLE {name}").first()[0]
        return re.sub(r"'transient_lastDdlTime' = '\d+'", "", statement)

    def write(mode, rows):
        open_sink(spark, resolve(f"table:{name}", None, {}, "--output"), mode, []).write(rows)

    before = defined()
    write("append", numbered(spark, 1, 2))
    write("append", numbered(spark, 3, 4))
    with pytest.raises(InvalidInputError, match="cannot hold 'AAA'"):
        write("overwrite", numbered(spark, 5, 8, "IF(id = 8, 'AAA', 'A')"))
    assert sorted(row.id for row in spark.table(name).collect()) == [1, 2, 3, 4]
    write("overwrite", numbered(spark, 5, 6))
    assert sorted(map(tuple, spark.table(name).collect())) == [(5, "A"), (6, "A")] and defined() == before
    assert bool(list(tmp_path.rglob("part-*"))) == ("LOCATION" in definition)


@pytest.mark.parametrize(
    ("definition", "kept"),
    [
        ("(id INT) PARTITIONED BY (grade STRING) STORED AS TEXTFILE", [(1, "A")]),
        ("(id INT) PARTITIONED BY (grade STRING) STORED AS PARQUET", [(1, "A")]),
        ("(id INT, grade STRING) USING parquet PARTITIONED BY (grade)", []),
    ],
)
def test_only_hives_tables_keep_the_partitions_that_an_overwrite_has_no_rows_for(spark, definition, kept):
    spark.sql("DROP TABLE IF EXISTS by_grade")
    spark.sql(f"CREATE TABLE by_grade {definition}")
    nights = {"append": numbered(spark, 1, 2, "IF(id = 1, 'A', 'B')")}
    nights["overwrite"] = numbered(spark, 3, 4, "IF(id = 3, 'B', 'C')")
    for mode, rows in nights.items():
        open_sink(spark, resolve("table:by_grade", None, {}, "--output"), mode, []).write(rows)
    assert sorted(map(tuple, spark.table("by_grade").collect())) == [*kept, (3, "B"), (4, "C")]


def test_an_overwrite_writes_its_files_as_the_tables_properties_say(spark):
    properties = "'serialization.null.format' = 'it\\'s none'"
    spark.sql(f"CREATE TABLE sparse (id INT, grade STRING) STORED AS TEXTFILE TBLPROPERTIES ({properties})")
    sink = open_sink(spark, resolve("table:sparse", None, {}, "--output"), "overwrite", [])
    sink.write(numbered(spark, 1, 2, "IF(id = 1, 'A', NULL)"))
    assert sorted(map(tuple, spark.table("sparse").collect())) == [(1, "A"), (2, None)]


def test_a_twin_is_never_purged(spark, tmp_path):
    spark.sql("CREATE TABLE owned (id INT) STORED AS ORC TBLPROPERTIES ('external.table.purge' = 'true')")
    twin = open_sink(spark, resolve("table:owned", None, {}, "--output"), "overwrite", [])._twin_at(
        str(tmp_path)
    )
    assert dict(spark.sql(f"SHOW TBLPROPERTIES {twin}").collect())["external.table.purge"] == "false"


def test_score_goes_from_hive_to_postgresql_and_back_and_no_message_has_the_password(
    spark, database, tmp_path
):
    applications = pd.read_csv(RELEASED / "applications.csv")
    rows = spark.read.csv(str(RELEASED / "applications.csv"), header=True, inferSchema=True)
    rows.write.format("hive").option("fileFormat", "orc").saveAsTable("applications")
    url = f"{database.url}?user=scoring&password={PASSWORD}"

    def score(source, output, *flags):
        places = ["--store", RELEASED / "store", "--input", source, "--output", output]
        for side, place in (("input", source), ("output", output)):
            if str(place).startswith("jdbc:"):
                places += [
                    f"--{side}-option=dbtable=decisions",
                    f"--{side}-option=driver={SIGN_IN['driver']}",
                ]
        return job("score", *places, *flags)

    runs = [
        score("table:applications", url, "--reasons", 2),
        score(url, "table:again", "--prefix", "again_"),
        score(RELEASED / "applications.csv", url, "--output-mode", "overwrite"),
        score("table:applications", url + "-or-not"),
        score(url.replace("/postgres?", ":none/postgres?"), tmp_path / "out"),
    ]
    assert [run.status for run in runs] == [0, 0, 0, 2, 2], runs
    assert "password authentication failed" in runs[3].refusal() and PASSWORD not in str(runs)
    again = spark.table("again").toPandas()
    assert len(again) == len(applications) and again.score.equals(again.again_score)
    stored = database.rows("SELECT application_id, decision FROM decisions")
    assert sorted(stored) == sorted(zip(again.application_id, again.decision, strict=True))
