"""SQL that tells a text file's rows of data from its other rows. Its cells are the columns c0, c1, ..."""

import enum
import re
from collections.abc import Iterable

from spark_fair.batch.io.layout import Layout, Record
from spark_fair.batch.io.numbers import DRESSED, matches
from spark_fair.batch.io.profile import BLANKS
from spark_fair.engine import sql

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
