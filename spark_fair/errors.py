"""The errors and the warning that spark_fair raises."""

import difflib
from collections.abc import Collection, Iterable


class SparkFairError(Exception):
    """Base of every error that spark_fair raises on purpose."""


class InvalidInputError(SparkFairError, ValueError):
    """Data or settings that cannot be used. The message names the cause and the fix."""


class UnmetGoalError(SparkFairError):
    """No usable model was found that meets the fairness goal.

    `best_ratio` is the highest impact ratio reached, or None where none is defined. `groups` holds
    the (attribute, group) pairs in the way.
    """

    def __init__(
        self, message: str, best_ratio: float | None = None, groups: Iterable[tuple[str, str]] = ()
    ) -> None:
        super().__init__(message)
        self.best_ratio = best_ratio
        self.groups = list(groups)


class SparkFairWarning(UserWarning):
    """The result is usable, but something about it needs a person's attention."""


def did_you_mean(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """A sentence that offers the nearest `known` name, or else `otherwise`, or else lists them all."""
    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=1) or difflib.get_close_matches(
        name.lower(), names, n=1
    ):
        return f"Did you mean '{nearest[0]}'?"
    return otherwise or f"Choose from: {', '.join(names[:30]) or 'none is set'}."


def check_among(setting: str, given: Iterable[str], known: Collection[str], kind: str) -> None:
    for name in given:
        if name not in known:
            raise InvalidInputError(
                f"{setting} names '{name}', which is not {kind}. {did_you_mean(name, known)}"
            )
