import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from pyspark.sql import functions as F

from spark_fair.additive.scoring import OutputNames, score
from spark_fair.core.binning.bins import Intervals, Levels
from spark_fair.errors import InvalidInputError
from spark_fair.reasons import add_reasons
from tests.additive.cards import AWKWARD, CARDS, ROWS, by_hand, card_of, characteristic, words_only

LOANS = card_of(
    characteristic(Intervals("income", (30.0,)), (-20, 20, 0), direction=1, reason="Income too low"),
    characteristic(Intervals("debt", (0.4,)), (8, -8, 0), reason="Too much debt"),
    characteristic(Intervals("cards", (5.0,)), (15, -15, 0), reason="Too much debt"),
    characteristic(Levels("job", ("clerk",)), (2, -3, -3)),
)
COLUMNS = "income double, debt double, cards int, job string"


def explained(df, card=LOANS, **options):
    model = SimpleNamespace(card=card, getPredictionCol=lambda: "prediction")
    return add_reasons(model, score(card, df, OutputNames()), **options)


def test_spark_gives_what_the_points_table_does(decided):
    card, outcomes = decided
    assert words_only(outcomes) == [by_hand(card, row) for row in ROWS.to_pylist()]
    assert {0, 1} <= {label for _, label, _ in outcomes}
    assert card.cutoff_points in [points for points, _, _ in outcomes]


def test_a_reason_has_its_words_and_the_values_that_fell_short(spark):
    rows = [
        (12.34567, 0.5, 7, " miner "),
        (29.0, 0.5, 1, None),
        (None, None, 6, "clerk"),
        (-1e12 - 0.25, 0.1, None, "clerk"),
        (50.0, 0.5, 1, None),
    ]
    assert [row.reasons for row in explained(spark.createDataFrame(rows, COLUMNS), top=3).collect()] == [
        ["Too much debt: debt 0.5, cards 7", "Income too low: 12.3457"],
        ["Income too low: 29"],
        ["Too much debt: cards 6"],
        ["Income too low: -1000000000000"],
        None,
    ]


@pytest.mark.parametrize("favorable", [0, 1])
def test_the_probability_follows_the_scale(spark, favorable):
    df = spark.createDataFrame([(None, None, None, "clerk"), (50.0, None, None, "clerk")], COLUMNS)
    card = replace(LOANS, base_points=598.0, cutoff_points=610.0, favorable_label=favorable)
    anchor, doubled = score(card, df, OutputNames()).collect()
    assert (anchor.points, anchor.prediction, doubled.prediction) == (600, 1 - favorable, favorable)
    assert anchor.probability[favorable] == pytest.approx(50 / 51)
    assert doubled.probability[1 - favorable] == pytest.approx(1 / 101)
    assert doubled.rawPrediction[favorable] == -doubled.rawPrediction[1 - favorable] == pytest.approx(4.60517)


def test_a_row_without_a_champion_fails_by_name_unless_it_is_skipped(awkward_rows):
    rows = awkward_rows.where("chance is null").limit(1)
    with pytest.raises(Exception, match="'chance': a row has no probability from 0 to 1"):
        score(CARDS["probability"], rows, OutputNames()).collect()
    skipped = score(CARDS["probability"], rows, OutputNames(), skip_invalid=True).first()
    assert skipped[-4:] == (None,) * 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda df: df.drop("income"), "column 'income', which the data does not have"),
        (lambda df: df.withColumn("income", F.lit("1")), "column 'income' is string"),
        (lambda df: df.withColumn("Owner", F.lit(1)), "'Owner' as a boolean column, but here it is int"),
        (lambda df: df.withColumn("Points", F.lit(1)), "'points' already exists"),
    ],
)
def test_unfit_columns_are_named(awkward_rows, change, message):
    with pytest.raises(InvalidInputError, match=message):
        score(AWKWARD, change(awkward_rows), OutputNames())


def test_a_numbered_level_is_found_however_many_decimals_its_column_keeps(spark):
    card = card_of(characteristic(Levels("rate", ("1.50", "10"), "number"), (1, 2, 3, 4)))
    rates = "values (1.5), (10), (1.05), (null) as rates(rate)"
    for kind in ("double", "decimal(6, 2)", "decimal(9, 4)"):
        df = spark.sql(f"select cast(rate as {kind}) rate from {rates}")
        assert [row.points for row in score(card, df, OutputNames()).collect()] == [601, 602, 603, 604]


@pytest.mark.slow
def test_a_wide_card_compiles_to_methods_that_the_jvm_optimises(spark, capsys):
    edges = tuple(map(float, range(31)))
    card = card_of(*(characteristic(Intervals(f"x{n}", edges), range(33)) for n in range(12)))
    df = spark.range(9).selectExpr(*(f"nullif(rand({n}), 2d) x{n}" for n in range(12)))
    explained(df, card).explain("codegen")
    plan = capsys.readouterr().out
    assert "Python" not in plan
    assert 0 < max(map(int, re.findall(r"maxMethodCodeSize:(-?\d+)", plan))) < 8000  # HotSpot's limit


def test_a_stream_gets_the_same_reasons(spark, tmp_path):
    df = spark.createDataFrame([(10.0, 0.5, 1, "clerk")], COLUMNS)
    df.write.parquet(str(tmp_path / "in"))
    stream = explained(spark.readStream.schema(COLUMNS).parquet(str(tmp_path / "in")))
    writer = stream.writeStream.trigger(availableNow=True).option("checkpointLocation", str(tmp_path / "log"))
    writer.start(str(tmp_path / "out")).awaitTermination()
    assert spark.read.parquet(str(tmp_path / "out")).first().reasons == ["Income too low: 10"]
