"""Derived columns, missing codes and spellings mean in an export what they mean in Spark."""

import math
from dataclasses import replace

import pyarrow as pa
import pytest

from spark_fair.additive.pmml import to_pmml
from spark_fair.additive.portable.inputs import Preparation
from spark_fair.additive.sql import to_sql
from spark_fair.core.binning.bins import Intervals, Levels
from spark_fair.errors import InvalidInputError
from tests.additive.cards import card_of, characteristic, drawn_rows
from tests.additive.engines import frame, in_duckdb, in_jpmml, in_postgres, in_spark, transformed

JOBS = ["ÉLÈVE", " élève.", "Clerk", "clerk ", "12.0", "12.", "120", "1200.", ".", "N/a", " n/a", "", None]
ROWS = drawn_rows(
    {
        "a": (pa.int64(), [None, -999, -3, 0, 1, 7, 1000, 4_000_000]),
        "b": (pa.int32(), [None, -1, 0, 2, 7]),
        "x": (pa.float64(), [None, -999.0, -1.0, 0.0, 0.3, 2.5]),
        "job": (pa.string(), JOBS),
        "owner": (pa.bool_(), [None, True, False]),
    },
    600,
)
NUMBERS = {
    "ratio": "try_divide(a, B) - -b",
    "logs": "coalesce(log(a), log1p(x), log10(ratio), -9) + nvl(sqrt(abs(x)), 0) * 0.1",
    "ends": "least(a, b, x) - (greatest(x, b) - a / 4) / nullif(b, 0)",
    "logic": "CASE WHEN a > 1 OR x < 0 THEN 1 WHEN NOT (b BETWEEN 0 AND 2 AND owner) THEN 2 "
    "WHEN a NOT IN (0, 1) THEN 3 WHEN x IS NOT NULL THEN cast(job = 'Clerk' AS int) * 10 END",
}
CATEGORIES = {
    "band": "CASE b WHEN 2 THEN 'Two' ELSE if(a = 0, 'it\\'s', NULL) END",
    "large": "a >= 7 OR owner",
}
PREPARATION = Preparation(
    kinds={"a": "integer", "b": "integer", "x": "double", "job": "text", "owner": "boolean"},
    derivations=NUMBERS | CATEGORIES,
    missing_codes={name: ["-999", "N/A"] for name in ROWS.column_names},
)
EDGES = (-2.0, 0.0, 0.5, 1.0, 2.0, 3.0, 5.5)
PARTS = [
    *(
        characteristic(Intervals(name, EDGES), [n * (1 + place / 4) for n in range(9)])
        for place, name in enumerate(NUMBERS)
    ),
    characteristic(
        Levels("job", ("Élève", "Clerk", "12"), spellings={"élève": 0, "clerk": 1, "12": 2, "120": 3}),
        (-9, -5, 3, 7, 1),
    ),
    characteristic(
        Levels("band", ("Two", "it's"), spellings={"two": 0, "it's": 1}), (0.01, 0.02, 0.04, 0.08)
    ),
    characteristic(Levels("large", ("true",), spellings={"true": 0}), (0.1, 0.2, 0.4)),
    characteristic(Levels("b", ("7",), spellings={"7": 0}), (-20, 0, 5)),
]
CARD = card_of(*PARTS, cutoff=635.0)


@pytest.fixture(scope="module")
def given(spark, tmp_path_factory):
    return frame(spark, ROWS, tmp_path_factory.mktemp("prepared"))


@pytest.fixture(scope="module")
def expected(given):
    known = ["nullif(a, -999) a", "nullif(x, -999) x", "if(lower(trim(job)) = 'n/a', NULL, job) job"]
    df = given.selectExpr("id", "b", "owner", *known)
    for name, formula in PREPARATION.derivations.items():
        df = df.selectExpr("*", f"{formula} AS {name}")
    return transformed(CARD, df.localCheckpoint())


def sql(dialect):
    return to_sql(CARD, table="applications", dialect=dialect, preparation=PREPARATION)


def test_duckdb_prepares_alike(expected):
    assert in_duckdb(sql("duckdb"), ROWS) == expected


def test_spark_sql_prepares_alike(expected, given):
    assert in_spark(sql("spark"), given) == expected


@pytest.mark.deployment
def test_postgresql_prepares_alike(expected, postgres):
    assert in_postgres(sql("postgres"), ROWS, postgres) == expected


def test_jpmml_prepares_alike(expected, jpmml):
    assert in_jpmml(to_pmml(CARD, preparation=PREPARATION), ROWS, jpmml) == expected


def test_a_row_that_the_jobs_leave_undecided_has_no_decision(jpmml):
    card, strict = card_of(characteristic(Intervals("x", ()), (-1, 1))), Preparation(refuses_infinity=True)
    rows = pa.table({"id": range(4), "x": [math.inf, -math.inf, math.nan, 2.0]})
    expected = [(None, None, []), (None, None, []), (601, 1, []), (599, 0, ["x: 2"])]
    assert (
        in_duckdb(to_sql(card, table="applications", dialect="duckdb", preparation=strict), rows) == expected
    )
    assert in_jpmml(to_pmml(card, preparation=strict), rows, jpmml) == expected


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("a div b", "DIV b is not known"),
        ("a % b", "a % b is not known"),
        ("round(x, 1)", r"ROUND\(x, 1\) is not known"),
        ("log(2, x)", r"LOG\(2, x\) is not known"),
        ("cast(x AS int)", r"CAST\(x AS INT\) is not known"),
        ("my_udf(x)", "(?i)my_udf"),
        ("(SELECT 1)", "SELECT 1"),
        ("a / 12.0", "a / 12.0 in decimals"),
        ("job + 1", "for integer with text values"),
        ("if(job < 'm', 1, 0)", "job < 'm' for text values"),
        ("opened + 1", "'opened' is not a column of numbers"),
        ("a +* ]", "it is not made of"),
    ],
)
def test_a_formula_that_engines_would_read_differently_is_refused_by_name(formula, cause):
    preparation = replace(PREPARATION, derivations={"ratio": formula})
    with pytest.raises(InvalidInputError, match="derived column 'ratio'") as refusal:
        to_sql(card_of(PARTS[0]), table="t", dialect="postgres", preparation=preparation)
    refusal.match(cause)
