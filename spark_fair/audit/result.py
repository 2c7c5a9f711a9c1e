"""The result of an audit, and its reports."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from spark_fair.audit import wording
from spark_fair.audit.charts import ratio_charts
from spark_fair.audit.settings import as_list, compared_labels
from spark_fair.audit.tables import attribute_tables
from spark_fair.core.fairness.ratios import GroupRatios, gravest, lowest_ratio, verdict
from spark_fair.errors import InvalidInputError
from spark_fair.report import formats
from spark_fair.report.page import PageTop, Part, ReportSection, notebook_frame, render_page
from spark_fair.report.tables import printable

SCHEMA_VERSION = 1
"""Of `to_json`. It rises when a key is removed or changes its meaning, not when one is added."""


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What `audit` found. It holds sums by group, never rows. An undefined figure is NaN, or null in JSON.

    Attributes:
        groups: a row for each group: count, selected, rate, impact_ratio, finding and more.
        attributes: a row for each attribute and crossing: finding, lowest ratio, gaps and unknowns.
        overall: figures of all rows together.
        rule: who counted as selected, in words.
        warnings: what to know before trusting the figures.
        ratios: the judged counts behind the tables, by attribute and label (see `compared_labels`).
        tables: further tables, such as `periods`, by their key in JSON.
        favorable_values: those of the decision column that count as selected.
    """

    groups: pd.DataFrame
    attributes: pd.DataFrame
    overall: dict[str, Any]
    rule: str
    warnings: list[str]
    settings: dict[str, Any]
    provenance: dict[str, Any]
    ratios: dict[tuple[str, int | None], GroupRatios]
    sections: tuple[ReportSection, ...] = ()
    title: str = "Fairness audit"
    facts: dict[str, str] = field(default_factory=dict)
    top: PageTop | None = None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    favorable_values: Sequence[str] = ()

    @property
    def crossing(self) -> str | None:
        """The attribute whose groups are combinations of the others', if there is one."""
        plain = [*self.settings["sensitive"], *self.settings["group_probabilities"]]
        return next((name for name in self.attributes.attribute if name not in plain), None)

    @property
    def finding(self) -> str:
        """The gravest finding: "adverse", then "inconclusive", "undefined" and "none"."""
        return gravest(self.attributes.finding)

    @property
    def headline(self) -> str:
        """The findings in one sentence."""
        return wording.headline(
            self.groups, self.attributes, self.settings["min_impact_ratio"], self.crossing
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
    ) -> dict[tuple[str, int | None], GroupRatios]:
        """The part of `ratios` that a verdict rests on; by default, `verdict`."""
        labels = compared_labels(parity or self.settings["parity"], self.settings["label"])
        names = attributes or self.settings["judged"] or self.attributes.attribute
        return {(name, label): self.ratios[name, label] for label in labels for name in names}

    def with_title(self, title: str) -> Self:
        """A copy whose reports have this title."""
        return replace(self, title=title)

    def with_provenance(self, facts: Mapping[str, Any] | None = None, **more: Any) -> Self:
        """A copy whose reports also record these facts, such as the input and the model's version."""
        return replace(self, provenance={**self.provenance, **(facts or {}), **more})

    def with_section(
        self, title: str, notes: str | Sequence[str] = (), table: pd.DataFrame | None = None, *parts: Part
    ) -> Self:
        """A copy whose reports have one more `ReportSection` after the findings. Its text stays text."""
        return self.with_sections(ReportSection(title, as_list(notes), table, parts))

    def with_sections(self, *sections: ReportSection) -> Self:
        return replace(self, sections=(*self.sections, *sections))

    def with_facts(self, facts: Mapping[str, str]) -> Self:
        """A copy whose page has these key facts under its verdict. "Period" and "Cut-off" replace its own."""
        return replace(self, facts={**self.facts, **facts})

    def with_top(self, top: PageTop) -> Self:
        """A copy whose page has this verdict on held-out rows, and so states no findings of its own."""
        return replace(self, top=top)

    def to_dict(self) -> dict[str, Any]:
        """The whole audit as plain JSON values."""
        return formats.json_safe(
            {
                "schema_version": SCHEMA_VERSION,
                "title": self.title,
                "finding": self.finding,
                "headline": self.headline,
                "impact_ratio": self.impact_ratio,
                "verdict": self.verdict,
                "rule": self.rule,
                "warnings": self.warnings,
                "overall": self.overall,
                "attributes": self.attributes,
                "groups": self.groups,
                **self.tables,
                "sections": [section.to_dict() for section in self.sections],
                "settings": self.settings,
                "provenance": self.provenance,
            }
        )

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_csv(self) -> str:
        """`groups` as CSV, in which no group's name can run as a spreadsheet formula."""
        return formats.spreadsheet_csv(self.groups)

    def to_html(self) -> str:
        """One page that needs no other file, no script and no network. Write it as UTF-8."""
        names = list(self.attributes.attribute)
        findings = dict(zip(names, self.attributes.finding, strict=True))
        # The crossing is drawn at the top only if the verdict rests on it.
        plain = [name for name in names if name != self.crossing]
        leading = plain if gravest(findings[name] for name in plain) == self.finding else names
        charts = ratio_charts({(name, None): self.ratios[name, None] for name in leading})
        top = self.top or PageTop(self.headline, self.finding, self._key_facts(), charts)
        drawn = {getattr(part, "title", None) for part in top.parts}
        parts = [
            {
                "attribute": attribute,
                "sentences": wording.attribute_findings(attribute, groups, self.settings),
                "charts": [
                    chart
                    for chart in ratio_charts(
                        {(attribute.attribute, None): self.ratios[attribute.attribute, None]}
                    )
                    if chart.title not in drawn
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

    def _key_facts(self) -> dict[str, str]:
        required, table = self.settings["min_impact_ratio"], self.attributes
        lowest = formats.ratio(self.impact_ratio, required)
        if len(table) > 1 and len(source := table.attribute[table.impact_ratio == self.impact_ratio]):
            lowest += f" by {source.iloc[0]}"
        aside = ", small groups aside" * bool((self.groups.impact_ratio < (self.impact_ratio or 0)).any())
        return {
            "Period": str(self.provenance.get("dates") or formats.period(None, None)),
            "Cut-off": wording.cutoff(self.settings, self.overall.get("median_score")),
            f"Lowest impact ratio{aside}": lowest,
            "Required ratio": f"at least {required:g}",
            "Selected": formats.percent(self.overall["rate"]),
            "Rows": formats.count(self.overall["count"]),
        }

    def _repr_html_(self) -> str:
        return notebook_frame(self.to_html())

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

    __repr__ = __str__

    def _by_attribute(self) -> Iterator[tuple[Any, pd.DataFrame]]:
        for attribute in self.attributes.itertuples():
            yield attribute, self.groups[self.groups.attribute == attribute.attribute]
