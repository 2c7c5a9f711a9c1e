"""The errors and the warning that spark_fair raises."""

from collections.abc import Iterable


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
