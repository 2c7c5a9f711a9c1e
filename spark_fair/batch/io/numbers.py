"""Numbers written as text: with a decimal point or a decimal comma, with or without thousands separators."""

import enum

from pyspark.sql import Column
from pyspark.sql import functions as F


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands} '’\u00a0\u202f]\d{{3}})+|\d+"
    return rf"^[-+−]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?$"


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_INFINITY = r"(?i)^[-+]?inf(inity)?$"
_INTEGER = r"^(?:0|-?[1-9]\d{0,17})$"
_CODE = r"^(?:0\d+|\d{19,})$"

ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?$"


class Form(enum.IntFlag):
    """How a cell is written. A column has the union of its cells' forms."""

    INTEGER = 1
    CODE = 2  # 007, or more digits than a number keeps
    POINT = 4  # 1,234.5
    COMMA = 8  # 1.234,5
    AMBIGUOUS = 16  # 1.234
    EITHER = 32  # 1e3, 1 234, inf
    TEXT = 64


def form_of(text: Column) -> Column:
    with_point, with_comma = text.rlike(_PATTERNS["."]), text.rlike(_PATTERNS[","])
    cases = [
        (text.rlike(_INTEGER), Form.INTEGER),
        (text.rlike(_CODE), Form.CODE),
        (text.rlike(r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}$"), Form.AMBIGUOUS),
        (with_point & text.rlike("[.,]"), Form.POINT),
        (with_point | text.rlike(_INFINITY), Form.EITHER),
        (with_comma, Form.COMMA),
    ]
    form = F.when(text.isNull(), 0)
    for condition, value in cases:
        form = form.when(condition, int(value))
    return form.otherwise(int(Form.TEXT))


def is_number(text: Column, decimal: str = ".") -> Column:
    return text.rlike(f"{_PATTERNS[decimal]}|{_INFINITY}")


def plain_number(text: Column, decimal: str) -> Column:
    """A number rewritten as Spark reads it, with a point and no thousands separators."""
    thousands = "," if decimal == "." else "."
    return F.translate(text, f"{decimal}−{thousands} '’\u00a0\u202f", ".-")


def parse_number(text: Column) -> Column:
    """Plain numbers as doubles, and other text as NaN. Spark's own cast would take "1d" for 1."""
    is_plain = text.rlike(rf"^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$|{_INFINITY}")
    return F.when(is_plain, text.cast("double")).when(text.isNotNull(), float("nan"))
