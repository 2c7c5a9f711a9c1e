"""Each term's points, and the text of each reason."""

from sqlglot import exp

from spark_fair.card import shortfalls
from spark_fair.card.binning import Intervals, stored_forms
from spark_fair.card.definition import (
    MAX_POINTS,
    SUREST_PROBABILITY,
    TICKS_PER_POINT,
    Card,
    Champion,
    Characteristic,
    ticks,
)
from spark_fair.card.portable import nodes
from spark_fair.card.portable.inputs import Preparation, PreparedInputs
from spark_fair.card.portable.nodes import Node, Special
from spark_fair.card.shortfalls import Reason
from spark_fair.errors import InvalidInputError

_LARGEST_DOUBLE = 1.7976931348623157e308


class Terms:
    """A card's steps, up to the hundredths of a point that each term gives."""

    def __init__(self, card: Card, preparation: Preparation | None) -> None:
        preparation = preparation or Preparation()
        self.inputs = PreparedInputs(card, preparation)
        numbers = [part.column for part in card.characteristics if isinstance(part.binning, Intervals)]
        self._must_be_finite = numbers if preparation.refuses_infinity else []
        self.rules = {part.column: self._rules(part) for part in card.characteristics}
        """By column, (condition, points). The first true one holds, and the last has no condition."""
        self.ticks = {column: self._lookup(column, rules) for column, rules in self.rules.items()}
        if card.champion:
            self.ticks[card.champion.column] = self._champion(card.champion)

    def check_free(self, outputs: list[str]) -> None:
        for name in self.inputs.table_columns:
            if name.lower() in map(str.lower, outputs):
                raise InvalidInputError(
                    f"The input column '{name}' has the name of an output. Give the outputs a prefix."
                )

    def if_readable(self, result: Node) -> Node:
        """Null for a row that the jobs would leave with no decision."""
        sizes = [exp.Abs(this=self.inputs.values[column].copy()) for column in self._must_be_finite]
        infinite = [nodes.operation(exp.GT, size, _LARGEST_DOUBLE) for size in sizes]
        return nodes.unless(nodes.chain(exp.Or, infinite), result) if infinite else result

    def reason_text(self, reason: Reason) -> Node:
        """The words, and the applicant's value in each column that falls short."""
        if len(reason.baselines) == 1:
            values = self._shown(reason.baselines[0][0].column)
        else:
            parts = []
            for term, baseline in reason.baselines:
                is_short = nodes.operation(exp.LT, self.ticks[term.column], baseline)
                named = nodes.joined(nodes.text(f", {term.column} "), self._shown(term.column))
                parts.append(nodes.case([(is_short, named)], nodes.text("")))
            values = Special.WITHOUT_SEPARATOR.of(nodes.joined(*parts))
        return nodes.joined(nodes.text(f"{reason.words}: "), values)

    def _rules(self, part: Characteristic) -> list[tuple[Node | None, float]]:
        binning, value = part.binning, self.inputs.values[part.column]
        conditions = {binning.missing: nodes.is_missing(value)}
        if isinstance(binning, Intervals):
            for index, code in enumerate(binning.specials, binning.intervals):
                conditions[index] = nodes.is_among(value, map(nodes.number, stored_forms(code)))
            conditions |= {i: nodes.operation(exp.LT, value, edge) for i, edge in enumerate(binning.edges)}
            last = len(binning.edges)
        else:
            key, literals = self.inputs.level_keys(binning)
            conditions |= {i: nodes.is_among(key, own) for i, own in enumerate(literals) if own}
            last = binning.other
        return [*((test, part.points[i]) for i, test in conditions.items()), (None, part.points[last])]

    def _lookup(self, column: str, rules: list[tuple[Node | None, float]]) -> Node:
        branches = [(condition, nodes.number(ticks(points))) for condition, points in rules if condition]
        return self.inputs.add(
            f"{column} hundredths", nodes.case(branches, nodes.number(ticks(rules[-1][1]))), "double"
        )

    def _champion(self, champion: Champion) -> Node:
        x = score = self.inputs.values[champion.column]
        low, high = -_LARGEST_DOUBLE, _LARGEST_DOUBLE
        if champion.kind == "probability":
            held = nodes.held_between(score, SUREST_PROBABILITY, 1 - SUREST_PROBABILITY)
            held = self.inputs.add("champion probability", held, "double")
            x = exp.Ln(this=nodes.operation(exp.Div, held, nodes.operation(exp.Sub, nodes.number(1), held)))
            low, high = 0, 1
        limits = [nodes.operation(exp.GTE, score, low), nodes.operation(exp.LTE, score, high)]
        points = nodes.operation(exp.Mul, nodes.operation(exp.Sub, x, champion.center), champion.slope)
        points = self.inputs.add(
            "champion points", nodes.case([(nodes.chain(exp.And, limits), points)]), "double"
        )
        held = nodes.held_between(points, -MAX_POINTS, MAX_POINTS)
        return self.inputs.add("champion hundredths", nodes.rounded(held, TICKS_PER_POINT), "double")

    def _shown(self, column: str) -> Node:
        x, absent = self.inputs.values[column], nodes.text(shortfalls.NO_VALUE)
        if self.inputs.is_text(column):
            return nodes.case([(nodes.is_missing(x), absent)], Special.TRIMMED.of(x))
        unit = 10**shortfalls.SHOWN_DECIMALS
        size, whole = exp.Abs(this=x.copy()), nodes.rounded(x, 1)
        is_whole = [
            nodes.operation(exp.GTE, size, shortfalls.WHOLE_FROM),
            nodes.operation(exp.LT, exp.Abs(this=nodes.operation(exp.Sub, x, whole)), 1 / unit),
        ]
        branches = [
            (nodes.is_missing(x), absent),
            (nodes.operation(exp.GTE, size, shortfalls.LARGEST_SHOWN), nodes.text(shortfalls.TOO_LARGE)),
            (nodes.chain(exp.Or, is_whole), Special.WHOLE_TEXT.of(whole)),
        ]
        return nodes.case(
            branches, Special.DECIMAL_TEXT.of(nodes.operation(exp.Div, nodes.rounded(x, unit), unit))
        )
