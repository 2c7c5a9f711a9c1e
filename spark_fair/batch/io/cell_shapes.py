"""How the cells of text columns are written, counted in one scan whose plan is the same for any width.

Spark reduces each cell to a shape, such as $9,999.90, so that the driver has only a few to judge.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_fair.batch.io.notation import DRESSED, INFINITY, MINUS, Spelling, matches, spelling_of
from spark_fair.batch.io.readings import MissingValues
from spark_fair.engine import sql

BLANKS = " \t\r\n\0\u00a0\u3000\ufeff"
INTEGER, WORD, ABBREVIATION = "9", "a", "AA"

_PADDED, _MISSING = " ", "="
_LONGEST_NUMBER = 60
_NO_THOUSANDS = r"-?(?![1-9][0-9]{0,2}\.[0-9]{3}$)"
# Most cells are settled by one of these, which costs far less than rewriting their digits.
_COMMON_SHAPES = {
    INTEGER: "-?[1-9][0-9]{0,17}",
    "9.9": rf"{_NO_THOUSANDS}(?:0|[1-9][0-9]*)\.[0-9]*[1-9]",
    "9.0": r"-?[1-9][0-9]*\.0",
    "9.90": rf"{_NO_THOUSANDS}(?=.*[1-9])[0-9]+\.[0-9]+",
}


@dataclass(frozen=True)
class CellShapes:
    """The rows of each shape in one column. No JVM."""

    counted: Counter[str]

    @property
    def is_padded(self) -> bool:
        return any(shape.startswith(_PADDED) for shape in self.counted)

    @cached_property
    def missing(self) -> dict[str, int]:
        """The words for no value, as written."""
        words: Counter[str] = Counter()
        for shape, rows in sorted(self.counted.items()):
            if shape.lstrip(_PADDED).startswith(_MISSING):
                words[shape.partition(_MISSING)[2]] += rows
        return dict(words)

    @cached_property
    def shapes(self) -> set[str]:
        """Of the cells that have a value."""
        shapes = (shape.lstrip(_PADDED) for shape in self.counted)
        return {shape for shape in shapes if shape and not shape.startswith(_MISSING)}

    @cached_property
    def numbers(self) -> dict[str, Spelling]:
        """Dashes too."""
        return {shape: spelling for shape in sorted(self.shapes) if (spelling := spelling_of(shape))}

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that its cells prove."""
        return {mark for each in self.numbers.values() if len(each.marks) == 1 for mark in each.marks}

    @cached_property
    def units(self) -> list[str]:
        """The most telling first: USD before $."""
        units = {each.unit for each in self.numbers.values() if each.unit}
        return sorted(units, key=lambda unit: (-len(unit), unit))


def trimmed(cell: str) -> str:
    return f"btrim({cell}, {sql.text(BLANKS)})"


def shape_of(text: str) -> str:
    """A number's digits become 9, but for a first or a last 0. Zero stays as it is."""
    may_be_number = matches(text, f"(?=[^0-9]{{0,20}}[0-9{MINUS[1:]}-]){DRESSED}|{INFINITY}")
    nines = f"regexp_replace({text}, '[1-9]|(?<=[0-9.,])0(?=[0-9.,])', '9')"
    return f"""CASE WHEN {text} = '' THEN ''
        WHEN length({text}) <= {_LONGEST_NUMBER} AND {may_be_number}
        THEN IF({text} RLIKE '[1-9]', {nines}, {text})
        WHEN {matches(text, "(?!YES|NO$|TRUE)[A-Z]{2,4}")} THEN '{ABBREVIATION}' ELSE '{WORD}' END"""


def profile_cells(
    rows: DataFrame, cells: str, missing: MissingValues
) -> tuple[dict[int, Counter[str]], dict[str, tuple[int, int, int]]]:
    """`cells` is SQL for an array of text: a label for the row, then its cells.

    Gives the shapes by place in the array; and for each label, its rows and their first and last position.
    """
    common = " ".join(
        f"WHEN {matches('cell', each)} THEN '{shape}'" for shape, each in _COMMON_SHAPES.items()
    )
    has_digits = missing.codes or any(map(str.isdigit, "".join(missing.words)))
    is_code = missing.is_missing_text("cell") if has_digits else "false"
    quick = f"""CASE WHEN index = 0 THEN cell WHEN cell IS NULL THEN ''
        WHEN ascii(cell) > {ord("9")} OR {is_code} THEN NULL
        WHEN cell IN ('0', '0.0') THEN cell {common} END"""
    slow = f"""concat(IF(text = cell, '', '{_PADDED}'),
        IF({missing.is_missing_text("text")}, concat('{_MISSING}', text), {shape_of("text")}))"""
    found = (
        rows.selectExpr("monotonically_increasing_id() AS position", f"{cells} AS cells")
        .selectExpr("position", "posexplode_outer(cells) AS (index, cell)")
        .selectExpr("*", f"{quick} AS quick")
        .selectExpr("*", f"IF(quick IS NULL, {trimmed('cell')}, NULL) AS text")
        .groupBy("index", F.expr(f"coalesce(quick, {slow})"))
        # An aggregate of text, such as an example, would make Spark sort the cells instead of hashing them.
        .agg(F.count("*"), F.min("position"), F.max("position"))
        .collect()
    )
    shapes: dict[int, Counter[str]] = defaultdict(Counter)
    for index, shape, count, _, _ in found:
        shapes[index][shape] = count
    return shapes, {label: tuple(figures) for index, label, *figures in found if index == 0}
