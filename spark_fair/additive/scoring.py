"""An additive model's outputs, as plain Spark expressions: they need no Python worker, and run on Connect.

Fitting and scoring share the expression for a row's bin, so they cannot disagree.
"""

import re
from dataclasses import astuple, dataclass
from typing import Literal

from pyspark.ml.functions import array_to_vector
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.additive.definition import (
    MAX_POINTS,
    SUREST_PROBABILITY,
    TICKS_PER_POINT,
    Additive,
    Card,
    Champion,
    Deciding,
    Effect,
    Term,
)
from spark_fair.core.binning.bins import (
    IDLE_ENDING,
    SIGMAS,
    Binning,
    Intervals,
    Levels,
    folded_text,
    stored_forms,
)
from spark_fair.engine import sql
from spark_fair.engine.columns import check_outputs_are_new, column_type, group_sql, number_column, quoted
from spark_fair.engine.scoring import with_outputs
from spark_fair.errors import InvalidInputError

_TOTAL = "_spark_fair_ticks"
_SETTING = "The scorecard"
_PADDING = r"([.][0-9]*[1-9])0+$"


def bin_sql(df: DataFrame, binning: Binning) -> str:
    """The position of each row's bin in `binning.labels`. Never null."""
    if isinstance(binning, Intervals):
        number_sql(df, binning.column)  # refuses text
        return _interval_index(binning)
    _check_stored_alike(df, binning)
    return level_code(df, binning, str(binning.missing), str(binning.other))


def number_value(df: DataFrame, name: str) -> Column:
    """Doubles, and null where missing."""
    return F.expr(number_sql(df, name))


def number_sql(df: DataFrame, name: str) -> str:
    if not isinstance(column_type(df, name, _SETTING), T.NumericType | T.NullType):
        number_column(df, name, _SETTING)  # refuses all but booleans
    return f"nanvl(double({quoted(name)}), NULL)"


def level_value(df: DataFrame, name: str) -> Column:
    """Text, and null where missing."""
    return F.expr(level_sql(df, name))


def level_sql(df: DataFrame, name: str) -> str:
    kind = column_type(df, name, _SETTING)
    return "string(NULL)" if isinstance(kind, T.NullType) else group_sql(name, kind, _SETTING)


def stored_as(df: DataFrame, name: str) -> Literal["text", "number", "boolean"]:
    kind = column_type(df, name, "inputCols")
    if isinstance(kind, T.NumericType | T.NullType):
        return "number"
    if isinstance(kind, T.StringType | T.VarcharType | T.CharType | T.BooleanType):
        return "boolean" if isinstance(kind, T.BooleanType) else "text"
    raise InvalidInputError(
        f"inputCols needs numbers, text or booleans, but '{name}' is {kind.simpleString()}. Derive a number "
        "or a category from it."
    )


def folded_sql(text: str, is_exact: bool) -> str:
    """As `folded_text`."""
    lower = f"replace({sql.lowered(f'trim({text})')}, {sql.texts(SIGMAS)})"
    return f"trim({text})" if is_exact else f"regexp_replace({lower}, '{IDLE_ENDING}', '$1$2')"


def champion_sql(df: DataFrame, name: str, kind: str) -> str:
    """The x of `Champion`, and null where the score cannot be used."""
    score = number_sql(df, name)
    if kind != "probability":
        return f"if(abs({score}) < double('inf'), {score}, NULL)"
    held = sql.held_between(score, SUREST_PROBABILITY, 1 - SUREST_PROBABILITY)
    return f"if({score} BETWEEN 0 AND 1, ln({held} / (1 - {held})), NULL)"


def _interval_index(binning: Intervals) -> str:
    x = f"double({quoted(binning.column)})"
    specials = (
        f"WHEN {x} IN ({sql.doubles(stored_forms(code))}) THEN {position}"
        for position, code in enumerate(binning.specials, binning.intervals)
    )
    return (
        f"CASE WHEN {x} IS NULL OR isnan({x}) THEN {binning.missing} {' '.join(specials)} "
        f"ELSE {sql.rank(x, binning.edges, binning.narrow_edges)} END"
    )


def _check_stored_alike(df: DataFrame, binning: Levels) -> None:
    """Or true given as 1, and "007" as 7, would pass for unseen levels."""
    name = binning.column
    kind = column_type(df, name, _SETTING)
    is_literal = binning.levels and not binning.spellings
    if is_literal and not isinstance(kind, T.NullType) and stored_as(df, name) != binning.stored_as:
        raise InvalidInputError(
            f"The scorecard was fitted on '{name}' as a {binning.stored_as} column, but here it is "
            f"{kind.simpleString()}, so its levels may not match. Cast it to the type that it had."
        )


def level_code(df: DataFrame, binning: Levels, missing: str, otherwise: str) -> str:
    """The position of each row's level, or else one of these two."""
    name, bin_of_text = binning.column, binning.bin_of_text
    text = level_sql(df, name)
    if binning.stored_as == "number":
        # A decimal's 1.50 is a double's 1.5.
        bin_of_text = {re.sub(_PADDING, r"\1", level): index for level, index in bin_of_text.items()}
        text = f"regexp_replace({text}, '{_PADDING}', '$1')"
    as_it_is = quoted(name) if isinstance(column_type(df, name, _SETTING), T.StringType) else text
    key = folded_sql(as_it_is, binning.is_exact) if binning.spellings else text
    code = f"if({text} IS NULL, {missing}, coalesce({sql.lookup(bin_of_text, key)}, {otherwise}))"
    if binning.spellings:
        # Nearly every row spells its level as most did in training, and needs no regular expression.
        level_of = {folded_text(level, binning.is_exact): level for level in binning.levels}
        usual = {level_of[own]: index for own, index in bin_of_text.items() if own in level_of}
        code = f"coalesce({sql.lookup(usual, as_it_is)}, {code})"
    return code


@dataclass(frozen=True)
class OutputNames:
    """An output is left out if its name is empty."""

    points: str = "points"
    raw_prediction: str = "rawPrediction"
    probability: str = "probability"
    prediction: str = "prediction"


def score(card: Card, df: DataFrame, names: OutputNames, *, skip_invalid: bool = False) -> DataFrame:
    """Add the outputs. As in MLlib, the two vectors are in the order of the labels, 0 then 1.

    Only a champion's score can be invalid. Its row fails the job, or with `skip_invalid` has null outputs.
    """
    check_outputs_are_new(df, astuple(names))
    total = total_ticks(card, df)
    if card.champion and not skip_invalid:
        total = F.coalesce(total, _unusable(card.champion))
    points, log_odds, is_favorable = outcome(card, F.col(_TOTAL))
    margin = log_odds if card.favorable_label else -log_odds

    def vector(*values: Column) -> Column:
        return F.when(points.isNotNull(), array_to_vector(F.array(*values)))

    outputs = {
        names.points: points,
        names.raw_prediction: vector(-margin, margin),
        names.probability: vector(1 / (1 + F.exp(margin)), 1 / (1 + F.exp(-margin))),
        names.prediction: (is_favorable if card.favorable_label else ~is_favorable).cast("double"),
    }
    outputs.pop("", None)
    vectors = names.raw_prediction, names.probability
    return with_outputs(df.withColumn(_TOTAL, total), outputs, vectors, names.prediction).drop(_TOTAL)


def total_ticks(card: Additive, df: DataFrame) -> Column:
    """Null without a champion's score. A linear model's is not finite if its numbers are too large."""
    terms = (sql.apart(term_ticks(df, term)) for term in card.terms)
    return F.expr(sql.total([sql.double(card.base_ticks), *terms]))


def price(link: str, margin: Column) -> Column:
    return F.exp(margin) if link == "log" else margin


def outcome(card: Deciding, total: Column) -> tuple[Column, Column, Column]:
    """The points, the log-odds of the favorable label, and whether the decision is favorable."""
    points = total / TICKS_PER_POINT
    log_odds = (points - card.scale.even_odds_points) / card.scale.points_per_log_odds
    return points, log_odds, total >= card.cutoff_ticks


def term_ticks(df: DataFrame, term: Term) -> str:
    """SQL for the hundredths of a point that one term gives each row."""
    if isinstance(term, Champion):
        x = champion_sql(df, term.column, term.kind)
        points = f"({x} - {sql.double(term.center)}) * {sql.double(term.slope)}"
        held = sql.held_between(points, -MAX_POINTS, MAX_POINTS)
        return f"if({x} IS NULL, NULL, double(floor({held} * {TICKS_PER_POINT} + 0.5D)))"
    index = bin_sql(df, term.binning)
    by_bin = f"array({sql.doubles(term.ticks)})[{index}]"
    if not (isinstance(term, Effect) and term.slope):
        return by_bin
    rise = f"({number_sql(df, term.column)} - {sql.double(term.center)}) * {sql.double(term.slope)}"
    return f"if({index} = 0, {sql.double(term.ticks[0])} + {rise}, {by_bin})"


def _unusable(champion: Champion) -> Column:
    wanted = "probability from 0 to 1" if champion.kind == "probability" else "finite number"
    return F.raise_error(
        f"spark_fair cannot score column '{champion.column}': a row has no {wanted} as the champion's score. "
        "Mend the row, or set handleInvalid='skip' for null outputs."
    )
