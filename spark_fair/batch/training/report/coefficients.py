"""A linear model on the page: its coefficients with and without the goal, and the signs that it reversed."""

import pandas as pd

from spark_fair.batch.training.report.figures import Manifest, has_probability
from spark_fair.report import formats
from spark_fair.report.charts import ChartRow, RowChart
from spark_fair.report.page import Part, ReportSection, prose
from spark_fair.report.tables import Cells, TextTable

_MOST_DRAWN = 15
_MOST_LISTED = 200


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
