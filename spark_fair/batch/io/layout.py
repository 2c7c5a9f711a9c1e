"""What the start of a text file or a sheet says about the rest: encoding, dialect, titles, header.

From that comes the SQL that tells its rows of data from its other rows, on the cells c0, c1, ... No JVM.
"""

import codecs
import csv
import enum
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import chardet
import clevercsv

from spark_fair.batch.io.cell_shapes import BLANKS
from spark_fair.batch.io.notation import DRESSED, UNIT, matches, spelling_of
from spark_fair.batch.names import name_key
from spark_fair.batch.settings.groups import MISSING_VALUES, CsvSettings
from spark_fair.engine import sql
from spark_fair.errors import InvalidInputError

Record = tuple[str, ...]

MAX_COLUMNS = 10_000
SAMPLE_BYTES = 128 * 1024

_SAMPLE_ROWS, _SAMPLE_CELLS, _FEWEST_ROWS = 200, 40_000, 12
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 50, 20_000
_AS_LIKELY = 0.002  # of chardet's confidence
_UNIT_NAME = re.compile(
    rf"(?i)[(\[].*[)\]]|#|(?:in )?k?(?:{UNIT})(?: ?(?:k|m|'?000s?|/ ?\w+|p\.a\.))?|(?:in )?(?:percent|pct|"
    r"years?|yrs?|months?|weeks?|days?|hours?|dollars|euros?|thousands|points|count|ratio|k?g|[ck]?m|"
    r"units?|text|string|number|numeric|int|integer|float|double|date|y/n|yyyy-mm-dd)"
)
RAGGED = "_fair_ragged"
"""The column that holds the text of a row with too few or too many fields."""
BETWEEN = "\x1f"
MAX_CELL_BYTES = 1_000_000

_IGNORED = BLANKS + '"\\'  # Python and Spark do not keep the same blanks and quotes
_TELLING_CELLS, _TELLING_CHARACTERS = 8, 1_000
_TOTAL = r"(?i:(?:grand |sub-? ?)?total(?:s|e)?|totaal|gesamt|summe|sum|average)(?: \([^\x1f]*\))?:?"
_COUNT = r"(?i:\(?[0-9][0-9,.]* (?:rows?|records?)(?: \w+)?\)?|(?:row|record) count[:\x1f ]+[0-9,.]+)"
_NOTE = (
    r"(?i:(?:exported|generated|printed|extracted|downloaded|end of|copyright|page [0-9]+ of) |©|"
    r"(?:source|notes?|total [^\x1f:]*): )"
)


@dataclass(frozen=True)
class Dialect:
    encoding: str = "utf-8"
    separator: str = ","
    escape: str = '"'
    is_aligned: bool = False
    """Any run of spaces is one separator."""

    def records(self, content: bytes) -> Iterator[Record]:
        csv.field_size_limit(max(csv.field_size_limit(), len(content)))
        lines = io.StringIO(_decoded(content, self.encoding), newline="")
        reader = csv.reader(
            map(str.strip, lines) if self.is_aligned else lines,
            delimiter=self.separator,
            escapechar=None if self.escape == '"' else self.escape,
            skipinitialspace=self.separator != " " or self.is_aligned,
        )
        return (tuple(map(str.strip, record)) for record in reader if record)


@dataclass(frozen=True)
class Layout:
    """`names` has "" for a column with no name. `others` are titles and units, which hold no data."""

    names: Record
    header: Record | None
    others: tuple[Record, ...]
    has_quoted_newline: bool
    numeric: dict[int, set[str]] = field(compare=False)
    """The columns that are mostly numbers in the first rows, each with the decimal marks that those prove."""


def check_width(columns: int, source: str) -> None:
    if columns > MAX_COLUMNS:
        raise InvalidInputError(
            f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Export only those that the "
            "job needs."
        )


def dialect_of(sample: bytes, file: str, settings: CsvSettings) -> Dialect:
    encoding = settings.encoding or _encoding(sample, file)
    # Rows past an ASCII sample may not be ASCII.
    encoding = codecs.lookup(encoding).name.removesuffix("-sig").replace("ascii", "utf-8")
    lines = "\n".join(_decoded(sample, encoding).strip().splitlines()[:_SNIFFED_LINES])[:_SNIFFED_CHARACTERS]
    sniffed = clevercsv.Sniffer().sniff(lines or ",", delimiters=list(settings.separator or ",;\t| "))
    if not (
        settings.separator or (sniffed and (sniffed.delimiter or lines.isascii() or encoding == "utf-8"))
    ):
        raise InvalidInputError(
            f"{file} does not show what separates its fields. Give --encoding or --separator."
        )
    separator = settings.separator or (sniffed and sniffed.delimiter) or ","
    escape = "\\" if sniffed and sniffed.escapechar == "\\" and '\\"' in lines else '"'
    ways = [Dialect(encoding, separator, escape, is_aligned) for is_aligned in (False, separator == " ")]
    return min(ways, key=lambda way: len(set(map(len, itertools.islice(way.records(sample), _FEWEST_ROWS)))))


def _encoding(sample: bytes, file: str) -> str:
    era = chardet.EncodingEra.MODERN_WEB
    ranked = chardet.detect_all(sample, ignore_threshold=True, encoding_era=era, prefer_superset=False)
    likely = [
        each["encoding"] for each in ranked if each["confidence"] >= ranked[0]["confidence"] - _AS_LIKELY
    ]
    names = list(filter(None, likely))
    if len({_decoded(sample, name) for name in names}) != 1:
        doubt = f"could be in {' or '.join(names[:4])}" if names else "does not look like text"
        raise InvalidInputError(f"{file} {doubt}. Give --encoding or --input-format, or save it as UTF-8.")
    return names[0]


def _decoded(content: bytes, encoding: str) -> str:
    return content.decode(encoding, errors="replace").lstrip("\ufeff").replace("\0", "")


def layout_of(rows: Iterable[Record], file: str, settings: CsvSettings) -> Layout | None:
    """None if the file is empty."""
    if not (records := list(itertools.islice(filter(any, rows), _SAMPLE_ROWS))):
        return None
    start = _table_start(records)
    if settings.columns and not settings.header:
        start = _data_start(records, settings.columns, start)
    first = records[start]
    check_width(len(first), file)
    body = records[start + 1 :][: max(_FEWEST_ROWS, _SAMPLE_CELLS // len(first))]
    numeric = _numeric_columns(body)
    has_header = _has_header(first, [first[index] for index in numeric if index < len(first)], file, settings)
    units = body[:1] if has_header and body and _is_units(body[0], _numeric_columns(body[1:13])) else []
    return Layout(
        names=_names(first, body[len(units) :], file, settings),
        header=first if has_header else None,
        others=(*records[:start], *units),
        has_quoted_newline=any("\n" in cell or "\r" in cell for record in records for cell in record),
        numeric=numeric,
    )


def _filled(record: Record) -> int:
    return sum(map(bool, record))


def _table_start(records: list[Record]) -> int:
    """The first row that is no title. Spreadsheets pad titles to full width, so count filled cells."""
    widths = Counter(map(len, records))
    width = max(widths, key=lambda width: widths[width] * width)
    most = max(_filled(record) for record in records if len(record) == width)
    for index, record in enumerate(records):
        # A header may leave a column unnamed, as pandas does its index; a first row of data may have gaps.
        is_near = _filled(record) > most / 2 and len(record) >= width - 1
        if _filled(record) >= most or (is_near and not _starts_with_header(records[index + 1 :])):
            return index
    return 0


def _data_start(records: list[Record], columns: list[str], latest: int) -> int:
    """With no header expected, a row of full width is data however many gaps it has."""
    if list(map(name_key, records[latest])) == list(map(name_key, columns)):
        return latest
    return next((index for index in range(latest) if len(records[index]) >= len(columns)), latest)


def _numeric_columns(body: list[Record]) -> dict[int, set[str]]:
    numeric = {}
    for index, cells in enumerate(itertools.zip_longest(*body, fillvalue="")):
        numbers = [each for each in map(spelling_of, cells) if each and each.digits]
        if len(numbers) > _filled(cells) / 2:
            numeric[index] = {mark for each in numbers if len(each.marks) == 1 for mark in each.marks}
    return numeric


def _starts_with_header(records: list[Record]) -> bool:
    if not records or not all(records[0]):
        return False
    cells = [records[0][index] for index in _numeric_columns(records[1:]) if index < len(records[0])]
    return bool(cells) and not any(map(spelling_of, cells))


def _is_units(record: Record, numeric: Iterable[int]) -> bool:
    """Units above numbers and nothing that could be a person's; or a rule, as psql and sqlcmd draw."""
    if re.fullmatch("[-=:+ ]*", "".join(record)):
        return any("---" in cell or "===" in cell for cell in record)
    units = {index for index, cell in enumerate(record) if _UNIT_NAME.fullmatch(cell)}
    others = {index: cell for index, cell in enumerate(record) if cell.strip("-–—") and index not in units}
    is_bare = others.keys() <= set(numeric) and not any(map(spelling_of, others.values()))
    return is_bare and not units.isdisjoint(numeric)


def _has_header(first: Record, above_numbers: list[str], file: str, settings: CsvSettings) -> bool:
    if settings.header is not None:
        return settings.header
    missing = {"", *map(str.lower, MISSING_VALUES + settings.missing_value)}
    cells = [cell for cell in above_numbers if cell.lower() not in missing]
    numbers = list(filter(spelling_of, cells))
    repeats_names = list(map(name_key, first)) == list(map(name_key, settings.columns))
    if settings.columns and cells and not numbers and not repeats_names:
        raise InvalidInputError(
            f"{file} starts with what may be a header ('{cells[0]}' above numbers), but --columns names "
            "the columns. Add --header to replace it, or --no-header if it is data."
        )
    if not settings.columns and len(numbers) > len(cells) / 2:
        raise InvalidInputError(
            f"{file} seems to have no header: its first row holds the number {numbers[0]} where a name "
            "should be. Name the columns with --columns A,B,..., or give --header if these are their names."
        )
    return repeats_names or not settings.columns


def _names(first: Record, body: list[Record], file: str, settings: CsvSettings) -> Record:
    names = [unicodedata.normalize("NFC", name) for name in settings.columns or first]
    rows = [first, *body] if settings.columns else body
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(names)
    if width > len(names) and not any(any(row[len(names) :]) for row in rows if len(row) == width):
        names += [""] * (width - len(names))  # every row of data ends in separators
    elif settings.columns and width != len(names):
        raise InvalidInputError(
            f"--columns gives {len(names)} names, but the rows of {file} have {width} fields. Name them all."
        )
    elif width == len(names) - 1 and not names[-1]:
        names.pop()  # only the header does
    return tuple(names)


class RowKind(enum.StrEnum):
    """Each value completes "row(s) ..." in a message."""

    DATA = "of data"
    HEADING = "of titles, units or repeated headers"
    EMPTY = "with nothing in them"
    FOOTER = "of totals or notes"
    OVERLONG = f"with a cell past the limit of {MAX_CELL_BYTES:,} bytes"
    RAGGED = "with too few or too many fields"
    UNDECODABLE = "with characters that are not valid"
    UNCLOSED = "with a quote that is never closed, and whole rows inside one field"


def line_of(indices: Iterable[int]) -> str:
    """The filled cells, joined by BETWEEN."""
    return f"concat_ws({sql.text(BETWEEN)}, {', '.join(f'c{index}' for index in indices)})"


def row_tests(layout: Layout, separator: str, line: str) -> dict[RowKind, str]:
    """A row is of the first kind whose test it meets. `line` is the `line_of` all its cells."""
    width, between = len(layout.names), re.escape(separator)
    # An unclosed quote takes in the rows after it, and leaves no other trace.
    holds_a_row = rf"[\r\n](?:[^\r\n\x1f{between}]*{between}){{{min(max(width - 1, 1), 100)}}}"
    has_break = f"(contains({line}, chr(10)) OR contains({line}, chr(13)))"
    longest = f"array_max(transform(split({line}, {sql.text(BETWEEN)}), cell -> octet_length(cell)))"
    headings = [_is_row(layout.header[: min(width, _TELLING_CELLS)])] if layout.header else []
    headings += [_is_row((record + ("",) * width)[:width]) for record in layout.others]
    return {
        RowKind.HEADING: " OR ".join(headings) or "false",
        RowKind.EMPTY: f"{line} NOT RLIKE {sql.text(f'[^{BLANKS}{chr(34)}{BETWEEN}]')}",
        RowKind.FOOTER: _is_footer(layout, line) if width > 1 else "false",
        RowKind.OVERLONG: f"octet_length({line}) > {MAX_CELL_BYTES} AND {longest} > {MAX_CELL_BYTES}",
        RowKind.RAGGED: f"{RAGGED} IS NOT NULL AND length({line}) > 0",  # Spark knows only if all are read
        RowKind.UNDECODABLE: f"contains({line}, {sql.text(chr(0xFFFD))})",
        RowKind.UNCLOSED: f"{has_break} AND {line} RLIKE {sql.text(holds_a_row)}",
    }


def _is_row(record: Record) -> str:
    """Spark cannot skip a file's first rows, so they are known by their content, and cheaply by one word."""
    words = (re.search(f"[^{re.escape(_IGNORED)}\ufffd]+", cell) for cell in record)
    may_be = next((f"contains(c{at}, {sql.text(word[0])})" for at, word in enumerate(words) if word), "false")
    content = "".join(record).translate(dict.fromkeys(map(ord, _IGNORED)))[:_TELLING_CHARACTERS]
    bare = f"translate({line_of(range(len(record)))}, {sql.text(_IGNORED + BETWEEN)}, '')"
    return f"{may_be} AND left({bare}, {_TELLING_CHARACTERS}) = {sql.text(content)}"


def _is_footer(layout: Layout, line: str) -> str:
    """Only a row that says what it is, and has nothing else that a person's would."""
    is_numbered = 0 in layout.numeric
    numbers = len(layout.names) - (1 if is_numbered else 2)  # else a total must leave a gap
    padded = [rf"{_TOTAL}(?:\x1f{DRESSED}){{0,{numbers}}}", _COUNT, rf"{_NOTE}[^\x1f]*"]
    is_prose = matches("c0", r"\P{L}*\p{L}+\S*(?: \S+){2,}") + f" AND c0 = {line}" if is_numbered else "false"
    # A short row with a quote in it may be the end of a cell that holds a line break.
    short = f"NOT contains({RAGGED}, chr(34)) AND " + matches(line, rf"{_NOTE}.*|[-=_*`\x1f]+")
    return f"{matches(line, '|'.join(padded))} OR {is_prose} OR {short}"
