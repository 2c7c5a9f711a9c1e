"""What audits of decisions and of amounts share: their tables, their JSON, and additions to the page."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Self

import pandas as pd

from spark_fair import __version__
from spark_fair.audit.settings import as_list
from spark_fair.core.fairness.ratios import gravest
from spark_fair.report import formats
from spark_fair.report.page import PageTop, Part, ReportSection, notebook_frame

SCHEMA_VERSION = 1
"""Of `to_json`. It rises when a key is removed or changes its meaning, not when one is added."""


def stamp() -> dict[str, Any]:
    return {"created": datetime.now(UTC).isoformat(timespec="seconds"), "spark_fair_version": __version__}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report:
    """It holds sums by group, never rows. An undefined figure is NaN, or null in JSON.

    Attributes:
        groups: a row for each group, with its figures and its finding.
        attributes: a row for each attribute and intersection, with its finding and its unknowns.
        overall: figures of all rows together.
        warnings: what to know before trusting the figures.
        tables: further tables, such as `periods`, by their key in JSON.
    """

    groups: pd.DataFrame
    attributes: pd.DataFrame
    overall: dict[str, Any]
    warnings: list[str]
    settings: dict[str, Any]
    provenance: dict[str, Any]
    sections: tuple[ReportSection, ...] = ()
    title: str = "Fairness audit"
    top: PageTop | None = None
    facts: dict[str, str] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def finding(self) -> str:
        """The gravest finding: "adverse", then "inconclusive", "undefined" and "none"."""
        return gravest(self.attributes.finding)

    @property
    def verdict(self) -> str:
        return self.finding

    @property
    def headline(self) -> str:
        """The findings in a sentence or two."""
        raise NotImplementedError

    def to_html(self) -> str:
        """One page that needs no other file, no script and no network. Write it as UTF-8."""
        raise NotImplementedError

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

    def with_top(self, top: PageTop) -> Self:
        """A copy whose page opens with this verdict on held-out rows, in place of its own."""
        return replace(self, top=top)

    def with_facts(self, facts: Mapping[str, str]) -> Self:
        """A copy whose page has these key facts under its verdict. They replace its own of the same names."""
        return replace(self, facts={**self.facts, **facts})

    def to_dict(self) -> dict[str, Any]:
        """The whole audit as plain JSON values."""
        names = ("title", "finding", "headline", "verdict", "warnings", "overall", "attributes", "groups")
        return formats.json_safe(
            {
                "schema_version": SCHEMA_VERSION,
                **{name: getattr(self, name) for name in names},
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

    def _repr_html_(self) -> str:
        return notebook_frame(self.to_html())

    def __repr__(self) -> str:
        return str(self)
