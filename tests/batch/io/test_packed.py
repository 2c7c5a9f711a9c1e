import datetime
import zipfile

import openpyxl
import pytest

from spark_fair.batch.io import packed
from spark_fair.errors import InvalidInputError
from tests.batch.io.test_tables import CLEAN, ROWS, read


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def archive(path, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as opened:
        for name, text in members.items():
            opened.writestr(f"{name}.csv", text)
    return path


def test_a_sheet_keeps_its_digits_dates_and_percentages_and_loses_its_title_and_total(spark, tmp_path):
    path, day = tmp_path / "a.xlsx", datetime.datetime(2026, 3, 4)
    people = [[1, 1.234, day, 0.135, 501], [2, 0.1 + 0.2, None, 0.07, 12345]]
    book = workbook(path, Loans=[["Loans"], [], ["id", "x", "day", "rate", "zip"], *people, ["Total", 1.5]])
    for row in (4, 5):
        book["Loans"][f"D{row}"].number_format, book["Loans"][f"E{row}"].number_format = "0%", "00000"
    book.save(path)
    assert read(spark, path)[1] == [
        (1, 1.234, "2026-03-04", 13.5, "00501"),
        (2, pytest.approx(0.3), None, 7, "12345"),
    ]


def test_one_of_several_sheets_must_be_chosen(spark, tmp_path):
    workbook(tmp_path / "a.xlsx", March=[["n"], [3]], April=[["n"], [4]])
    with pytest.raises(InvalidInputError, match=r"'March', 'April'.*--sheet"):
        read(spark, tmp_path / "a.xlsx")
    assert read(spark, tmp_path / "a.xlsx", sheet="april")[1] == [(4,)]


def test_an_archive_holds_one_table(spark, tmp_path):
    assert read(spark, archive(tmp_path / "a.zip", loans=CLEAN, **{"__MACOSX/._loans": "x"}))[1] == ROWS
    with pytest.raises(InvalidInputError, match="holds 2 files"):
        read(spark, archive(tmp_path / "b.zip", a=CLEAN, b=CLEAN))


def test_an_archive_is_refused_by_its_unpacked_size_and_a_damaged_one_is_named(spark, tmp_path, monkeypatch):
    path = archive(tmp_path / "a.zip", a="n\n" + "1\n" * 5000)
    monkeypatch.setattr(packed, "MAX_BYTES", 1000)
    with pytest.raises(InvalidInputError, match=r"10,002 bytes.*limit.*1,000"):
        read(spark, path)
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(InvalidInputError, match="cannot be opened"):
        read(spark, path)
