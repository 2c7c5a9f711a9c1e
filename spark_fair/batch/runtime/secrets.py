"""Secrets come from the environment as ${NAME}, and are kept out of logs, manifests and reports."""

import os
import re
from typing import Any

from spark_fair.errors import InvalidInputError

MASK = "***"

_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_SECRET_WORD = r"password|passwd|pwd|secret|token|credential|(?:api|access|account|private)[._-]?key|\bsig\b"
_SECRET_KEY = re.compile(_SECRET_WORD, re.IGNORECASE)
# A secret typed into a URL: `password=...`, `//user:...@host`, and Oracle's `thin:user/...@host`.
_SECRET_IN_URL = re.compile(
    rf"((?:{_SECRET_WORD})\w*=)(?!\$\{{)(\{{[^}}]*\}}|[^;&\s]+)"
    r"|(://[^/:@\s]+:|:thin:\w+/)(?!\$\{)([^@/\s]+)(?=@)",
    re.IGNORECASE,
)
_SHORTEST_SCRUBBED = 4  # replacing every "1" in a message would hide nothing and garble it

_stand_ins: dict[str, str] = {}


def expand(text: str) -> str:
    """Fill in each ${NAME}. From here on, `scrub` turns its value back into ${NAME}."""

    def value_of(placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        if name not in os.environ:
            raise InvalidInputError(
                f"The settings use ${{{name}}}, but the environment has no {name}. Set it."
            )
        _stand_ins[os.environ[name]] = placeholder[0]
        return os.environ[name]

    for match in _SECRET_IN_URL.finditer(text):
        _stand_ins[match[2] or match[4]] = MASK
    return _PLACEHOLDER.sub(value_of, text)


def expand_options(options: dict[str, str]) -> dict[str, str]:
    _stand_ins.update({value: MASK for key, value in options.items() if _is_typed_secret(key, value)})
    return {key: expand(value) for key, value in options.items()}


def scrub(message: str) -> str:
    """A message with no secret in it, such as a JDBC driver's error that quotes its URL."""
    values = sorted(
        (value for value in _stand_ins if len(value) >= _SHORTEST_SCRUBBED), key=len, reverse=True
    )
    if values:
        message = re.sub("|".join(map(re.escape, values)), lambda match: _stand_ins[match[0]], message)
    return masked(message)


def masked(settings: Any) -> Any:
    """Settings as they may be recorded: placeholders stay, and secrets that were typed out are hidden."""
    if isinstance(settings, dict):
        return {
            key: MASK if _is_typed_secret(key, value) else masked(value) for key, value in settings.items()
        }
    if isinstance(settings, list):
        return [masked(value) for value in settings]
    if isinstance(settings, str):
        return _SECRET_IN_URL.sub(lambda match: (match[1] or match[3]) + MASK, settings)
    return settings


def _is_typed_secret(key: str, value: Any) -> bool:
    return isinstance(value, str) and bool(_SECRET_KEY.search(key)) and not _PLACEHOLDER.fullmatch(value)
