"""An additive model as a PMML 4.4 Scorecard or, of prices, a RegressionModel."""

import re
from functools import reduce
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from sqlglot import exp

from spark_fair import __version__
from spark_fair.additive.definition import TICKS_PER_POINT, Additive, Card, Deciding, Tariff
from spark_fair.additive.portable import nodes
from spark_fair.additive.portable.derived import Kind
from spark_fair.additive.portable.inputs import Preparation, WorkingColumn
from spark_fair.additive.portable.nodes import Node, Special
from spark_fair.additive.portable.terms import Decisions, Rule, Terms
from spark_fair.additive.shortfalls import SHOWN_DECIMALS, possible_reasons
from spark_fair.core.binning.bins import IDLE_ENDING, number_text
from spark_fair.errors import InvalidInputError

_TARGET = "fair_score"
_SUM = "fair_sum"
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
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


def to_pmml(
    card: Additive,
    *,
    reasons: int = 4,
    prefix: str = "",
    preparation: Preparation | None = None,
    version: str = "",
) -> str:
    """Its outputs are those of `to_sql`, and `reason_code_1` to `reason_code_N`: the reasons' words alone."""
    if isinstance(card, Tariff):
        terms, description = Terms(card, preparation), "A price for one unit of exposure"
        outputs = [_computed(prefix + "prediction", terms.price(card.link), "double")]
        table = element(
            "RegressionTable",
            element("NumericPredictor", name=terms.total.name, coefficient="1"),
            intercept="0",
        )
        model = element("RegressionModel", table, normalizationMethod="exp" if card.link == "log" else "none")
    else:
        terms = Decisions(card, preparation)
        description = f"Favorable at {_points(card.cutoff_ticks)} points or more"
        outputs = _outputs(card, terms, reasons, prefix)
        model = element(
            "Scorecard",
            element("Characteristics", *_characteristics(card, terms)),
            initialScore=_points(card.base_ticks),
            useReasonCodes="true",
            reasonCodeAlgorithm="pointsBelow",
            baselineMethod="mean",
        )
    terms.check_free([_TARGET, *(output.attrib["name"] for output in outputs)])
    columns = terms.inputs.table_columns
    model.set("functionName", "regression")
    model[:0] = [
        element(
            "MiningSchema",
            *(element("MiningField", name=name, invalidValueTreatment="asMissing") for name in columns),
            element("MiningField", name=_TARGET, usageType="target"),
        ),
        element("Output", *outputs),
        element("LocalTransformations", *_derived_fields(terms.inputs.steps, [*outputs, model])),
    ]
    fields = [
        element("DataField", name=name, **type_of(kind))
        for name, kind in {**columns, _TARGET: "double"}.items()
    ]
    document = element(
        "PMML",
        element(
            "Header",
            element("Application", name="spark_fair", version=__version__),
            description=description,
            **{"modelVersion": version} if version else {},
        ),
        element("DataDictionary", *fields),
        element("TransformationDictionary", *defined_functions()),
        model,
        xmlns="http://www.dmg.org/PMML-4_4",
        version="4.4",
    )
    return _written(document)


def _points(ticks: float) -> str:
    return number_text(ticks / TICKS_PER_POINT)


def _characteristics(card: Deciding, terms: Terms) -> list[Element]:
    return [
        element(
            "Characteristic",
            *map(_attribute, terms.rules[term.column]),
            name=term.column,
            reasonCode=reason.words,
            baselineScore=_points(baseline),
        )
        for reason in possible_reasons(card)
        for term, baseline in reason.baselines
    ]


def _attribute(rule: Rule) -> Element:
    condition, ticks = rule
    if not ticks.find(exp.Column):
        return element("Attribute", predicate(condition), partialScore=_points(float(literal(ticks))))
    points = expression(nodes.operation(exp.Div, ticks, TICKS_PER_POINT))
    return element("Attribute", predicate(condition), element("ComplexPartialScore", points))


def _computed(name: str, tree: Node, kind: Kind) -> Element:
    return element("OutputField", expression(tree), name=name, feature="transformedValue", **type_of(kind))


def _outputs(card: Deciding, terms: Decisions, count: int, prefix: str) -> list[Element]:
    def computed(name: str, tree: Node, kind: Kind) -> Element:
        return _computed(prefix + name, tree, kind)

    # An engine adds points as doubles. A card's ticks are whole, so rounding gives their exact sum.
    total = nodes.rounded(nodes.field(_SUM), TICKS_PER_POINT) if isinstance(card, Card) else terms.total
    total = terms.if_readable(total)
    outputs = [
        element(
            "OutputField", name=_SUM, feature="predictedValue", isFinalResult="false", **type_of("double")
        ),
        computed("points", nodes.operation(exp.Div, total, TICKS_PER_POINT), "double"),
        computed("prediction", terms.prediction(total), "double"),
    ]
    # An engine's own ranking of reason codes would list every shortfall, however slight.
    for rank, (text, code) in enumerate(terms.reasons(count), 1):
        outputs += [computed(f"reason_code_{rank}", code, "text"), computed(f"reason_{rank}", text, "text")]
    return outputs


def _derived_fields(steps: list[WorkingColumn], users: list[Element]) -> list[Element]:
    """The steps that are read."""
    used = {part.get("field") for user in users for part in user.iter()}
    fields = []
    for step in reversed(steps):
        if step.name in used:
            fields.append(
                element("DerivedField", expression(step.tree), name=step.name, **type_of(step.kind))
            )
            used |= {part.get("field") for part in fields[-1].iter()}
    return fields[::-1]


def _written(document: Element) -> str:
    for part in document.iter():
        for value in (part.text or "", *part.attrib.values()):
            if _NOT_XML.search(value):
                raise InvalidInputError(
                    f"XML cannot hold the control character in {value!r}. Mend it, and train again."
                )
    ElementTree.indent(document)
    # In ASCII, with references for all else, the file is the same in whatever encoding it is saved.
    body = ElementTree.tostring(document, encoding="us-ascii").decode().replace("\r", "&#13;")
    return f'<?xml version="1.0"?>\n{body}\n'
