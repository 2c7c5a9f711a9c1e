"""What the charts show, whether matplotlib or the page draws them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from spark_fair.report.tables import printable
from spark_fair.tradeoff.measures import METRIC_COLUMNS, METRIC_TITLES

ROWS_TITLES = {"train": "training rows", "validation": "validation rows"}
SETTING_TITLES = {"covariance_factor": "Covariance factor", "min_impact_ratio": "Required ratio"}

# Okabe and Ito's colours, which colour-blind readers can tell apart. Marker shapes differ too.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#777777")


@dataclass(frozen=True)
class Series:
    name: str
    x: np.ndarray
    y: np.ndarray


@dataclass(frozen=True)
class Panel:
    title: str
    x_title: str
    y_title: str
    series: list[Series]
    x_descends: bool = False
    required: float | None = None
    """Where a vertical line marks the required ratio."""
    chosen: tuple[float, float] | None = None


def panels_of(
    table: pd.DataFrame, groups: pd.DataFrame, required: float | None, metric: str, chosen: int | None
) -> list[Panel]:
    """Quality first, then the rates of each attribute. Points are joined in the order of their setting."""
    setting, sets = table.columns[0], list(dict.fromkeys(groups.rows))
    path = table.sort_values(setting, kind="stable")
    judged = groups[(groups.rows == sets[-1]) & groups.group.notna()]
    return [
        _quality_panel(path, sets, required, metric, chosen),
        *(
            _rate_panel(path, rows, attribute, label)
            for (attribute, label), rows in judged.groupby(["attribute", "label"], dropna=False, sort=False)
        ),
    ]


def _quality_panel(
    path: pd.DataFrame, sets: list[str], required: float | None, metric: str, chosen: int | None
) -> Panel:
    setting, title = path.columns[0], METRIC_TITLES[metric]
    has_ratios = path[f"{sets[-1]}_impact_ratio"].notna().any()
    columns = {
        rows: [f"{rows}_impact_ratio" if has_ratios else setting, f"{rows}_{METRIC_COLUMNS[metric]}"]
        for rows in reversed(sets)
    }
    # A degenerate model can show any ratio, and would pass for the fair end of the curve.
    shown = path[~path.degenerate]
    return Panel(
        f"{title} against fairness" + ("" if len(shown) == len(path) else " (degenerate models left out)"),
        "Lowest impact ratio" if has_ratios else SETTING_TITLES[setting],
        title,
        [Series(ROWS_TITLES[rows], *shown[names].to_numpy(float).T) for rows, names in columns.items()],
        not has_ratios and setting == "covariance_factor",
        required if has_ratios else None,
        None if chosen is None else tuple(path.loc[chosen, columns[sets[-1]]]),
    )


def _rate_panel(path: pd.DataFrame, groups: pd.DataFrame, attribute: str, label: float | None) -> Panel:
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
    return Panel(title, SETTING_TITLES[setting], "Favored (%)", series, setting == "covariance_factor")
