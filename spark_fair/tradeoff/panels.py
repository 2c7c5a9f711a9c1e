"""What the charts show, whether matplotlib or the page draws them."""

import pandas as pd

from spark_fair.report.charts import COLORS, LineChart, Series
from spark_fair.report.tables import printable
from spark_fair.tradeoff.measures import METRIC_COLUMNS, METRIC_TITLES

ROWS_TITLES = {"train": "training rows", "validation": "validation rows"}
SETTING_TITLES = {"covariance_factor": "Covariance factor", "min_impact_ratio": "Required ratio"}


def panels_of(
    table: pd.DataFrame, groups: pd.DataFrame, required: float | None, metric: str, chosen: int | None
) -> list[LineChart]:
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
) -> LineChart:
    setting, title = path.columns[0], METRIC_TITLES[metric]
    has_ratios = path[f"{sets[-1]}_impact_ratio"].notna().any()
    columns = {
        rows: [f"{rows}_impact_ratio" if has_ratios else setting, f"{rows}_{METRIC_COLUMNS[metric]}"]
        for rows in reversed(sets)
    }
    # A degenerate model can show any ratio, and would pass for the fair end of the curve.
    shown = path[~path.degenerate]
    return LineChart(
        f"{title} against fairness" + ("" if len(shown) == len(path) else " (degenerate models left out)"),
        [Series(ROWS_TITLES[rows], *shown[names].to_numpy(float).T) for rows, names in columns.items()],
        x_title="Lowest impact ratio" if has_ratios else SETTING_TITLES[setting],
        y_title=title,
        x_descends=not has_ratios and setting == "covariance_factor",
        x_threshold=(required, f"required: {required:g}") if has_ratios and required is not None else None,
        marked=[] if chosen is None else [tuple(path.loc[chosen, columns[sets[-1]]])],
        marked_name="chosen model",
    )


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
