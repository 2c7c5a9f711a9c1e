"""What the goal changed on the training rows, and whether the ratio can be expected to hold on new people."""

import pandas as pd

from spark_fair.audit import Audit
from spark_fair.batch.training.report.figures import (
    Manifest,
    by_attribute,
    gate_ratio,
    rates_chart,
    side_by_side,
)
from spark_fair.models.shared.summary import FairTrainingSummary
from spark_fair.report import formats
from spark_fair.report.charts import ChartRow, RowChart
from spark_fair.report.page import Part, ReportSection
from spark_fair.report.tables import UNKNOWN_GROUP, Cells, TextTable

_KEPT_IN_JSON = [
    *("attribute", "group", "count", "rate", "impact_ratio"),
    *("unconstrained_rate", "expected_rate", "gained", "lost"),
]


def new_people_section(audit: Audit, manifest: Manifest) -> ReportSection:
    """Each ratio against the goal's, or against the gate's if the goal sets none."""
    training, aim = manifest["training"], manifest.get("goal_ratio")
    required = aim or manifest["settings"]["gate_ratio"]
    expected = training.get("expectedImpactRatio")
    figures = {
        "Training rows, without the goal": training["unconstrainedImpactRatio"],
        "Training rows": training["impactRatio"],
        "Expected on new people": expected,
        "Held-out rows": manifest["metrics"]["impactRatio"],
    }
    texts = [formats.ratio(value, required) for value in figures.values()]
    is_short = expected is not None and expected < required
    summary = f"The lowest ratio is {texts[1]} on the training rows and {texts[3]} on the held-out rows. "
    if expected is None:
        summary += "What to expect on new people is not known."
    else:
        target = f"{'the goal of' if aim else 'the required'} {required:g}"
        summary += f"Expect {texts[2]} on new people, which {'is under' if is_short else 'meets'} {target}."
    judged = audit.compared().values()
    falls_short = any((ratios.tests[1, ratios.deciding] < required).any() for ratios in judged)
    if falls_short:
        summary += f" A group's whole held-out interval is under {required:g}."
    notes = [
        f"Goal: {training['goal']}.",
        "The ratio was required on the training rows only."
        if aim and training.get("ratioScope") == "training"
        else None,
        training.get("expectedImpactRatioReason"),
    ]
    rows = [
        ChartRow(name, value, text, tone="none" if (value or 0) >= required else "")
        for (name, value), text in zip(figures.items(), texts, strict=True)
    ]
    chart = RowChart(
        "Lowest impact ratio",
        rows,
        baseline=1,
        threshold=required,
        limits=(0, max([1, *filter(None, figures.values())])),
        note="A fit flatters the rows that it saw, most of all in small groups. The expected ratio allows "
        "for that. The held-out ratio is free of it, but varies by chance, and as the lowest of several "
        "noisy ratios it tends to be low: read it with the intervals at the top of this report.",
    )
    return ReportSection(
        "The ratio on new people",
        list(filter(None, notes)),
        pd.DataFrame({"rows": figures.keys(), "impact_ratio": figures.values()}),
        [chart],
        summary=summary,
        tone="inconclusive" if is_short or falls_short or expected is None else "none",
    )


def training_section(audit: Audit, manifest: Manifest) -> ReportSection:
    training, rows = manifest["training"], manifest["rows"]
    groups = FairTrainingSummary(training).groups.reindex(columns=_KEPT_IN_JSON)
    fitted = {
        "impact_ratio": training["impactRatio"],
        "auc": training.get("areaUnderROC"),
        "accuracy": training["accuracy"],
        "selection_rate": training["selectionRate"],
    }
    free = {
        "impact_ratio": training["unconstrainedImpactRatio"],
        "auc": training.get("unconstrainedAreaUnderROC"),
        "accuracy": training["unconstrainedAccuracy"],
        "selection_rate": training["unconstrainedSelectionRate"],
    }
    parts: list[Part] = [side_by_side("", manifest, {"With the goal": fitted, "Without the goal": free})]
    for attribute, members in by_attribute(groups):
        parts += [
            rates_chart(attribute, members, "unconstrained_rate", ("with the goal", "without the goal")),
            _groups_table(members, _held_out_rates(audit, attribute)),
        ]
    ratios = " to ".join(gate_ratio(manifest, model["impact_ratio"]) for model in (free, fitted))
    aucs = " to ".join(formats.decimal(model["auc"]) for model in (free, fitted))
    summary = f"The goal takes the lowest ratio from {ratios}, and the AUC from {aucs}."
    if not groups.gained.any() and not groups.lost.any() and free == fitted:
        summary = "The goal changes no decision on the training rows."
    if len(unknown := groups[groups.group.isna()]):
        most = unknown.loc[unknown["count"].astype(float).idxmax()]
        summary += (
            f" People of unknown {most.attribute} go from {formats.percent(most.unconstrained_rate)} "
            f"selected to {formats.percent(most.rate)}."
        )
    note = (
        f"The model was fitted on {rows['train']:,} rows, and {rows['held_out']:,} others were held out. "
        "Those who gain or lose get another decision than the same model would give without the goal. "
        "People of unknown group are in no ratio, so the goal does not protect them."
    )
    return ReportSection("Training rows", [note], groups, parts, summary=summary)


def _held_out_rates(audit: Audit, attribute: str) -> dict[str, float]:
    groups, attributes = (table[table.attribute == attribute] for table in (audit.groups, audit.attributes))
    return dict(zip([*groups.group, UNKNOWN_GROUP], [*groups.rate, *attributes.unknown_rate], strict=False))


def _groups_table(groups: pd.DataFrame, held_out: dict[str, float]) -> TextTable:
    cells: Cells = {
        "Group": lambda row: row.group,
        "Training rows": lambda row: formats.count(row.count),
        "Rows that gain": lambda row: formats.count(row.gained),
        "Rows that lose": lambda row: formats.count(row.lost),
        "Selected without the goal": lambda row: formats.percent(row.unconstrained_rate),
        "With the goal": lambda row: formats.percent(row.rate),
        "Expected on new people": lambda row: formats.percent(row.expected_rate),
        "On the held-out rows": lambda row: formats.percent(held_out.get(row.group)),
    }
    return TextTable.of(groups.itertuples(), cells)
