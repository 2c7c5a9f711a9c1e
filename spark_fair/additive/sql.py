"""An additive model as one SELECT."""

import re

from sqlglot import exp

from spark_fair.additive.definition import TICKS_PER_POINT, Additive, Tariff
from spark_fair.additive.portable import nodes
from spark_fair.additive.portable.inputs import Preparation, WorkingColumn
from spark_fair.additive.portable.nodes import Node
from spark_fair.additive.portable.terms import Decisions, Terms
from spark_fair.additive.sql_dialects import SqlWriter
from spark_fair.errors import InvalidInputError

_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|`([^`]+)`|([^.]+)')


def to_sql(
    card: Additive,
    *,
    table: str,
    dialect: str,
    reasons: int = 4,
    prefix: str = "",
    preparation: Preparation | None = None,
) -> str:
    """The table's columns and, after `prefix`, `prediction`. A decision has `points` and reasons too."""
    writer = SqlWriter.named(dialect)
    if isinstance(card, Tariff):
        terms = Terms(card, preparation)
        outputs = {f"{prefix}prediction": terms.price(card.link)}
    else:
        terms = Decisions(card, preparation)
        outputs = {
            f"{prefix}points": nodes.operation(exp.Div, nodes.as_double(terms.total), TICKS_PER_POINT),
            f"{prefix}prediction": terms.prediction(terms.total),
            **{f"{prefix}reason_{rank}": text for rank, (text, _) in enumerate(terms.reasons(reasons), 1)},
        }
    terms.check_free(list(outputs))
    query = writer.select(_table(table), _layers(terms.inputs.steps), outputs)
    return writer.write(query)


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
