"""A table as text, shared by the terminal and the page."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from spark_fair.report import formats

UNKNOWN_GROUP = "(unknown)"

Cells = Mapping[str, Callable[[Any], str]]
"""For each heading, how to write its cell of a row."""


@dataclass(frozen=True)
class TextTable:
    """Formatted cells. `numeric` says which columns are aligned to the right."""

    headings: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    title: str = ""

    @classmethod
    def of(cls, rows: Iterable[Any], cells: Cells, title: str = "", words: Iterable[str] = ()) -> "TextTable":
        """The first column, and those headed by `words`, are aligned to the left."""
        numeric = [place > 0 and heading not in words for place, heading in enumerate(cells)]
        return cls(list(cells), [[cell(row) for cell in cells.values()] for row in rows], numeric, title)

    @classmethod
    def from_pandas(cls, table: pd.DataFrame) -> "TextTable":
        """Any table, without its index."""
        return cls(
            [str(name).replace("_", " ") for name in table.columns],
            [[formats.plain(value) for value in row] for row in table.itertuples(index=False)],
            [kind.kind in "iuf" for kind in table.dtypes],
        )

    def __str__(self) -> str:
        lines = [[printable(cell) for cell in line] for line in (self.headings, *self.rows)]
        widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        return "\n".join(
            "  ".join(
                cell.rjust(width) if right else cell.ljust(width)
                for cell, width, right in zip(line, widths, self.numeric, strict=True)
            ).rstrip()
            for line in lines
        )


def printable(text: str) -> str:
    """Text from the data, unable to move a terminal's cursor or start a line."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def to_record(table: pd.DataFrame) -> dict[str, Any]:
    return {"columns": list(table.columns), "rows": formats.json_safe(table.to_dict("split")["data"])}


def from_record(record: dict[str, Any]) -> pd.DataFrame:
    table = pd.DataFrame(record["rows"], columns=record["columns"])
    undefined = [
        name
        for name in table
        if len(table) and table[name].isna().all() and name not in ("group", "label", "reason")
    ]
    table = table.astype(dict.fromkeys(undefined, float))
    return table.fillna({"bound": math.inf}) if "bound" in table else table
