"""The result of an audit of amounts, and its page."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from spark_fair.audit.page import MOST_GROUPS_DRAWN, finding_label
from spark_fair.audit.report import Report, stamp
from spark_fair.report import formats
from spark_fair.report.charts import COLORS, ChartRow, LineChart, RowChart, Series
from spark_fair.report.page import PageTop, Part, ReportSection, paragraph, prose, render_page
from spark_fair.report.tables import UNKNOWN_GROUP, TextTable, printable

_MOST_LEVELS_LISTED = 60
_QUARTILES = {"quartile_1": "lowest", "quartile_2": "second", "quartile_3": "third", "quartile_4": "highest"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AmountAudit(Report):
    """What `audit_amounts` found. `tables` may have `drivers`, `strata` and `periods`."""

    intersection: str | None

    @classmethod
    def of(
        cls, tables: dict[str, pd.DataFrame], settings: dict[str, Any], intersection: str | None, missing: int
    ) -> Self:
        groups, attributes = tables.pop("groups"), tables.pop("attributes")
        overall = tables.pop("overall").to_dict("records")[0] | {"undecided": missing}
        facts = {"groups": groups, "attributes": attributes, "overall": overall, "settings": settings}
        warnings = prose("amount_warnings", **facts)
        return cls(
            **facts,
            warnings=warnings,
            provenance=stamp(),
            tables=tables,
            intersection=intersection,
            title="Audit of amounts",
        )

    @property
    def drivers(self) -> pd.DataFrame:
        """The part of each group's gap that goes with each control, in the logarithm unless that is off."""
        return self.tables["drivers"]

    @property
    def strata(self) -> pd.DataFrame:
        """Each group's gap in each category of `within`."""
        return self.tables["strata"]

    @property
    def headline(self) -> str:
        found = self.groups[self.groups.finding == self.finding]
        found = found[~found.exempt] if (~found.exempt).any() else found
        gaps = found.get("adjusted_gap", found.gap).fillna(found.gap)
        named = formats.listed(f"{group} ({_gap(gap)})" for group, gap in zip(found.group, gaps, strict=True))
        return paragraph("amount_headline", self, named)

    def to_html(self) -> str:
        facts = {
            "Period": str(self.provenance.get("dates") or formats.period(None, None)),
            "Mean": formats.significant(self.overall["mean"]),
            "Median": formats.significant(self.overall["median"]),
            "Gap that counts": f"{100 * self.settings['max_gap']:g}% or more",
            "Rows": formats.count(self.overall["count"]),
        }
        charts = [
            self._gap_chart(name, rows) for name, rows in self._by_attribute() if name != self.intersection
        ]
        warnings = [ReportSection("Read with care", self.warnings, as_list=True)] * bool(self.warnings)
        method = ReportSection("Method", prose("amount_method", settings=self.settings))
        own = [*warnings, *self._own_sections()]
        return render_page(
            title=self.title,
            subtitle=f"'{self.settings['amount']}', where {self.settings['favorable_amount']} is favorable",
            top=replace(self.top, parts=[*self.top.parts, *charts])
            if self.top
            else PageTop(self.headline, self.finding, facts | self.facts, charts),
            sections=[*self.sections, *own, method] if self.top else [*own, *self.sections, method],
            provenance=self.provenance | self.settings,
        )

    def __str__(self) -> str:
        warnings = (f"Warning: {printable(warning)}" for warning in self.warnings)
        return "\n\n".join(
            [printable(self.headline), *map(str, [*self._own_sections(), *self.sections]), *warnings]
        )

    def _by_attribute(self) -> Iterator[tuple[Any, pd.DataFrame]]:
        return iter(self.groups.groupby("attribute", sort=False))

    def _gap_chart(self, attribute: str, rows: pd.DataFrame) -> RowChart:
        is_adjusted = "adjusted_gap" in rows and bool(rows.adjusted_gap.notna().any())
        names = (
            ["adjusted_gap", "adjusted_low", "adjusted_high"]
            if is_adjusted
            else ["gap", "gap_low", "gap_high"]
        )
        marks = []
        for row in rows.nlargest(MOST_GROUPS_DRAWN, "count").sort_index().to_dict("records"):
            gap, low, high = (row[name] for name in names)
            text, tone = ("reference",) * 2 if row["reference"] else (_gap(gap), row["finding"])
            marks.append(
                ChartRow(row["group"], gap, text, low, high, row["gap"] if is_adjusted else None, tone)
            )
        legend = ("after the controls, with its interval", "before them") * is_adjusted
        return RowChart(f"Gap from the reference, by {attribute}", marks, percent=True, legend=legend)

    def _own_sections(self) -> Iterator[ReportSection]:
        for (attribute, rows), unknown in zip(self._by_attribute(), self.attributes.unknown, strict=True):
            parts: list[Part] = [*self._gap_tables(rows, unknown)]
            if attribute != self.intersection:
                parts += _distributions(rows) if rows["median"].notna().any() else []
                parts += self._further_tables(attribute)
            yield ReportSection(f"By {attribute}", parts=parts)

    def _gap_tables(self, rows: pd.DataFrame, unknown: float) -> Iterator[TextTable]:
        cells = {
            "Group": lambda row: row.group,
            "Count": lambda row: formats.count(row.count),
            "Mean": lambda row: formats.significant(row.mean),
            "Mean gap": lambda row: _gap(row.gap, row.gap_low, row.gap_high),
        }
        if "adjusted_gap" in rows:
            cells["After the controls"] = lambda row: _gap(
                row.adjusted_gap, row.adjusted_low, row.adjusted_high
            )
        if "loss_ratio" in rows:
            cells["Loss ratio"] = lambda row: formats.percent(row.loss_ratio)
        cells["Finding"] = lambda row: finding_label(row.finding, reference=row.reference, small=row.exempt)
        table = TextTable.of(
            rows.itertuples(), cells, "Gaps between means, with their intervals", ["Finding"]
        )
        table.rows.append([UNKNOWN_GROUP, formats.count(unknown), *[""] * (len(cells) - 2)])
        yield table

    def _further_tables(self, attribute: str) -> Iterator[Part]:
        own = {name: table[table.attribute == attribute] for name, table in self.tables.items()}
        if len(drivers := own.get("drivers", ())):
            unit = "log points" if self.settings["logarithm"] else "the amount's units"
            scale = 100 if self.settings["logarithm"] else 1
            wide = drivers.pivot(index="column", columns="group", values="gap").loc[drivers.column.unique()]
            rows = [
                [name, *(formats.signed(scale * gap, 2) for gap in gaps)] for name, *gaps in wide.itertuples()
            ]
            numeric = [False, *[True] * len(wide.columns)]
            yield TextTable(["Control", *wide.columns], rows, numeric, f"What drives the gap, in {unit}")
        if len(strata := own.get("strata", ())):
            worst = strata.sort_values("gap", ascending=self.settings["favorable_amount"] == "high")
            yield _levels_table(worst, "stratum", "In each category, the widest gaps first")
        if len(periods := own.get("periods", ())):
            labels, by_group = sorted(set(periods.period)), list(periods.groupby("group"))[: len(COLORS)]
            series = [
                Series(str(name), list(own.period), list(own.gap), list(own.gap_low), list(own.gap_high))
                for name, own in by_group
            ]
            yield LineChart("Mean gap in each period", series, x_labels=labels, percent=True, y_limits=[0])
            yield _levels_table(periods, "period", "In each period")


def _gap(gap: float, low: float | None = None, high: float | None = None) -> str:
    text = formats.UNDEFINED if formats.is_missing(gap) else f"{formats.signed(100 * gap, 1)}%"
    return text if formats.is_missing(low) else f"{text} ({_gap(low or 0)} to {_gap(high or 0)})"


def _distributions(rows: pd.DataFrame) -> list[Part]:
    drawn = rows.nlargest(len(COLORS), "count").sort_index()
    boxes = [
        ChartRow(
            row.group, row.median, formats.significant(row.median), row.lower_quartile, row.upper_quartile
        )
        for row in drawn.itertuples()
    ]
    labels = list(_QUARTILES.values())
    series = [
        Series(row["group"], labels, [row[key] for key in _QUARTILES]) for row in drawn.to_dict("records")
    ]
    cells: Mapping[str, Any] = {"Group": lambda row: row["group"]} | {
        label.capitalize(): lambda row, key=key: formats.percent(row[key])
        for key, label in _QUARTILES.items()
    }
    medians: Mapping[str, Any] = {
        "Group": lambda row: row.group,
        "Median": lambda row: formats.significant(row.median),
        "Median gap": lambda row: _gap(row.median_gap, row.median_gap_low, row.median_gap_high),
    }
    return [
        TextTable.of(rows.itertuples(), medians, "Gaps between medians"),
        RowChart("The median, and the middle half of each group", boxes, baseline=rows.lower_quartile.min()),
        LineChart("Each group's share of each quartile", series, x_labels=labels, percent=True, y_limits=[0]),
        TextTable.of(rows.to_dict("records"), cells, "Share of each quartile"),
    ]


def _levels_table(rows: pd.DataFrame, level: str, title: str) -> TextTable:
    cells = {
        level.replace("stratum", "category").capitalize(): lambda row: getattr(row, level),
        "Group": lambda row: row.group,
        "Count": lambda row: formats.count(row.count),
        "Mean": lambda row: formats.significant(row.mean),
        "Mean gap": lambda row: _gap(row.gap, row.gap_low, row.gap_high),
        "Finding": lambda row: finding_label(row.finding),
    }
    title += f" ({_MOST_LEVELS_LISTED} of {len(rows):,}; the JSON has all)" * (
        len(rows) > _MOST_LEVELS_LISTED
    )
    return TextTable.of(rows.head(_MOST_LEVELS_LISTED).itertuples(), cells, title, ["Group", "Finding"])
