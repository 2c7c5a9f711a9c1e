"""An additive model as a PMML 4.4 Scorecard or, of prices, a RegressionModel."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from sqlglot import exp

from spark_fair import __version__
from spark_fair.additive.binning import number_text
from spark_fair.additive.definition import TICKS_PER_POINT, Additive, Card, Deciding, Tariff
from spark_fair.additive.pmml_expressions import (
    defined_functions,
    element,
    expression,
    literal,
    predicate,
    type_of,
)
from spark_fair.additive.portable import nodes
from spark_fair.additive.portable.derived import Kind
from spark_fair.additive.portable.inputs import Preparation, WorkingColumn
from spark_fair.additive.portable.nodes import Node
from spark_fair.additive.portable.terms import Decisions, Rule, Terms
from spark_fair.additive.shortfalls import possible_reasons
from spark_fair.errors import InvalidInputError

_TARGET = "fair_score"
_SUM = "fair_sum"
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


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
