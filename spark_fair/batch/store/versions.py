"""The model store: immutable versions, and a numbered history of which one is in service.

    store.json                  the format version
    versions/VERSION/           pipeline/, report.html, report.json, manifest.json, and last of all COMMITTED
    runs/HASH.json              the version that a run id made
    service/NUMBER.json         one promotion, rollback, hold or release each
    service/LATEST              a recent NUMBER, from which readers look for the highest

Nothing is locked, and no record is rewritten. Each change takes effect by creating one file that must not
exist yet, so a killed run leaves at most a folder that readers ignore, and of two runs at once only one wins.
"""

import datetime
import hashlib
import logging
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from spark_fair.batch.io.locations import Location
from spark_fair.batch.store.history import History, ServiceChangedError, ServiceEvent
from spark_fair.batch.store.records import damaged, read_record, record_text, upgraded_manifest
from spark_fair.errors import InvalidInputError, SparkFairError, did_you_mean

log = logging.getLogger(__name__)

_COMMITTED = "COMMITTED"
_CLOCK_SKEW = datetime.timedelta(days=1)  # between the machines that write to one store
_VERSION_NAME = re.compile(r"[\w-]+")
_MANIFEST_KEYS = {"version", "created", "run_id", "gate", "metrics", "rows", "label", "input", "groups"}


class StoreHeldError(SparkFairError):
    """A person has asked that the version in service stay there."""

    def __init__(self, hold: ServiceEvent) -> None:
        cause = "a rollback at " * (hold.action == "rollback")
        super().__init__(
            f"The store is held, by {hold.by} since {cause}{hold.at}: {hold.reason.rstrip('.')}."
        )


class ModelStore:
    def __init__(self, root: Location) -> None:
        """Open a store that exists."""
        if not (root / "store.json").exists():
            raise InvalidInputError(
                f"--store {root} is not a model store: it has no store.json. Check the path, or train first."
            )
        read_record(root / "store.json")
        self.root = root
        self.service = History(root / "service")

    @classmethod
    def open_or_create(cls, root: Location) -> "ModelStore":
        (root / "store.json").create(record_text({}))
        return cls(root)

    def folder(self, version: str) -> Location:
        return self.root / "versions" / version

    def new_version(self) -> str:
        """A name that sorts by time, and that no other run will pick."""
        return f"{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}"

    def commit(self, version: str, manifest: dict[str, Any], run_id: str | None = None) -> str:
        """Make a whole version visible. Returns it, or the version of a run that used the id first."""
        (self.folder(version) / "manifest.json").write_text(record_text(manifest))
        if run_id is None:
            self._mark_committed(version)
            return version
        self._run_file(run_id).create(record_text({"run_id": run_id, "version": version}))
        first = self.version_of_run(run_id)
        assert first is not None
        if first != version:
            self.folder(version).delete()
        return first

    def version_of_run(self, run_id: str) -> str | None:
        if not self._run_file(run_id).exists():
            return None
        version: str = read_record(self._run_file(run_id))["version"]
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
            raise InvalidInputError(self._why_absent(version))
        file = self.folder(version) / "manifest.json"
        manifest = read_record(file)
        if manifest.keys() >= _MANIFEST_KEYS:
            with suppress(LookupError, TypeError):
                return upgraded_manifest(manifest)
        raise damaged(file)

    def readable_manifest(self, version: str | None) -> dict[str, Any] | None:
        """For work that can go on without this version."""
        try:
            return self.manifest(version) if version else None
        except InvalidInputError as error:
            log.warning("Version %s is unreadable. %s", version, error)
            return None

    def history(self) -> list[ServiceEvent]:
        return self.service.events()

    def in_service(self) -> str | None:
        last = self.service.last()
        return last.version if last else None

    def approved(self) -> str | None:
        """The last version that a person put in service, or else the first."""
        return self.service.approved(self.service.last())

    def hold_in_force(self) -> ServiceEvent | None:
        last = self.service.last()
        return self.service.event(last.held_by) if last and last.held_by else None

    def is_held(self) -> bool:
        last = self.service.last()
        return bool(last and last.held_by)

    def has_served(self, version: str) -> bool:
        """The history is read back only to when the version was made, so older damage stops nothing."""
        made = datetime.datetime.fromisoformat(self.manifest(version)["created"])
        for event in self.service.backwards(self.service.last()):
            if event.version == version:
                return True
            if datetime.datetime.fromisoformat(event.at) < made - _CLOCK_SKEW:
                break
        return False

    def promote(self, version: str, by: str | None, reason: str, *, override: bool = False) -> ServiceEvent:
        """A person's choice: put a version in service, whatever is there now."""
        while True:
            with suppress(ServiceChangedError):
                return self.replace(self.in_service(), version, by, reason, override=override, by_person=True)

    def replace(
        self,
        expected: str | None,
        version: str,
        by: str | None,
        reason: str,
        *,
        override: bool = False,
        by_person: bool = False,
    ) -> ServiceEvent:
        """Put a version in service only if `expected` is still there. Only an override passes a hold."""
        self.manifest(version)
        last = self.service.last()
        if last and last.version == version == expected:
            return next(e for e in self.service.backwards(last) if e.action in ("promote", "rollback"))
        if last and last.held_by and last.version != version and not override:
            raise StoreHeldError(self.service.event(last.held_by))
        if (last and last.version) != expected:
            raise ServiceChangedError(f"Version {expected} is no longer in service.")
        return self.service.append(
            last, "promote", version, by=by, reason=reason, override=override, by_person=by_person
        )

    def roll_back(
        self, by: str | None, reason: str, check: Callable[[str], object] | None = None
    ) -> ServiceEvent:
        """Undo the latest promotion that has not been undone, and hold the store. `check` may raise."""
        last = self.service.last()
        version = self.service.before_promotion(last)
        if version is None:
            first = last and last.version
            state = f"{first} was the first in service" if first else "nothing is in service"
            raise InvalidInputError(f"There is no version to roll back to: {state}. Promote one instead.")
        (check or self.manifest)(version)
        return self.service.append(last, "rollback", version, by=by, reason=reason, by_person=True)

    def set_hold(self, is_held: bool, by: str | None, reason: str) -> ServiceEvent | None:
        """Hold or release the store. None if there was no hold to release."""
        last = self.service.last()
        if not is_held and not (last and last.held_by):
            return None
        version = last.version if last else None
        return self.service.append(last, "hold" if is_held else "release", version, by=by, reason=reason)

    def _why_absent(self, version: str) -> str:
        folder = self.folder(version)
        is_there = bool(_VERSION_NAME.fullmatch(version)) and folder.exists()
        if any(event.version == version for event in self.history()):
            fault = (
                f"has lost its mark, {folder / _COMMITTED}. If the rest is whole, create that empty file"
                if is_there
                else f"has lost its folder, {folder}. Restore it from a backup"
            )
            return f"Version {version} was put in service, but {fault}; or put another version in service."
        unfinished = f"Its folder has no {_COMMITTED} mark, so the run that made it did not finish."
        listing = "`spark-fair models list` shows the versions."
        hint = unfinished if is_there else did_you_mean(version, self.versions(), listing)
        return f"The store {self.root} has no version '{version}'. {hint}"

    def _is_committed(self, version: str) -> bool:
        return bool(_VERSION_NAME.fullmatch(version)) and (self.folder(version) / _COMMITTED).exists()

    def _mark_committed(self, version: str) -> None:
        (self.folder(version) / _COMMITTED).create("")

    def _run_file(self, run_id: str) -> Location:
        # Schedulers' ids hold colons and slashes, which file systems do not take.
        return self.root / "runs" / f"{hashlib.sha256(run_id.encode()).hexdigest()[:32]}.json"


def version_to_use(store: ModelStore, asked: str | None) -> str:
    version = asked or store.in_service()
    if version is None:
        newest = store.newest()
        fix = f"Promote one, such as {newest}, or give --version." if newest else "Train one with --promote."
        raise InvalidInputError(f"No version of {store.root} is in service. {fix}")
    verdict = store.manifest(version)["gate"]["verdict"]
    if verdict != "pass" and version != store.in_service():
        log.warning("Version %s is not in service, and the gate's verdict on it was: %s.", version, verdict)
    return version
