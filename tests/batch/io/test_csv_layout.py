import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_fair.batch.io.csv_layout import SAMPLE_BYTES, detect_layout
from spark_fair.batch.settings.groups import CsvSettings
from spark_fair.errors import InvalidInputError

TABLE = "id,income,city,sex\n1,52000.5,Zürich,F\n2,1200.25,Paris,M\n3,73000,Paris,M\n"
NAMES = ("id", "income", "city", "sex")


def layout_of(content, **settings):
    return detect_layout(
        content if isinstance(content, bytes) else content.encode(), "a.csv", CsvSettings(**settings)
    )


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
    assert (layout.separator, layout.names) == (separator, NAMES)
    assert len(layout.titles) == sum(map(bool, titles))
    assert "Zürich" in content.decode(layout.encoding)


@pytest.mark.parametrize("above", ["sep=,\n", "Applicant,,Place,\n", "Applicant,Money,Place,\n", "```csv\n"])
def test_rows_above_the_header_are_titles(above):
    assert layout_of(above + TABLE).header == NAMES


def test_an_unnamed_index_column_does_not_make_the_header_a_title():
    assert layout_of(TABLE.replace("id,", ",", 1)).header == ("", *NAMES[1:])


def test_a_first_row_with_gaps_is_data_not_a_title():
    layout = layout_of("1,,,F\n2,1200.25,Paris,M\n3,73000,Paris,M\n", columns=list(NAMES))
    assert (layout.titles, layout.header) == ((), None)


def test_columns_may_repeat_the_header_or_replace_it():
    assert layout_of(TABLE, columns="ID,Income,City,Sex").header == NAMES
    assert layout_of(TABLE, columns="a,b,c,d", header=True).names == ("a", "b", "c", "d")


@pytest.mark.parametrize("value", ["≥65", "≤50K", "€5", "−1"])
def test_utf8_that_looks_unlike_prose_is_still_utf8(value):
    assert layout_of(TABLE.replace("Zürich", value)).encoding == "utf-8"


@pytest.mark.parametrize(("city", "encoding"), [("Нижний Новгород", "cp1251"), ("Αθήνα", "cp1253")])
def test_other_alphabets_are_not_taken_for_accents(city, encoding):
    assert layout_of(TABLE.replace("Zürich", city).encode(encoding)).encoding == encoding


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


def test_a_character_cut_by_the_end_of_the_sample_is_still_utf8():
    content = (TABLE + "4,1," + "é" * SAMPLE_BYTES).encode()
    assert {layout_of(content[:end]).encoding for end in (SAMPLE_BYTES, SAMPLE_BYTES + 1)} == {"utf-8"}


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        (TABLE.split("\n", 1)[1], {}, "no header.*--columns"),
        (TABLE.split("\n", 1)[1], {"columns": "a,b"}, "2 names.*4 fields"),
        (TABLE, {"columns": "a,b,c,d"}, "may be a header"),
        (TABLE.replace("city", "Sex "), {}, "more than one column named 'sex'"),
        (bytes(range(256)), {}, "Give --encoding"),
        (b"PK\x03\x04\x14\x00", {}, "spreadsheet"),
    ],
)
def test_what_cannot_be_known_is_refused_with_its_cause(content, settings, expected):
    with pytest.raises(InvalidInputError, match=expected):
        layout_of(content, **settings)
