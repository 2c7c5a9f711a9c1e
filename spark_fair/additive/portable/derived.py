"""Derived columns, from Spark SQL. Only what can be made to mean the same in every engine is taken."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import sqlglot
from sqlglot import exp

from spark_fair.additive.portable import nodes
from spark_fair.additive.portable.nodes import Node, Special

Kind = Literal["integer", "decimal", "float", "double", "text", "boolean", "null"]
NUMBERS: tuple[Kind, ...] = ("integer", "decimal", "float", "double")
"""From the narrowest: Spark works in the widest type among the operands."""

_CARRIED = (
    "+ - * /, try_divide, ln, log1p, log10, sqrt, abs, least, greatest, coalesce, nullif, if, CASE, "
    "comparisons, AND, OR, NOT, and casts of numbers to double"
)
_ARITHMETIC: dict[type, type[Node]] = {kind: kind for kind in (exp.Add, exp.Sub, exp.Mul, exp.Div)}
_ARITHMETIC[exp.SafeDivide] = exp.Div


class NotPortable(Exception):
    """Why a formula cannot be carried, as the end of a sentence."""


@dataclass(frozen=True)
class Typed:
    """A tree and its type in Spark. The tree itself holds every number as a double."""

    tree: Node
    kind: Kind


def translate(formula: str, column: Callable[[str], Typed]) -> Typed:
    """`column` gives what a name in the formula stands for."""
    try:
        return _Translator(column).read(sqlglot.parse_one(formula, read="spark"))
    except sqlglot.errors.SqlglotError:
        raise NotPortable(f"it is not made of {_CARRIED}") from None


@dataclass(frozen=True)
class _Translator:
    column: Callable[[str], Typed]

    def read(self, node: Node) -> Typed:
        match node:
            case exp.Paren():
                return self.read(node.this)
            case exp.Column() if not node.table:
                return self.column(node.name)
            case exp.Null():
                return Typed(exp.Null(), "null")
            case exp.Boolean():
                return Typed(node.copy(), "boolean")
            case exp.Literal():
                return _literal(node)
            case exp.Add() | exp.Sub() | exp.Mul() | exp.Div() | exp.SafeDivide():
                return self._arithmetic(node)
            case exp.Neg() | exp.Abs():
                (value,), kind = self._alike(node, [node.this], NUMBERS)
                return Typed(type(node)(this=nodes.grouped(value)), kind)
            case exp.Cast():
                return self._cast(node)
            case exp.Coalesce() | exp.Least() | exp.Greatest() | exp.Nullif() | exp.If() | exp.Case():
                return self._choice(node)
            case exp.Predicate() | exp.Connector() | exp.Not():
                return Typed(self._condition(node), "boolean")
        return Typed(self._curve(node), "double")

    def _alike(self, whole: Node, parts: list, allowed: tuple[Kind, ...] = ()) -> tuple[list[Node], Kind]:
        """The parts' trees, and the type that they share."""
        values = [self.read(part) for part in parts]
        kinds = {value.kind for value in values} - {"null"} or {"double"}
        is_mixed = len(kinds) > 1 and not kinds <= set(NUMBERS)
        if is_mixed or (allowed and not kinds <= set(allowed)):
            raise NotPortable(f"engines differ on {_quoted(whole)} for {' with '.join(sorted(kinds))} values")
        kind = max(kinds, key=NUMBERS.index) if len(kinds) > 1 else min(kinds)
        return [value.tree for value in values], "double" if kinds == {"decimal", "float"} else kind

    def _arithmetic(self, node: Node) -> Typed:
        (left, right), kind = self._alike(node, [node.this, node.expression], NUMBERS)
        operator = _ARITHMETIC[type(node)]
        if kind == "decimal" or (kind == "float" and operator is not exp.Div):
            raise NotPortable(
                f"Spark works out {_quoted(node)} in {kind}s, which engines round differently. Make a "
                "part of it a double, as in double(x) or 100.0d"
            )
        if operator is exp.Div:
            right, kind = nodes.unless(nodes.operation(exp.EQ, right, 0), right), "double"
        return Typed(nodes.operation(operator, left, right), kind)

    def _curve(self, node: Node) -> Node:
        """Outside its domain a function is missing, as in Spark, where other engines would fail."""
        if isinstance(node, exp.Ln | exp.Sqrt):
            argument = node.this
        elif isinstance(node, exp.Log) and node.expression and node.this == exp.Literal.number(10):
            argument = node.expression
        elif isinstance(node, exp.Anonymous) and node.name.lower() == "log1p":
            argument = exp.Add(this=exp.cast(exp.Literal.number(1), "double"), expression=node.expressions[0])
        else:
            raise _unknown(node)
        (x,), _ = self._alike(node, [argument], NUMBERS)
        if isinstance(node, exp.Sqrt):
            return nodes.case([(nodes.operation(exp.GTE, x, 0), exp.Sqrt(this=x))])
        logarithm = Special.LOG10.of(x) if isinstance(node, exp.Log) else exp.Ln(this=x)
        return nodes.case([(nodes.operation(exp.GT, x, 0), logarithm)])

    def _cast(self, node: exp.Cast) -> Typed:
        value = self.read(node.this)
        to_double, to_integer = node.is_type("double"), node.is_type("int", "bigint")
        if value.kind == "boolean" and (to_double or to_integer):
            return Typed(
                nodes.either(value.tree, _double(1), _double(0)), "double" if to_double else "integer"
            )
        if value.kind in NUMBERS and to_double:
            return Typed(value.tree, "double")
        raise _unknown(node)

    def _choice(self, node: Node) -> Typed:
        if isinstance(node, exp.Nullif):
            is_equal = self._condition(exp.EQ(this=node.this.copy(), expression=node.expression.copy()))
            value = self.read(node.this)
            return Typed(nodes.unless(is_equal, value.tree), value.kind)
        if isinstance(node, exp.If | exp.Case):
            return self._branches(node)
        if isinstance(node, exp.Coalesce):
            values, kind = self._alike(node, [node.this, *node.expressions])
            return Typed(nodes.first_known(*values), kind)
        values, kind = self._alike(node, [node.this, *node.expressions], NUMBERS)
        return Typed(_extreme(exp.LTE if isinstance(node, exp.Least) else exp.GTE, values), kind)

    def _branches(self, node: exp.If | exp.Case) -> Typed:
        ifs = [node] if isinstance(node, exp.If) else node.args["ifs"]
        conditions = [branch.this for branch in ifs]
        if isinstance(node, exp.Case) and node.this:
            conditions = [exp.EQ(this=node.this.copy(), expression=value.copy()) for value in conditions]
        otherwise = node.args.get("false") or node.args.get("default") or exp.Null()
        (*values, last), kind = self._alike(node, [*(branch.args["true"] for branch in ifs), otherwise])
        tests, _ = self._alike(node, conditions, ("boolean",))
        return Typed(nodes.case(zip(tests, values, strict=True), last), kind)

    def _condition(self, node: Node) -> Node:
        match node:
            case exp.Not():
                return nodes.negation(self._alike(node, [node.this], ("boolean",))[0][0])
            case exp.Is() if isinstance(node.expression, exp.Null) and not node.args.get("negate"):
                return nodes.is_missing(self.read(node.this).tree)
            case exp.In() if node.expressions and not node.find(exp.Null):
                (value, *options), _ = self._alike(node, [node.this, *node.expressions])
                return nodes.chain(exp.Or, (nodes.operation(exp.EQ, value, option) for option in options))
            case exp.Between():
                (x, low, high), _ = self._alike(
                    node, [node.this, node.args["low"], node.args["high"]], NUMBERS
                )
                return nodes.chain(
                    exp.And, [nodes.operation(exp.GTE, x, low), nodes.operation(exp.LTE, x, high)]
                )
            case exp.And() | exp.Or():
                allowed: tuple[Kind, ...] = ("boolean",)
            case exp.EQ() | exp.NEQ():
                allowed = ()
            case exp.LT() | exp.LTE() | exp.GT() | exp.GTE():
                allowed = NUMBERS  # the order of text depends on the database's collation
            case _:
                raise _unknown(node)
        (left, right), _ = self._alike(node, [node.this, node.expression], allowed)
        return nodes.operation(type(node), left, right)


def _extreme(beats: type[Node], values: list[Node]) -> Node:
    """Spark's least and greatest pass over a null. Snowflake's and BigQuery's do not."""
    branches = []
    for place, value in enumerate(values[:-1], 1):
        wins = [
            nodes.operation(exp.Or, nodes.is_missing(later), nodes.operation(beats, value, later))
            for later in values[place:]
        ]
        branches.append((nodes.chain(exp.And, [nodes.negation(nodes.is_missing(value)), *wins]), value))
    return nodes.case(branches, values[-1])


def _literal(node: exp.Literal) -> Typed:
    if node.is_string:
        return Typed(nodes.text(node.name), "text")
    kind: Kind = "double" if "e" in node.name.lower() else "decimal" if "." in node.name else "integer"
    return Typed(_double(float(node.name)), kind)


def _double(value: float) -> Node:
    return nodes.as_double(nodes.number(value))


def _quoted(node: Node) -> str:
    return node.sql("spark", comments=False, unsupported_level=sqlglot.ErrorLevel.IGNORE).replace(
        "TRY_CAST", "CAST"
    )


def _unknown(node: Node) -> NotPortable:
    return NotPortable(
        f"{_quoted(node)} is not known to mean the same in other engines. These are: {_CARRIED}"
    )
