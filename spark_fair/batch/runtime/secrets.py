"""Secrets come from the environment as ${NAME}, and are kept out of logs, manifests and reports."""

import json
import os
import re
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

from spark_fair.errors import InvalidInputError

MASK = "***"

_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_PASSWORD = r"pass(?:word|wd|phrase|code)\d*"
# These are names of columns too, so they count only as an option's name or inside a URL.
_OTHER_SECRET = (
    r"pwd|secret|token|credentials?|signature|(?<![a-z])(?:sig|sas|pass|pw)"
    r"|(?:api|access|account|private|pvt|secret|encryption)[._-]?key"
)
_SECRET_NAME = re.compile(rf"(?i:{_PASSWORD}|{_OTHER_SECRET})(?![a-z])(?!(?<=[A-Z])[A-Z])")
# Of any other option or URL parameter, the value is taken for a secret.
_HARMLESS = (
    "dbtable|query|url|driver|user|host|port|protocol|service_name|database(?:name)?|schema|currentSchema"
    "|warehouse|role|sslmode|fetchsize|batchsize|numPartitions|partitionColumn|(?:lower|upper)Bound"
    "|isolationLevel|queryTimeout|partitionOverwriteMode|replaceWhere|(?:version|timestamp)AsOf|basePath"
    "|pathGlobFilter|modified(?:Before|After)|compression|maxRecordsPerFile|mode|sep|delimiter|quote|escape"
    "|comment|lineSep|encoding|(?:null|empty|nan)Value|(?:date|timestamp|timestampNTZ)Format|timeZone|locale"
)
_HARMLESS_PAIR = rf"(?:{_HARMLESS})=|[\w.-]+=(?:true|false)(?![^&;])"
_URL = re.compile(r"jdbc:|[\w+]+://")
_ENCLOSED = r"""\{(?:[^}]|\}\})*\}|"[^"]*"|'[^']*'"""
_SHORTEST_SCRUBBED = 4  # replacing every "1" in a message would hide nothing and garble it


def _typed_secrets(end: str) -> list[re.Pattern[str]]:
    """Each pattern's first group leads up to a secret, its second. A character of `end` ends any secret."""
    name = rf"[\w.-]*(?:{_PASSWORD}|{_OTHER_SECRET})(?:_base64)?="
    patterns = (
        rf"([?&]{name})([^&{end}]+)",
        rf"(; ?{name})({_ENCLOSED}|[^;{end}]+)",
        rf"((?<!\w)\w*{_PASSWORD}=)({_ENCLOSED}|[^;&\s]+)",
        # A host and its port look like a user and a password, if an @ comes later.
        rf"(://[^/:;?\s]*:)(?!\d+[/;?,])([^{end}]+)(?=@)",
        rf"(:(?:thin|oci):[^/@\s]+/)([^{end}]+)(?=@)",
    )
    return [re.compile(pattern, re.IGNORECASE) for pattern in patterns]


_IN_SETTING, _IN_MESSAGE = _typed_secrets(r"\n"), _typed_secrets(r"\s")
_IN_URL = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"([?&](?!{_HARMLESS_PAIR})[\w.-]+=)([^&]+)",
        rf"([;,:(] ?(?!{_HARMLESS_PAIR})[\w.-]+=)({_ENCLOSED}|[^;]+)",
        r"(^https?://)([^/:@]+)(?=@)",
    )
]

# Each value that has been met, with what is shown in its place. One that only may be a secret is hidden in
# messages, but not where it happens to be part of a path.
_secrets: dict[str, str] = {}
_possible_secrets: dict[str, str] = {}


def expand(text: str, *, is_secret: bool = False) -> str:
    """Fill in each ${NAME}. From here on, `scrub` knows its value and any secret that the text holds."""

    def value_of(placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        if name not in os.environ:
            raise InvalidInputError(
                f"The settings use ${{{name}}}, but the environment has no {name}. Set it."
            )
        _possible_secrets[os.environ[name]] = placeholder[0]
        if _SECRET_NAME.search(name) and name not in ("PWD", "OLDPWD"):
            _remember(os.environ[name])
        return os.environ[name]

    expanded = _PLACEHOLDER.sub(value_of, text)
    if is_secret:
        _remember(expanded)
    for pattern in _IN_SETTING:
        for match in pattern.finditer(expanded):
            _remember(match[2])
    for pattern in _IN_URL if _URL.match(expanded) else []:
        for match in pattern.finditer(expanded):
            _remember(match[2], is_sure=False)
    return expanded


def expand_options(options: dict[str, str]) -> dict[str, str]:
    expanded = {
        key: expand(value, is_secret=bool(_SECRET_NAME.search(key))) for key, value in options.items()
    }
    for value in (value for key, value in expanded.items() if not _is_harmless(key, value)):
        _remember(value, is_sure=False)
        _remember(re.split("[ :]", value)[-1], is_sure=False)  # of "Bearer TOKEN" or "user:PASSWORD"
    return expanded


def scrub(message: str) -> str:
    """A message with no secret in it, such as a JDBC driver's error that quotes its URL."""
    return _without_typed(_replaced(message, _secrets | _possible_secrets), _IN_MESSAGE)


def shown_path(path: str) -> str:
    """Programs read the paths in a result, so a ${NAME} that is no secret keeps its value there."""
    return masked(_replaced(path, _secrets))


def masked(settings: Any, *, are_options: bool = False) -> Any:
    """Settings as they may be recorded: placeholders stay, and secrets that were typed out are hidden."""
    if isinstance(settings, dict):
        # Other tables, such as `derive`, have the names of columns for their keys.
        return {
            key: _hidden(value)
            if are_options and not _is_harmless(key, value)
            else masked(value, are_options=key.endswith(("option", "options")))
            for key, value in settings.items()
        }
    if isinstance(settings, list):
        return [masked(value) for value in settings]
    if not isinstance(settings, str):
        return settings
    return _without_typed(settings, _IN_SETTING + _IN_URL * bool(_URL.match(settings)))


def _is_harmless(option: str, value: str) -> bool:
    return value.lower() in ("true", "false") or bool(re.fullmatch(_HARMLESS, option, re.IGNORECASE))


def _remember(secret: str, *, is_sure: bool = True) -> None:
    """With the spellings in which a driver or a trace may repeat it."""
    decoded = (secret.strip("{}\"'"), unquote(secret), unquote_plus(secret))
    encoded = (quote(secret, safe=""), json.dumps(secret)[1:-1])
    known = _secrets if is_sure else _possible_secrets
    known.update(dict.fromkeys([secret, *decoded, *encoded], _possible_secrets.get(secret, MASK)))


def _replaced(text: str, stand_ins: dict[str, str]) -> str:
    values = sorted((value for value in stand_ins if len(value) >= _SHORTEST_SCRUBBED), key=len, reverse=True)
    return (
        re.sub("|".join(map(re.escape, values)), lambda found: stand_ins[found[0]], text) if values else text
    )


def _without_typed(text: str, patterns: list[re.Pattern[str]]) -> str:
    for pattern in patterns:
        text = pattern.sub(lambda match: match[1] + _hidden(match[2]), text)
    return text


def _hidden(secret: str) -> str:
    return secret if _PLACEHOLDER.fullmatch(secret.rstrip(".,:")) else MASK
