"""Workbooks and zip archives, which Spark cannot read. The driver unpacks them, up to a limit. No JVM."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

from spark_fair.batch.io.layout import Record, check_width
from spark_fair.batch.settings.groups import CsvSettings
from spark_fair.errors import InvalidInputError

MAX_BYTES = 100_000_000
ZIP_SIGNATURE = b"PK\x03\x04"


def check_size(size: int, file: str) -> None:
    if size > MAX_BYTES:
        raise InvalidInputError(
            f"{file} holds {size:,} bytes, and the limit for a workbook, a zip archive or aligned text is "
            f"{MAX_BYTES:,}. Save the table as Parquet, or as CSV, which may be compressed with gzip."
        )


def unpacked(content: bytes, file: str, settings: CsvSettings) -> bytes | list[Record]:
    """The text of an archive's one file, or the rows of a workbook's sheet."""
    with _explained(file), zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(sum(entry.file_size for entry in archive.infolist()), file)
        if "[Content_Types].xml" in archive.namelist():
            return _sheet_rows(content, file, settings)
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX/)", name)]
        if len(names) != 1:
            raise InvalidInputError(
                f"{file} holds {len(names)} files {names[:5]}, but an archive must hold one table. Unpack it."
            )
        content = archive.read(names[0])
    return unpacked(content, file, settings) if names[0].lower().endswith(".xlsx") else content


@contextmanager
def _explained(file: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which are not read
            yield
    except InvalidInputError:
        raise
    except Exception as error:  # a damaged file fails in any of the zip, XML and workbook layers
        raise InvalidInputError(
            f"{file} cannot be opened as a workbook or a zip archive: {error}. Save it again, as .xlsx or "
            "CSV and with no password."
        ) from None


def _sheet_rows(content: bytes, file: str, settings: CsvSettings) -> list[Record]:
    import openpyxl  # a fifth of a second, which other sources need not pay

    sheets = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs understate them, and rows would be lost
    if settings.sheet:
        chosen = [sheet for sheet in sheets if sheet.title.casefold() == settings.sheet.casefold()]
    else:
        chosen = [sheet for sheet in sheets if sheet.sheet_state == "visible" and any(map(any, sheet.values))]
    if len(chosen) > 1 or (settings.sheet and not chosen):
        titles = ", ".join(repr(sheet.title) for sheet in sheets)
        raise InvalidInputError(f"{file} has the sheets {titles}. Name one of them with --sheet.")
    mark = settings.decimal or "."
    rows = [tuple(_text(cell, mark) for cell in row) for sheet in chosen for row in sheet.rows]
    width = max((index + 1 for row in rows for index, cell in enumerate(row) if cell), default=0)
    check_width(width, file)
    return [row[:width] + ("",) * (width - len(row)) for row in rows if any(row)]


def _text(cell: Any, mark: str) -> str:
    """As a spreadsheet saves it in CSV, but with every digit, and with dates in ISO 8601."""
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value).strip()
    shown = re.sub(r'"[^"]*"|\\.', "", cell.number_format or "")
    number = f"{(Decimal(repr(value)) * (100 if '%' in shown else 1)).normalize():f}".replace(".", mark)
    return number + "%" if "%" in shown else number.zfill(len(shown) * (set(shown) == {"0"}))
