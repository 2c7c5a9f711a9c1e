"""What a command hands back."""

import enum
import json
from dataclasses import dataclass
from typing import Any


class ExitStatus(enum.IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    NOT_PASSED = 3


@dataclass(frozen=True)
class Result:
    """Printed as `text` if there is one, and otherwise as one line of JSON."""

    facts: dict[str, Any]
    status: ExitStatus = ExitStatus.DONE
    text: str | None = None

    def __str__(self) -> str:
        return json.dumps(self.facts, allow_nan=False) if self.text is None else self.text
