import unicodedata

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.linalg import SparseVector

from spark_fair.batch.features import FeaturePreparation, FeaturePreparationModel
from spark_fair.batch.training.proxies import explained_share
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
    found = loaded.surprises(df)
    assert (found.unseen, found.missing, found.unreadable) == (
        {"city": 1, "job": 1},
        {"age": 1, "job": 1},
        {},
    )


def test_columns_are_read_as_the_types_they_had_and_text_never_becomes_a_number(spark, model):
    rows = [("2.5", "40", "Bern", "a"), ("2d", "inf", "Bern", "a")]
    df = spark.createDataFrame(rows, ["NET.PAY", "Age ", "city", "job"])
    readable, unreadable = slots_of(model, df)
    assert (readable["net.pay"], readable["age"]) == (2.5, 40)
    assert np.isnan([unreadable["net.pay"], unreadable["age"]]).all()
    assert model.surprises(df).examples == {"net.pay": "2d", "age": "inf"}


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


def test_a_proxy_is_measured_as_the_variance_it_explains():
    random = np.random.default_rng(0)
    group = random.random(20_000) < 0.5
    targets = pd.DataFrame({"group": group.astype(float)})
    agrees_90_percent = pd.Series(np.where(group ^ (random.random(20_000) < 0.1), "Mr", "Ms"))
    assert explained_share(agrees_90_percent, targets) == pytest.approx((2 * 0.9 - 1) ** 2, abs=0.02)
    assert explained_share(pd.Series(random.normal(size=20_000) + 8 * group), targets) > 0.9
    assert abs(explained_share(pd.Series(random.integers(0, 2_000, 20_000).astype(str)), targets)) < 0.02
