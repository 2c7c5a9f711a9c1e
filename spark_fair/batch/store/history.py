"""The numbered events of a store. The last one says what is in service, and whether the store is held."""

import datetime
import getpass
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from typing import Literal

from py4j.protocol import Py4JJavaError

from spark_fair.batch.io.locations import Location
from spark_fair.batch.store.records import damaged, now, read_record, record_text, upgraded_event
from spark_fair.errors import InvalidInputError, SparkFairError

log = logging.getLogger(__name__)

Action = Literal["promote", "rollback", "hold", "release"]

_EVENT_NAME = re.compile(r"(\d{8})\.json")
_LATEST = "LATEST"


class ServiceChangedError(SparkFairError):
    """Another run has added to the history since this one read it."""


@dataclass(frozen=True)
class ServiceEvent:
    """`version`, `held_by` and `approved` are the state that the event leaves."""

    number: int
    action: Action
    version: str | None
    held_by: int | None
    """The number of the hold or rollback that stops unattended promotions."""
    approved: str | None
    """The last version that a person put in service, or else the first. Recorded from release 1.2.0."""
    by: str
    at: str
    reason: str
    override: bool


class History:
    def __init__(self, folder: Location) -> None:
        self._folder = folder

    def event(self, number: int) -> ServiceEvent:
        record = upgraded_event(read_record(self._file(number)))
        try:
            return ServiceEvent(**{field.name: record[field.name] for field in fields(ServiceEvent)})
        except KeyError:
            raise damaged(self._file(number)) from None

    def events(self) -> list[ServiceEvent]:
        """All of them, oldest first. One that is damaged is warned of, and left out."""
        events = []
        for number in self._numbers():
            try:
                events.append(self.event(number))
            except InvalidInputError as error:
                log.warning("The history lacks event %d. %s", number, error)
        return events

    def backwards(self, last: ServiceEvent | None) -> Iterator[ServiceEvent]:
        """From `last` to the first, read as they are asked for."""
        return map(self.event, range(last.number if last else 0, 0, -1))

    def last(self) -> ServiceEvent | None:
        """Found without listing the folder, which grows every night."""
        number = self._noted_number() or max(self._numbers(), default=0)
        while self._file(number + 1).exists():  # a run may have died before it could note its event
            number += 1
        return self.event(number) if number else None

    def last_at(self, moment: datetime.datetime) -> ServiceEvent | None:
        events = self.backwards(self.last())
        return next((event for event in events if datetime.datetime.fromisoformat(event.at) <= moment), None)

    def before_promotion(self, last: ServiceEvent | None) -> str | None:
        """What was in service before the latest promotion that has not been undone."""
        to_undo = 1
        for event in self.backwards(last):
            if to_undo == 0:
                return event.version
            to_undo += {"promote": -1, "rollback": 1}.get(event.action, 0)
        return None

    def approved(self, last: ServiceEvent | None) -> str | None:
        """Earlier releases did not record it, so there it is told from each event's reason."""
        if last is None or last.version is None or last.approved:
            return last.approved if last else None
        changes = [event for event in self.events() if event.action in ("promote", "rollback")]
        by_person = [event for event in changes if not event.reason.startswith("Passed the gate")]
        return (by_person[-1:] or changes or [last])[0].version

    def append(
        self,
        last: ServiceEvent | None,
        action: Action,
        version: str | None,
        *,
        by: str | None,
        reason: str,
        override: bool = False,
        by_person: bool = False,
    ) -> ServiceEvent:
        """Add the event that follows `last`, unless another run has."""
        number = last.number + 1 if last else 1
        held_by = {"hold": number, "rollback": number, "release": None}.get(
            action, last.held_by if last else None
        )
        event = ServiceEvent(
            number,
            action,
            version,
            held_by,
            approved=version if by_person else self.approved(last) or version,
            by=by or _login_name(),
            at=now(),
            reason=reason,
            override=override,
        )
        if not self._file(number).create(record_text(asdict(event))):
            raise ServiceChangedError("Another run changed the store's history just now. Look, then retry.")
        with suppress(OSError, Py4JJavaError):  # the event stands, and is found without the note
            (self._folder / _LATEST).write_text(f"{number}\n")
        return event

    def _noted_number(self) -> int | None:
        with suppress(OSError, Py4JJavaError, ValueError):
            number = int((self._folder / _LATEST).read_text())
            if self._file(number).exists():
                return number
        return None

    def _numbers(self) -> list[int]:
        return [int(match[1]) for name in self._folder.names() if (match := _EVENT_NAME.fullmatch(name))]

    def _file(self, number: int) -> Location:
        return self._folder / f"{number:08d}.json"


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
