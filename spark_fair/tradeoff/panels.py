"""What the charts show, whether matplotlib or the page draws them."""

import math
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from spark_fair.errors import SparkFairError
from spark_fair.evaluation import is_larger_better
from spark_fair.report import formats
from spark_fair.report.charts import COLORS, ChartRow, LineChart, RowChart, Series
from spark_fair.report.tables import printable
from spark_fair.tradeoff.candidates import CHAMPION, SETTING_TITLES, UNCONSTRAINED
from spark_fair.tradeoff.measures import METRIC_COLUMNS, METRIC_TITLES, ROWS_TITLES
from spark_fair.tradeoff.search import ALTERNATIVE, POSSIBLE

_OFF_THE_PATH = {CHAMPION: CHAMPION, UNCONSTRAINED: UNCONSTRAINED, "without_column": "without one column"}


if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MARKERS = "os^vD<>P"


def panels_of(
    table: pd.DataFrame,
    groups: pd.DataFrame,
    candidates: pd.DataFrame,
    required: float | None,
    metric: str,
    chosen: int | None,
) -> list[LineChart]:
    """Quality first, then the rates of each attribute. Points are joined in the order of their setting."""
    setting, sets = table.columns[0], list(dict.fromkeys(groups.rows))
    path = table.sort_values(setting, kind="stable")
    judged = groups[(groups.rows == sets[-1]) & groups.group.notna()]
    return [
        _quality_panel(path, sets, candidates, required, metric, chosen),
        *(
            _rate_panel(path, rows, attribute, label)
            for (attribute, label), rows in judged.groupby(["attribute", "label"], dropna=False, sort=False)
        ),
    ]


def _quality_panel(
    path: pd.DataFrame,
    sets: list[str],
    candidates: pd.DataFrame,
    required: float | None,
    metric: str,
    chosen: int | None,
) -> LineChart:
    setting, title = path.columns[0], METRIC_TITLES[metric]
    has_ratios = path[f"{sets[-1]}_impact_ratio"].notna().any()
    columns = {
        rows: [f"{rows}_impact_ratio" if has_ratios else setting, f"{rows}_{METRIC_COLUMNS[metric]}"]
        for rows in reversed(sets)
    }
    # A degenerate model can show any ratio, and would pass for the fair end of the curve.
    shown = path[~path.degenerate]
    series = [
        Series(f"goals, on {ROWS_TITLES[rows]}", *shown[names].to_numpy(float).T)
        for rows, names in columns.items()
    ]
    return LineChart(
        f"{title} against fairness" + ("" if len(shown) == len(path) else " (degenerate models left out)"),
        [*series, *_off_the_path(candidates, metric)] if has_ratios else series,
        x_title="Lowest impact ratio" if has_ratios else SETTING_TITLES[setting],
        y_title=title,
        x_descends=not has_ratios and setting == "covariance_factor",
        x_threshold=(required, f"required: {required:g}") if has_ratios and required is not None else None,
        marked=[] if chosen is None else [tuple(path.loc[chosen, columns[sets[-1]]])],
        marked_name="chosen model",
    )


def _off_the_path(candidates: pd.DataFrame, metric: str) -> Iterator[Series]:
    for kind, name in _OFF_THE_PATH.items():
        rows = candidates[(candidates.kind == kind) & ~candidates.degenerate]
        points = rows[["impact_ratio", METRIC_COLUMNS[metric]]].to_numpy(float)
        if len(points):
            # An undefined point between each two, so that no line joins them.
            yield Series(name, *np.insert(points, range(1, len(points)), np.nan, axis=0).T)


def difference_charts(rows: pd.DataFrame, metric: str, tolerance: float) -> list[RowChart]:
    """Of candidates that have been judged. Degenerate ones would only stretch the axes."""
    tones = {ALTERNATIVE: "none", POSSIBLE: "inconclusive"}

    def chart(title: str, name: str, sign: int, places: int, threshold: float) -> RowChart:
        marks = []
        for row in rows[~rows.degenerate].to_dict("records"):
            value = sign * row[f"{name}_difference"]
            (low, high) = sorted(sign * row[f"{name}_{end}"] for end in ("low", "high"))
            text, tone = formats.signed(value, places), tones.get(row["result"], "")
            marks.append(ChartRow(row["candidate"], value, text, low, high, tone=tone))
        return RowChart(title, marks, threshold=threshold)

    sign, change = (1, "gained") if is_larger_better(metric) else (-1, "saved")
    return [
        chart("Impact ratio gained", "impact_ratio", 1, 3, 0.0),
        chart(f"{METRIC_TITLES[metric]} {change}", METRIC_COLUMNS[metric], sign, 4, -tolerance),
    ]


def _rate_panel(path: pd.DataFrame, groups: pd.DataFrame, attribute: str, label: float | None) -> LineChart:
    setting = path.columns[0]
    rates = groups.pivot(index="point", columns="group", values="rate").loc[path.index]
    rates = rates.dropna(axis=1, how="all")
    title = f"By {printable(attribute)}" + ("" if pd.isna(label) else f", label {label:.0f}")
    title += f", on {ROWS_TITLES[groups.rows.iloc[0]]}"
    if rates.shape[1] > len(COLORS):
        ranked, half = rates.mean().sort_values().index, len(COLORS) // 2
        rates = rates[[*ranked[:half], *ranked[-half:]]]
        title += f" ({half} lowest, {half} highest)"
    x = path[setting].to_numpy(float)
    series = [Series(printable(name), x, 100 * values.to_numpy(float)) for name, values in rates.items()]
    return LineChart(
        title, series, SETTING_TITLES[setting], "Favored (%)", x_descends=setting == "covariance_factor"
    )


def draw(panels: list[LineChart]) -> "Figure":
    try:
        from matplotlib import pyplot
    except ImportError:
        raise SparkFairError(
            "plot() needs matplotlib. Install spark-fair[plot], or use to_html(), which draws its own charts."
        ) from None
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    figure = pyplot.figure(figsize=(4.8 * columns, 4.4 * rows), layout="constrained")
    for index, panel in enumerate(panels):
        _draw_panel(figure.add_subplot(rows, columns, index + 1), panel)
    return figure


def _draw_panel(axes: "Axes", panel: LineChart) -> None:
    lines, names = [], [series.name[:30] for series in panel.series]
    for series, color, marker in zip(panel.series, COLORS, MARKERS, strict=False):
        lines += axes.plot(series.x, series.y, color=color, marker=marker, markersize=5)
    if panel.x_threshold is not None:
        lines.append(axes.axvline(panel.x_threshold[0], color="0.3", linestyle="--", linewidth=1))
        names.append(panel.x_threshold[1])
    for point in panel.marked:
        lines += axes.plot(*point, "ko", markersize=13, fillstyle="none")
        names.append(panel.marked_name)
    if panel.x_descends:
        axes.invert_xaxis()
    # Group names are users' text, in which a dollar sign must not start a formula.
    axes.set_title(textwrap.fill(panel.title, 48), parse_math=False)
    axes.set(xlabel=panel.x_title, ylabel=panel.y_title)
    axes.grid(color="0.9")
    if lines:
        legend = axes.legend(lines, names, loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2)
        legend.set_frame_on(False)
        for text in legend.get_texts():
            text.set_parse_math(False)
