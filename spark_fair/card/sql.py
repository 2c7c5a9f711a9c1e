"""A card as one SELECT."""

import re

from sqlglot import exp

from spark_fair.card.definition import TICKS_PER_POINT, Card, ticks
from spark_fair.card.portable import nodes
from spark_fair.card.portable.inputs import Preparation, WorkingColumn
from spark_fair.card.portable.nodes import Node
from spark_fair.card.portable.terms import Terms
from spark_fair.card.shortfalls import check_reason_count, possible_reasons
from spark_fair.card.sql_dialects import SqlWriter
from spark_fair.errors import InvalidInputError

_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|`([^`]+)`|([^.]+)')


def to_sql(
    card: Card,
    *,
    table: str,
    dialect: str,
    reasons: int = 4,
    prefix: str = "",
    preparation: Preparation | None = None,
) -> str:
    """The table's columns, then `points`, `prediction` and `reason_1` to `reason_N`, each after `prefix`."""
    check_reason_count(reasons)
    writer = SqlWriter.named(dialect)
    terms = Terms(card, preparation)
    outputs = {prefix + name: tree for name, tree in _outputs(card, terms, reasons).items()}
    terms.check_free(list(outputs))
    query = writer.select(_table(table), _layers(terms.inputs.steps), outputs)
    return writer.write(query)


def _outputs(card: Card, terms: Terms, count: int) -> dict[str, Node]:
    parts = [nodes.number(ticks(card.base_points)), *terms.ticks.values()]
    total = terms.inputs.add("total hundredths", terms.if_readable(nodes.chain(exp.Add, parts)), "double")
    is_denied = nodes.operation(exp.LT, total, ticks(card.cutoff_points))
    denial, approval = nodes.number(1 - card.favorable_label), nodes.number(card.favorable_label)
    return {
        "points": nodes.operation(exp.Div, nodes.as_double(total), TICKS_PER_POINT),
        "prediction": nodes.either(is_denied, denial, approval),
        **(_reasons(card, terms, is_denied, count) if count else {}),
    }


def _reasons(card: Card, terms: Terms, is_denied: Node, count: int) -> dict[str, Node]:
    add, zero, possible = terms.inputs.add, nodes.number(0), possible_reasons(card)
    # A rank is one number that orders by shortfall, then by place on the card. It is 0 for no reason.
    ranks, texts = [], []
    for place, reason in enumerate(possible):
        columns = [term.column for term, _ in reason.baselines]
        parts = [nodes.number(reason.baseline), *(terms.ticks[column] for column in columns)]
        shortfall = nodes.chain(exp.Sub, parts)
        applies = nodes.operation(exp.And, is_denied, nodes.operation(exp.GT, shortfall, 0))
        rank = nodes.operation(exp.Mul, nodes.as_double(shortfall), len(possible))
        rank = nodes.case([(applies, nodes.operation(exp.Sub, rank, place))], zero)
        ranks.append(add(f"{columns[0]} rank", rank, "double"))
        texts.append(add(f"{columns[0]} reason", nodes.case([(applies, terms.reason_text(reason))]), "text"))
    outputs, left = {}, ranks
    for position in range(1, count + 1):
        worst = add("worst", exp.Greatest(this=zero.copy(), expressions=left, ignore_nulls=True), "double")
        is_worst = [nodes.operation(exp.EQ, rank, worst) for rank in ranks]
        outputs[f"reason_{position}"] = nodes.case(zip(is_worst, texts, strict=True))
        left = [nodes.case([(nodes.operation(exp.LT, rank, worst), rank)], zero) for rank in ranks]
    return outputs


def _layers(steps: list[WorkingColumn]) -> list[dict[str, Node]]:
    """The steps in as few layers as can be, each of which reads only those before it."""
    depths: dict[str, int] = {}
    layers: dict[int, dict[str, Node]] = {}
    for step in steps:
        used = [depths.get(column.name, 0) for column in step.tree.find_all(exp.Column)]
        depths[step.name] = 1 + max(used, default=0)
        layers.setdefault(depths[step.name], {})[step.name] = step.tree
    return list(layers.values())


def _table(name: str) -> exp.Table:
    found = list(_NAME_PART.finditer(name))
    if not 1 <= len(found) <= 3 or ".".join(part[0] for part in found) != name:
        raise InvalidInputError(
            f"The table {name!r} is not a name such as applications or lending.applications. Put a part "
            "that holds a dot in double quotes."
        )
    parts = [part[1].replace('""', '"') if part[1] else part[2] or part[3] for part in reversed(found)]
    names = (exp.Identifier(this=part, quoted=True) for part in parts)
    return exp.Table(**dict(zip(("this", "db", "catalog"), names, strict=False)))
