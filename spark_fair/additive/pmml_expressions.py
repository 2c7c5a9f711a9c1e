"""Portable trees as PMML's expressions and predicates."""

from functools import reduce
from xml.etree.ElementTree import Element

from sqlglot import exp

from spark_fair.additive.portable.nodes import Special
from spark_fair.additive.shortfalls import SHOWN_DECIMALS
from spark_fair.core.binning.spelling import IDLE_ENDING

_LONGEST_CHAIN = 6
_ARITHMETIC = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/"}
_FUNCTIONS: dict[type, str] = {
    exp.Abs: "abs",
    exp.Exp: "exp",
    exp.Ln: "ln",
    exp.Sqrt: "sqrt",
    exp.Lower: "lowercase",
    exp.Floor: "floor",
}
_COMPARISONS: dict[type, tuple[str, str]] = {
    exp.EQ: ("equal", "notEqual"),
    exp.NEQ: ("notEqual", "equal"),
    exp.LT: ("lessThan", "greaterOrEqual"),
    exp.LTE: ("lessOrEqual", "greaterThan"),
    exp.GT: ("greaterThan", "lessOrEqual"),
    exp.GTE: ("greaterOrEqual", "lessThan"),
}
"""Each with its opposite."""


def element(tag: str, *children: Element, **attributes: str) -> Element:
    made = Element(tag, attributes)
    made.extend(children)
    return made


def defined_functions() -> list[Element]:
    """Forms of PMML's functions that pass a missing value on, as SQL's do, where an engine would fail."""
    x, pattern, replacement = (element("FieldRef", field=name) for name in ("x", "pattern", "replacement"))
    # PMML's own floor gives an integer, which may have only 32 bits.
    nearest = _apply("rint", x)
    floor = _apply(
        "if", _apply("greaterThan", nearest, x), _apply("-", nearest, _constant("1", "double")), nearest
    )
    return [
        *(_defined(name, "double", _apply(name, x)) for name in ("abs", "exp", "ln", "log10", "sqrt")),
        _defined("floor", "double", floor),
        _defined("lowercase", "text", _apply("lowercase", x)),
        _defined("replace", "text", _apply("replace", x, pattern, replacement), "pattern", "replacement"),
    ]


def _defined(name: str, kind: str, body: Element, *others: str) -> Element:
    parameters = [element("ParameterField", name=parameter, **type_of(kind)) for parameter in ("x", *others)]
    guarded = _apply("if", _apply("isNotMissing", element("FieldRef", field="x")), body)
    return element("DefineFunction", *parameters, guarded, name=f"fair_{name}", **type_of(kind))


def type_of(kind: str) -> dict[str, str]:
    if kind in ("text", "boolean"):
        return {"optype": "categorical", "dataType": "string" if kind == "text" else kind}
    return {"optype": "continuous", "dataType": "double"}


def predicate(condition: exp.Expr | None) -> Element:
    """Of a bin's condition, which compares one field with literals."""
    if condition is None:
        return element("True")
    if isinstance(condition, exp.And):
        return element("CompoundPredicate", *map(predicate, condition.flatten()), booleanOperator="and")
    field = condition.this.name
    if isinstance(condition, exp.Is):
        return element("SimplePredicate", field=field, operator="isMissing")
    operator = "equal" if isinstance(condition, exp.In) else _COMPARISONS[type(condition)][0]
    tests = [
        element("SimplePredicate", field=field, operator=operator, value=literal(value))
        for value in condition.expressions or [condition.expression]
    ]
    return element("CompoundPredicate", *tests, booleanOperator="or") if tests[1:] else tests[0]


def expression(node: exp.Expr) -> Element:
    match node:
        case exp.Paren() | exp.Cast():  # the fields have their types already
            return expression(node.this)
        case exp.Column():
            return element("FieldRef", field=node.name)
        case exp.Null():
            return element("Constant", missing="true")
        case exp.Boolean():
            return _constant(str(node.this).lower(), "boolean")
        case exp.Literal() | exp.Neg() if node.is_string or node.is_number:
            return _constant(literal(node), "string" if node.is_string else "double")
        case exp.Neg():
            return _apply("*", _constant("-1", "double"), expression(node.this))
        case exp.Case():
            return _first_true(node.args["ifs"], expression(node.args.get("default") or exp.Null()))
        case exp.Coalesce():
            values = map(expression, [node.this, *node.expressions])
            return reduce(lambda first, then: _apply("if", _apply("isMissing", first), then, first), values)
        case exp.Concat():
            return _apply("concat", *map(expression, node.expressions))
        case exp.Greatest():
            return _apply("max", *map(expression, [node.this, *node.expressions]))
        case exp.Replace():
            return _replace(expression(node.this), node.expression.name, node.args["replacement"].name)
        case exp.Anonymous():
            return _special(Special(node.name), expression(node.expressions[0]))
        case exp.Predicate() | exp.Connector() | exp.Not():
            if_false = _apply("if", _test(node, False), _constant("false", "boolean"))
            return _apply("if", _test(node, True), _constant("true", "boolean"), if_false)
        case exp.Binary():
            return _apply(_ARITHMETIC[type(node)], expression(node.this), expression(node.expression))
    return _apply(f"fair_{_FUNCTIONS[type(node)]}", expression(node.this))


def _first_true(branches: list[exp.If], otherwise: Element) -> Element:
    """A long CASE goes by halves: an `if` for each branch would nest deeper than XML parsers allow."""
    if len(branches) <= _LONGEST_CHAIN:
        for branch in reversed(branches):
            otherwise = _apply("if", _test(branch.this, True), expression(branch.args["true"]), otherwise)
        return otherwise
    first, second = branches[: len(branches) // 2], branches[len(branches) // 2 :]
    is_in_first = _apply("or", *(_test(branch.this, True) for branch in first))
    return _apply(
        "if",
        is_in_first,
        _first_true(first[:-1], expression(first[-1].args["true"])),
        _first_true(second, otherwise),
    )


def _test(node: exp.Expr, wanted: bool) -> Element:
    """Whether it is known to be `wanted`. Never missing, since PMML lacks SQL's logic of nulls."""
    match node:
        case exp.Paren():
            return _test(node.this, wanted)
        case exp.Not():
            return _test(node.this, not wanted)
        case exp.And() | exp.Or():
            joint = "and" if isinstance(node, exp.And) == wanted else "or"
            return _apply(joint, _test(node.this, wanted), _test(node.expression, wanted))
        case exp.Is():
            return _apply("isMissing" if wanted else "isNotMissing", expression(node.this))
        case exp.In():
            function, parts = "isIn" if wanted else "isNotIn", [node.this, *node.expressions]
        case exp.Predicate():
            function, parts = _COMPARISONS[type(node)][not wanted], [node.this, node.expression]
        case _:
            function, parts = "equal", [node, exp.Boolean(this=wanted)]
    return element("Apply", *map(expression, parts), function=function, mapMissingTo="false")


def _special(function: Special, x: Element) -> Element:
    match function:
        case Special.UNLESS_NAN:  # PMML holds NaN to be invalid, and the inputs take that as missing
            return x
        case Special.TRIMMED:
            return _replace(x, "^ +| +$", "")
        case Special.WITHOUT_IDLE_ENDING:
            return _replace(x, IDLE_ENDING, "$1$2")
        case Special.WITHOUT_SEPARATOR:
            return _replace(x, "^, ", "")
        case Special.WHOLE_TEXT:
            return _apply("formatNumber", x, _constant("%.0f"))
        case Special.DECIMAL_TEXT:
            return _replace(_apply("formatNumber", x, _constant(f"%.{SHOWN_DECIMALS}f")), "0+$", "")
        case Special.LOG10:
            return _apply("fair_log10", x)


def literal(node: exp.Expr) -> str:
    node = (node.this if isinstance(node, exp.Cast) else node).unnest()
    return f"-{literal(node.this)}" if isinstance(node, exp.Neg) else node.name


def _constant(value: str, kind: str = "string") -> Element:
    constant = element("Constant", dataType=kind)
    constant.text = value
    return constant


def _replace(text: Element, pattern: str, replacement: str) -> Element:
    return _apply("fair_replace", text, _constant(pattern), _constant(replacement))


def _apply(function: str, *arguments: Element) -> Element:
    return element("Apply", *arguments, function=function)
