import unicodedata

import numpy as np
import pytest
from pyspark.ml.linalg import SparseVector, VectorUDT

from spark_fair.batch.columns import profile
from spark_fair.batch.columns.encodings import MISSING, UNREADABLE, UNSEEN, count_codes
from spark_fair.batch.features import FeaturePreparation, FeaturePreparationModel
from spark_fair.errors import InvalidInputError

SCHEMA = "`net.pay` double, age long, city string, job string"
NFD = unicodedata.normalize("NFD", "Zürich")


@pytest.fixture(scope="module")
def model(spark):
    cities = ["Zürich", " zürich", NFD, "Zürich", "Bern", "Bern", "Chur", None]
    pay = [1.0, 2.0, 6.0, None, float("nan"), 3.0, 3.0, 3.0]
    rows = [(pay[row], 30 + row, city, "abcd"[row % 4]) for row, city in enumerate(cities)]
    df = spark.createDataFrame(rows, SCHEMA)
    return FeaturePreparation(inputCols=df.columns, minLevelCount=2).fit(df)


def slots_of(model, df):
    vectors = [row.features for row in model.transform(df).collect()]
    return [{n: v for n, v in zip(model.slotNames, vector.toArray(), strict=True) if v} for vector in vectors]


def counted(model, df, code):
    return {
        name: rows[code] for name, rows in count_codes(df, model.features, {})[None].items() if rows[code]
    }


def test_slots_are_named_in_the_metadata_and_one_hot_rows_are_sparse(spark, model):
    prepared = model.transform(spark.createDataFrame([(1.0, 2, "Bern", "a")], SCHEMA))
    assert prepared.columns == ["net.pay", "age", "city", "job", "features"]
    assert [slot["name"] for slot in prepared.schema["features"].metadata["ml_attr"]["attrs"]["numeric"]] == [
        *(
            "net.pay",
            "net.pay=(missing)",
            "age",
            "city=Bern",
            "city=Zürich",
            "city=(other)",
            "city=(missing)",
        ),
        *("job=a", "job=b", "job=c", "job=d"),
    ]
    assert isinstance(prepared.first().features, SparseVector)
    assert "Python" not in prepared._jdf.queryExecution().executedPlan().toString().replace("PythonRDD", "")


def test_a_saved_model_imputes_pools_and_counts_what_it_has_not_seen(spark, model, tmp_path):
    model.save(str(tmp_path / "model"))
    loaded = FeaturePreparationModel.load(str(tmp_path / "model"))
    rows = [(None, None, NFD.upper(), "B "), (5.0, 1, "Chur", "z"), (5.0, 1, "Oslo", None), (5.0, 1, "", "a")]
    df = spark.createDataFrame(rows, SCHEMA)
    assert slots_of(loaded, df) == [
        {"net.pay": 3.0, "net.pay=(missing)": 1, "age": 33.5, "city=Zürich": 1, "job=b": 1},
        {"net.pay": 5.0, "age": 1, "city=(other)": 1},
        {"net.pay": 5.0, "age": 1, "city=(other)": 1},
        {"net.pay": 5.0, "age": 1, "city=(missing)": 1, "job=a": 1},
    ]
    assert counted(loaded, df, UNSEEN) == {"city": 1, "job": 1}
    assert counted(loaded, df, MISSING) == {"net.pay": 1, "age": 1, "city": 1, "job": 1}


def test_columns_are_read_as_the_types_they_had_and_text_never_becomes_a_number(spark, model):
    rows = [("2.5", "40", "Bern", "a"), ("2d", "inf", "Bern", "a")]
    df = spark.createDataFrame(rows, ["NET.PAY", "Age ", "city", "job"])
    readable, unreadable = slots_of(model, df)
    assert (readable["net.pay"], readable["age"]) == (2.5, 40)
    assert np.isnan([unreadable["net.pay"], unreadable["age"]]).all()
    assert counted(model, df, UNREADABLE) == {"net.pay": 1, "age": 1}


@pytest.mark.parametrize(
    ("name", "sql", "expected"),
    [
        ("email", "concat('u', id, '@example.com')", "'email' looks like an identifier"),
        ("row", "id + 1000", "'row' looks like an identifier"),
        ("customerId", "id * 7919", "'customerId' looks like an identifier"),
        ("day", "date_add(DATE'2024-01-01', int(id % 3))", "'day' cannot be a feature"),
        ("day", "concat('2024-01-0', id % 3 + 1)", "holds dates"),
        ("pay", "IF(id = 3, '#DIV/0!', string(id % 7 * 1.5))", "holds numbers, but also 1 .*#DIV/0!"),
    ],
)
def test_a_column_that_is_no_feature_is_refused_by_name(spark, name, sql, expected):
    with pytest.raises(InvalidInputError, match=expected):
        FeaturePreparation(inputCols=[name]).fit(spark.range(200).selectExpr(f"{sql} AS {name}"))


def test_amounts_that_happen_to_differ_are_no_identifier(spark):
    df = spark.range(200).selectExpr("pmod(hash(id), 90000) AS pay", "id AS month", "id % 3 AS branch")
    preparation = FeaturePreparation(inputCols=df.columns, trustedCols=["month"], categoricalCols=["branch"])
    assert preparation.fit(df).slotNames == ["pay", "month", "branch=0", "branch=1", "branch=2"]


def test_only_a_whole_number_loses_its_point_zero(spark):
    levels = ["Plan 2", "Plan 2.0", "E11", "E11.0", "7", "7.0"]
    df = spark.createDataFrame([(level,) for level in levels] * 3, "plan string")
    model = FeaturePreparation(inputCols=["plan"], minLevelCount=1).fit(df)
    slots = [f"plan={level.replace('7.0', '7')}" for level in levels]
    assert [list(row) for row in slots_of(model, df)[:6]] == [[slot] for slot in slots]


def test_a_first_release_model_still_takes_plan_2_0_for_the_plan_2_that_it_was_fitted_on(spark):
    plan = {
        "kind": "category",
        "name": "plan",
        "levels": ["Plan 2", "Plan 2.0", "Plan 3"],
        "has_other": False,
    }
    plan |= {"slot_of_spelling": {"plan 2": 1, "plan 3": 2}, "missing_share": 0.0}
    model = FeaturePreparationModel._from_saved_state({"features": [plan]}, 1)._set(outputCol="features")
    df = spark.createDataFrame([("Plan 2",), ("Plan 2.0",), ("Plan 3.0",)], "plan string")
    assert slots_of(model, df) == [{"plan=Plan 2.0": 1}, {"plan=Plan 2.0": 1}, {"plan=Plan 3": 1}]


def test_a_rare_level_of_training_is_never_counted_as_unseen(spark):
    towns = spark.range(6_000).selectExpr("concat('town ', id % 2000) AS town")
    model = FeaturePreparation(inputCols=["town"], minLevelCount=1).fit(towns)
    assert counted(model, spark.range(2_005).selectExpr("concat('TOWN ', id) AS town"), UNSEEN) == {"town": 5}


def test_past_the_levels_that_can_be_remembered_none_is_called_unseen(spark, monkeypatch):
    monkeypatch.setattr(profile, "MAX_DISTINCT_VALUES", 50)
    towns = spark.range(6_000).selectExpr("concat('town ', if(id < 3000, id % 2, id % 200)) AS town")
    model = FeaturePreparation(inputCols=["town"], maxLevels=2).fit(towns)
    assert model.slotNames == ["town=town 0", "town=town 1", "town=(other)"]
    assert counted(model, towns, UNSEEN) == {}


@pytest.mark.parametrize("columns", [["net.pay", "age"], ["city", "job"], ["net.pay", "city", "job"]])
def test_the_fit_is_given_the_vectors_that_the_saved_stage_makes(spark, model, columns):
    part = FeaturePreparationModel([each for each in model.features if each.name in columns])._set(
        outputCol="features"
    )
    df = spark.createDataFrame(
        [(None, 3, "bern ", "z"), (5.0, None, "Oslo", "a"), (0.0, 1, None, None)], SCHEMA
    )
    vectors = [VectorUDT().deserialize(row.features).toArray().tolist() for row in part.for_fit(df).collect()]
    assert vectors == [row.features.toArray().tolist() for row in part.transform(df).collect()]
