"""What several sections of a version's report read or write in the same way."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from spark_fair.audit.page import MOST_GROUPS_DRAWN
from spark_fair.kinds import kind_of
from spark_fair.report import formats
from spark_fair.report.charts import ChartRow, RowChart
from spark_fair.report.tables import UNKNOWN_GROUP, Cells, TextTable

Manifest = Mapping[str, Any]


def gate_ratio(manifest: Manifest, value: Any) -> str:
    """A ratio, never rounded up to the one that the gate requires."""
    return formats.ratio(value, manifest["settings"]["gate_ratio"])


def has_probability(manifest: Manifest) -> bool:
    return kind_of(manifest).has("probabilityCol")


def by_attribute(groups: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each attribute's rows, in which the people of unknown group have a name too."""
    if len(groups):
        yield from groups.fillna({"group": UNKNOWN_GROUP}).groupby("attribute", sort=False)


def side_by_side(title: str, manifest: Manifest, models: Mapping[str, Mapping[str, Any]]) -> TextTable:
    """A line for each model, given its `impact_ratio`, `auc`, `accuracy` and `selection_rate`."""
    cells: Cells = {
        "Model": lambda model: model["name"],
        "Lowest impact ratio": lambda model: gate_ratio(manifest, model.get("impact_ratio")),
        "AUC": lambda model: formats.decimal(model.get("auc")),
        "Accuracy": lambda model: formats.percent(model.get("accuracy")),
        "Selected": lambda model: formats.percent(model.get("selection_rate")),
    }
    return TextTable.of(({**figures, "name": name} for name, figures in models.items()), cells, title)


def rates_chart(attribute: str, groups: pd.DataFrame, before: str, legend: tuple[str, str]) -> RowChart:
    """Each group's `rate` beside its rate in the column `before`: the largest groups, if there are many."""
    rows = [
        ChartRow(
            row["group"],
            row["rate"],
            f"{formats.percent(row['rate'])} ({formats.percent_points(row['rate'] - row[before])})",
            other=row[before],
        )
        for row in groups.nlargest(MOST_GROUPS_DRAWN, "count")
        .sort_index()
        .astype({"rate": float, before: float})
        .to_dict("records")
    ]
    return RowChart(f"Share selected by {attribute}", rows, bars=True, percent=True, legend=legend)
