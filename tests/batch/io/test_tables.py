import gzip

import pytest

from spark_fair.batch.dataset.loading import load
from spark_fair.batch.io.readings import ReadRequest
from spark_fair.batch.io.sinks import open_sink
from spark_fair.batch.io.sources import resolve
from spark_fair.batch.io.tables import read_input
from spark_fair.batch.runtime.session import job_session
from spark_fair.batch.settings.groups import AttributeSettings, InputSettings
from spark_fair.errors import InvalidInputError

CLEAN = 'code,net.income,n,city\n007,1234.5,1,Zürich – €\n012,,2,"Paris, ""left"" bank"\n100,-0.25,,Bern\n'
ROWS = [
    ("007", 1234.5, 1, "Zürich – €"),
    ("012", None, 2, 'Paris, "left" bank'),
    ("100", -0.25, None, "Bern"),
]
GERMAN = (
    'code;net.income;n;city\n007;1.234,5;1;Zürich – €\n012;?;2;"Paris, ""left"" bank"\n100;-0,25;NA;Bern\n'
)
UNTIDY = {
    "clean": CLEAN.encode(),
    "excel in germany": ("Kredite;;;\n;;;\n" + GERMAN + ";;;\n").replace("\n", "\r\n").encode("cp1252"),
    "unicode text": ("Loans\n\n" + GERMAN.replace(";", "\t").replace("1.234", "1\u00a0234")).encode("utf-16"),
    "bom, spaces and thousands": (
        '\ufeff"code" , net.income , n , city \n007, "1,234.5", 1,  Zürich – € \n   \n'
        '012, n/a, 2, "Paris, ""left"" bank"\n\n100, -2.5E-1, null, Bern'
    ).encode(),
    "trailing separators": CLEAN.replace("\n", ",\r").encode(),
}


def read(spark, *paths, kinds=None, **settings):
    settings = InputSettings(input=[str(path) for path in paths], **settings)
    with job_session("test", settings):
        df = read_input(spark, settings, ReadRequest(kinds or {})).rows
        return df.dtypes, [tuple(row) for row in df.collect()]


def written(tmp_path, content, name="a.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


@pytest.mark.parametrize("form", UNTIDY)
def test_an_untidy_file_reads_as_the_clean_one(spark, tmp_path, form):
    types, rows = read(spark, written(tmp_path, UNTIDY[form], "loans [1].CSV"))
    assert types == [("code", "string"), ("net.income", "double"), ("n", "bigint"), ("city", "string")]
    assert rows == ROWS


def test_files_of_one_folder_may_differ_in_layout_and_column_order(spark, tmp_path):
    written(tmp_path, "a,b\n1,x\n")
    written(tmp_path, gzip.compress(b"B ;A\ny;2,5\n"), "b.csv.gz")
    written(tmp_path, "", "_SUCCESS")
    assert read(spark, tmp_path)[1] == [(1.0, "x"), (2.5, "y")]


def test_partition_folders_are_columns(spark, tmp_path):
    for month in (1, 2):
        (tmp_path / f"month={month}").mkdir()
        written(tmp_path / f"month={month}", f"a,b\n{month}0,x\n")
    types, rows = read(spark, tmp_path)
    assert types[-1] == ("month", "bigint") and sorted(rows) == [(10, "x", 1), (20, "x", 2)]


def test_a_quoted_newline_far_into_a_file_stays_in_its_field(spark, tmp_path):
    _, rows = read(spark, written(tmp_path, "n,note,x\n" + "1,plain,2\n" * 300 + '2,"two\nlines",3\n'))
    assert len(rows) == 301 and rows[-1] == (2, "two\nlines", 3)


def test_a_column_is_numbers_once_its_words_are_left_out(spark, tmp_path):
    path = written(tmp_path, "age,code\n30,1\nunknown,2\n41,x\n")
    settings = AttributeSettings(input=[str(path)], sensitive=["code"], where="age <> 'unknown'")
    loaded = load(spark, settings, {})
    assert [tuple(row) for row in loaded.rows.collect()] == [(30, "1"), (41, "x")]
    assert [each.kind for each in loaded.readings.values()] == ["integer", "text"]


def test_known_kinds_win_over_what_the_values_look_like(spark, tmp_path):
    path = written(tmp_path, "zip,amount,id\n12345,007,1.10\n")
    assert read(spark, path, kinds={"ZIP": "text", "amount": "number", "id": "id"})[1] == [
        ("12345", 7.0, "1.10")
    ]


@pytest.mark.parametrize(
    ("named", "cell"), [("Unknown", "UNKNOWN"), ("BİLİNMİYOR", "BİLİNMİYOR"), ("é", "É")]
)
def test_a_word_for_no_value_matches_in_any_case_and_alphabet(spark, tmp_path, named, cell):
    path = written(tmp_path, f"income,job\n10,clerk\n20,{cell}\n30,nurse\n")
    assert read(spark, path, missing_value=[named], encoding="utf-8")[1] == [
        (10, "clerk"),
        (20, None),
        (30, "nurse"),
    ]


def test_an_ambiguous_mark_follows_the_rest_of_the_file_or_the_flag(spark, tmp_path):
    assert read(spark, written(tmp_path, "a;b\n1.234;0,5\n"))[1] == [(1234.0, 0.5)]
    assert read(spark, written(tmp_path, "a;b\n1.234;x\n"), decimal=".")[1] == [(1.234, "x")]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n1,2,3,4\n", r"2 row\(s\) with too few or too many fields"),
        ('a,b,c\n1,2,x\n3,4,"y\n5,6,z\n7,8,z\n', "quote that is never closed"),
        ("a;b\n1.234;x\n2.500;y\n", "1.234.*--decimal"),
        (b"a,b\n" + b"1,plain\n" * 20_000 + "2,Zürich\n".encode("cp1252"), "not valid.*utf-8.*--encoding"),
        ("", "is empty"),
    ],
    ids=["ragged", "open quote", "ambiguous", "late accent", "empty"],
)
def test_a_file_that_would_be_misread_is_refused_with_its_cause(spark, tmp_path, content, expected):
    with pytest.raises(InvalidInputError, match=expected):
        read(spark, written(tmp_path, content))


def test_a_broken_json_line_is_refused_not_read_as_nulls(spark, tmp_path):
    with pytest.raises(InvalidInputError, match="json"):
        read(spark, written(tmp_path, '{"a": 1}\n{"a": \n', "a.jsonl"))


@pytest.mark.parametrize(
    ("source", "settings", "expected"),
    [
        ("nowhere.csv", {}, "does not exist"),
        ("table:no_such_table", {}, "no_such_table"),
        ("jdbc:derby:memory:none", {}, "dbtable=TABLE"),
        ("x", {"input_format": "no_such_format"}, "no_such_format"),
        ("noscheme://bucket/a.csv", {}, "connector"),
    ],
)
def test_a_source_that_is_not_there_is_named(spark, source, settings, expected):
    with pytest.raises(InvalidInputError, match=expected):
        read(spark, source, **settings)


def sink(spark, path, mode=None, inputs=()):
    return open_sink(
        spark, resolve(str(path), None, {}, "--output"), mode, [resolve(str(i), None, {}, "") for i in inputs]
    )


@pytest.mark.parametrize("name", ["out", "out.orc", "out.jsonl", "out.csv"])
def test_each_file_format_is_known_by_its_name_and_reads_back(spark, tmp_path, name):
    sink(spark, tmp_path / name).write(spark.sql("""SELECT 1L AS n, 'a "b", c' AS text"""))
    assert read(spark, tmp_path / name)[1] == [(1, 'a "b", c')]


def test_text_written_as_csv_cannot_start_a_formula(spark, tmp_path):
    sink(spark, tmp_path / "o.csv").write(spark.sql("SELECT '=1+1' a, '-2.5' b, array('x', 'y') c"))
    assert next((tmp_path / "o.csv").glob("part-*")).read_text() == "a,b,c\n'=1+1,-2.5,x; y\n"


def test_a_write_that_fails_leaves_the_earlier_output_and_nothing_else(spark, tmp_path):
    sink(spark, tmp_path / "out").write(spark.range(2))
    with pytest.raises(InvalidInputError, match="'x'"), job_session("t", None):
        sink(spark, tmp_path / "out").write(spark.range(9).selectExpr("int(IF(id = 8, 'x', '1')) AS id"))
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    sink(spark, tmp_path / "out", "append").write(spark.range(5, 6))
    assert sorted(read(spark, tmp_path / "out")[1]) == [(0,), (1,), (5,)]
    sink(spark, tmp_path / "out").write(spark.range(7, 8))
    assert read(spark, tmp_path / "out")[1] == [(7,)]


def test_only_the_folder_of_an_earlier_run_is_replaced(spark, tmp_path):
    kept = written(tmp_path, "a\n1\n")
    with pytest.raises(InvalidInputError, match=r"holds 'a\.csv'"):
        sink(spark, tmp_path)
    with pytest.raises(InvalidInputError, match="overlaps --input"):
        sink(spark, tmp_path, inputs=[kept])


@pytest.mark.parametrize("place", ["folder", "table", "jdbc"])
def test_a_destination_that_is_added_to_has_room_only_for_the_columns_it_has(spark, tmp_path, place):
    text, options = {
        "folder": (str(tmp_path / "out.csv"), {}),
        "table": ("table:earlier_scores", {}),
        "jdbc": ("jdbc:derby:memory:earlier;create=true", {"dbtable": "scores"}),
    }[place]
    address = resolve(text, None, options, "--output")
    destination = open_sink(spark, address, "append", [])
    try:
        assert destination.has_room_for("scored_at")
        destination.write(spark.sql("SELECT current_timestamp() AS made_at"))
        destination = open_sink(spark, address, "append", [])
        assert destination.has_room_for("made_at") and not destination.has_room_for("scored_at")
    finally:
        spark.sql("DROP TABLE IF EXISTS earlier_scores")


def test_a_file_with_very_long_lines_shows_its_layout(spark, tmp_path):
    lines = ["a,b,note", *[f"{row},2.5,{'word ' * 30_000}end" for row in range(14)]]
    types, rows = read(spark, written(tmp_path, "\n".join(lines)))
    assert ([kind for _, kind in types], len(rows)) == (["bigint", "double", "string"], 14)
