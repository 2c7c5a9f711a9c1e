import pytest

from spark_fair.batch.dataset.selection import add_derived, sources_of
from spark_fair.errors import InvalidInputError

COLUMNS = {"sex", "age", "net pay", "hash"}


@pytest.mark.parametrize(
    ("sql", "read"),
    [
        ("/* the applicant's */ IF(SEX = 'm', 1, 0)", {"sex"}),
        ("age -- not sex", {"age"}),
        ("pmod(hash(*), 2)", COLUMNS),
        ("concat('sex', `net pay`)", {"net pay"}),
        ("IDENTIFIER('se' || 'x')", {"sex"}),
        ("avg(age) OVER (PARTITION BY sex) + 1", {"age", "sex"}),
        ("(SELECT max(1) FROM range(1) WHERE string(id) = sex)", {"sex"}),
        ("transform(array(age), sex -> sex + 1)[0]", {"age"}),
        ("1", set()),
    ],
)
def test_a_derived_column_comes_from_the_columns_that_spark_reads_for_it(spark, sql, read):
    derivations = {"first": sql, "unused": "age", "second": "string(first)"}
    df = add_derived(spark.sql("SELECT 'm' AS sex, 30 AS age, 2.5 AS `net pay`, 1 AS hash"), derivations)
    assert sources_of(["second"], derivations, df) == {"second", "first", *read}


def test_a_derived_column_is_not_offered_as_what_its_own_sql_meant(spark):
    df = spark.sql("SELECT 30 AS age, 2.5 AS income")
    with pytest.raises(InvalidInputError) as refusal:
        add_derived(df, {"income_k": "incom / 1000"})
    offered = str(refusal.value).partition("Did you mean")[2]
    assert "`income`" in offered and "income_k" not in offered
