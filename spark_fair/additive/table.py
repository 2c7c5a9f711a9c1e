"""The points table, for pandas and for a spreadsheet."""

from typing import Any

import pandas as pd

from spark_fair.additive.definition import TICKS_PER_POINT, Additive, Card, Deciding, LinearCard, Tariff
from spark_fair.additive.shortfalls import possible_reasons
from spark_fair.core.binning.bins import number_text
from spark_fair.report.formats import spreadsheet_csv

_COLUMNS = ["column", "bin", "count", "favorable_rate", "points", "unconstrained_points"]


def points_table(card: Card) -> pd.DataFrame:
    """A row for each bin. The base points and the champion, which have no bins, are not in it."""
    rows = [
        (part.column, *figures)
        for part in card.characteristics
        for figures in zip(
            part.binning.labels,
            part.counts,
            part.favorable_rates,
            part.points,
            part.unconstrained_points,
            strict=True,
        )
    ]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"favorable_rate": float})


def to_csv(card: Additive, derivations: dict[str, str] | None = None) -> str:
    rows = tariff_table(card) if isinstance(card, Tariff) else _points_and_reasons(card)
    derived = [{"column": "(derived)", "bin": f"{name} = {sql}"} for name, sql in (derivations or {}).items()]
    table = pd.DataFrame([*rows.to_dict("records"), *derived], columns=rows.columns)
    return spreadsheet_csv(table.astype(dict.fromkeys({"count"} & {*table}, "Int64")))


def tariff_table(tariff: Tariff) -> pd.DataFrame:
    rows = [(column, rule, float(tariff.shown(ticks))) for column, rule, ticks in _rules(tariff)]
    return pd.DataFrame(rows, columns=["column", "bin", "relativity" if tariff.link == "log" else "addition"])


def _points_and_reasons(card: Deciding) -> pd.DataFrame:
    """With baselines, and rows for the base, the champion and the cut-off."""
    terms = {
        term.column: {"reason": reason.words, "baseline_points": baseline / TICKS_PER_POINT}
        for reason in possible_reasons(card)
        for term, baseline in reason.baselines
    }
    rows = (
        _card_rows(card)
        if isinstance(card, Card)
        else [_row(name, rule, ticks / TICKS_PER_POINT) for name, rule, ticks in _rules(card)]
    )
    rows.append(_row("(cut-off)", "favorable at this total or more", card.cutoff_ticks / TICKS_PER_POINT))
    named = [row | terms.get(row["column"], {}) for row in rows]
    return pd.DataFrame(named, columns=[*_COLUMNS, "reason", "baseline_points"])


def _card_rows(card: Card) -> list[dict[Any, Any]]:
    rows = [
        _row("(base)", "every applicant", card.base_points, card.unconstrained_base_points),
        *points_table(card).to_dict("records"),
    ]
    if champion := card.champion:
        x = "log-odds" if champion.kind == "probability" else "score"
        rule = f"for each 1 of {x} above {number_text(champion.center)}"
        rows.append(_row(champion.column, rule, champion.slope, champion.unconstrained_slope))
    return rows


def _rules(card: LinearCard | Tariff) -> list[tuple[str, str, float]]:
    rules = [("(base)", "every applicant", card.base_ticks)]
    for term in card.terms:
        rules += [(term.column, *each) for each in zip(term.binning.labels, term.ticks, strict=True)]
        rules += [(term.column, f"for each 1 above {number_text(term.center)}", term.slope)] * bool(
            term.slope
        )
    return rules


def _row(column: str, rule: str, points: float, unconstrained: float | None = None) -> dict[str, Any]:
    return {"column": column, "bin": rule, "points": points, "unconstrained_points": unconstrained}
