"""Telling the folder of a Delta, Hudi or Iceberg table from one of plain files.

Such a table keeps the files of rows that it has deleted or changed, so read as plain files it is wrong.
"""

from collections.abc import Callable
from contextlib import suppress

from py4j.protocol import Py4JJavaError

from spark_fair.batch.io.locations import Location
from spark_fair.errors import InvalidInputError

_IS_ROOT: dict[str, Callable[[Location], bool]] = {
    "delta": lambda folder: (folder / "_delta_log").exists(),
    "hudi": lambda folder: (folder / ".hoodie").exists(),
    "iceberg": lambda folder: any(name.endswith(".metadata.json") for name in (folder / "metadata").names()),
}


def refuse_part_of_table(given: Location, file: Location, setting: str) -> None:
    """`file` is one of those at `given`."""
    folder = file
    while folder.uri != folder.parent.uri:
        folder = folder.parent
        if format := format_of_root(folder):
            raise InvalidInputError(
                f"{setting} {given} takes files from the {format.title()} table {folder}, which may "
                "hold rows that were deleted or changed. Give table:NAME or, if it is in no catalog, the "
                "table's own folder. Choose rows with --where."
            )


def format_of_root(folder: Location) -> str | None:
    with suppress(OSError, Py4JJavaError):  # a user may have no right to the folders above the data
        return next((format for format, is_root in _IS_ROOT.items() if is_root(folder)), None)
    return None
