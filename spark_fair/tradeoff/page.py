"""The page that records a search: the verdict, what was tried, what each gave, and how to train it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from spark_fair.core.decisions import AUC_BINS
from spark_fair.report import formats
from spark_fair.report.page import PageTop, ReportSection, paragraph, prose, render_page
from spark_fair.report.tables import TextTable
from spark_fair.tradeoff.candidates import CHAMPION
from spark_fair.tradeoff.measures import METRIC_COLUMNS, METRIC_TITLES, ROWS_TITLES, Measures, place_name
from spark_fair.tradeoff.panels import difference_charts
from spark_fair.tradeoff.record import SearchRecord
from spark_fair.tradeoff.search import POSSIBLE, Search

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


def render(record: SearchRecord) -> str:
    search = record.search
    top = _champion_top(record) if search.champion else _choice_top(record)
    facts = {"Period": record.provenance.get("dates", formats.period(None, None)), **top.facts}
    return render_page(
        "tradeoff.html.j2",
        title="Search for a less discriminatory model",
        provenance=record.provenance,
        record=record,
        rows={measured.name: measured.rows for measured in search.measures},
        top=replace(top, facts=facts, parts=[*top.parts, record.panels[0]]),
        sections=list(_sections(record)),
        auc_bins=AUC_BINS,
    )


def _metric_name(record: SearchRecord) -> str:
    title = METRIC_TITLES[record.metric]
    return title if title.isupper() else title.lower()


def _figures(record: SearchRecord, row: pd.Series) -> str:
    quality = quality_text(record.metric, row[METRIC_COLUMNS[record.metric]])
    ratio = formats.ratio(row.impact_ratio, record.required or 0)
    return f"an impact ratio of {ratio}, and its {_metric_name(record)} is {quality}"


def _cut_off(record: SearchRecord, position: int) -> str:
    model = record.search.models[position]
    if hasattr(model, "cutoffPoints"):
        return f"{formats.decimal(model.cutoffPoints, 2)} points"
    kind = "probability" if model.hasParam("probabilityCol") else "margin"
    return f"{kind} {formats.significant(model.getThreshold(), 3)}"


def _choice(record: SearchRecord) -> str:
    return paragraph(
        "search_choice", record, _metric_name(record), ROWS_TITLES[record.search.measures[-1].name]
    )


def _choice_top(record: SearchRecord) -> PageTop:
    rows = record.rows
    free = f"The unconstrained model has {_figures(record, rows.iloc[0])}."
    if record.chosen is None:
        return PageTop(_choice(record), "adverse", parts=[free])
    row = rows.loc[record.chosen]
    facts = {
        "Cut-off": _cut_off(record, record.chosen),
        "Impact ratio": formats.ratio(row.impact_ratio, record.required or 0),
        METRIC_TITLES[record.metric]: quality_text(record.metric, row[METRIC_COLUMNS[record.metric]]),
        "Favored": formats.percent(row.selection_rate),
    }
    return PageTop(_choice(record), "none", facts, [free])


def _verdict(record: SearchRecord) -> tuple[str, str]:
    """A sentence, and its tone."""
    possible = (record.rows.result == POSSIBLE).sum()
    tone = "none" if len(record.alternatives) else "inconclusive" if possible else ""
    return paragraph("search_verdict", record, _metric_name(record), possible), tone


def _champion_top(record: SearchRecord) -> PageTop:
    champion = record.rows.iloc[0]
    facts = {
        "Favored by the champion": formats.percent(champion.selection_rate),
        "Champion's cut-off": formats.significant(champion.threshold),
    }
    sentences = [f"The champion has {_figures(record, champion)}."]
    for position, fairest in record.alternatives.head(1).iterrows():
        sentences += [f"The fairest alternative, {fairest.candidate}, has {_figures(record, fairest)}."]
        facts["Alternative's cut-off"] = _cut_off(record, position)
    return PageTop(*_verdict(record), facts, [" ".join(sentences), _choice(record)])


def _sections(record: SearchRecord) -> Iterator[ReportSection]:
    search, rows = record.search, record.rows
    judged = search.measures[-1].name
    warnings = list(search.warnings())
    if judged == "train":
        warnings += ["No rows were held out. Figures on training rows can look better than on new rows."]
    if warnings:
        yield ReportSection("Before you choose", warnings, as_list=True)
    if search.differences is not None:
        yield _comparison(record)
    tables = [
        overview(search, measured, record.required, record.chosen) for measured in reversed(search.measures)
    ]
    yield ReportSection("Every model tried", parts=tables)
    note = f"The share of each group favored on the {ROWS_TITLES[judged]}, and its impact ratio in brackets."
    rate_panels = record.panels[1:] if (rows.kind == "goal").sum() > 1 else []
    yield ReportSection(
        "Every group", [note], parts=[*rate_panels, *group_tables(rows, search.groups, record.required)]
    )
    if warned := record.fit_warnings:
        notes = [f"Of {formats.listed(names)}: {warning}" for warning, names in warned.items()]
        yield ReportSection("Warnings of the fits, on the training rows", notes, as_list=True)


def _comparison(record: SearchRecord) -> ReportSection:
    search = record.search
    others = record.rows[record.rows.kind != search.baseline]
    notes = prose("search_differences", record, POSSIBLE)
    return ReportSection(
        "Beside the champion" if search.baseline == CHAMPION else "Beside the unconstrained model",
        notes if search.champion else [_verdict(record)[0], *notes],
        parts=[
            *difference_charts(others, record.metric, record.tolerance),
            differences_table(others, record.metric),
        ],
    )
