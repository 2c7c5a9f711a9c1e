"""Every engine gives Spark's points, decisions and reasons, to the last digit and letter."""

from dataclasses import replace

import pytest
import sqlglot
from sqlglot import exp

from spark_fair.additive.pmml import to_pmml
from spark_fair.additive.sql import DIALECTS, to_sql
from spark_fair.core.binning.bins import Intervals, Levels
from spark_fair.errors import InvalidInputError
from tests.additive.cards import AWKWARD, CARDS, ODD_LEVELS, ODD_NAME, ROWS, card_of, characteristic
from tests.additive.engines import in_duckdb, in_jpmml, in_postgres, in_spark, required


def one_column(name, level="a"):
    return card_of(characteristic(Levels(name, (level,)), (1, 0, 0)))


def test_duckdb_agrees(decided):
    card, expected = decided
    assert in_duckdb(to_sql(card, table="applications", dialect="duckdb"), ROWS) == expected


def test_spark_sql_agrees(decided, awkward_rows):
    card, expected = decided
    assert in_spark(to_sql(card, table="applications", dialect="spark"), awkward_rows) == expected


@pytest.mark.deployment
def test_postgresql_agrees(decided, postgres):
    card, expected = decided
    assert in_postgres(to_sql(card, table="applications", dialect="PostgreSQL"), ROWS, postgres) == expected


def test_jpmml_agrees(decided, jpmml):
    card, expected = decided
    assert in_jpmml(to_pmml(card), ROWS, jpmml) == expected


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_parses_as_one_select_with_the_levels_as_text(dialect):
    card = CARDS["probability"]
    parts = [
        replace(part, binning=replace(part.binning, column="it's")) if part.column == ODD_NAME else part
        for part in card.characteristics
    ]
    sql = to_sql(
        replace(card, characteristics=tuple(parts)), table="lending.new loans", dialect=dialect, reasons=1
    )

    (query,) = sqlglot.parse(sql, read=dialect)

    assert [name.lower() for name in query.named_selects] == ["*", "points", "prediction", "reason_1"]
    assert ("lending", "new loans") in {(table.db.lower(), table.name) for table in query.find_all(exp.Table)}
    texts = {literal.name for literal in query.find_all(exp.Literal)}
    assert {level for level in ODD_LEVELS if "${" not in level} <= texts


def test_a_tables_name_and_a_prefix_stay_names():
    name, prefix = 'x"; DROP TABLE y; --', "new "
    card = card_of(characteristic(Intervals("points", (3.0,)), (-1, 1, 0)))
    rows = ROWS.select(["id", "order"]).rename_columns(["id", "points"])
    with pytest.raises(InvalidInputError, match="'points' has the name of an output"):
        to_sql(card, table=name, dialect="duckdb")
    outcomes = in_duckdb(to_sql(card, table=name, dialect="duckdb", prefix=prefix), rows, name, prefix)
    assert (599, 0, ["points: 2"]) in outcomes


def test_the_pmml_is_a_scorecard_whose_attributes_are_the_points_table():
    document = required("lxml.etree").fromstring(to_pmml(AWKWARD).encode())
    assert (document.tag, document.get("version")) == ("{http://www.dmg.org/PMML-4_4}PMML", "4.4")
    found = {
        part.get("name"): sorted(float(attribute.get("partialScore")) for attribute in part)
        for part in document.iterfind("{*}Scorecard/{*}Characteristics/{*}Characteristic")
    }
    assert found == {part.column: sorted(part.points) for part in AWKWARD.characteristics}


def test_a_column_of_many_bins_is_no_deeper_than_an_xml_parser_allows():
    fine = Intervals("income", tuple(map(float, range(300))))
    card = card_of(
        characteristic(fine, range(302), reason="Low"),
        characteristic(Intervals("age", ()), (0, 1), reason="Low"),
    )
    document = required("lxml.etree").fromstring(to_pmml(card).encode())
    assert max(len(list(part.iterancestors())) for part in document.iter()) < 100  # Java 24's limit


@pytest.mark.parametrize(
    ("export", "message"),
    [
        (lambda: to_sql(AWKWARD, table="t", dialect="mysql"), "'mysql'. Choose one of: bigquery"),
        (lambda: to_sql(AWKWARD, table="a..b", dialect="duckdb"), "table 'a..b' is not a name"),
        (lambda: to_sql(AWKWARD, table="", dialect="duckdb"), "table '' is not a name"),
        (lambda: to_sql(AWKWARD, table="t", dialect="duckdb", reasons=-1), "reasons is -1"),
        (lambda: to_sql(one_column("a`b"), table="t", dialect="bigquery"), "bigquery cannot hold '`'"),
        (lambda: to_sql(one_column("${x}"), table="t", dialect="spark"), "spark cannot hold"),
        (lambda: to_sql(one_column("job", "a\0"), table="t", dialect="postgres"), "NUL character"),
        (lambda: to_pmml(one_column("job", "a\x0b")), "control character"),
    ],
)
def test_what_cannot_be_written_is_refused(export, message):
    with pytest.raises(InvalidInputError, match=message):
        export()
