"""An additive model as one SELECT, and what differs between SQL engines beyond what sqlglot knows."""

import re
from dataclasses import dataclass

from sqlglot import ErrorLevel, exp

from spark_fair.additive.definition import TICKS_PER_POINT, Additive, Tariff
from spark_fair.additive.portable import nodes
from spark_fair.additive.portable.inputs import Preparation, WorkingColumn
from spark_fair.additive.portable.nodes import Node, Special
from spark_fair.additive.portable.terms import Decisions, Terms
from spark_fair.additive.shortfalls import SHOWN_DECIMALS
from spark_fair.core.binning.bins import IDLE_ENDING
from spark_fair.errors import InvalidInputError

_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|`([^`]+)`|([^.]+)')
DIALECTS = ("bigquery", "databricks", "duckdb", "postgres", "snowflake", "spark")
_SPARKS = ("databricks", "spark")
_BARRED_FROM_NAMES = {"bigquery": r"[\0`\\\n\r]", **dict.fromkeys(_SPARKS, r"\0|\$\{")}
_TABLE_ALIAS = "fair_rows"


@dataclass(frozen=True)
class SqlWriter:
    dialect: str

    @classmethod
    def named(cls, name: str) -> "SqlWriter":
        dialect = str(name).lower().replace("postgresql", "postgres")
        if dialect not in DIALECTS:
            raise InvalidInputError(f"The dialect is {name!r}. Choose one of: {', '.join(DIALECTS)}.")
        return cls(dialect)

    def select(self, table: exp.Table, layers: list[dict[str, Node]], outputs: dict[str, Node]) -> exp.Select:
        """The working columns must be left out of `*`, and PostgreSQL and Spark 3 have no word for that."""
        if self.dialect in ("postgres", *_SPARKS):
            own = exp.Column(this=exp.Star(), table=exp.to_identifier(_TABLE_ALIAS))
            query = exp.select(own, *_aliased(outputs)).from_(table.as_(_TABLE_ALIAS))
            for depth, layer in enumerate(layers, 1):
                inner = exp.select(*_aliased(layer))
                if self.dialect == "postgres":
                    inner = inner.offset(0)  # or each step is worked out again wherever it is used
                lateral = exp.Lateral(
                    this=inner.subquery(), alias=exp.TableAlias(this=exp.to_identifier(f"fair_step_{depth}"))
                )
                query = query.join(lateral, join_type="cross", copy=False)
            return query
        working = [nodes.field(name) for layer in layers for name in layer]
        query = exp.select(exp.Star(except_=working), *_aliased(outputs))
        for depth, layer in enumerate(layers, 1):
            query = query.with_(
                f"fair_step_{depth}", exp.select("*", *_aliased(layer)).from_(table), copy=False
            )
            table = exp.to_table(f"fair_step_{depth}")
        return query.from_(table, copy=False)

    def write(self, query: exp.Select) -> str:
        # From the leaves up, so that a function is rewritten after its argument.
        for node in reversed(list(query.walk())):
            if (rewritten := self._rewritten(node)) is not node:
                node.replace(rewritten)
        return query.sql(self.dialect, pretty=True, max_text_width=100, unsupported_level=ErrorLevel.RAISE)

    def _rewritten(self, node: Node) -> Node:
        if isinstance(node, exp.Anonymous):
            return self._special(Special(node.name), node.expressions[0])
        # No part of these two is null, so sqlglot's guards against nulls would only be noise.
        if isinstance(node, exp.Greatest):
            return exp.Anonymous(this="GREATEST", expressions=[node.this, *node.expressions])
        if isinstance(node, exp.Concat):
            return nodes.chain(exp.DPipe, node.expressions)
        if isinstance(node, exp.Identifier) and node.quoted:
            return self._identifier(node.name)
        if isinstance(node, exp.Literal) and node.is_string:
            return self._text(node.name)
        return node

    def _special(self, function: Special, x: Node) -> Node:
        def call(name: str, *arguments: Node) -> Node:
            return exp.Anonymous(this=name, expressions=list(arguments))

        match function:
            case Special.UNLESS_NAN if self.dialect == "bigquery":
                return nodes.unless(exp.IsNan(this=x), x)
            case Special.UNLESS_NAN:
                return exp.Nullif(this=x, expression=nodes.as_double(nodes.text("NaN")))
            case Special.TRIMMED if self.dialect in ("postgres", *_SPARKS):
                return call("TRIM", x)
            case Special.TRIMMED:
                return call("TRIM", x, nodes.text(" "))
            case Special.WITHOUT_IDLE_ENDING:
                kept = "$1$2" if self.dialect in _SPARKS else r"\1\2"
                return call("REGEXP_REPLACE", x, nodes.text(IDLE_ENDING), nodes.text(kept))
            case Special.WITHOUT_SEPARATOR:
                return call("SUBSTR", x, nodes.number(3))
            case Special.WHOLE_TEXT:
                return exp.cast(exp.cast(x, "bigint"), "text")
            case Special.DECIMAL_TEXT:
                decimal = "decimal" if self.dialect == "bigquery" else f"decimal(20, {SHOWN_DECIMALS})"
                padded = exp.cast(exp.cast(x, decimal), "text")
                return call("REGEXP_REPLACE", padded, nodes.text("0+$"), nodes.text(""))
            case Special.LOG10:
                return call("LOG", nodes.number(10), x) if self.dialect == "snowflake" else call("LOG10", x)

    def _identifier(self, name: str) -> exp.Identifier:
        if found := re.search(_BARRED_FROM_NAMES.get(self.dialect, r"\0"), name):
            raise InvalidInputError(
                f"A name for {self.dialect} cannot hold {found[0]!r}, as {name!r} does. Rename it."
            )
        # Snowflake keeps a plain name in capitals, and matches a quoted one exactly.
        is_plain = self.dialect == "snowflake" and name.isascii() and name.isidentifier()
        return exp.Identifier(this=name.upper() if is_plain else name, quoted=True)

    def _text(self, value: str) -> Node:
        if "\0" in value:
            raise InvalidInputError(
                f"SQL cannot hold the NUL character in {value!r}. Mend it, and train again."
            )
        # Spark fills in ${...} before it parses, even between quotes.
        parts = re.split(r"(?<=\$)(?=\{)", value) if self.dialect in _SPARKS else [value]
        return nodes.grouped(nodes.chain(exp.DPipe, map(nodes.text, parts)))


def _aliased(trees: dict[str, Node]) -> list[Node]:
    return [
        exp.Alias(this=tree.copy(), alias=exp.Identifier(this=name, quoted=True))
        for name, tree in trees.items()
    ]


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
