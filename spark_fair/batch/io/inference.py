"""From a text column's profile, and what is known of it, to its type and the SQL that converts it."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import DataFrame

from spark_fair.batch.io import notation
from spark_fair.batch.io.cell_shapes import (
    ABBREVIATION,
    INTEGER,
    WORD,
    CellShapes,
    profile_cells,
    shape_of,
    trimmed,
)
from spark_fair.batch.io.notation import MINUS, OTHER_MARK, PERCENT, Spelling, matches, same_unit
from spark_fair.batch.io.readings import MissingValues, Reading, ReadRequest
from spark_fair.batch.runtime import failures
from spark_fair.batch.settings.groups import MISSING_VALUES, CsvSettings
from spark_fair.engine import sql
from spark_fair.engine.columns import quoted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Converted:
    """SQL for a column's values, for each cell's missing code, and for the cells that are no numbers."""

    reading: Reading
    value: str
    code: str | None = None
    stray: str | None = None


@dataclass(frozen=True)
class Inference:
    """`shown` has the decimal mark that each numeric column proves. `usual` is that of the source's kind."""

    rows: DataFrame
    settings: CsvSettings
    request: ReadRequest
    missing: MissingValues
    shown: Mapping[str, str]
    usual: str | None

    def convert(self, name: str, cells: CellShapes) -> Converted:
        kind, trained = self.request.kind_of(name), self.request.training_of(name)
        if kind == "id" and cells.shapes <= {INTEGER, "0"}:
            return Converted(Reading("integer"), f"try_cast({_text(name, cells, cells.missing)} AS BIGINT)")
        is_unknown = kind in (None, "group")
        if kind in ("id", "text") or (is_unknown and not _may_be_amounts(cells)):
            return self._levels(name, cells, None)
        doubt = _doubt(cells, self.settings.decimal) if is_unknown else None if trained else _clash(cells)
        return self._levels(name, cells, doubt) if doubt else self._numbers(name, cells, trained)

    def _levels(self, name: str, cells: CellShapes, why: str | None) -> Converted:
        trained = self.request.training_of(name)
        kept = {*map(str.lower, self.settings.not_missing), *(trained.kept_words if trained else [])}
        named = {word.lower() for word in self.settings.missing_value}
        kept -= named
        is_open = not trained and self.request.kind_of(name) in (None, "text") and "na" not in named
        if is_open and "NA" in cells.missing and cells.counted[ABBREVIATION] > cells.counted[WORD]:
            log.info("'%s' holds codes, so NA is one of them. If it is none, give --missing-value NA.", name)
            kept.add("na")
        missing = {word: rows for word, rows in cells.missing.items() if word.lower() not in kept}
        levels = sorted(kept.intersection(map(str.lower, cells.missing)))
        reading = Reading("text", codes=self.missing.codes, missing=missing, kept_words=levels, why_text=why)
        code = self.missing.code_in_text(_text(name, cells)) if why else None
        return Converted(reading, _text(name, cells, missing), code)

    def _numbers(self, name: str, cells: CellShapes, trained: Reading | None) -> Converted:
        """A column with stray cells stays text, with its good cells made plain, for its user to name them."""
        decimal = self._decimal(name, cells, trained)
        mark, dash_is_zero = decimal or ".", _is_accounting(cells) or bool(trained and trained.dash_is_zero)
        fitting = {
            shape: each
            for shape, each in cells.numbers.items()
            if mark in each.marks and (each.digits or each.unit or dash_is_zero)
            if not trained or _is_trainings_unit(each.unit, cells.units, trained.unit)
        }
        times = _percent_scale_of(name, cells, trained, self.settings) if trained else 1
        is_whole = times == 1 and all(each.is_whole(mark) and not each.is_code for each in fitting.values())
        reading = Reading(
            kind="integer" if is_whole and self.request.kind_of(name) != "number" else "number",
            unit=next(iter(cells.units), None),
            decimal=decimal,
            dash_is_zero=any(not each.digits for each in fitting.values()),
            codes=self.missing.codes,
            missing=cells.missing,
        )
        text = _text(name, cells, cells.missing)
        type = "BIGINT" if reading.kind == "integer" else "DOUBLE"
        number = f"try_cast({_plain(text, fitting, mark)} AS {type})"
        code = self.missing.code_in_number(number)
        value = f"IF({code} IS NULL, {scaled(number, times)}, NULL)"
        code = f"coalesce({self.missing.code_in_text(_text(name, cells))}, {code})"
        if not (strays := cells.shapes - fitting.keys()):
            return Converted(reading, value, code)
        stray = f"IF({shape_of(text)} IN ({sql.texts(sorted(strays))}), {text}, NULL)"
        return Converted(reading, f"coalesce({stray}, string({value}))", code, stray)

    def _decimal(self, name: str, cells: CellShapes, trained: Reading | None) -> str | None:
        """Where its own cells do not show the mark, 1.234 is either of two numbers."""
        own = self.settings.decimal or max(cells.marks, default=None)
        if own == "," and "." in cells.marks:  # left as text, 1.5 would pass for a good cell
            failures.report(
                f"Column '{name}' is read with a decimal comma, but has numbers with a decimal point. "
                "Write them all one way, or check --decimal."
            )
        if own:
            return own
        marks: set[str | None] = {*self.shown.values()} or {self.usual}
        if trained and trained.decimal:
            is_alike = self.shown or trained.decimal == (self.usual or ",")
            marks = self._new_marks or {trained.decimal if is_alike else None}
        mark = next(iter(marks)) if len(marks) == 1 else None
        in_doubt = [each for each in cells.numbers.values() if each.has_fraction]
        was_whole = trained and trained.kind == "integer" and mark not in self.shown.values()
        if any(not mark or (was_whole and not each.is_whole(mark)) for each in in_doubt):
            cell = example(self.rows, f"IF({quoted(name)} RLIKE '[0-9][.,][0-9]{{3}}', {quoted(name)}, NULL)")
            failures.report(
                f"Column '{name}' holds {cell}, in which the mark could be a decimal mark or a thousands "
                "separator. Give --decimal . or --decimal ,"
            )
        return mark

    @cached_property
    def _new_marks(self) -> set[str | None]:
        """Those that show another locale than training's. A column that kept its mark does not."""
        trained = {name: self.request.training_of(name) or Reading("number") for name in self.shown}
        return {mark for name, mark in self.shown.items() if trained[name].decimal != mark}


def convert_text(
    df: DataFrame, names: Sequence[str], settings: CsvSettings, request: ReadRequest, usual: str | None = "."
) -> dict[str, Converted]:
    """Text columns of any DataFrame, by the rules that CSV is read by, in one scan."""
    if not names:
        return {}
    missing = request.missing_values(MISSING_VALUES + settings.missing_value)
    shapes, _ = profile_cells(df, f"array('', {', '.join(map(quoted, names))})", missing)
    profiles = {name: CellShapes(shapes[place]) for place, name in enumerate(names, 1)}
    inference = Inference(df, settings, request, missing, marks_shown(profiles), usual)
    return {name: inference.convert(name, cells) for name, cells in profiles.items()}


def marks_shown(profiles: Mapping[str, CellShapes]) -> dict[str, str]:
    numeric = {name: cells for name, cells in profiles.items() if cells.numbers.keys() == cells.shapes}
    return {name: max(cells.marks) for name, cells in numeric.items() if cells.marks}


def example(df: DataFrame, cell: str) -> str:
    return df.selectExpr(f"{cell} AS cell").dropna().head(1)[0][0]


def copied(name: str, cells: CellShapes) -> str:
    """As numbers only if no cell changes by it: 250.10 may be another code than 250.1."""
    shapes = {shape for shape in cells.counted if shape}
    if shapes and shapes <= {INTEGER, "0"}:
        return f"try_cast({quoted(name)} AS BIGINT)"
    fractions = {shape for shape in shapes if re.fullmatch(r"-?(?:0|9+)\.9+", shape)}
    if shapes and any(shapes - fractions <= whole for whole in ({INTEGER, "0"}, {"9.0", "0.0"})):
        return f"try_cast({quoted(name)} AS DOUBLE)"
    return quoted(name)


def percent_scale(name: str, is_percent: bool, trained: Reading, settings: CsvSettings) -> float:
    """What to multiply by where a % sign has come or gone: 36% was perhaps 36, and perhaps 0.36."""
    if is_percent == (trained.unit == PERCENT):
        return 1
    if not settings.percent_as:
        change = "has % signs, but had none" if is_percent else "has no % signs, but had them"
        failures.report(
            f"Column '{name}' {change} in training. Say how 36% is written without the sign: give "
            "--percent-as fraction for 0.36, or --percent-as points for 36."
        )
    return 1 if settings.percent_as != "fraction" else 0.01 if is_percent else 100


def scaled(number: str, times: float) -> str:
    """In decimals, so that 13.5% is the very double that 0.135 is, and falls in the same bin."""
    exact = f"double(try_cast(string({number}) AS DECIMAL(32, 20)) * {times})"
    return number if times == 1 else f"coalesce({exact}, double({number}) * {times})"


def _percent_scale_of(name: str, cells: CellShapes, trained: Reading, settings: CsvSettings) -> float:
    if PERCENT in cells.units and (clash := _clash(cells)):
        failures.report(f"Column '{name}' cannot be read: {clash}. Write it as in training.")
    # Zero is the same on every scale.
    is_telling = any("9" in shape for shape in cells.numbers)
    return percent_scale(name, PERCENT in cells.units, trained, settings) if is_telling else 1


def _text(name: str, cells: CellShapes, missing: Mapping[str, int] | None = None) -> str:
    text = f"nullif({trimmed(quoted(name))}, '')" if cells.is_padded or not cells.shapes else quoted(name)
    return f"IF({text} IN ({sql.texts(missing)}), NULL, {text})" if missing else text


def _plain(text: str, fitting: Mapping[str, Spelling], mark: str) -> str:
    """SQL for the text as Spark reads numbers. It does only what the profile shows to be needed."""
    if mark == "." and all(re.fullmatch(notation.PLAIN, shape) for shape in fitting):
        return text
    marks = sql.text(mark + OTHER_MARK[mark] + notation.GROUPING)
    if all(shape.lstrip("-+") == each.digits != "" for shape, each in fitting.items()):
        return f"translate({text}, {marks}, '.')"
    digits = f"translate(regexp_extract({text}, {sql.text(notation.DIGITS)}, 0), {marks}, '.')"
    is_negative = f"{text} RLIKE {sql.text(f'^[^0-9]*[{MINUS}(]|[{MINUS}][^0-9]*$')}"
    return f"""CASE WHEN {matches(text, notation.INFINITY)} THEN {text} WHEN {digits} = '' THEN '0'
        ELSE concat(IF({is_negative}, '-', ''), {digits}) END"""


def _may_be_amounts(cells: CellShapes) -> bool:
    written = [each for each in cells.numbers.values() if each.digits]
    is_code = any(each.is_code for each in written) and not any(each.has_fraction for each in written)
    return bool(written) and not is_code


def _is_accounting(cells: CellShapes) -> bool:
    """There a dash is zero, and zero is never written. Anywhere else, a dash may as well be no value."""
    is_money = any(each.is_bracketed or each.unit not in (None, PERCENT) for each in cells.numbers.values())
    return is_money and not any("0" in shape and "9" not in shape for shape in cells.numbers)


def _doubt(cells: CellShapes, given_mark: str | None) -> str | None:
    """Why a column of which nothing is known cannot be taken for numbers."""
    if cells.shapes - cells.numbers.keys():
        return "it mixes numbers and words"
    if not _is_accounting(cells) and not all(each.digits or each.unit for each in cells.numbers.values()):
        return "it has dashes, which could be zeros or missing values"
    if len(cells.marks) > 1:
        return "it mixes decimal points and commas"
    if given_mark and cells.marks - {given_mark}:
        return f"its decimal mark is not the '{given_mark}' of --decimal"
    return _clash(cells)


def _clash(cells: CellShapes) -> str | None:
    """Why its numbers are not on one scale."""
    if not same_unit(*cells.units):
        return f"it mixes {' and '.join(cells.units)}"
    if PERCENT in cells.units and any("9" in shape and PERCENT not in shape for shape in cells.numbers):
        return "it mixes percentages and numbers with no % sign"
    return None


def _is_trainings_unit(unit: str | None, units: list[str], trained: str | None) -> bool:
    """Training's $ may be USD or CAD, but not both."""
    alike = [each for each in units if not trained or same_unit(each, trained)]
    return unit in (None, trained) or (unit in alike and same_unit(*alike))
