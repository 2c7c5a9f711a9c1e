"""What an audit was asked to do, checked before any data is read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from spark_fair.engine.columns import crossed_name
from spark_fair.errors import InvalidInputError


@dataclass(frozen=True)
class AuditRequest:
    """The arguments of `audit`. `decision` is None when the decisions come from the score."""

    sensitive: list[str]
    decision: str | None
    favorable_decision: Any
    label: str | None
    favorable_label: Any
    score: str | None
    favorable_score: str | None
    cutoff: float | None
    weight: str | None
    min_impact_ratio: float
    reference_groups: dict[str, str]
    min_group_size: float
    intersectional: bool
    group_probabilities: dict[str, list[str]]
    bands: dict[str, Sequence[float]]
    exclude_below: float | None
    confidence: float
    expected_groups: dict[str, list[str]]

    def __post_init__(self) -> None:
        self._check_attributes()
        self._check_score()
        _check_number("min_impact_ratio", self.min_impact_ratio, 0, 1, "above 0 and at most 1, such as 0.8")
        _check_number("confidence", self.confidence, 0, 1 - 1e-12, "between 0 and 1, such as 0.95")
        if self.min_group_size != 0:
            _check_number("min_group_size", self.min_group_size, 0, math.inf, "of rows, 0 or more")
        if self.exclude_below not in (None, 0):
            _check_number("exclude_below", self.exclude_below, 0, 0.5, "from 0 to 0.5, such as 0.02 for 2%")

    @property
    def crossing(self) -> str | None:
        """The name of the crossing of the sensitive columns, if there is one."""
        return crossed_name(self.sensitive) if self.intersectional and len(self.sensitive) > 1 else None

    @property
    def attributes(self) -> list[str]:
        """The name of every table of the audit, in order."""
        return [*self.sensitive, *self.group_probabilities, *([self.crossing] if self.crossing else [])]

    def _check_attributes(self) -> None:
        names = self.attributes
        if not names:
            raise InvalidInputError(
                "There is nothing to audit by. Name a column in sensitive, or give group_probabilities."
            )
        for name in names:
            if names.count(name) > 1:
                raise InvalidInputError(f"The attribute '{name}' is named twice. Name it once.")
        for setting, keys, known in (
            ("reference_groups", self.reference_groups, names),
            ("expected_groups", self.expected_groups, names),
            ("bands", self.bands, self.sensitive),
        ):
            for key in keys:
                if key not in known:
                    raise InvalidInputError(
                        f"{setting} names '{key}', which is not audited. "
                        f"Add it to sensitive, or use one of: {', '.join(known)}."
                    )
        for name, columns in self.group_probabilities.items():
            if len(set(columns)) < max(2, len(columns)):
                raise InvalidInputError(
                    f"group_probabilities gives '{name}' the columns {columns}. "
                    "Give one column for each group, and at least two."
                )

    def _check_score(self) -> None:
        if self.score is None:
            if self.cutoff is not None or self.favorable_score is not None:
                raise InvalidInputError(
                    "cutoff and favorable_score describe a score. Name its column in score."
                )
            if self.decision is None:
                raise InvalidInputError("There is nothing to audit. Name a column in decision or in score.")
        elif self.favorable_score not in ("high", "low"):
            raise InvalidInputError(
                f"favorable_score is {self.favorable_score!r}. Say whether 'high' or 'low' values of "
                f"'{self.score}' are the ones people want: a guess could reverse every finding."
            )
        if self.cutoff is not None:
            _check_number("cutoff", self.cutoff, -math.inf, math.inf, "on the scale of the score")
            if self.decision is not None:
                raise InvalidInputError(
                    f"Both decision='{self.decision}' and cutoff={self.cutoff} say who is selected. Drop one."
                )


def as_list(value: Any) -> list[Any]:
    """One value or several, as a list."""
    if value is None:
        return []
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, str) else [value]


def as_dict(value: Any, setting: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InvalidInputError(f"{setting} is {value!r}. Give a dict whose keys are attributes.")
    return dict(value or {})


def _check_number(setting: str, value: Any, above: float, at_most: float, rule: str) -> None:
    if not (isinstance(value, Real) and math.isfinite(value) and above < float(value) <= at_most):
        raise InvalidInputError(f"{setting} is {value!r}. Give a number {rule}.")
