"""What every destination promises. Hive and PostgreSQL are in tests/deployment/on_warehouse.py."""

import uuid

import pytest
from py4j.protocol import Py4JJavaError

from spark_fair.batch.io import locations, swap
from spark_fair.batch.io.locations import LocalLocation
from spark_fair.batch.io.sinks import open_sink
from spark_fair.batch.io.sources import read_typed, resolve
from spark_fair.errors import InvalidInputError


@pytest.fixture
def table(spark):
    name = f"t{uuid.uuid4().hex[:8]}"
    yield name
    spark.sql(f"DROP TABLE IF EXISTS {name}")


def write(spark, name, mode, sql, inputs=(), **options):
    sources = [resolve(f"table:{source}", None, {}, "--input") for source in inputs]
    sink = open_sink(spark, resolve(f"table:{name}", None, options, "--output"), mode, sources)
    sink.check_is_not_read_by(spark.sql(sql))
    sink.write(spark.sql(sql))
    return sorted(map(tuple, spark.table(name).collect()))


@pytest.mark.slow
@pytest.mark.parametrize("format", ["parquet", "table", "jdbc"])
def test_rows_are_computed_once_and_a_failure_in_that_changes_nothing(spark, tmp_path, table, format):
    text, options = {
        "parquet": (str(tmp_path / "out"), {}),
        "table": (f"table:{table}", {}),
        "jdbc": (f"jdbc:derby:memory:{table};create=true", {"dbtable": "scores"}),
    }[format]
    address = resolve(text, None, options, "--output")

    computed, cached = spark.sparkContext.accumulator(0), set(spark._jsc.getPersistentRDDs().keySet())

    def attempt(mode, *ids):
        # The first row is also read to see that there is one.
        counted = spark.sparkContext.parallelize(ids, 2).map(lambda id: (computed.add(id % 2), (id,))[1])
        rows = spark.createDataFrame(counted, "id int").where("assert_true(id >= 0) IS NULL")
        open_sink(spark, address, mode, []).write(rows)

    def kept():
        return sorted(row.id for row in read_typed(spark, address, format).collect())

    attempt("overwrite", 0, 1)
    attempt("append", 2, 3)
    assert computed.value == 2 and set(spark._jsc.getPersistentRDDs().keySet()) <= cached
    for mode in ("overwrite", "append"):
        with pytest.raises(Exception, match="is not true"):
            attempt(mode, 4, -1)
    assert kept() == [0, 1, 2, 3]
    attempt("overwrite", 5, 6)
    assert kept() == [5, 6]
    with pytest.raises(InvalidInputError, match="--output-mode is error"):
        attempt("error", 7)


def test_rows_take_the_names_types_and_defaults_of_a_table_or_leave_it_as_it_was(spark, table):
    spark.sql(
        f"CREATE TABLE {table} (n INT, why STRING, word VARCHAR(3), team STRING DEFAULT 'risk', day DATE) "
        "USING orc PARTITIONED BY (day)"
    )
    good = "SELECT '2026-03-01' AS DAY, 'yes' AS word, array('a', 'b') AS why, '7' AS N"
    rows = write(spark, table, "overwrite", good)
    assert [str(value) for value in rows[0]] == ["7", "a; b", "yes", "risk", "2026-03-01"]
    for sql, refusal in [
        (good.replace("'7'", "0.5D"), "'n' .* is int, which cannot hold '0.5'"),
        (good.replace("yes", "maybe"), r"varchar\(3\), which cannot hold 'maybe'"),
        (good + ", 1 AS extra", "no column 'extra'"),
        ("SELECT 1 AS n", "partitioned by 'day'"),
        (f"SELECT * FROM {table}", "same table as --input"),
    ]:
        with pytest.raises(InvalidInputError, match=refusal):
            write(spark, table, "overwrite", sql)
    with pytest.raises(InvalidInputError, match="same table as --input"):
        write(spark, table, "append", good, inputs=[f"default.{table.upper()}"])
    later = write(spark, table, "overwrite", good.replace("03-01", "03-02"), partitionOverwriteMode="dynamic")
    assert len(later) == 2 and later[0] == rows[0]
    assert spark.conf.get("spark.sql.sources.partitionOverwriteMode").lower() == "static"


@pytest.mark.parametrize("option", ["mergeSchema", "overwriteSchema"])
def test_deltas_options_do_not_make_another_kind_of_table_anew(spark, table, option):
    spark.sql(f"CREATE TABLE {table} (n INT, day INT) USING orc PARTITIONED BY (day)")
    before = spark.sql(f"SHOW CREATE TABLE {table}").first()
    assert write(spark, table, "overwrite", "SELECT 1 AS n, 2 AS day", **{option: "true"}) == [(1, 2)]
    assert spark.sql(f"SHOW CREATE TABLE {table}").first() == before


def test_truncating_keeps_the_table_of_a_database_that_spark_has_no_dialect_for(spark, table):
    url = f"jdbc:derby:memory:{table};create=true"
    statement = spark._jvm.java.sql.DriverManager.getConnection(url).createStatement()
    statement.execute('CREATE TABLE scores ("id" BIGINT PRIMARY KEY)')
    statement.execute("INSERT INTO scores VALUES (7)")
    address = resolve(url, None, {"dbtable": "scores", "truncate": "true"}, "--output")
    dialects = spark._jvm.org.apache.spark.sql.jdbc.JdbcDialects
    derby = dialects.get(url)
    dialects.unregisterDialect(derby)
    try:
        open_sink(spark, address, "overwrite", []).write(spark.range(2))
    finally:
        dialects.registerDialect(derby)
    assert sorted(read_typed(spark, address, "jdbc").collect()) == [(0,), (1,)]
    with pytest.raises(Py4JJavaError, match="duplicate key"):
        statement.execute("INSERT INTO scores VALUES (1)")


def test_a_partition_beside_a_tables_folder_is_not_taken_for_one_inside_it(spark, graded, tmp_path):
    spark.sql(f"ALTER TABLE {graded} ADD PARTITION (grade = 'F') LOCATION '{tmp_path}/bank/grades-archived'")
    write(spark, graded, "append", "SELECT 9 AS id, 'F' AS grade")
    with pytest.raises(InvalidInputError, match="partitions outside its folder"):
        write(spark, graded, "overwrite", "SELECT 2 AS id, 'B' AS grade")


def killed_overwrite(spark, table, monkeypatch, after):
    """It stops for good at the first move to a path that ends so."""
    move = LocalLocation.move_to

    def move_and_die(source, target):
        move(source, target)
        if str(target).endswith(after):
            patch.setattr(swap, "_settle", lambda work: None)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LocalLocation, "move_to", move_and_die)
        write(spark, table, "overwrite", "SELECT 2 AS id, 'B' AS grade")
    monkeypatch.setattr(swap, "_SECONDS_FOR_A_MOVE", 0)


@pytest.fixture
def graded(spark, table, tmp_path):
    columns = "(id INT, grade STRING) USING parquet PARTITIONED BY (grade)"
    spark.sql(f"CREATE TABLE {table} {columns} LOCATION '{tmp_path}/bank/grades'")
    write(spark, table, "append", "SELECT 1 AS id, 'A' AS grade")
    return table


def test_a_swap_that_was_killed_with_its_folder_in_place_keeps_it_and_gets_its_partitions(
    spark, graded, monkeypatch
):
    killed_overwrite(spark, graded, monkeypatch, after="/bank/grades")
    spark.sql(f"INSERT INTO {graded} VALUES (3, 'C')")
    assert write(spark, graded, "append", "SELECT 4 AS id, 'D' AS grade") == [(2, "B"), (3, "C"), (4, "D")]


def test_a_table_that_was_reloaded_while_its_rows_were_away_is_left_to_a_person(
    spark, graded, monkeypatch, tmp_path
):
    killed_overwrite(spark, graded, monkeypatch, after="/old/grades")
    spark.sql(f"INSERT OVERWRITE {graded} VALUES (1, 'A')")
    with pytest.raises(InvalidInputError, match="Move back those that you want"):
        write(spark, graded, "append", "SELECT 4 AS id, 'D' AS grade")
    assert spark.table(graded).count() == 1 and list(tmp_path.glob("bank/.*/old/grades/grade=A/part-*"))


def test_a_table_that_only_its_catalog_can_reach_is_read_and_appended_to(spark, graded, monkeypatch):
    def unreachable(spark, path):
        raise InvalidInputError(f"{path} is not a location that Spark can reach")

    monkeypatch.setattr(locations, "locate", unreachable)
    write(spark, graded, "append", "SELECT 2 AS id, 'B' AS grade")
    assert read_typed(spark, resolve(f"table:{graded}", None, {}, "--input"), "table").count() == 2


def test_a_path_named_as_a_table_is_read(spark, tmp_path):
    spark.range(3).write.parquet(f"{tmp_path}/rows")
    address = resolve(f"table:parquet.`{tmp_path}/rows`", None, {}, "--input")
    assert read_typed(spark, address, "table").count() == 3


def test_a_folder_is_replaced_though_the_earlier_rows_cannot_be_deleted(spark, tmp_path, monkeypatch):
    address, delete = resolve(str(tmp_path / "out"), None, {}, "--output"), LocalLocation.delete

    def delete_all_but_earlier_rows(location):
        if str(location).endswith("/old"):
            raise PermissionError(str(location))
        delete(location)

    open_sink(spark, address, "overwrite", []).write(spark.range(1))
    monkeypatch.setattr(LocalLocation, "delete", delete_all_but_earlier_rows)
    open_sink(spark, address, "overwrite", []).write(spark.range(5, 6))
    assert read_typed(spark, address, "parquet").collect() == [(5,)] and list(tmp_path.glob(".*/old"))
