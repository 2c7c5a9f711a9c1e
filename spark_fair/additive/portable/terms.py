"""An additive model's outputs: each term's points, their total, and the reasons."""

from sqlglot import exp

from spark_fair.additive import shortfalls
from spark_fair.additive.definition import (
    MAX_POINTS,
    SUREST_PROBABILITY,
    TICKS_PER_POINT,
    Additive,
    Champion,
    Characteristic,
    Deciding,
    Effect,
    Term,
)
from spark_fair.additive.portable import nodes
from spark_fair.additive.portable.inputs import Preparation, PreparedInputs
from spark_fair.additive.portable.nodes import Node, Special
from spark_fair.additive.shortfalls import PRINCIPAL_WITHIN, PRIORITY, Reason, possible_reasons
from spark_fair.core.binning.bins import Intervals, stored_forms
from spark_fair.errors import InvalidInputError

_LARGEST_DOUBLE = 1.7976931348623157e308

Rule = tuple[Node | None, Node]
"""A condition and its ticks. Of a term's rules the first true one holds, and the last has no condition."""


class Terms:
    """A model's steps, from the table's columns to its total."""

    def __init__(self, card: Additive, preparation: Preparation | None) -> None:
        preparation = preparation or Preparation()
        self._card, self.inputs = card, PreparedInputs(card, preparation)
        binnings = [term.binning for term in card.terms if not isinstance(term, Champion)]
        numbers = [binning.column for binning in binnings if isinstance(binning, Intervals)]
        self._must_be_finite = numbers if preparation.refuses_infinity else []
        self.rules = {term.column: self._rules(term) for term in card.terms}
        self._ticks = {column: self._lookup(column, rules) for column, rules in self.rules.items()}
        total = nodes.total([nodes.number(card.base_ticks), *self._ticks.values()])
        self.total = self.inputs.add("total hundredths", self.if_readable(total), "double")

    def price(self, link: str) -> Node:
        return exp.Exp(this=self.total.copy()) if link == "log" else self.total.copy()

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
        return nodes.case([(test, exp.Null()) for test in infinite], result) if infinite else result

    def _rules(self, term: Term) -> list[Rule]:
        if isinstance(term, Champion):
            return [(None, self._champion(term))]
        value, by_bin = self.inputs.values[term.column], [nodes.number(ticks) for ticks in term.ticks]
        if isinstance(term, Effect):
            by_bin = [nodes.as_double(ticks) for ticks in by_bin]  # or an engine may add them as decimals
            if term.slope:
                rise = nodes.operation(exp.Mul, nodes.operation(exp.Sub, value, term.center), term.slope)
                by_bin[0] = nodes.operation(exp.Add, by_bin[0], rise)
        return [(condition, by_bin[index]) for condition, index in self._conditions(term)]

    def _conditions(self, term: Characteristic | Effect) -> list[tuple[Node | None, int]]:
        binning, value = term.binning, self.inputs.values[term.column]
        conditions: list[tuple[Node | None, int]] = [(nodes.is_missing(value), binning.missing)]
        if not isinstance(binning, Intervals):
            key, literals = self.inputs.level_keys(binning)
            conditions += [(nodes.is_among(key, own), index) for index, own in enumerate(literals) if own]
            return [*conditions, (None, binning.other)]
        for index, code in enumerate(binning.specials, binning.intervals):
            conditions.append((nodes.is_among(value, map(nodes.number, stored_forms(code))), index))
        narrow = binning.narrow_edges
        for index, edge in enumerate(binning.edges):
            tests = [nodes.operation(exp.LT, value, edge)]
            tests += [nodes.operation(exp.NEQ, value, narrow[index])] if index in narrow else []
            conditions.append((nodes.chain(exp.And, tests), index))
        return [*conditions, (None, len(binning.edges))]

    def _lookup(self, column: str, rules: list[Rule]) -> Node:
        branches, last = [(condition, ticks) for condition, ticks in rules if condition], rules[-1][1]
        return (
            self.inputs.add(f"{column} hundredths", nodes.case(branches, last), "double")
            if branches
            else last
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


class Decisions(Terms):
    """And on to its decision and reasons."""

    _card: Deciding

    def prediction(self, total: Node) -> Node:
        denial, approval = map(nodes.number, (1 - self._card.favorable_label, self._card.favorable_label))
        return nodes.either(nodes.operation(exp.LT, total, self._card.cutoff_ticks), denial, approval)

    def reasons(self, count: int) -> list[tuple[Node, Node]]:
        """The text of each of a denial's first reasons, and its words alone."""
        shortfalls.check_reason_count(count)
        if not count:
            return []
        add, zero, possible = self.inputs.add, nodes.number(0), possible_reasons(self._card)
        ranks, texts = self._ranks(possible), []
        for reason, rank in zip(possible, ranks, strict=True):
            text = nodes.case([(nodes.operation(exp.GT, rank, 0), self._reason_text(reason))])
            texts.append(add(f"{reason.words} reason", text, "text"))
        words = [nodes.text(reason.words) for reason in possible]
        listed, left = [], ranks
        for _ in range(count):
            worst = add("worst", nodes.greatest(left), "double")
            is_none = [(nodes.operation(exp.EQ, worst, 0), exp.Null())]
            is_worst = [nodes.operation(exp.EQ, rank, worst) for rank in ranks]
            text, code = (
                nodes.case([*is_none, *zip(is_worst, each, strict=True)]) for each in (texts, words)
            )
            listed.append((text, code))
            left = [nodes.case([(self._follows(rank, worst, len(ranks)), rank)], zero) for rank in ranks]
        return listed

    def _ranks(self, possible: list[Reason]) -> list[Node]:
        """A number for each reason, which orders them by the rule of `shortfalls`. It is 0 for no reason."""
        add, zero = self.inputs.add, nodes.number(0)
        is_denied = nodes.operation(exp.LT, self.total, self._card.cutoff_ticks)
        lost = []
        for reason in possible:
            earned = nodes.total([self._whole_ticks(term) for term, _ in reason.baselines])
            shortfall = nodes.operation(exp.Sub, nodes.number(reason.baseline), nodes.as_double(earned))
            lost.append(
                add(f"{reason.words} shortfall", nodes.case([(is_denied, shortfall)], zero), "double")
            )
        largest, ranks = add("largest shortfall", nodes.greatest(lost), "double"), []
        for place, (reason, own) in enumerate(zip(possible, lost, strict=True)):
            is_near = nodes.operation(exp.GTE, nodes.operation(exp.Mul, own, PRINCIPAL_WITHIN), largest)
            is_principal = nodes.operation(exp.And, nodes.operation(exp.GTE, own, reason.least), is_near)
            rank = nodes.operation(exp.Sub, nodes.operation(exp.Mul, own, len(possible)), place)
            branches = [
                (is_principal, nodes.operation(exp.Add, rank, PRIORITY * len(possible))),
                (nodes.operation(exp.GT, own, 0), rank),
            ]
            ranks.append(add(f"{reason.words} rank", nodes.case(branches, zero), "double"))
        return ranks

    @staticmethod
    def _follows(rank: Node, listed: Node, count: int) -> Node:
        is_principal = nodes.operation(exp.GT, rank, PRIORITY * count)
        return nodes.operation(exp.And, is_principal, nodes.operation(exp.LT, rank, listed))

    def _whole_ticks(self, term: Term) -> Node:
        own, most = self._ticks[term.column], MAX_POINTS * TICKS_PER_POINT
        return exp.Floor(this=nodes.held_between(own, -most, most)) if isinstance(term, Effect) else own

    def _reason_text(self, reason: Reason) -> Node:
        """The words, and the applicant's value in each column that falls short."""
        if len(reason.baselines) == 1:
            values = self._shown(reason.baselines[0][0].column)
        else:
            parts = []
            for term, baseline in reason.baselines:
                is_short = nodes.operation(exp.LT, self._ticks[term.column], baseline)
                named = nodes.joined(nodes.text(f", {term.column} "), self._shown(term.column))
                parts.append(nodes.case([(is_short, named)], nodes.text("")))
            values = Special.WITHOUT_SEPARATOR.of(nodes.joined(*parts))
        return nodes.joined(nodes.text(f"{reason.words}: "), values)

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
