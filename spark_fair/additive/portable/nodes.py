"""The trees' vocabulary. Text only ever enters as a literal or a quoted name."""

from collections.abc import Iterable
from enum import StrEnum

from sqlglot import exp

from spark_fair.core.binning.bins import number_text

Node = exp.Expr

# From the loosest. Those of one group are always bracketed from each other.
_OPERATORS = (
    (exp.Connector, exp.Not),
    (exp.Predicate,),
    (exp.Add, exp.Sub, exp.DPipe),
    (exp.Mul, exp.Div),
    (exp.Neg,),
)


class Special(StrEnum):
    """Functions that each engine spells in its own way."""

    UNLESS_NAN = "unless_nan"
    TRIMMED = "trimmed"
    """Of spaces only, as in Spark."""
    WITHOUT_IDLE_ENDING = "without_idle_ending"
    WHOLE_TEXT = "whole_text"
    DECIMAL_TEXT = "decimal_text"
    """Of a rounded number that is not whole, without trailing zeros."""
    WITHOUT_SEPARATOR = "without_separator"
    """Of text that starts with a comma and a space."""
    LOG10 = "log_ten"

    def of(self, value: Node) -> Node:
        return exp.Anonymous(this=self.value, expressions=[value.copy()])


def number(value: float) -> Node:
    written = number_text(abs(value))
    # Engines read plain digits as a decimal first, which not all of them turn into the nearest double.
    if len(written) > 15 and "e" not in written:
        written += "e0"
    literal = exp.Literal(this=written, is_string=False)
    return exp.Neg(this=literal) if value < 0 else literal


def text(value: str) -> Node:
    return exp.Literal.string(value)


def field(name: str) -> Node:
    return exp.Column(this=exp.Identifier(this=name, quoted=True))


def as_double(value: Node) -> Node:
    return exp.Cast(this=value.copy(), to=exp.DataType.build("double"))


def grouped(value: Node, under: type[Node] = exp.Neg) -> Node:
    """In brackets, unless it binds more tightly than the operator that it goes under."""
    is_loose = _tightness(type(value)) <= _tightness(under)
    return exp.Paren(this=value.copy()) if is_loose else value.copy()


def _tightness(kind: type[Node]) -> int:
    return next((place for place, kinds in enumerate(_OPERATORS) if issubclass(kind, kinds)), len(_OPERATORS))


def operation(kind: type[Node], left: Node, right: Node | float) -> Node:
    return chain(kind, [left, right if isinstance(right, Node) else number(right)])


def chain(kind: type[Node], values: Iterable[Node]) -> Node:
    """a + b + c, or the like for another operator."""
    result, *others = (grouped(value, kind) for value in values)
    for value in others:
        result = kind(this=result, expression=value)
    return result


def total(values: list[Node]) -> Node:
    """Added in halves, as `engine.sql.total` does, so that unrounded terms give the very same sum."""
    half = len(values) // 2
    return operation(exp.Add, total(values[:half]), total(values[half:])) if half else values[0]


def greatest(values: list[Node]) -> Node:
    """Of 0 and these."""
    return exp.Greatest(this=number(0), expressions=[value.copy() for value in values], ignore_nulls=True)


def is_missing(value: Node) -> Node:
    return operation(exp.Is, value, exp.Null())


def is_among(value: Node, options: Iterable[Node]) -> Node:
    listed = list(options)
    if len(listed) == 1:
        return operation(exp.EQ, value, listed[0])
    return exp.In(this=grouped(value), expressions=listed)


def case(branches: Iterable[tuple[Node, Node]], otherwise: Node | None = None) -> Node:
    """The value of the first true condition."""
    ifs = [exp.If(this=condition.copy(), true=value.copy()) for condition, value in branches]
    return exp.Case(ifs=ifs, default=otherwise.copy() if otherwise else None)


def unless(condition: Node, value: Node) -> Node:
    return case([(condition, exp.Null())], value)


def either(condition: Node, if_true: Node, if_false: Node) -> Node:
    """Null where the condition is."""
    return case([(condition, if_true), (negation(condition), if_false)])


def negation(condition: Node) -> Node:
    return exp.Not(this=grouped(condition))


def joined(*texts: Node) -> Node:
    """Of texts that are not null."""
    return exp.Concat(expressions=[part.copy() for part in texts], coalesce=False)


def first_known(*values: Node) -> Node:
    return exp.Coalesce(this=values[0].copy(), expressions=[value.copy() for value in values[1:]])


def rounded(value: Node, times: int) -> Node:
    """value × times to the nearest whole number. Engines' own rounding functions differ on halves."""
    scaled = value if times == 1 else operation(exp.Mul, value, times)
    return exp.Floor(this=operation(exp.Add, scaled, 0.5))


def held_between(value: Node, low: float, high: float) -> Node:
    limits = [(exp.LT, low), (exp.GT, high)]
    return case([(operation(beyond, value, end), as_double(number(end))) for beyond, end in limits], value)
