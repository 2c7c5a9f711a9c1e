import csv
import io
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_fair.batch.io import layout as layouts
from spark_fair.batch.io.layout import SAMPLE_BYTES
from spark_fair.batch.settings.groups import CsvSettings
from spark_fair.errors import InvalidInputError

TABLE = "id,income,city,sex\n1,52000.5,Zürich,F\n2,1200.25,Paris,M\n3,73000,Paris,M\n"
NAMES = ("id", "income", "city", "sex")


def layout_of(content, **settings):
    content, given = content if isinstance(content, bytes) else content.encode(), CsvSettings(**settings)
    dialect = layouts.dialect_of(content, "a.csv", given)
    layout = layouts.layout_of(dialect.records(content), "a.csv", given)
    return SimpleNamespace(**vars(layout), dialect=dialect, encoding=dialect.encoding)


@given(
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    titles=st.lists(
        st.sampled_from([["Loans, 2024"], [], ["Exported by", "Ann", "", ""], ["Q1", "", "", ""]]), max_size=3
    ),
    amounts=st.lists(st.sampled_from(["12,5", "1.234,50", "1,234.50", "7"]), min_size=4, max_size=12),
)
def test_any_way_of_saving_a_table_gives_its_layout(separator, encoding, line_end, quoting, titles, amounts):
    text = io.StringIO()
    rows = [[number, amount, "Zürich", "F"] for number, amount in enumerate(amounts)]
    csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting).writerows(
        [*titles, NAMES, *rows]
    )
    content = text.getvalue().encode(encoding)
    layout = layout_of(content)
    assert (layout.dialect.separator, layout.names) == (separator, NAMES)
    assert len(layout.others) == sum(map(bool, titles))
    assert "Zürich" in content.decode(layout.encoding)


@pytest.mark.parametrize("above", ["sep=,\n", "Applicant,,Place,\n", "Applicant,Money,Place,\n", "```csv\n"])
def test_rows_above_the_header_are_titles(above):
    assert layout_of(above + TABLE).header == NAMES


def test_an_unnamed_index_column_does_not_make_the_header_a_title():
    assert layout_of(TABLE.replace("id,", ",", 1)).header == ("", *NAMES[1:])


def test_a_first_row_with_gaps_is_data_not_a_title():
    layout = layout_of("1,,,F\n2,1200.25,Paris,M\n3,73000,Paris,M\n", columns=list(NAMES))
    assert (layout.others, layout.header) == ((), None)


def test_columns_may_repeat_the_header_or_replace_it():
    assert layout_of(TABLE, columns="ID,Income,City,Sex").header == NAMES
    assert layout_of(TABLE, columns="a,b,c,d", header=True).names == ("a", "b", "c", "d")


@pytest.mark.parametrize("value", ["≥65", "≤50K", "€5", "−1"])
def test_utf8_that_looks_unlike_prose_is_still_utf8(value):
    assert layout_of(TABLE.replace("Zürich", value)).encoding == "utf-8"


@pytest.mark.parametrize(
    ("city", "encoding"),
    [("Нижний Новгород", "cp1251"), ("Αθήνα", "cp1253"), ("Łukasz Wałęsa z Łodzi", "cp1250")],
)
def test_other_alphabets_are_not_taken_for_accents(city, encoding):
    content = TABLE.replace("Zürich", city).encode(encoding)
    assert city in content.decode(layout_of(content).encoding)


@pytest.mark.parametrize("rows", [1, 2, 5, 20])
def test_utf16_with_no_bom_is_read_rightly_or_asks_for_its_encoding(rows):
    encoding = "utf-16-le"
    content = (TABLE + '4,"12,5",Zürich,F\n' * rows).encode(encoding)
    try:
        assert layout_of(content).names == NAMES
    except InvalidInputError as refusal:
        assert "Give --encoding" in str(refusal)
    assert layout_of(content, encoding=encoding).names == NAMES


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_plain_text_is_read_as_utf8(rows):
    assert layout_of("id,income,city,sex\n" + "1,52000.5,Paris,F\n" * rows).encoding == "utf-8"


@pytest.mark.slow
def test_a_character_cut_by_the_end_of_the_sample_is_still_utf8():
    content = (TABLE + "4,1," + "é" * SAMPLE_BYTES).encode()
    assert {layout_of(content[:end]).encoding for end in (SAMPLE_BYTES, SAMPLE_BYTES + 1)} == {"utf-8"}


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        (TABLE.split("\n", 1)[1], {}, "no header.*--columns"),
        (TABLE.split("\n", 1)[1], {"columns": "a,b"}, "2 names.*4 fields"),
        (TABLE, {"columns": "a,b,c,d"}, "may be a header"),
        ("a," * 10_000 + "z\n", {}, "10,001 columns, and the limit is 10,000"),
        (bytes(range(256)), {}, "Give --encoding"),
    ],
    ids=["no header", "few names", "two headers", "too wide", "binary"],
)
def test_what_cannot_be_known_is_refused_with_its_cause(content, settings, expected):
    with pytest.raises(InvalidInputError, match=expected):
        layout_of(content, **settings)


@pytest.mark.parametrize(
    ("content", "separator", "is_aligned"),
    [
        (TABLE.replace(",", " "), " ", False),
        (TABLE.replace(",", " ").replace(".", ",").replace("73000", "7,3"), " ", False),
        (TABLE.replace("73000", "").replace(",", " "), " ", False),
        ("id  income city sex\n 1 52000.5 Bern   F\n 2    12.5 Rome   M \n", " ", True),
        ("All loans of 2024\n" + TABLE.replace(",", ", "), ",", False),
        ("Our loans\n" + TABLE.replace("Paris", "Le Mans").replace("Zürich", "La Paz"), ",", False),
    ],
    ids=["spaces", "decimal commas", "a gap", "aligned", "after commas", "inside values"],
)
def test_spaces_separate_fields_only_if_nothing_else_does(content, separator, is_aligned):
    layout = layout_of(content)
    assert (layout.dialect.separator, layout.dialect.is_aligned, layout.names) == (
        separator,
        is_aligned,
        NAMES,
    )


@pytest.mark.parametrize(
    ("row", "is_units"),
    [
        *((row, True) for row in [",EUR,,", "#,($ 000s),,", "int,float,text,text", ",$/yr,,"]),
        *((row, False) for row in [",-,,", ",-,Bern,F", ",unknown,,", "0,EUR,,", ",,,M", ",?,,", "Ann,-,,"]),
    ],
)
def test_a_row_of_units_is_told_from_a_person_with_gaps(row, is_units):
    layout = layout_of(TABLE.replace("\n", f"\n{row}\n", 1))
    assert (layout.header, bool(layout.others)) == (NAMES, is_units)


def test_a_first_row_of_amounts_is_no_header():
    with pytest.raises(InvalidInputError, match="no header"):
        layout_of("$5,13.5%,F\n$7,9%,M\n$8,10%,M\n")
