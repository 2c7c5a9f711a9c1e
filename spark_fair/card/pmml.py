"""A card as a PMML 4.4 Scorecard."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from sqlglot import exp

from spark_fair import __version__
from spark_fair.card.binning import number_text
from spark_fair.card.definition import TICKS_PER_POINT, Card, Champion, Term
from spark_fair.card.pmml_expressions import defined_functions, element, expression, predicate, type_of
from spark_fair.card.portable import nodes
from spark_fair.card.portable.derived import Kind
from spark_fair.card.portable.inputs import Preparation, WorkingColumn
from spark_fair.card.portable.nodes import Node
from spark_fair.card.portable.terms import Terms
from spark_fair.card.shortfalls import check_reason_count, possible_reasons
from spark_fair.errors import InvalidInputError

_TARGET = "fair_score"
_SUM = "fair_sum"
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def to_pmml(
    card: Card,
    *,
    reasons: int = 4,
    prefix: str = "",
    preparation: Preparation | None = None,
    version: str = "",
) -> str:
    """Its outputs are those of `to_sql`, and `reason_code_1` to `reason_code_N`: the reasons' words alone."""
    check_reason_count(reasons)
    terms = Terms(card, preparation)
    outputs = _outputs(card, terms, reasons, prefix)
    terms.check_free([_TARGET, *(output.attrib["name"] for output in outputs)])
    columns = terms.inputs.table_columns
    characteristics = _characteristics(card, terms)
    scorecard = element(
        "Scorecard",
        element(
            "MiningSchema",
            *(element("MiningField", name=name, invalidValueTreatment="asMissing") for name in columns),
            element("MiningField", name=_TARGET, usageType="target"),
        ),
        element("Output", *outputs),
        element("LocalTransformations", *_derived_fields(terms.inputs.steps, [*outputs, *characteristics])),
        element("Characteristics", *characteristics),
        functionName="regression",
        initialScore=number_text(card.base_points),
        useReasonCodes="true",
        reasonCodeAlgorithm="pointsBelow",
        baselineMethod="mean",
    )
    fields = [
        element("DataField", name=name, **type_of(kind))
        for name, kind in {**columns, _TARGET: "double"}.items()
    ]
    document = element(
        "PMML",
        element(
            "Header",
            element("Application", name="spark_fair", version=__version__),
            description=f"Favorable at {number_text(card.cutoff_points)} points or more",
            **{"modelVersion": version} if version else {},
        ),
        element("DataDictionary", *fields),
        element("TransformationDictionary", *defined_functions()),
        scorecard,
        xmlns="http://www.dmg.org/PMML-4_4",
        version="4.4",
    )
    return _written(document)


def _characteristics(card: Card, terms: Terms) -> list[Element]:
    """An engine subtracts in doubles, so each reason's baseline is lowered by its own part of a hundredth.

    A shortfall of 0 is then no reason, and of two equal shortfalls the earlier on the card comes first.
    """
    made = []
    reasons = possible_reasons(card)
    for place, reason in enumerate(reasons, 1):
        for position, (term, baseline) in enumerate(reason.baselines):
            lowered = baseline - (0 if position else place / 10 ** len(str(len(reasons))) / 10)
            made.append(
                element(
                    "Characteristic",
                    *_attributes(term, terms),
                    name=term.column,
                    reasonCode=reason.words,
                    baselineScore=number_text(round(lowered / TICKS_PER_POINT, 9)),
                )
            )
    return made


def _attributes(term: Term, terms: Terms) -> list[Element]:
    if isinstance(term, Champion):
        points = expression(nodes.operation(exp.Div, terms.ticks[term.column], TICKS_PER_POINT))
        return [element("Attribute", predicate(None), element("ComplexPartialScore", points))]
    return [
        element("Attribute", predicate(condition), partialScore=number_text(points))
        for condition, points in terms.rules[term.column]
    ]


def _outputs(card: Card, terms: Terms, count: int, prefix: str) -> list[Element]:
    def computed(name: str, tree: Node, kind: Kind) -> Element:
        return element(
            "OutputField", expression(tree), name=prefix + name, feature="transformedValue", **type_of(kind)
        )

    points = nodes.operation(exp.Div, nodes.rounded(nodes.field(_SUM), TICKS_PER_POINT), TICKS_PER_POINT)
    is_denied = nodes.operation(exp.LT, nodes.field(f"{prefix}points"), card.cutoff_points)
    labels = nodes.number(1 - card.favorable_label), nodes.number(card.favorable_label)
    outputs = [
        element(
            "OutputField", name=_SUM, feature="predictedValue", isFinalResult="false", **type_of("double")
        ),
        computed("points", terms.if_readable(points), "double"),
        computed("prediction", nodes.either(is_denied, *labels), "double"),
    ]
    texts = {
        reason.words: terms.inputs.add(f"{reason.words} reason", terms.reason_text(reason), "text")
        for reason in possible_reasons(card)
    }
    for rank in range(1, count + 1):
        code = f"{prefix}reason_code_{rank}"
        text = nodes.case(
            (nodes.operation(exp.EQ, nodes.field(code), nodes.text(words)), text)
            for words, text in texts.items()
        )
        outputs += [
            element("OutputField", name=code, feature="reasonCode", rank=str(rank), **type_of("text")),
            computed(f"reason_{rank}", nodes.case([(is_denied, text)]), "text"),
        ]
    return outputs


def _derived_fields(steps: list[WorkingColumn], users: list[Element]) -> list[Element]:
    """The steps that are read. Most lookups of points are not, since the characteristics hold them."""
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
