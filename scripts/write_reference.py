"""Rewrites the tables of Params in docs/reference.md from their declarations."""

import re
from pathlib import Path

from spark_fair.kinds import KINDS
from spark_fair.models.shared.declaration import Declaration

REFERENCE = Path(__file__).resolve().parent.parent / "docs" / "reference.md"


def param_tables() -> str:
    """A table for each class that declares Params, headed by the first line of its docstring."""
    owners = dict.fromkeys(owner for kind in KINDS.values() for owner in reversed(kind.estimator.__mro__))
    tables = []
    for owner in owners:
        rows = [_row(each) for each in vars(owner).values() if isinstance(each, Declaration)]
        if rows:
            heading = f"| {(owner.__doc__ or '').splitlines()[0]} | meaning | default |\n|---|---|---|"
            tables.append("\n".join([heading, *rows]))
    return "\n\n".join(tables)


def _row(declared: Declaration) -> str:
    default = "unset" if declared.default in (None, [], {}) else f"`{declared.default!r}`"
    meaning = declared.doc.replace("|", "\\|")
    return f"| `{declared.name}` | {meaning} | {default} |"


def rewritten(page: str) -> str:
    between_marks = r"(?<=<!-- scripts/write_reference.py -->\n).*(?=<!-- end -->)"
    return re.sub(between_marks, lambda _: f"\n{param_tables()}\n\n", page, flags=re.DOTALL)


if __name__ == "__main__":
    REFERENCE.write_text(rewritten(REFERENCE.read_text(encoding="utf-8")), encoding="utf-8")
