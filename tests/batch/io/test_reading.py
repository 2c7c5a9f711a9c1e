"""From a file to typed columns. A test reads many cases at once, since a query costs more than a column."""

import csv
import gzip
import math

import pandas as pd
import pytest

from spark_fair.batch.dataset.loading import named_in
from spark_fair.batch.io.notation import spelling_of
from spark_fair.batch.io.readings import Reading, ReadRequest, code_column, saved_readings
from spark_fair.batch.io.sinks.sink import as_csv_cells
from spark_fair.batch.io.tables import read_input
from spark_fair.batch.io.values import numbers
from spark_fair.batch.settings.groups import AttributeSettings, InputSettings
from spark_fair.errors import InvalidInputError
from tests.spark_jobs import counted_jobs

NUMBERS = {
    "percent": (["13.50%", "7 %", "-0.5%", "0"], [13.5, 7.0, -0.5, 0.0]),
    "dollars": (["$52,000", "-$7", "$-8", "USD 1,234,567"], [52000, -7, -8, 1234567]),
    "euros": (["1.234,50 €", "EUR7", "-0,5€", "3"], [1234.5, 7.0, -0.5, 3.0]),
    "accounting": (["$   (1,200.50)", "($3)", "$ -  ", "-"], [-1200.5, -3.0, 0.0, 0.0]),
    "brackets": (["(2.5)", "2.5-", "−1e2", "+.5"], [-2.5, -2.5, -100.0, 0.5]),
    "swiss": (["Fr. 1'234.5", "1’000 Fr.", "Fr.5", "inf"], [1234.5, 1000.0, 5.0, math.inf]),
    "lakhs": (["₹1,23,456", "₹500", "12 000", " 7 "], [123456, 500, 12000, 7]),
}
TEXTS = {
    "currencies": (["$5", "€6", "$7", "8"], "it mixes $ and €"),
    "dollars_of_two_lands": (["USD 5", "CAD 6", "7", "8"], "it mixes CAD and USD"),
    "scales": (["5%", "0.06", "7%", "8%"], "it mixes percentages and numbers with no % sign"),
    "marks": (["1.5", "2,5", "3", "4"], "it mixes decimal points and commas"),
    "dashes": (["5", "-", "0", "8"], "it has dashes, which could be zeros or missing values"),
    "bands": (["1", "2", "3+", "4-5"], "it mixes numbers and words"),
    "no_numbers": (["(5", "-5-", "100,-", "1,2,3"], None),
    "codes": (["TOP 10", "R1", "E11.0", "5%$"], None),
}


def saved(tmp_path, columns, separator=","):
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False, sep=separator, quoting=csv.QUOTE_ALL)
    return tmp_path / "a.csv"


def read(spark, path, request=None, **settings):
    return read_input(spark, InputSettings(input=[str(path)], **settings), request)


def values(table):
    rows = table.rows.collect()
    return {name: [row[name] for row in rows] for name in table.rows.columns}


def test_numbers_are_read_however_they_are_dressed_and_in_one_query(spark, tmp_path):
    path = saved(tmp_path, {name: cells for name, (cells, _) in (NUMBERS | TEXTS).items()})
    with counted_jobs(spark) as jobs:
        table = read(spark, path)
    assert len(jobs) <= 2  # the two stages of one query
    expected = {name: read for name, (_, read) in NUMBERS.items()} | {
        n: cells for n, (cells, _) in TEXTS.items()
    }
    assert repr(values(table)) == repr(expected)
    assert {name: table.readings[name].why_text for name in TEXTS} == {
        n: why for n, (_, why) in TEXTS.items()
    }
    assert table.readings["percent"].describe() == "number, in percent"
    assert table.readings["euros"].describe() == "number, in EUR, with a decimal comma"
    manifest = {"input": {"readings": {name: each.to_json() for name, each in table.readings.items()}}}
    assert saved_readings(manifest) == table.readings


def test_python_knows_the_same_numbers_as_the_jvm():
    assert all(spelling_of(cell) for cells, _ in NUMBERS.values() for cell in cells if "-" not in cell)
    assert not any(spelling_of(cell) for name in ("no_numbers", "codes") for cell in TEXTS[name][0])


def test_codes_match_by_value_and_are_kept_apart_in_every_format(spark, tmp_path):
    columns = {
        "whole": ["-999", "-999.0", "-7", "5"],
        "comma": ["-999,00", "(999,0)", "-7,000", "5,5"],
        "percent": ["-999", "-999.00%", "-7", "5%"],
        "word": ["-999.0", "None", "-7", "five"],
    }
    request, missing = ReadRequest(codes=True), ["-999", "-7.0", "none"]
    table = read(spark, saved(tmp_path, columns), request, missing_value=missing)
    found = values(table)
    assert [found[name] for name in columns] == [[None] * 3 + [last] for last in (5, 5.5, 5, "five")]
    assert all(found[code_column(name)] == [-999, -999, -7, None] for name in ("whole", "comma", "percent"))
    assert table.readings["word"].missing == {"-7": 1, "-999.0": 1, "None": 1}

    typed = {"single": pd.Series([99.9, 1], dtype="float32"), "whole": [-999, 1], "text": ["-999,00", "1%"]}
    pd.DataFrame(typed).to_parquet(tmp_path / "a.parquet")
    request = ReadRequest({"text": "number"}, {"other": Reading("number", codes=(-999,))}, codes=True)
    found = values(read(spark, tmp_path / "a.parquet", request, missing_value=["99.9"]))
    assert [found[name] for name in typed] == [[None, 1]] * 3
    assert [found[code_column(name)][0] for name in typed] == [99.9, -999, -999]


def test_new_rows_are_read_as_trainings_were(spark, tmp_path):
    rate, share = Reading("number", "%", "."), Reading("number", None, ".")
    cases = {
        "now_fractions": (rate, ["0.135", "0.11"], [13.5, 11]),
        "sign_come": (share, ["13.5%", "10.7%"], [0.135, 0.107]),
        "kept_comma": (Reading("number", None, ","), ["1.234", "2,500"], [1234, 2.5]),
        "no_currency": (Reading("integer", "$", "."), ["5", "USD 6"], [5, 6]),
        "other_currency": (Reading("integer", "$", "."), ["$1,200,000", "€6"], ["1200000", "€6"]),
        "word": (rate, ["(12%)", "high"], ["-12.0", "high"]),
        "level": (Reading("text"), ["5%", "6"], ["5%", "6"]),
    }
    path = saved(tmp_path, {name: cells for name, (_, cells, _) in cases.items()})
    request = ReadRequest(trained={name.upper(): reading for name, (reading, _, _) in cases.items()})
    assert values(read(spark, path, request, percent_as="fraction")) == {
        name: read for name, (_, _, read) in cases.items()
    }

    pd.DataFrame({"rate": [0.135, 0.11], "share": ["13.5%", "11%"]}).to_parquet(tmp_path / "a.parquet")
    request = ReadRequest(trained={"rate": rate, "share": share})
    assert values(read(spark, tmp_path / "a.parquet", request, percent_as="fraction")) == {
        "rate": [13.5, 11],
        "share": [0.135, 0.11],
    }


def test_a_file_from_another_locale_has_its_own_mark_even_if_only_an_unneeded_column_shows_it(
    spark, tmp_path
):
    path = saved(tmp_path, {"income": ["52.000"], "other": ["0,5"]}, ";")
    request = ReadRequest(
        trained={"income": Reading("integer", None, ".")}, needed=lambda name: name == "income"
    )
    assert values(read(spark, path, request)) == {"income": [52000], "other": ["0,5"]}


def test_every_column_whose_scale_is_in_doubt_is_named_at_once(spark, tmp_path):
    cases = {
        "between": (Reading("number", "%"), ["1.2", "1.3"]),
        "size_unknown": (Reading("number"), ["12%", "13%"]),
        "two_scales": (Reading("number", "%"), ["12%", "0.13"]),
    }
    path = saved(tmp_path, {name: cells for name, (_, cells) in cases.items()}, ";")
    with pytest.raises(InvalidInputError, match="3 errors") as refusal:
        read(spark, path, ReadRequest(trained={name: reading for name, (reading, _) in cases.items()}))
    assert all(f"'{name}'" in str(refusal.value) for name in cases)


def test_whoever_needs_numbers_gets_them_or_names_the_column(spark):
    df = spark.sql("VALUES ('13.5%', '$5', '5'), ('(2%)', '€5', 'few') AS t(rate, fee, n)")
    assert [row[0] for row in df.select(numbers(df, "rate", "--score")).collect()] == [13.5, -2]
    for name, expected in [("fee", r"'fee'.*mixes \$ and €"), ("n", "'n' holds 'few'")]:
        with pytest.raises(InvalidInputError, match=expected):
            numbers(df, name, "--score")


def test_units_and_footers_are_left_out_of_each_file_and_counted(spark, tmp_path):
    head = "id,name,amount\n,,EUR\n"
    (tmp_path / "a.csv").write_text(head + "1,Total,5\n2,Ann,6\nTotal,,11\n")
    (tmp_path / "b.csv.gz").write_bytes(
        gzip.compress(f"{head}3,Bo,7\n4,,\n,,\n\n(2 rows)\nChecked by the registry\n".encode())
    )
    table = read(spark, tmp_path)
    rows = sorted(map(tuple, table.rows.collect()))
    assert rows == [(1, "Total", 5), (2, "Ann", 6), (3, "Bo", 7), (4, None, None)]
    assert sorted(table.left_out.values()) == [1, 2, 3]


@pytest.mark.parametrize(
    "content",
    [
        "sex,n\n---,-\nf,1\nm,2\n\n(2 rows affected)\n",
        " sex | n\n-----+---\n f   | 1\n m   | 2\n(2 rows)\n",
        "| sex | n |\n|:---|---:|\n| f | 1 |\n| m | 2 |\n",
        "sex   n\n----- -----\nf         1\nm         2\n",
    ],
    ids=["sqlcmd", "psql", "markdown", "aligned"],
)
def test_a_rule_below_the_header_is_no_person(spark, tmp_path, content):
    (tmp_path / "a.csv").write_text(content)
    assert values(read(spark, tmp_path / "a.csv")) == {"sex": ["f", "m"], "n": [1, 2]}


def test_a_last_row_that_could_be_a_person_is_kept_and_its_cells_count(spark, tmp_path):
    (tmp_path / "a.csv").write_text("firm,sex,amount\nAcme,f,5\nTotal,m,6.5\n")
    assert values(read(spark, tmp_path / "a.csv"))["amount"] == [5, 6.5]


@pytest.mark.parametrize(
    "content",
    ['n city x\n1 "Le Mans" 2.5\n20  3\n', ' n city        x\n 1 "Le Mans" 2.5\n20 ""          3\n'],
)
def test_spaces_separate_fields(spark, tmp_path, content):
    (tmp_path / "a.data").write_text(content)
    assert values(read(spark, tmp_path / "a.data")) == {
        "n": [1, 20],
        "city": ["Le Mans", None],
        "x": [2.5, 3],
    }


def test_a_repeated_name_matters_only_to_a_job_that_needs_it(spark, tmp_path):
    (tmp_path / "a.csv").write_text("sex,note,Note\nf,a,b\n")
    settings = AttributeSettings(input=["a.csv"], sensitive=["SEX"], where="`an age` > 2 * n")
    needed = named_in(settings)
    assert list(filter(needed, ["sex", "An Age", "n", "note"])) == ["sex", "An Age", "n"]
    table = read(spark, tmp_path / "a.csv", ReadRequest(needed=needed, copy="text"))
    assert values(table) == {"sex": ["f"], "note": ["a"], "Note (2)": ["b"]}


def test_all_of_a_files_faults_are_named_at_once(spark, tmp_path):
    rows = ["a;b;b", *["1.234;x;y"] * 15_000, "1;2", "1;Zürich;y", "1;x;" + "y" * 1_000_001, "1;x;y"]
    (tmp_path / "a.csv").write_bytes("\n".join(rows).encode("cp1252"))
    with pytest.raises(InvalidInputError, match="5 errors") as refusal:
        read(spark, tmp_path / "a.csv")
    for fault in [
        "too few or too many",
        "It was read as utf-8",
        "limit of 1,000,000 bytes",
        "named 'b'",
        "--decimal",
    ]:
        assert fault in str(refusal.value)


def test_csv_output_has_no_exponent_and_no_formula(spark):
    doubles = [25000000.5, -1e-4, 1.2345e-7, 1e22, 12345678.0, 0.5, 0.0]
    texts = ["-$5.00", "-13.5%", "-", "=1+1", "-1+A1", " @x", "Ann"]
    listed = ", ".join(f"({number!r}D, '{text}')" for number, text in zip(doubles, texts, strict=True))
    cells = as_csv_cells(spark.sql(f"VALUES {listed} AS t(`=hdr`, `-5`)"))
    assert cells.columns == ["'=hdr", "-5"]
    written, guarded = zip(*cells.collect(), strict=True)
    assert list(map(float, written)) == doubles and "E" not in "".join(written)
    assert written[:2] == ("25000000.5", "-0.0001")
    assert guarded == (*texts[:3], "'=1+1", "'-1+A1", "' @x", "Ann")
