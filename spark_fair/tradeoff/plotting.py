"""The panels as a matplotlib figure."""

import math
import textwrap
from typing import TYPE_CHECKING

from spark_fair.errors import SparkFairError
from spark_fair.report.charts import COLORS, LineChart

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MARKERS = "os^vD<>P"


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
