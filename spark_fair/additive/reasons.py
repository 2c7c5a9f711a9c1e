"""The reasons for an additive model's denials, as Spark expressions. `shortfalls` has the rule."""

import json
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.additive import shortfalls
from spark_fair.additive.definition import (
    MAX_POINTS,
    TICKS_PER_POINT,
    Champion,
    Characteristic,
    Deciding,
    Term,
)
from spark_fair.additive.scoring import bin_sql, level_sql, number_sql, term_ticks
from spark_fair.additive.shortfalls import PRINCIPAL_WITHIN, PRIORITY, Reason, possible_reasons
from spark_fair.core.binning.bins import Levels
from spark_fair.engine import sql
from spark_fair.engine.columns import column_type

_LOST, _WORST, _NUMBERS, _TEXTS = (f"_spark_fair_{name}" for name in ("lost", "worst", "numbers", "texts"))
_DENIED = "_spark_fair_denied"
_REASONS = "array<struct<words:string,terms:array<struct<place:int,label:string>>>>"


def with_reasons(card: Deciding, df: DataFrame, is_denied: Column, *, top: int, output: str) -> DataFrame:
    """Add an array of up to `top` reasons, worst first, for denied rows. The others have null.

    The working columns are arrays with an entry for each term. The code that writes a reason can then be
    there once, however wide the card, and stay short enough for the JVM to optimise.
    """
    reasons = possible_reasons(card)
    count = len(reasons)
    baselines = {term.column: baseline for reason in reasons for term, baseline in reason.baselines}
    places = {term.column: place for place, term in enumerate(card.terms)}
    lost = [_shortfall(df, term, baselines[term.column]) for term in card.terms]
    numbers, texts = zip(*(_value(df, term) for term in card.terms), strict=True)
    sums = [sql.total([f"{_LOST}[{places[term.column]}]" for term, _ in each.baselines]) for each in reasons]
    ranks = [rank_sql(sums[n], str(reason.least), str(n), count) for n, reason in enumerate(reasons)]
    worst = worst_sql(f"array({', '.join(ranks)})", min(top, count))
    described = F.from_json(F.lit(json.dumps([_described(reason, places) for reason in reasons])), _REASONS)
    listed = F.transform(F.expr(cited_sql(_WORST, count)), lambda place: _text(described[place]))
    arrays = {_WORST: worst, _NUMBERS: f"array({', '.join(numbers)})", _TEXTS: f"array({', '.join(texts)})"}
    working = {name: F.expr(f"if({_DENIED}, {value}, NULL)") for name, value in arrays.items()}
    if_denied = ", ".join(sql.apart(f"if({_DENIED}, {each}, NULL)") for each in lost)
    # Each is written twice, for the reason that `sql.apart` gives.
    return (
        df.withColumn(_DENIED, is_denied)
        .withColumn(_LOST, F.expr(sql.apart(f"array({if_denied})")))
        .withColumns({name: F.greatest(value, value) for name, value in working.items()})
        .withColumn(output, F.greatest(listed, listed))
        .drop(_DENIED, _LOST, *working)
    )


def _shortfall(df: DataFrame, term: Term, baseline: int) -> str:
    if isinstance(term, Characteristic):  # a table, which compiles to far less than arithmetic does
        lost = ", ".join(f"{baseline - int(each)}L" for each in term.ticks)
        return f"array({lost})[{bin_sql(df, term.binning)}]"
    return shortfall_sql(str(baseline), term_ticks(df, term))


def shortfall_sql(baseline: str, ticks: str) -> str:
    most = MAX_POINTS * TICKS_PER_POINT
    return f"({baseline} - floor({sql.held_between(ticks, -most, most)}))"


def rank_sql(shortfall: str, least: str, place: str, count: int) -> str:
    """One integer that orders `count` reasons, and still tells which this is. It is 0 for no reason."""
    return f"greatest(({shortfall} + if({shortfall} >= {least}, {PRIORITY}, 0)) * {count} - {place}, 0)"


def worst_sql(ranks: str, top: int) -> str:
    return f"slice(sort_array(array_remove({ranks}, 0), false), 1, {top})"


def cited_sql(worst: str, count: int) -> str:
    """The places of the reasons to list, from the array that `worst_sql` gives."""
    own, first = (f"(({rank} + {count - 1}) div {count} - {PRIORITY})" for rank in ("r", f"{worst}[0]"))
    cited = f"filter({worst}, (r, i) -> i = 0 OR {own} * {PRINCIPAL_WITHIN} >= greatest({first}, 1))"
    return f"transform({cited}, r -> int(pmod(-r, {count})))"


def _described(reason: Reason, places: dict[str, int]) -> dict[str, Any]:
    is_shared = len(reason.baselines) > 1
    terms = [
        {"place": places[term.column], "label": f"{term.column} " if is_shared else ""}
        for term, _ in reason.baselines
    ]
    return {"words": reason.words, "terms": terms}


def _text(reason: Column) -> Column:
    def value_if_short(term: Column) -> Column:
        place = term["place"]
        shown = F.coalesce(
            F.col(_TEXTS)[place], _number_text(F.col(_NUMBERS)[place]), F.lit(shortfalls.NO_VALUE)
        )
        return F.when(F.col(_LOST)[place] > 0, F.concat(term["label"], shown))

    return F.concat(
        reason["words"], F.lit(": "), F.array_join(F.transform(reason["terms"], value_if_short), ", ")
    )


def _value(df: DataFrame, term: Term) -> tuple[str, str]:
    """SQL for the applicant's value as a number and as text, one of which is null."""
    is_category = not isinstance(term, Champion) and isinstance(term.binning, Levels)
    if is_category and not isinstance(column_type(df, term.column, "The scorecard"), T.NumericType):
        return "double(NULL)", f"trim({level_sql(df, term.column)})"
    return number_sql(df, term.column), "string(NULL)"


def _number_text(x: Column) -> Column:
    unit = 10**shortfalls.SHOWN_DECIMALS
    whole = F.floor(x + 0.5)
    decimals = (F.floor(x * unit + 0.5) / unit).cast(T.DecimalType(20, shortfalls.SHOWN_DECIMALS))
    return (
        F.when(F.abs(x) >= shortfalls.LARGEST_SHOWN, shortfalls.TOO_LARGE)
        .when((F.abs(x) >= shortfalls.WHOLE_FROM) | (F.abs(x - whole) < 1 / unit), whole.cast("string"))
        .when(x.isNotNull(), F.regexp_replace(decimals.cast("string"), "0+$", ""))
    )
