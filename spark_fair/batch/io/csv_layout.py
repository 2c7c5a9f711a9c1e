"""What the first bytes of a CSV file say about the rest: encoding, dialect, title rows and header. No JVM."""

import codecs
import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import chardet
import clevercsv

from spark_fair.batch.io.spelling import name_key
from spark_fair.batch.settings.groups import CsvSettings
from spark_fair.errors import InvalidInputError

SAMPLE_BYTES = 128 * 1024

_SAMPLE_ROWS = 200
_DIALECT_LINES = 50
_SEPARATORS = [",", ";", "\t", "|"]
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
_LONG_TEXT = re.compile(r"""([^,;\t|"\\\n]{30})[^,;\t|"\\\n]+""")
# Guesses among other code pages, or at the byte order of UTF-16, are too often wrong to act on.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "utf-32-le", "utf-32-be"),
    *("ascii", "cp1252", "cp1251", "cp1253"),
]
_NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or a zip archive. Save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"PAR1": "Parquet. Give --input-format parquet",
    b"\x1f\x8b": "compressed with gzip. End its name in .gz",
}

Record = tuple[str, ...]


@dataclass(frozen=True)
class CsvLayout:
    """`names` has "" for a column with no name. `titles` and `header` are rows that hold no data."""

    encoding: str
    separator: str
    escape: str
    names: Record
    titles: tuple[Record, ...]
    header: Record | None
    has_quoted_newline: bool


def detect_layout(sample: bytes, file: str, settings: CsvSettings) -> CsvLayout | None:
    """The layout of the file that starts with `sample`, or None if it is empty."""
    for signature, kind in _NOT_TEXT.items():
        if sample.startswith(signature):
            raise InvalidInputError(f"{file} is not CSV: it is {kind}.")
    named = settings.encoding or chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    if named is None:
        raise InvalidInputError(f"{file} does not look like text. Give --encoding, or save it as UTF-8.")
    # Rows past an ASCII sample may not be ASCII.
    encoding = codecs.lookup(named).name.removesuffix("-sig").replace("ascii", "utf-8")
    is_cut = len(sample) >= SAMPLE_BYTES
    text = sample.decode(encoding, errors="replace").lstrip("\ufeff")
    separator, escape = _dialect(text, settings.separator)
    reader = csv.reader(
        io.StringIO(text.replace("\0", ""), newline=""),
        delimiter=separator,
        escapechar=None if escape == '"' else escape,
        skipinitialspace=True,
    )
    records = [
        tuple(cell.strip() for cell in record) for record in itertools.islice(reader, _SAMPLE_ROWS + 1)
    ]
    records = [record for record in (records[:-1] if is_cut and len(records) > 1 else records) if any(record)]
    if not records:
        return None
    start = (
        _data_start(records, settings.columns)
        if settings.columns and not settings.header
        else _table_start(records)
    )
    first, body = records[start], records[start + 1 :]
    has_header = _has_header(first, body, file, settings)
    return CsvLayout(
        encoding=encoding,
        separator=separator,
        escape=escape,
        names=_names(first, body, file, settings),
        titles=tuple(records[:start]),
        header=first if has_header else None,
        has_quoted_newline=any("\n" in cell or "\r" in cell for record in records for cell in record),
    )


def _dialect(text: str, given: str | None) -> tuple[str, str]:
    """The separator and the escape character."""
    lines = text.splitlines()[:_DIALECT_LINES]
    if not given and lines and (declared := re.fullmatch(r'"?sep=(.)"?', lines[0], re.IGNORECASE)):
        given = declared[1]
    # The detector's time grows with the square of a cell's length, and long text tells it nothing.
    sample = _LONG_TEXT.sub(r"\1", "\n".join(lines).replace("\0", ""))
    dialect = (
        clevercsv.Sniffer().sniff(sample, delimiters=[given] if given else _SEPARATORS) if sample else None
    )
    escapes_quotes = dialect is not None and dialect.escapechar == "\\" and '\\"' in sample
    commonest = max(_SEPARATORS, key=sample.count)
    return given or (dialect and dialect.delimiter) or commonest, "\\" if escapes_quotes else '"'


def _filled(record: Record) -> int:
    return sum(map(bool, record))


def _table_start(records: list[Record]) -> int:
    """The first row that is no title. Spreadsheets pad titles to full width, so count filled cells."""
    widths = Counter(len(record) for record in records)
    width = max(widths, key=lambda width: widths[width] * width)
    most = max(_filled(record) for record in records if len(record) == width)
    for index, record in enumerate(records):
        is_whole = _filled(record) >= most
        # A header may leave a column unnamed, as pandas does its index; a first row of data may have gaps.
        is_near = _filled(record) > most / 2 and len(record) >= width - 1
        is_above_header = index + 1 < len(records) and _is_like_header(
            records[index + 1], records[index + 2 :]
        )
        if is_whole or (is_near and not is_above_header):
            return index
    return 0


def _data_start(records: list[Record], columns: list[str]) -> int:
    """With no header expected, a row of full width is data however many gaps it has."""
    keys = list(map(name_key, columns))
    headers = (index for index, record in enumerate(records) if list(map(name_key, record)) == keys)
    rows = (index for index, record in enumerate(records) if len(record) >= len(keys) and _filled(record) > 1)
    return min(next(headers, None) or next(rows, len(records)), _table_start(records))


def _cells_above_numbers(record: Record, body: list[Record]) -> list[str]:
    """The record's cells in those columns where most of the body holds numbers."""
    cells = []
    for index, cell in enumerate(record):
        below = [row[index] for row in body if index < len(row) and row[index]]
        if sum(bool(_NUMBER.fullmatch(value)) for value in below) > len(below) / 2:
            cells.append(cell)
    return cells


def _is_like_header(record: Record, body: list[Record]) -> bool:
    cells = _cells_above_numbers(record, body)
    return bool(cells) and all(record) and not any(_NUMBER.fullmatch(cell) for cell in cells)


def _has_header(first: Record, body: list[Record], file: str, settings: CsvSettings) -> bool:
    if settings.header is False and not settings.columns:
        raise InvalidInputError("--no-header needs --columns, to name the columns.")
    if settings.header is not None:
        return settings.header
    missing = {"", *(value.lower() for value in settings.missing_value)}
    cells = [cell for cell in _cells_above_numbers(first, body) if cell.lower() not in missing]
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    if settings.columns:
        repeats_names = list(map(name_key, first)) == list(map(name_key, settings.columns))
        if cells and not numbers and not repeats_names:
            raise InvalidInputError(
                f"{file} starts with what may be a header ('{cells[0]}' above numbers), but --columns names "
                "the columns. Add --header to replace it, or --no-header if it is data."
            )
        return repeats_names
    if len(numbers) > len(cells) / 2:
        raise InvalidInputError(
            f"{file} seems to have no header: its first row holds the number {numbers[0]} where a column "
            "name should be. Name the columns with --columns A,B,..., or give --header if these are their "
            "names."
        )
    return True


def _names(first: Record, body: list[Record], file: str, settings: CsvSettings) -> Record:
    names = [unicodedata.normalize("NFC", name) for name in settings.columns or first]
    rows = [first, *body] if settings.columns else body
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(names)
    if width == len(names) + 1 and not any(row[-1] for row in rows if len(row) == width):
        names.append("")  # every row of data ends in a separator
    elif settings.columns and width != len(names):
        raise InvalidInputError(
            f"--columns gives {len(names)} names, but the rows of {file} have {width} fields. Name every "
            "column."
        )
    elif width == len(names) - 1 and not names[-1]:
        names.pop()  # only the header does
    repeated = [name for name, count in Counter(map(name_key, filter(None, names))).items() if count > 1]
    if repeated:
        raise InvalidInputError(
            f"{file} has more than one column named '{repeated[0]}'. Rename one, or name them all with "
            "--columns."
        )
    return tuple(names)
