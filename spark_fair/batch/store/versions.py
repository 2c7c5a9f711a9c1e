"""The model store: immutable versions, and a numbered history of which one is in service.

    store.json                  the format version
    versions/VERSION/           pipeline/, report.html, report.json, manifest.json, and last of all COMMITTED
    runs/HASH.json              the version that a run id made
    service/NUMBER.json         one promotion or rollback each; the highest number says what is in service

Nothing is locked or rewritten. Each change takes effect by creating one file that must not exist yet, so a
killed run leaves at most a folder that readers ignore, and of two runs at once only one wins a change.
"""

import datetime
import difflib
import getpass
import hashlib
import json
import re
import uuid
from dataclasses import asdict, dataclass, fields
from typing import Any

from spark_fair import __version__
from spark_fair.batch.io.files import Location
from spark_fair.errors import InvalidInputError, SparkFairError

FORMAT_VERSION = 1

_COMMITTED = "COMMITTED"
_EVENT_NAME = re.compile(r"\d{8}\.json")


class ServiceChangedError(SparkFairError):
    """The version in service is no longer the one that a candidate was compared with."""


@dataclass(frozen=True)
class ServiceEvent:
    """A promotion or a rollback. `earlier` holds the versions that rollbacks return to, latest last."""

    number: int
    action: str
    version: str
    earlier: list[str]
    by: str
    at: str
    reason: str
    override: bool


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")


class ModelStore:
    def __init__(self, root: Location) -> None:
        """Open a store that exists."""
        if not (root / "store.json").exists():
            raise InvalidInputError(
                f"--store {root} is not a model store: it has no store.json. Check the path, or train first."
            )
        _read_record(root / "store.json")
        self.root = root

    @classmethod
    def open_or_create(cls, root: Location) -> "ModelStore":
        (root / "store.json").create(_record({}))
        return cls(root)

    def folder(self, version: str) -> Location:
        return self.root / "versions" / version

    def new_version(self) -> str:
        """A name that sorts by time, and that no other run will pick."""
        return f"{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}"

    def commit(self, version: str, manifest: dict[str, Any], run_id: str | None = None) -> str:
        """Make a whole version visible. Returns it, or the version of a run that used the id first."""
        (self.folder(version) / "manifest.json").write_text(_record(manifest))
        if run_id is None:
            self._mark_committed(version)
            return version
        self._run_file(run_id).create(_record({"run_id": run_id, "version": version}))
        first = self.version_of_run(run_id)
        assert first is not None
        if first != version:
            self.folder(version).delete()
        return first

    def version_of_run(self, run_id: str) -> str | None:
        if not self._run_file(run_id).exists():
            return None
        version: str = _read_record(self._run_file(run_id))["version"]
        if not (self.folder(version) / "manifest.json").exists():
            raise InvalidInputError(
                f"--run-id {run_id} made version {version}, which has since been deleted. Use another run id."
            )
        self._mark_committed(version)  # only a whole version is claimed, but its run may have died just then
        return version

    def versions(self) -> list[str]:
        """The committed versions, oldest first."""
        return [name for name in (self.root / "versions").names() if self._is_committed(name)]

    def newest(self) -> str | None:
        return next(filter(self._is_committed, reversed((self.root / "versions").names())), None)

    def manifest(self, version: str) -> dict[str, Any]:
        if not self._is_committed(version):
            known = self.versions()
            nearest = difflib.get_close_matches(version, known, n=1)
            hint = (
                f"Did you mean {nearest[0]}?" if nearest else "`spark-fair models list` shows the versions."
            )
            raise InvalidInputError(f"The store {self.root} has no version '{version}'. {hint}")
        return _read_record(self.folder(version) / "manifest.json")

    def history(self) -> list[ServiceEvent]:
        return [self._event(name) for name in self._event_names()]

    def in_service(self) -> str | None:
        last = self._last_event()
        return last.version if last else None

    def promote(self, version: str, by: str | None, reason: str, *, override: bool = False) -> ServiceEvent:
        """Put a version in service, whatever is there now."""
        while True:
            try:
                return self.replace(self.in_service(), version, by, reason, override=override)
            except ServiceChangedError:
                continue

    def replace(
        self, expected: str | None, version: str, by: str | None, reason: str, *, override: bool = False
    ) -> ServiceEvent:
        """Put a version in service only if `expected` is still there."""
        self.manifest(version)
        last = self._last_event()
        if (last and last.version) != expected:
            raise ServiceChangedError(f"Version {expected} is no longer in service.")
        if last and last.version == version:
            return last
        earlier = [*last.earlier, last.version] if last else []
        return self._append(last, "promote", version, earlier, by, reason, override)

    def roll_back(self, by: str | None, reason: str) -> ServiceEvent:
        """Undo the latest promotion that has not been undone."""
        last = self._last_event()
        if last is None or not last.earlier:
            state = f"{last.version} was the first in service" if last else "nothing is in service"
            raise InvalidInputError(f"There is no version to roll back to: {state}. Promote one instead.")
        self.manifest(last.earlier[-1])
        return self._append(last, "rollback", last.earlier[-1], last.earlier[:-1], by, reason, False)

    def _append(
        self,
        last: ServiceEvent | None,
        action: str,
        version: str,
        earlier: list[str],
        by: str | None,
        reason: str,
        override: bool,
    ) -> ServiceEvent:
        number = last.number + 1 if last else 1
        event = ServiceEvent(number, action, version, earlier, by or _login_name(), now(), reason, override)
        if not (self.root / "service" / f"{number:08d}.json").create(_record(asdict(event))):
            raise ServiceChangedError(
                "Another run changed the version in service just now. Look, then retry."
            )
        return event

    def _event_names(self) -> list[str]:
        return [name for name in (self.root / "service").names() if _EVENT_NAME.fullmatch(name)]

    def _last_event(self) -> ServiceEvent | None:
        names = self._event_names()
        return self._event(names[-1]) if names else None

    def _event(self, name: str) -> ServiceEvent:
        record = _read_record(self.root / "service" / name)
        return ServiceEvent(**{field.name: record[field.name] for field in fields(ServiceEvent)})

    def _is_committed(self, version: str) -> bool:
        return bool(re.fullmatch(r"[\w-]+", version)) and (self.folder(version) / _COMMITTED).exists()

    def _mark_committed(self, version: str) -> None:
        (self.folder(version) / _COMMITTED).create("")

    def _run_file(self, run_id: str) -> Location:
        # Schedulers' ids hold colons and slashes, which file systems do not take.
        return self.root / "runs" / f"{hashlib.sha256(run_id.encode()).hexdigest()[:32]}.json"


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def _record(content: dict[str, Any]) -> str:
    stamped = {"format_version": FORMAT_VERSION, "written_by": __version__, **content}
    return json.dumps(stamped, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _read_record(file: Location) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(file.read_text())
        is_newer = record["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError):
        raise InvalidInputError(f"{file} is missing or damaged. Restore it from a backup.") from None
    if is_newer:
        raise InvalidInputError(
            f"{file} has format version {record['format_version']}, written by spark_fair "
            f"{record.get('written_by')}. This is spark_fair {__version__}, which reads up to version "
            f"{FORMAT_VERSION}. Upgrade spark_fair."
        )
    return record
