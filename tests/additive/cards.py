"""Cards and rows made to be awkward, and what a clerk with the points table would make of them."""

import math
from bisect import bisect_right
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pyarrow as pa

from spark_fair.additive.definition import Card, Champion, Characteristic, Scale
from spark_fair.additive.shortfalls import possible_reasons
from spark_fair.core.binning.bins import Intervals, Levels

ODD_NAME = """it's "a" <b>.`c` \\ --"""
ODD_LEVELS = (
    "O'Neil",
    'say "no"',
    "back\\",
    "<i>&amp;",
    "'); DROP TABLE t; --",
    "${system:os.name}",
    "é\r\n%s",
)


def characteristic(binning, points, counts=None, **rest):
    counts = counts or (10_000,) * len(points)
    return Characteristic(binning, tuple(points), tuple(points), tuple(counts), (0.5,) * len(points), **rest)


def card_of(*characteristics, cutoff=600.0, **rest):
    return Card(
        characteristics, base_points=600.0, cutoff_points=cutoff, unconstrained_base_points=600.0, **rest
    )


# Tenths add up inexactly in doubles, and so few sums make many ties, at the cut-off and between reasons.
AWKWARD = card_of(
    characteristic(
        Intervals("income", (0.0, 0.30000000000000004, 1.14, 42000.0, 1e22), (-7.0,)),
        (-0.3, -0.2, -0.1, 0.1, 0.2, 0.3, -0.2, 0.2),
        direction=1,
        reason="Income isn't <enough> \\",
    ),
    characteristic(Intervals("single", (-1.5, 0.7), (-9.9,)), (0.3, 0.0, -0.2, 0.1, -0.2), reason="Debt"),
    characteristic(Intervals("exact", (0.07, 1.14, 100.0)), (0.2, 0.1, -0.1, -0.3, 0.1), reason="Debt"),
    characteristic(Intervals("order", (3.0,)), (-0.1, 0.1, 0.0)),
    characteristic(Intervals("flat", ()), (0.1, -0.1)),
    characteristic(Levels(ODD_NAME, ODD_LEVELS), (-0.3, -0.2, -0.1, -0.2, -0.1, -0.1, -0.1, 0.9, 0.2)),
    characteristic(Levels("Owner", ("false", "true"), "boolean"), (-0.2, 0.3, 0.0, -0.1)),
    characteristic(Levels("term", ("12", "0.1"), "number"), (0.3, -0.1, -0.1, -0.1)),
    cutoff=600.1,
    scale=Scale(600, 1, 3),  # a tenth of a point is then slight, and two tenths are not
)
CARDS = {
    "plain": AWKWARD,
    "probability": replace(AWKWARD, champion=Champion("chance", "probability", 0.3, 0.4, 0.2, 5.0, "Score")),
    "margin": replace(
        AWKWARD,
        champion=Champion("margin", "margin", 0.25, 0.4, -0.5, 3.0, "Debt"),
        favorable_label=0,
        cutoff_points=600.6,
    ),
}

_ODD_NUMBERS = [None, math.nan, math.inf, -math.inf, -0.0]
_VALUES = {
    "income": (
        pa.float64(),
        [
            *_ODD_NUMBERS,
            -7,
            -7.5,
            float(np.float32(1.14)),
            0,
            0.3,
            0.1 + 0.2,
            1.14,
            math.nextafter(1.14, 0),
            42000,
            1e22,
            -1e12 - 0.25,
        ],
    ),
    "single": (pa.float32(), [*_ODD_NUMBERS, -9.9, -1.5, 0.7, 0.70001, 1.00005, 2.99996, 12345678.0, 3e30]),
    "exact": (
        pa.decimal128(38, 18),
        [None, *map(Decimal, ("0.07", "0.069", "1.14", "1.13", "100", "250.5"))],
    ),
    "order": (pa.int64(), [None, 2, 3, -(2**40), 100]),
    "flat": (pa.int32(), [None, 1]),
    ODD_NAME: (pa.string(), [*ODD_LEVELS, None, "", "  ", "NaN", "o'neil", " O'Neil", "\u00a0", "unseen"]),
    "Owner": (pa.bool_(), [None, True, False]),
    "term": (pa.float32(), [None, math.nan, 12, 0.1, 36, 2.5]),
    "chance": (pa.float64(), [None, math.nan, 0, 1, 1e-300, 1.5, -0.1, *np.linspace(0.01, 0.99, 23)]),
    "margin": (pa.float64(), [*_ODD_NUMBERS, 1e200, -1e200, -0.48, -0.52, *np.linspace(-3, 3, 23)]),
}


def drawn_rows(values, count):
    """Rows of an id and a random pick from each column's (type, values)."""
    random = np.random.default_rng(0)
    columns = {
        name: pa.array([options[pick] for pick in random.integers(len(options), size=count)], kind)
        for name, (kind, options) in values.items()
    }
    return pa.table({"id": range(count), **columns})


ROWS = drawn_rows(_VALUES, 1200)


def by_hand(card, row, top=4):
    """(points, prediction, each reason's words), in exact decimals."""
    points = {term.column: _points(term, row[term.column]) for term in card.terms}
    if None in points.values():
        return None, None, []
    total = Decimal(str(card.base_points)) + sum(points.values())
    if total >= Decimal(str(card.cutoff_points)):
        return float(total), card.favorable_label, []
    reasons = possible_reasons(card)
    lost = {
        reason.words: sum(baseline - 100 * points[term.column] for term, baseline in reason.baselines)
        for reason in reasons
    }
    largest = max(lost, key=lost.get)
    principal = [each.words for each in reasons if lost[each.words] >= max(each.least, lost[largest] / 10)]
    worst = sorted(principal, key=lambda words: -lost[words]) or [largest] * (lost[largest] > 0)
    return float(total), 1 - card.favorable_label, worst[:top]


def words_only(outcomes):
    return [(points, label, [text.split(": ")[0] for text in texts]) for points, label, texts in outcomes]


def _is_narrow(value):
    return isinstance(value, float) and float(np.float32(value)) == value


def _points(term, value):
    is_missing = value is None or value != value
    if isinstance(term, Champion):
        if is_missing or math.isinf(value) or (term.kind == "probability" and not 0 <= value <= 1):
            return None
        return Decimal(str(term.points(value)))
    binning = term.binning
    if is_missing or (isinstance(value, str) and value.strip(" ") in ("", "NaN")):
        index = -1
    elif isinstance(binning, Intervals):
        codes = [np.float32(code) for code in binning.specials]
        is_code = np.float32(value) in codes
        index = (
            binning.intervals + codes.index(np.float32(value))
            if is_code
            else bisect_right(
                binning.edges, float(str(np.float32(value))) if _is_narrow(value) else float(value)
            )
        )
    else:
        text = (
            value
            if isinstance(value, str)
            else f"{value:g}"
            if isinstance(value, float)
            else str(value).lower()
        )
        index = binning.levels.index(text) if text in binning.levels else -2
    return Decimal(str(term.points[index]))
