"""Hidden names for a run's unfinished work. Each says whose it is, so a later run can clear a dead one's."""

import os
import re
import socket
import time
import uuid
import zlib

_NAME = re.compile(r"\.(?P<of>.*)\.(?P<made>\d+)-(?P<host>\d+)-(?P<process>\d+)-\w{6}\.tmp")
_HOST = str(zlib.crc32(socket.gethostname().encode()))
_LONGEST_RUN_SECONDS = 12 * 3600


def name_for(name: str) -> str:
    return f".{name}.{int(time.time())}-{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:6]}.tmp"


def made_for(name: str) -> str | None:
    """What `name_for` was given. None for any other name."""
    return found["of"] if (found := _NAME.fullmatch(name)) else None


def is_abandoned(name: str) -> bool:
    """Of a process on another machine, only the age can tell."""
    found = _NAME.fullmatch(name)
    if found and found["host"] == _HOST and os.name == "posix" and not _is_running(int(found["process"])):
        return True
    return found is not None and time.time() - int(found["made"]) > _LONGEST_RUN_SECONDS


def _is_running(process: int) -> bool:
    try:
        os.kill(process, 0)  # no signal is sent
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
