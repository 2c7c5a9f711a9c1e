"""The parts of the page that records a search: what was tried, what each gave, and which was chosen."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from spark_fair.report import formats
from spark_fair.report.page import PageTop
from spark_fair.report.tables import TextTable
from spark_fair.stages.model import FairModel
from spark_fair.tradeoff.measures import METRIC_COLUMNS, METRIC_TITLES, place_name
from spark_fair.tradeoff.panels import ROWS_TITLES, SETTING_TITLES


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
    return TextTable(
        list(columns), lines, [heading != "Note" for heading in columns], f"On the {ROWS_TITLES[rows]}"
    )


def _note(point: pd.Series, is_chosen: bool) -> str:
    notes = {
        "chosen": is_chosen,
        "degenerate": point.degenerate,
        "goal not met": not point.goal_met and not point.degenerate,
        "not converged": not point.converged,
    }
    return ", ".join(note for note, applies in notes.items() if applies)


def choice_top(table: pd.DataFrame, judged: str, chosen: int, metric: str, required: float | None) -> PageTop:
    settings, title = table[table.columns[0]], METRIC_TITLES[metric]
    name, at = title if title.isupper() else title.lower(), f"at {SETTING_TITLES[settings.name].lower()}"
    ratios = table[f"{judged}_impact_ratio"].map(lambda value: formats.ratio(value, required or 0))
    quality = table[f"{judged}_{METRIC_COLUMNS[metric]}"].map(lambda value: formats.decimal(value, 4))
    loosest = settings.idxmax() if settings.name == "covariance_factor" else settings.idxmin()
    among = "" if required is None else f" of those with an impact ratio of at least {required:g}"
    favored = formats.percent(table.loc[chosen, f"{judged}_selection_rate"])
    comparison = (
        f"The least constrained model tried, {at} {settings[loosest]:g}, has an impact ratio of "
        f"{ratios[loosest]}, and its {name} is {quality[loosest]}."
    )
    return PageTop(
        f"The model {at} {settings[chosen]:g} has the best {name}{among} on the {ROWS_TITLES[judged]}.",
        "none",
        {"Impact ratio": ratios[chosen], title: quality[chosen], "Favored": favored},
        [] if loosest == chosen else [comparison],
    )


def group_tables(table: pd.DataFrame, groups: pd.DataFrame, required: float | None) -> Iterator[TextTable]:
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
        title = f"By {place_name(attribute, None, label)}"
        yield TextTable([SETTING_TITLES[setting], *headings], lines, [True] * (len(headings) + 1), title)


def shared_params(models: list[FairModel]) -> dict[str, Any]:
    """The Params that all points share."""
    maps = [{param.name: value for param, value in m.extractParamMap().items()} for m in models]
    shared = {
        name: "none" if value == math.inf else value
        for name, value in sorted(maps[0].items())
        if all(other[name] == value for other in maps)
    }
    return {"classifier": type(models[0]).__name__.removesuffix("Model"), **shared}
