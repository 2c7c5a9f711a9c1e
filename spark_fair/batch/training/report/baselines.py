"""A version beside others: the model in service, the champion that it repairs, and an earlier version."""

from typing import Any

import pandas as pd

from spark_fair.audit import Audit
from spark_fair.batch.training.report.figures import (
    Manifest,
    by_attribute,
    rates_chart,
    side_by_side,
)
from spark_fair.report import formats
from spark_fair.report.page import Part, ReportSection, prose
from spark_fair.report.tables import Cells, TextTable

_IN_SERVICE = "The model in service"


_KEYS = ["attribute", "group"]
_FIGURES = ["share", "rate"]


def in_service_section(audit: Audit, manifest: Manifest) -> ReportSection:
    live = manifest.get("in_service")
    if live is None:
        return ReportSection(
            _IN_SERVICE, summary="No model was in service, so there is none to compare with."
        )
    if live.get("changed") is None:
        summary = f"Version {live['version']} cannot be measured on the held-out rows."
        return ReportSection(_IN_SERVICE, [live["reason"]], summary=summary, tone="adverse")
    ours, groups = _held_out(audit, manifest), pd.DataFrame(live["groups"])
    is_under = (live["impact_ratio"] or 0) < manifest["settings"]["gate_ratio"]
    summary, *notes = prose("in_service", manifest, ours)
    parts = [
        side_by_side("", manifest, {"This version": ours, "In service": live}),
        *_group_parts(_shown(audit, groups), "rate_in_service", "This version", "In service"),
    ]
    return ReportSection(
        _IN_SERVICE, notes, groups, parts, summary=summary, tone="inconclusive" if is_under else ""
    )


def champion_section(audit: Audit, manifest: Manifest) -> ReportSection | None:
    if not (champion := manifest.get("champion")):
        return None
    ours, groups = _held_out(audit, manifest), pd.DataFrame(champion["groups"])
    summary, *notes = prose("repair", manifest, ours)
    parts = [
        side_by_side("", manifest, {"Repaired": ours, "Champion alone": champion}),
        *_group_parts(_shown(audit, groups), "champion_rate", "Repaired", "Champion alone"),
    ]
    return ReportSection("The repair", notes, groups, parts, summary=summary)


def _shown(audit: Audit, groups: pd.DataFrame) -> pd.DataFrame:
    """An intersection runs to hundreds of rows, so it is left to the JSON unless the gate judges it."""
    return (
        groups
        if audit.intersection in audit.settings["judged"]
        else groups[groups.attribute != audit.intersection]
    )


def _held_out(audit: Audit, manifest: Manifest) -> dict[str, Any]:
    return {
        **audit.overall,
        "selection_rate": audit.overall["rate"],
        "impact_ratio": manifest["metrics"]["impactRatio"],
    }


def _group_parts(groups: pd.DataFrame, before: str, ours: str, theirs: str) -> list[Part]:
    """By attribute, both models' rates and who gains and loses. `before` is the other model's rate."""
    cells: Cells = {
        "Group": lambda row: row.group,
        "Rows": lambda row: formats.count(row.count),
        "Gain": lambda row: formats.percent(row.gained),
        "Lose": lambda row: formats.percent(row.lost),
        "Decisions changed": lambda row: formats.percent(row.changed),
        f"Selected: {theirs.lower()}": lambda row: formats.percent(getattr(row, before)),
        f"Selected: {ours.lower()}": lambda row: formats.percent(row.rate),
    }
    parts: list[Part] = []
    for attribute, members in by_attribute(groups):
        parts += [
            rates_chart(attribute, members, before, (ours.lower(), theirs.lower())),
            TextTable.of(members.itertuples(), cells),
        ]
    return parts


def drift_section(audit: Audit, manifest: Manifest, previous: Manifest | None) -> ReportSection:
    if previous is None:
        return ReportSection("Drift", ["There is no readable version in service to compare with."])
    table = drift_table(manifest["groups"], previous["groups"])
    cells: Cells = {
        "Group": lambda row: row.group,
        "Share of rows then": lambda row: formats.percent(row.share_before),
        "Share now": lambda row: formats.percent(row.share_now),
        "Change of share": lambda row: formats.percent_points(row.share_change),
        "Selected then": lambda row: formats.percent(row.rate_before),
        "Selected now": lambda row: formats.percent(row.rate_now),
        "Change of rate": lambda row: formats.percent_points(row.rate_change),
    }
    parts = [
        TextTable.of(groups.itertuples(), cells, f"By {name}")
        for name, groups in by_attribute(_shown(audit, table))
    ]
    return ReportSection("Drift", prose("drift", previous["version"]), table, parts)


def drift_table(now: list[dict[str, Any]], before: list[dict[str, Any]]) -> pd.DataFrame:
    """Each group's share of the rows and favorable rate, then and now. Takes the manifests' `groups`."""
    tables = [
        pd.DataFrame(rows, columns=[*_KEYS, *_FIGURES]).set_index(_KEYS).astype(float)
        for rows in (before, now)
    ]
    index = tables[1].index.append(tables[0].index).unique()
    old, new = (table.reindex(index) for table in tables)
    for table, original in zip((old, new), tables, strict=True):
        # A group that came or went had a share of nothing; an attribute that did was not measured.
        was_measured = index.get_level_values("attribute").isin(original.index.get_level_values("attribute"))
        table.loc[was_measured, "share"] = table.share[was_measured].fillna(0.0)
    columns: dict[str, pd.Series] = {}
    for figure in _FIGURES:
        columns |= {
            f"{figure}_before": old[figure],
            f"{figure}_now": new[figure],
            f"{figure}_change": new[figure] - old[figure],
        }
    return pd.DataFrame(columns).round(4).reset_index()
