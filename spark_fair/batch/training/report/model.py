"""The model on the page: a scorecard's points, or a linear model's coefficients with and without the goal."""

from collections.abc import Iterator

import pandas as pd

from spark_fair.additive.definition import Card, Characteristic
from spark_fair.additive.table import points_table
from spark_fair.batch.training.report.figures import Manifest, has_probability
from spark_fair.core.binning.bins import Intervals, number_text
from spark_fair.report import formats
from spark_fair.report.charts import ChartRow, LineChart, RowChart, Series
from spark_fair.report.page import Part, ReportSection, paragraph, prose
from spark_fair.report.tables import Cells, TextTable

_LEGEND = ("with the goal", "without the goal")
_DIRECTIONS = {1: "up", -1: "down", 0: "free"}
_MOST_LEVELS_DRAWN = 12
_MOST_DRAWN = 15
_MOST_LISTED = 200


def points_text(points: float) -> str:
    """In full: a card holds whole hundredths."""
    return formats.decimal(points, 2)


def sections(manifest: Manifest) -> list[ReportSection]:
    card = Card.from_json(manifest["card"])
    return [_card_section(card), _points_section(card)]


def _card_section(card: Card) -> ReportSection:
    columns = pd.DataFrame(map(_column_figures, card.characteristics))
    heaviest = columns.sort_values("spread", ascending=False, kind="stable")
    ordered = [card.characteristics[place] for place in heaviest.index]
    drawn = [part for part in ordered if any(part.points) or any(part.unconstrained_points)]
    every = [points for part in drawn for points in (*part.points, *part.unconstrained_points)]
    limits = (min([0, *every]), max([0, *every]))
    cells: Cells = {
        "Column": lambda row: row.column,
        "Direction": lambda row: "–" if row.is_category else _DIRECTIONS[row.direction],
        "Bins": lambda row: formats.count(row.bins),
        "Fewest points": lambda row: _signed(row.lowest),
        "Most points": lambda row: _signed(row.highest),
        "Spread": lambda row: points_text(row.spread),
        "Spread without the goal": lambda row: points_text(row.unconstrained_spread),
    }
    if columns.reason.notna().any():
        cells = {**cells, "Reason given": lambda row: row.reason or row.column}
    parts: list[Part] = [
        TextTable.of(
            heaviest.itertuples(), cells, "Columns, the heaviest first", ["Direction", "Reason given"]
        ),
        paragraph("scorecard_key"),
        *(_steps_chart(part, limits) for part in drawn if len(part.ordered_points) > 1),
        *(_levels_chart(part, limits) for part in drawn if len(part.ordered_points) <= 1),
    ]
    summary, *notes = prose("scorecard", card, list(heaviest.column[heaviest.spread > 0][:3]))
    return ReportSection("The scorecard", notes, columns, parts, summary=summary)


def _column_figures(part: Characteristic) -> dict[str, object]:
    shares = pd.Series(part.counts) / max(sum(part.counts), 1)

    def spread(points: tuple[float, ...]) -> float:
        return float(shares @ (points - shares @ points) ** 2) ** 0.5

    return {
        "column": part.column,
        "is_category": not part.ordered_points,
        "direction": part.direction,
        "bins": len(part.points),
        "lowest": min(part.points),
        "highest": max(part.points),
        "spread": spread(part.points),
        "unconstrained_spread": spread(part.unconstrained_points),
        "reason": part.reason,
    }


def _signed(points: float) -> str:
    return formats.signed(points, 2)


def _bins(part: Characteristic) -> Iterator[tuple[str, int, float, float]]:
    return zip(part.binning.labels, part.counts, part.points, part.unconstrained_points, strict=True)


def _steps_chart(part: Characteristic, limits: tuple[float, float]) -> LineChart:
    assert isinstance(part.binning, Intervals)
    edges, count = ["", *map(number_text, part.binning.edges)], part.binning.intervals
    others = [
        f"{label}: {_signed(points)} ({_signed(free)} without the goal)"
        for label, rows, points, free in list(_bins(part))[count:]
        if rows
    ]
    return LineChart(
        part.column,
        [
            Series(_LEGEND[0], edges, part.points[:count]),
            Series(_LEGEND[1], edges, part.unconstrained_points[:count], is_muted=True),
        ],
        y_title=f"Points (direction: {_DIRECTIONS[part.direction]})",
        x_labels=edges,
        y_limits=limits,
        steps=True,
        note="; ".join(others),
    )


def _levels_chart(part: Characteristic, limits: tuple[float, float]) -> RowChart:
    seen = sorted((entry for entry in _bins(part) if entry[1]), key=lambda entry: -entry[1])
    drawn = sorted(seen[:_MOST_LEVELS_DRAWN], key=lambda entry: -entry[2])
    rows = [
        ChartRow(label, points, f"{_signed(points)} ({_signed(free)})", other=free)
        for label, _, points, free in drawn
    ]
    note = f"The {len(drawn)} commonest of {len(seen)} levels." if len(drawn) < len(seen) else ""
    return RowChart(
        part.column,
        rows,
        bars=True,
        limits=limits,
        legend=("points with the goal", "(without the goal)"),
        note=note,
    )


def _points_section(card: Card) -> ReportSection:
    table = points_table(card)
    cells: Cells = {
        "Bin": lambda row: row.bin,
        "Rows": lambda row: formats.count(row.count),
        "Favorable": lambda row: formats.percent(row.favorable_rate),
        "Points": lambda row: _signed(row.points),
        "No goal": lambda row: _signed(row.unconstrained_points),
    }
    tables = [
        TextTable.of(bins.itertuples(), cells, name) for name, bins in table.groupby("column", sort=False)
    ]
    return ReportSection("Points table", prose("points_table", card), table, tables, in_columns=True)


def section(manifest: Manifest) -> ReportSection:
    record = manifest["training"]["coefficientTable"]
    table = pd.DataFrame(record["rows"], columns=record["columns"])
    effects = table.assign(
        effect=table.coefficient * table.deviation, free_effect=table.unconstrained * table.deviation
    )
    ranked = effects.loc[
        effects[["effect", "free_effect"]].abs().max(axis=1).sort_values(ascending=False, kind="stable").index
    ]
    turned = list(ranked.feature[ranked.reversed])
    summary, *notes = prose("coefficients", len(table), turned, has_probability(manifest))
    rows = [
        ChartRow(
            row.feature,
            row.effect,
            f"{formats.signed(row.effect)}{' reversed' * row.reversed}",
            other=row.free_effect,
            tone="adverse" if row.reversed else "none",
        )
        for row in ranked.head(_MOST_DRAWN).itertuples()
    ]
    cells: Cells = {
        "Feature": lambda row: row.feature,
        "Coefficient": lambda row: formats.significant(row.coefficient),
        "Without the goal": lambda row: formats.significant(row.unconstrained),
        "Effect": lambda row: formats.signed(row.effect),
        "Effect without the goal": lambda row: formats.signed(row.free_effect),
        "Sign": lambda row: "reversed" * row.reversed,
    }
    listed = ranked.sort_values("reversed", ascending=False, kind="stable").head(_MOST_LISTED)
    parts: list[Part] = [
        RowChart("The largest effects", rows, bars=True, legend=("with the goal", "without the goal")),
        TextTable.of(
            listed.itertuples(), cells, "Coefficients: reversed ones first, then by effect", ["Sign"]
        ),
    ]
    if len(listed) < len(table):
        parts.append(f"report.json has the other {formats.count(len(table) - len(listed))}.")
    return ReportSection(
        "Coefficients", notes, table, parts, summary=summary, tone="adverse" if turned else "none"
    )
