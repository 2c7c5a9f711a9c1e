"""The store's JSON files, and those of earlier releases as this one would have written them."""

import datetime
import json
from typing import Any

from spark_fair import __version__
from spark_fair.batch.io.locations import Location
from spark_fair.batch.settings.groups import MISSING_VALUES
from spark_fair.errors import InvalidInputError
from spark_fair.models.shared.summary import FairTrainingSummary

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


def upgraded_event(record: dict[str, Any]) -> dict[str, Any]:
    """Release 1.0.0 had no holds, and 1.1.0 did not record the approved version."""
    return {"approved": None, **record, **({"held_by": None} if record["format_version"] == 1 else {})}


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    return _from_1_1(_from_1_0(manifest))


def _from_1_0(manifest: dict[str, Any]) -> dict[str, Any]:
    """It kept only each column's kind."""
    given = manifest["input"]
    readings = given.get("readings") or {name: {"kind": kind} for name, kind in given["kinds"].items()}
    types = given.get("types") or {name: readings[name]["kind"] for name in given["needed"]}
    inputs = {"codes_kept_apart": {}, **given, "readings": readings, "types": types}
    return {"in_service": None, "card": None, **manifest, "input": inputs}


def _from_1_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """Its list of missing values replaced the usual one, and it judged the groups that the fit did."""
    settings, gate = {"watch": [], "exposure": None, **manifest["settings"]}, manifest["gate"]
    if "not_missing" not in settings:
        named = settings["missing_value"]
        settings["not_missing"] = [
            word for word in MISSING_VALUES if word.lower() not in map(str.lower, named)
        ]
        settings["missing_value"] = [] if named == MISSING_VALUES else named
    if "judged_groups" not in gate:
        gate = {**gate, "judged_groups": FairTrainingSummary(manifest["training"]).heldGroups}
    return {"input_rows": None, "shares": {"of_labels": 0.5}, **manifest, "settings": settings, "gate": gate}
