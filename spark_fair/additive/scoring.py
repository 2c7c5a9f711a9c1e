"""An additive model's outputs, as plain Spark expressions: they need no Python worker, and run on Connect."""

from dataclasses import astuple, dataclass

from pyspark.ml.functions import array_to_vector
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.additive.definition import (
    MAX_POINTS,
    TICKS_PER_POINT,
    Additive,
    Card,
    Champion,
    Deciding,
    Effect,
    Term,
)
from spark_fair.additive.lookup import bin_sql, champion_sql, number_sql
from spark_fair.engine import sql
from spark_fair.engine.columns import check_outputs_are_new
from spark_fair.engine.scoring import with_outputs

_TOTAL = "_spark_fair_ticks"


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
    return F.expr(sql.total([sql.double(card.base_ticks), *(term_ticks(df, term) for term in card.terms)]))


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
    return sql.apart(f"if({index} = 0, {sql.double(term.ticks[0])} + {rise}, {by_bin})")


def _unusable(champion: Champion) -> Column:
    wanted = "probability from 0 to 1" if champion.kind == "probability" else "finite number"
    return F.raise_error(
        f"spark_fair cannot score column '{champion.column}': a row has no {wanted} as the champion's score. "
        "Mend the row, or set handleInvalid='skip' for null outputs."
    )
