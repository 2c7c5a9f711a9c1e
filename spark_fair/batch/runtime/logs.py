"""A job's log, on standard error, with no secret in it."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from spark_fair.batch.runtime import secrets
from spark_fair.errors import SparkFairWarning

_logger = logging.getLogger("spark_fair")


class _Scrubbed(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return secrets.scrub(super().format(record))


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        message = secrets.scrub(record.getMessage())
        if message not in self.messages:
            self.messages.append(message)


@contextmanager
def job_log(level: int) -> Iterator[None]:
    """Print the package's log, and its warnings as log lines."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Scrubbed("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    handler.setLevel(level)
    level_before, show_other = _logger.level, warnings.showwarning

    def show(message: Any, category: type[Warning], *place: Any) -> None:
        if issubclass(category, SparkFairWarning):
            _logger.warning("%s", message)
        else:
            show_other(message, category, *place)

    _logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(), _attached(handler):
            warnings.simplefilter("always", SparkFairWarning)
            warnings.showwarning = show  # type: ignore[assignment]
            yield
    finally:
        _logger.setLevel(level_before)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """A list that grows with each warning logged, for reports and manifests."""
    collector = _Collector()
    with _attached(collector):
        yield collector.messages


@contextmanager
def _attached(handler: logging.Handler) -> Iterator[None]:
    _logger.addHandler(handler)
    try:
        yield
    finally:
        _logger.removeHandler(handler)
