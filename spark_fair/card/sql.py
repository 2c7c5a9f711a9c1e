"""A card as one SELECT."""

import re
from dataclasses import dataclass

from sqlglot import ErrorLevel, exp

from spark_fair.card import shortfalls
from spark_fair.card.binning import IDLE_ENDING
from spark_fair.card.definition import TICKS_PER_POINT, Card, ticks
from spark_fair.card.portable import nodes
from spark_fair.card.portable.inputs import Preparation, Step
from spark_fair.card.portable.nodes import Node, Special
from spark_fair.card.portable.terms import Terms
from spark_fair.card.shortfalls import check_reason_count, possible_reasons
from spark_fair.errors import InvalidInputError

DIALECTS = ("bigquery", "databricks", "duckdb", "postgres", "snowflake", "spark")
_SPARKS = ("databricks", "spark")
_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|`([^`]+)`|([^.]+)')
_TABLE_ALIAS = "fair_rows"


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
    engine = _Engine.named(dialect)
    terms = Terms(card, preparation)
    outputs = {prefix + name: tree for name, tree in _outputs(card, terms, reasons).items()}
    terms.check_free(list(outputs))
    query = engine.select(_table(table), _layers(terms.inputs.steps), outputs)
    return engine.write(query)


def _outputs(card: Card, terms: Terms, count: int) -> dict[str, Node]:
    add = terms.inputs.add
    parts = [nodes.number(ticks(card.base_points)), *terms.ticks.values()]
    total = add("total hundredths", terms.if_readable(nodes.chain(exp.Add, parts)), "double")
    is_denied = nodes.operation(exp.LT, total, ticks(card.cutoff_points))
    denial, approval = nodes.number(1 - card.favorable_label), nodes.number(card.favorable_label)
    outputs = {
        "points": nodes.operation(exp.Div, nodes.as_double(total), TICKS_PER_POINT),
        "prediction": nodes.either(is_denied, denial, approval),
    }
    # A rank is one number that orders by shortfall, then by place on the card. It is 0 for no reason.
    possible, ranked = possible_reasons(card), []
    for place, reason in enumerate(possible if count else []):
        own = [terms.ticks[term.column] for term, _ in reason.baselines]
        column = reason.baselines[0][0].column
        shortfall = nodes.as_double(nodes.chain(exp.Sub, [nodes.number(reason.baseline), *own]))
        applies = nodes.operation(exp.And, is_denied, nodes.operation(exp.GT, shortfall, 0))
        rank = nodes.operation(exp.Sub, nodes.operation(exp.Mul, shortfall, len(possible)), place)
        rank = add(f"{column} rank", nodes.case([(applies, rank)], nodes.number(0)), "double")
        ranked.append(
            (rank, add(f"{column} reason", nodes.case([(applies, terms.reason_text(reason))]), "text"))
        )
    left = [rank for rank, _ in ranked]
    for position in range(1, count + 1):
        worst = add(
            "worst", exp.Greatest(this=nodes.number(0), expressions=left, ignore_nulls=True), "double"
        )
        outputs[f"reason_{position}"] = nodes.case(
            (nodes.operation(exp.EQ, rank, worst), text) for rank, text in ranked
        )
        left = [
            nodes.case([(nodes.operation(exp.LT, rank, worst), rank)], nodes.number(0)) for rank, _ in ranked
        ]
    return outputs


def _layers(steps: list[Step]) -> list[dict[str, Node]]:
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


@dataclass(frozen=True)
class _Engine:
    dialect: str

    @classmethod
    def named(cls, name: str) -> "_Engine":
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
        if isinstance(node, exp.Div):
            # Every quotient here is of doubles already, and no divisor is 0.
            node.set("typed", self.dialect == "postgres")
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
            case Special.TRIMMED:
                return (
                    call("TRIM", x)
                    if self.dialect in ("postgres", *_SPARKS)
                    else call("TRIM", x, nodes.text(" "))
                )
            case Special.WITHOUT_IDLE_ENDING:
                kept = "$1$2" if self.dialect in _SPARKS else r"\1\2"
                return call("REGEXP_REPLACE", x, nodes.text(IDLE_ENDING), nodes.text(kept))
            case Special.WITHOUT_SEPARATOR:
                return call("SUBSTR", x, nodes.number(3))
            case Special.WHOLE_TEXT:
                return exp.cast(exp.cast(x, "bigint"), "text")
            case Special.DECIMAL_TEXT:
                decimal = (
                    "decimal" if self.dialect == "bigquery" else f"decimal(20, {shortfalls.SHOWN_DECIMALS})"
                )
                return call(
                    "REGEXP_REPLACE",
                    exp.cast(exp.cast(x, decimal), "text"),
                    nodes.text("0+$"),
                    nodes.text(""),
                )
            case Special.LOG10:
                return call("LOG", nodes.number(10), x) if self.dialect == "snowflake" else call("LOG10", x)

    def _identifier(self, name: str) -> exp.Identifier:
        barred = {"bigquery": r"[\0`\\\n\r]", "spark": r"\0|\$\{", "databricks": r"\0|\$\{"}.get(
            self.dialect, r"\0"
        )
        if found := re.search(barred, name):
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
