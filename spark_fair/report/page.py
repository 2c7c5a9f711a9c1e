"""Self-contained HTML pages. Templates extend `base.html.j2`, and everything they print is escaped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from spark_fair.report import formats
from spark_fair.report.charts import COLORS, LineChart, RowChart
from spark_fair.report.tables import TextTable, printable

Part = str | TextTable | LineChart | RowChart
"""A paragraph, a table or a chart."""
_OWN_BREAK = "\ufdd0"  # stands for a line break in a user's text, which must end no paragraph


@dataclass(frozen=True)
class PageTop:
    """What every page opens with. `tone` is as in `ChartRow`; `facts` are such as the period and cut-off."""

    verdict: str
    tone: str
    facts: Mapping[str, str] = field(default_factory=dict)
    parts: Sequence[Part] = ()


@dataclass(frozen=True)
class ReportSection:
    """Paragraphs, then `parts`. `table` is data for JSON, and is shown as it is if there are no `parts`.

    A `summary` opens the section, and is listed under the page's top in the colour of its `tone`.
    """

    title: str
    notes: Sequence[str] = ()
    table: pd.DataFrame | None = None
    parts: Sequence[Part] = ()
    summary: str = ""
    tone: str = ""
    as_list: bool = False
    """The notes are items of a list, such as warnings."""
    in_columns: bool = False
    """For many narrow tables."""

    @property
    def shown(self) -> list[Part]:
        return [
            *self.notes,
            *(self.parts or ([] if self.table is None else [TextTable.from_pandas(self.table)])),
        ]

    def to_dict(self) -> dict[str, Any]:
        return formats.json_safe(
            {"title": self.title, "summary": self.summary, "notes": self.notes, "table": self.table}
        )

    def __str__(self) -> str:
        lines = []
        for part in filter(None, (self.title, self.summary, *self.shown)):
            if isinstance(part, TextTable):
                lines += [*filter(None, [printable(part.title)]), str(part)]
            elif isinstance(part, str):
                lines.append(printable(part))
        return "\n".join(lines)


def render_page(template: str = "base.html.j2", **values: Any) -> str:
    """The base page needs `title` and `provenance`, a dict, and takes `subtitle`, `top` and `sections`."""
    return _environment().get_template(template).render(**values)


def prose(macro: str, *values: Any, **named: Any) -> list[str]:
    """The paragraphs of a macro in `templates/prose/`. They are plain text, which a page then escapes."""
    blocks = str(_macros()[macro](*values, **named)).split("\n\n")
    joined = (" ".join(filter(None, map(str.strip, block.split("\n")))) for block in blocks)
    return [text.replace(_OWN_BREAK, "\n") for text in joined if text]


def paragraph(macro: str, *values: Any, **named: Any) -> str:
    return " ".join(prose(macro, *values, **named))


@cache
def _macros() -> dict[str, Any]:
    plain = _environment().overlay(
        autoescape=False, finalize=lambda value: str(value).replace("\n", _OWN_BREAK)
    )
    files = plain.list_templates(filter_func=lambda name: name.startswith("prose/"))
    return {name: macro for file in files for name, macro in vars(plain.get_template(file).module).items()}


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
        "listed": formats.listed,
        "counted": formats.counted,
        "significant": formats.significant,
        "general": lambda value, digits=6: f"{value:.{digits}g}",
        "exactly": lambda value: str(value).removesuffix(".0"),
        "quoted": "'{}'".format,
    }
    environment.tests["known"] = lambda value: not formats.is_missing(value)
    environment.globals |= {"colors": COLORS, "zip": zip}
    return environment
