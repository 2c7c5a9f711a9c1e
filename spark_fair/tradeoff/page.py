"""The page that records a search: what was tried, what each model gave, and which was chosen."""

import datetime
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from spark_fair import __version__
from spark_fair.core.comparison import AUC_BINS
from spark_fair.report import formats
from spark_fair.report.page import render_page
from spark_fair.report.tables import TextTable
from spark_fair.tradeoff.measures import METRIC_COLUMNS, METRIC_TITLES, place_name
from spark_fair.tradeoff.panels import ROWS_TITLES, SETTING_TITLES, panels_of
from spark_fair.tradeoff.svg import Chart

if TYPE_CHECKING:
    from spark_fair.tradeoff.result import Tradeoff


def render(
    path: "Tradeoff",
    table: pd.DataFrame,
    required: float | None,
    metric: str,
    chosen: int | None,
    refusal: str,
    provenance: Mapping[str, Any],
) -> str:
    sets, judged = list(reversed(path.row_counts)), path.judged_on
    created = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    return render_page(
        "tradeoff.html.j2",
        title="Search for a less discriminatory model",
        provenance={"created": created, "spark_fair_version": __version__, **provenance},
        path=path,
        rows_titles=ROWS_TITLES,
        setting_title=SETTING_TITLES[path.setting],
        metric_title=METRIC_TITLES[metric],
        required=required,
        refusal=refusal,
        chosen=None if chosen is None else _chosen_figures(path, table, chosen, metric, required),
        charts=[Chart(panel) for panel in panels_of(table, path.groups, required, metric, chosen)],
        overviews={rows: overview(table, rows, required, chosen) for rows in sets},
        group_tables=dict(_group_tables(table, path.groups[path.groups.rows == judged], required)),
        model_warnings=_model_warnings(path, table),
        settings=_settings(path),
        auc_bins=AUC_BINS,
    )


def overview(
    table: pd.DataFrame, rows: str, required: float | None = None, chosen: int | None = None
) -> TextTable:
    """A line for each model, with its figures on one set of rows."""
    setting = table.columns[0]
    columns = {
        SETTING_TITLES[setting]: [f"{value:g}" for value in table[setting]],
        "Impact ratio": [formats.ratio(value, required or 0) for value in table[f"{rows}_impact_ratio"]],
        "Favored": [formats.percent(value) for value in table[f"{rows}_selection_rate"]],
    }
    for metric, name in METRIC_COLUMNS.items():
        if table[f"{rows}_{name}"].notna().any():
            columns[METRIC_TITLES[metric]] = [formats.decimal(value, 4) for value in table[f"{rows}_{name}"]]
    columns["Note"] = [_note(table.loc[index], index == chosen) for index in table.index]
    lines = [list(line) for line in zip(*columns.values(), strict=True)]
    return TextTable(list(columns), lines, [heading != "Note" for heading in columns])


def _note(point: pd.Series, is_chosen: bool) -> str:
    notes = {
        "chosen": is_chosen,
        "degenerate": point.degenerate,
        "goal not met": not point.goal_met and not point.degenerate,
        "not converged": not point.converged,
    }
    return ", ".join(note for note, applies in notes.items() if applies)


def _chosen_figures(
    path: "Tradeoff", table: pd.DataFrame, chosen: int, metric: str, required: float | None
) -> dict[str, str]:
    ratio, quality = f"{path.judged_on}_impact_ratio", f"{path.judged_on}_{METRIC_COLUMNS[metric]}"
    settings = table[path.setting]
    loosest = settings.idxmax() if path.setting == "covariance_factor" else settings.idxmin()
    return {
        "setting": f"{settings[chosen]:g}",
        "ratio": formats.ratio(table.loc[chosen, ratio], required or 0),
        "quality": formats.decimal(table.loc[chosen, quality], 4),
        "favored": formats.percent(table.loc[chosen, f"{path.judged_on}_selection_rate"]),
        "loosest_setting": "" if loosest == chosen else f"{settings[loosest]:g}",
        "loosest_ratio": formats.ratio(table.loc[loosest, ratio], required or 0),
        "loosest_quality": formats.decimal(table.loc[loosest, quality], 4),
    }


def _group_tables(
    table: pd.DataFrame, groups: pd.DataFrame, required: float | None
) -> Iterator[tuple[str, TextTable]]:
    """For each attribute, a line for each model and a column for each group."""
    setting = table.columns[0]
    for (attribute, label), rows in groups.groupby(["attribute", "label"], dropna=False, sort=False):
        first = list(rows[rows.point == 0].itertuples())
        if rows.group.isna().all():
            headings = ["Covariance with the score"]
            cells = [[f"{row.covariance:z.4g}"] for row in rows.itertuples()]
        else:
            headings = [f"{row.group} ({formats.count(row.count)} rows)" for row in first]
            cells = [
                [
                    f"{formats.percent(row.rate)} ({formats.ratio(row.impact_ratio, required or 0)})"
                    for row in point.itertuples()
                ]
                for _, point in rows.groupby("point")
            ]
        lines = [[f"{value:g}", *line] for value, line in zip(table[setting], cells, strict=True)]
        text = TextTable([SETTING_TITLES[setting], *headings], lines, [True] * (len(headings) + 1))
        yield place_name(attribute, None, label), text


def _model_warnings(path: "Tradeoff", table: pd.DataFrame) -> dict[str, list[str]]:
    """Each warning once, with the settings at which it was given."""
    points: dict[str, list[str]] = {}
    for value, model in zip(table[path.setting], path.models, strict=True):
        for warning in model.summary.warnings:
            points.setdefault(warning, []).append(f"{value:g}")
    return points


def _settings(path: "Tradeoff") -> dict[str, Any]:
    """The Params that all points share."""
    maps = [{param.name: value for param, value in m.extractParamMap().items()} for m in path.models]
    shared = {
        name: "none" if value == math.inf else value
        for name, value in sorted(maps[0].items())
        if all(other[name] == value for other in maps)
    }
    return {"classifier": type(path.models[0]).__name__.removesuffix("Model"), **shared}
