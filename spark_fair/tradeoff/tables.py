"""A search's tables as text, for the page and the terminal."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from spark_fair.report import formats
from spark_fair.report.tables import TextTable
from spark_fair.tradeoff.candidates import CHAMPION
from spark_fair.tradeoff.measures import METRIC_COLUMNS, METRIC_TITLES, ROWS_TITLES, Measures, place_name
from spark_fair.tradeoff.search import Search

_SHARES = ("accuracy", "precision")


def quality_text(metric: str, value: Any) -> str:
    return formats.percent(value) if metric in _SHARES else formats.decimal(value)


def overview(
    search: Search, measured: Measures, required: float | None = None, chosen: int | None = None
) -> TextTable:
    """A line for each model, with its figures on one set of rows."""
    rows = search.rows
    if measured is not search.measures[-1]:
        rows = rows[rows.kind != CHAMPION].assign(**measured.overall)
    expected = {}
    if measured is search.measures[0]:
        expected["Expected on new people"] = lambda row: formats.ratio(
            row.expected_impact_ratio, required or 0
        )
    cells = {
        "Model": lambda row: row.candidate,
        "Impact ratio": lambda row: formats.ratio(row.impact_ratio, required or 0),
        **expected,
        "Favored": lambda row: formats.percent(row.selection_rate),
        **{
            METRIC_TITLES[metric]: lambda row, metric=metric, name=name: quality_text(
                metric, getattr(row, name)
            )
            for metric, name in METRIC_COLUMNS.items()
            if rows[name].notna().any()
        },
        "Note": lambda row: _note(row, row.Index == chosen),
    }
    return TextTable.of(rows.itertuples(), cells, f"On the {ROWS_TITLES[measured.name]}", words=["Note"])


def _note(row: Any, is_chosen: bool) -> str:
    notes = {
        "chosen": is_chosen,
        "degenerate": row.degenerate,
        "goal not met": not row.goal_met and not row.degenerate,
        "not converged": not row.converged,
    }
    return ", ".join(note for note, applies in notes.items() if applies)


def differences_table(rows: pd.DataFrame, metric: str) -> TextTable:
    def with_interval(row: Any, name: str) -> str:
        written = formats.percent_points if name in _SHARES else formats.signed
        value, low, high = (written(row[f"{name}_{part}"]) for part in ("difference", "low", "high"))
        return value if value == formats.UNDEFINED else f"{value} ({low} to {high})"

    cells = {
        "Candidate": lambda row: row["candidate"],
        "Result": lambda row: row["result"],
        "Favored": lambda row: formats.percent(row["selection_rate"]),
        "Impact ratio": lambda row: with_interval(row, "impact_ratio"),
        METRIC_TITLES[metric]: lambda row: with_interval(row, METRIC_COLUMNS[metric]),
    }
    return TextTable.of(rows.to_dict("records"), cells, "Differences, with 95% intervals", words=["Result"])


def group_tables(rows: pd.DataFrame, groups: pd.DataFrame, required: float | None) -> Iterator[TextTable]:
    """For each attribute, a line for each model and a column for each group."""

    def cell(group: Any) -> str:
        if pd.isna(group.group):
            return formats.significant(group.covariance)
        return f"{formats.percent(group.rate)} ({formats.ratio(group.impact_ratio, required or 0)})"

    for (attribute, label), places in groups.groupby(["attribute", "label"], dropna=False, sort=False):
        headings = [
            "Covariance with the score"
            if pd.isna(row.group)
            else f"{row.group} ({formats.count(row.count)} rows)"
            for row in places[places.point == 0].itertuples()
        ]
        lines = [
            [name, *map(cell, places[places.point == point].itertuples())]
            for point, name in rows.candidate.items()
        ]
        title = f"By {place_name(attribute, None, label)}"
        yield TextTable(["Model", *headings], lines, [False, *[True] * len(headings)], title)
