"""The store's JSON files. Each says which format it has, and which release wrote it."""

import datetime
import json
from typing import Any

from spark_fair import __version__
from spark_fair.batch.io.files import Location
from spark_fair.errors import InvalidInputError

FORMAT_VERSION = 2
"""Format 1 has no holds. A release that reads only that must refuse the history, or it would ignore one."""


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")


def record_text(content: dict[str, Any]) -> str:
    stamped = {"format_version": FORMAT_VERSION, "written_by": __version__, **content}
    return json.dumps(stamped, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def read_record(file: Location) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(file.read_text())
        is_newer = record["format_version"] > FORMAT_VERSION
    except PermissionError:
        raise
    except (OSError, ValueError, KeyError, TypeError):
        raise damaged(file) from None
    if is_newer:
        raise InvalidInputError(
            f"{file} has format version {record['format_version']}, written by spark_fair "
            f"{record.get('written_by')}. This is spark_fair {__version__}, which reads up to version "
            f"{FORMAT_VERSION}. Upgrade spark_fair."
        )
    return record


def damaged(file: Location) -> InvalidInputError:
    return InvalidInputError(f"{file} is missing or damaged. Restore it from a backup.")
