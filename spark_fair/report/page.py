"""Self-contained HTML pages. Templates extend `base.html.j2`, and everything they print is escaped."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from spark_fair.report import formats
from spark_fair.report.tables import TextTable, printable


@dataclass(frozen=True)
class ReportSection:
    """An addition to a report, such as a gate's verdict: paragraphs, then a table, all as plain text."""

    title: str
    notes: tuple[str, ...] = ()
    table: pd.DataFrame | None = None

    def to_dict(self) -> dict[str, Any]:
        return formats.json_safe({"title": self.title, "notes": self.notes, "table": self.table})

    def __str__(self) -> str:
        lines = [printable(line) for line in (self.title, *self.notes)]
        return "\n".join(lines if self.table is None else [*lines, str(TextTable.from_pandas(self.table))])


def render_page(template: str, **values: Any) -> str:
    """Render a template of the `templates` folder.

    The base page needs `title` and `provenance`, a dict. `macros.html.j2` draws tables and `ReportSection`s.
    """
    return _environment().get_template(template).render(**values)


def notebook_frame(page: str, height: int = 720) -> str:
    """A page inside a frame, so that its styles and the notebook's leave each other alone."""
    frame = '<iframe sandbox title="Report" style="width:100%;height:{}px;border:0" srcdoc="{}"></iframe>'
    return str(Markup(frame).format(height, page))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("spark_fair.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "rows": formats.count,
        "percent": formats.percent,
        "decimal": formats.decimal,
        "ratio": formats.ratio,
        "plain": formats.plain,
        "text_table": TextTable.from_pandas,
    }
    return environment
