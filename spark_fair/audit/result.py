"""The result of an audit, and its reports."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame

from spark_fair.audit import page
from spark_fair.audit.page import attribute_tables, ratio_charts
from spark_fair.audit.report import Report
from spark_fair.audit.settings import Comparison, as_list, compared_labels
from spark_fair.core.fairness.ratios import GroupRatios, gravest, lowest_ratio, verdict
from spark_fair.errors import InvalidInputError
from spark_fair.report import formats
from spark_fair.report.charts import RowChart
from spark_fair.report.page import PageTop, ReportSection, paragraph, prose, render_page
from spark_fair.report.tables import UNKNOWN_GROUP, TextTable, printable


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Report):
    """What `audit` found.

    Attributes:
        rule: who counted as selected, in words.
        ratios: the judged counts behind the tables, by attribute and label (see `compared_labels`).
        favorable_values: those of the decision column that count as selected.
        strata: with `within`, a lazy Spark DataFrame with a row for each stratum and group.
    """

    rule: str
    ratios: dict[Comparison, GroupRatios]
    favorable_values: Sequence[str] = ()
    strata: DataFrame | None = None

    @property
    def intersection(self) -> str | None:
        """The attribute whose groups are combinations of the others', if there is one."""
        plain = [*self.settings["sensitive"], *self.settings["group_probabilities"]]
        return next((name for name in self.attributes.attribute if name not in plain), None)

    @property
    def headline(self) -> str:
        return page.headline(
            self.groups, self.attributes, self.settings["min_impact_ratio"], self.intersection
        )

    @property
    def impact_ratio(self) -> float | None:
        """What a fit and the gate go by: `lowest_ratio` under the audit's `parity` and `judged`."""
        return lowest_ratio(self.compared().values())

    @property
    def verdict(self) -> str:
        """The finding that goes with `impact_ratio`. Unlike `finding`, it leaves exempt groups out."""
        return verdict(self.compared().values())

    def lowest_ratio(
        self, parity: str = "selection", attributes: Sequence[str] | None = None
    ) -> float | None:
        """The lowest ratio of a held group of `attributes` (all by default); None if any is undefined."""
        known = list(self.attributes.attribute)
        names = known if attributes is None else as_list(attributes)
        if not names or not set(names) <= set(known):
            raise InvalidInputError(f"attributes is {attributes!r}. Choose from: {', '.join(known)}.")
        return lowest_ratio(self.compared(parity, names).values())

    def compared(
        self, parity: str | None = None, attributes: Sequence[str] = ()
    ) -> dict[Comparison, GroupRatios]:
        """The part of `ratios` that a verdict rests on; by default, `verdict`."""
        labels = compared_labels(parity or self.settings["parity"], self.settings["label"])
        names = attributes or self.settings["judged"] or self.attributes.attribute
        return {(name, label): self.ratios[name, label] for label in labels for name in names}

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | formats.json_safe({"impact_ratio": self.impact_ratio, "rule": self.rule})

    def to_html(self) -> str:
        names = list(self.attributes.attribute)
        findings = dict(zip(names, self.attributes.finding, strict=True))
        # The intersection is drawn at the top only if the verdict rests on it.
        plain = [name for name in names if name != self.intersection]
        leading = plain if gravest(findings[name] for name in plain) == self.finding else names
        top = self.top or PageTop(self.headline, self.finding, self._key_facts(), self._charts(leading))
        drawn = {getattr(part, "title", None) for part in top.parts}
        parts = [
            {
                "attribute": attribute,
                "sentences": prose("attribute_findings", attribute, groups, self.settings),
                "charts": [
                    chart for chart in self._charts([attribute.attribute]) if chart.title not in drawn
                ],
                "tables": attribute_tables(groups, attribute, self.settings, findings=not self.top),
            }
            for attribute, groups in self._by_attribute()
        ]
        return render_page(
            "audit.html.j2",
            title=self.title,
            provenance=self.provenance,
            top=replace(top, facts={**top.facts, **self.facts}),
            audit=self,
            parts=parts,
        )

    def _charts(self, attributes: list[str]) -> list[RowChart]:
        return ratio_charts({name: self.ratios[name, None] for name in attributes})

    def _key_facts(self) -> dict[str, str]:
        required, table = self.settings["min_impact_ratio"], self.attributes
        lowest = formats.ratio(self.impact_ratio, required)
        if len(table) > 1 and len(source := table.attribute[table.impact_ratio == self.impact_ratio]):
            lowest += f" by {source.iloc[0]}"
        aside = ", small groups aside" * bool((self.groups.impact_ratio < (self.impact_ratio or 0)).any())
        return {
            "Period": str(self.provenance.get("dates") or formats.period(None, None)),
            "Cut-off": paragraph("audit_cutoff", self.settings, self.overall.get("median_score")),
            f"Lowest impact ratio{aside}": lowest,
            "Required ratio": f"at least {required:g}",
            "Selected": formats.percent(self.overall["rate"]),
            "Rows": formats.count(self.overall["count"]),
        }

    def __str__(self) -> str:
        counts = f"{self.overall['selected']:,} of {self.overall['count']:,} rows are selected."
        blocks = [f"{printable(self.headline)}\n{printable(self.rule)} {counts}"]
        for attribute, groups in self._by_attribute():
            tables = attribute_tables(groups, attribute, self.settings)
            blocks += (f"{printable(table.title)}\n{table}" for table in tables)
            if attribute.finding == "undefined":
                blocks.append(f"No ratio by {printable(attribute.attribute)}: {attribute.reason}.")
        blocks += map(str, self.sections)
        if self.warnings:
            blocks.append("\n".join(f"Warning: {printable(warning)}" for warning in self.warnings))
        return "\n\n".join(blocks)

    def _by_attribute(self) -> Iterator[tuple[Any, pd.DataFrame]]:
        for attribute in self.attributes.itertuples():
            yield attribute, self.groups[self.groups.attribute == attribute.attribute]


def local_law_144_summary(report: Audit, facts: dict[str, str]) -> str:
    """A page with the rule's three tables, and nothing of where the data lies."""
    kind = "Selection" if report.settings["decision"] or report.settings["cutoff"] is not None else "Scoring"
    cells = {
        "Category": lambda row: row.group,
        "Applicants": lambda row: formats.count(row.count),
        "Selected" if kind == "Selection" else "Above the median": lambda row: formats.count(row.selected),
        f"{kind} rate": lambda row: formats.percent(row.rate),
        "Impact ratio": lambda row: (
            "under 2% of the data" if row.excluded else formats.decimal(row.impact_ratio)
        ),
    }
    sections = [ReportSection("About this audit", prose("local_law_144", audit=report))]
    for attribute, groups in report._by_attribute():
        table = TextTable.of(groups.itertuples(), cells)
        table.rows.append([UNKNOWN_GROUP, formats.count(attribute.unknown), "", "", ""])
        sections.append(ReportSection(f"By {attribute.attribute}", parts=[table]))
    return render_page(title="Summary of a bias audit", sections=sections, provenance=facts)
