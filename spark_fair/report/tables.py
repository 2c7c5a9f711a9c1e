"""A table as text, shared by the terminal and the page."""

from dataclasses import dataclass

import pandas as pd

from spark_fair.report import formats


@dataclass(frozen=True)
class TextTable:
    """Formatted cells. `numeric` says which columns are aligned to the right."""

    headings: list[str]
    rows: list[list[str]]
    numeric: list[bool]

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
