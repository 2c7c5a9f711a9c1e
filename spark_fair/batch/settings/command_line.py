"""From settings back to a command line that a shell can run."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from spark_fair.batch.settings.groups import flag


def command_line(command: str, values: Mapping[str, Any]) -> str:
    """`values` are by field, as `model_dump` gives them."""
    words = [word for field, value in values.items() for word in _words(field, value)]
    return shlex.join(["spark-fair", command, *words])


def _words(field: str, value: Any) -> Iterator[str]:
    if isinstance(value, bool):
        yield flag(field if value else f"no_{field}")
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _words(field, f"{name}={','.join(map(str, item)) if isinstance(item, list) else item}")
    elif isinstance(value, list):
        for item in value:
            yield from _words(field, item)
    elif value is not None:
        # argparse would take a value that starts with a hyphen for a flag.
        yield from [f"{flag(field)}={value}"] if str(value).startswith("-") else [flag(field), str(value)]
