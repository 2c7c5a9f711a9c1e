"""What an audit was asked to do, checked before any data is read."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.core.fairness.ratios import FOUR_FIFTHS, GroupRatios
from spark_fair.engine.columns import (
    group_name,
    in_precision_of,
    intersection_name,
    intersections,
    number_column,
)
from spark_fair.errors import InvalidInputError, check_among

CONFIDENCE = 0.95

_COMPARED_LABELS: dict[str, tuple[int | None, ...]] = {
    "selection": (None,),
    "opportunity": (1,),
    "odds": (1, 0),
}
Comparison = tuple[str, int | None]
"""An attribute, and the label within which its groups are compared. None stands for all rows."""


def band_column(df: DataFrame, name: str, edges: Sequence[float]) -> Column:
    """The band of each row, as a string column. Null and NaN are unknown, which is null.

    An edge opens a band: [25, 60] gives "under 25", "25 to under 60" and "60 and over".
    """
    cuts = _checked_edges(name, edges)
    value = number_column(df, name, "bands")
    texts = [group_name(cut) for cut in cuts]
    names = [f"under {texts[0]}", *(f"{low} to under {high}" for low, high in pairwise(texts))]
    band = F.when(value.isNull() | F.isnan(value), F.lit(None).cast("string"))
    for cut, band_name in zip(cuts, names, strict=True):
        band = band.when(value < in_precision_of(df, name, cut), band_name)
    return band.otherwise(f"{texts[-1]} and over")


def _checked_edges(name: str, edges: Sequence[float]) -> list[float]:
    try:
        cuts = [] if isinstance(edges, str) else [float(edge) for edge in edges]
    except (TypeError, ValueError):
        cuts = []
    if not cuts or not all(map(math.isfinite, cuts)) or any(low >= high for low, high in pairwise(cuts)):
        raise InvalidInputError(
            f"The bands of '{name}' have the edges {edges!r}. "
            "Give a list of finite numbers in rising order, such as [25, 60]."
        )
    return cuts


@dataclass
class AuditRequest:
    """The arguments of `audit`, tidied. `decision` is None when the decisions come from the score."""

    sensitive: list[str]
    decision: str | None = None
    favorable_decision: Any = 1
    label: str | None = None
    favorable_label: Any = 1
    score: str | None = None
    favorable_score: str | None = None
    cutoff: float | None = None
    top: int | None = None
    weight: str | None = None
    count: str | None = None
    within: list[str] = field(default_factory=list)
    min_impact_ratio: float = FOUR_FIFTHS
    reference_groups: dict[str, str] = field(default_factory=dict)
    min_group_size: float = GroupRatios.min_group_size
    intersectional: bool = True
    group_probabilities: dict[str, list[str]] = field(default_factory=dict)
    bands: dict[str, Sequence[float]] = field(default_factory=dict)
    exclude_below: float | None = None
    confidence: float = CONFIDENCE
    expected_groups: dict[str, list[str]] = field(default_factory=dict)
    parity: str = "selection"
    judged: list[str] = field(default_factory=list)
    held_in_training: list[tuple[str, str, int | None]] = field(default_factory=list)
    period: str | None = None
    uncrossed: Sequence[str] = ()
    """Those of `sensitive` that are no part of the intersection."""

    def __post_init__(self) -> None:
        self.sensitive, self.judged = as_list(self.sensitive), as_list(self.judged)
        self.within = as_list(self.within)
        self.favorable_decision = None if self.decision is None else self.favorable_decision
        self.favorable_label = None if self.label is None else self.favorable_label
        for setting, tidy in _BY_ATTRIBUTE.items():
            given = getattr(self, setting)
            if given is not None and not isinstance(given, Mapping):
                raise InvalidInputError(f"{setting} is {given!r}. Give a dict whose keys are attributes.")
            setattr(self, setting, {name: tidy(value) for name, value in (given or {}).items()})
        self._check_attributes()
        self._check_score()
        self._check_strata()
        compared_labels(self.parity, self.label)
        check_number("min_impact_ratio", self.min_impact_ratio, 0, 1, "above 0 and at most 1, such as 0.8")
        check_number("confidence", self.confidence, 0, 1 - 1e-12, "between 0 and 1, such as 0.95")
        if self.min_group_size != 0:
            check_number("min_group_size", self.min_group_size, 0, math.inf, "of rows, 0 or more")
        if self.exclude_below not in (None, 0):
            check_number("exclude_below", self.exclude_below, 0, 0.5, "from 0 to 0.5, such as 0.02 for 2%")

    @property
    def favorable_decisions(self) -> list[str]:
        return [*map(group_name, as_list(self.favorable_decision))]

    @property
    def crossed(self) -> list[str]:
        return [name for name in self.sensitive if name not in self.uncrossed]

    @property
    def intersection(self) -> str | None:
        """The name of the intersection of the sensitive columns, if there is one."""
        return intersection_name(self.crossed) if self.intersectional and len(self.crossed) > 1 else None

    @property
    def categories(self) -> dict[str, list[str]]:
        """Each sensitive column and the intersection, with the cells' columns that hold its parts."""
        parts = intersections(self.sensitive, False) | intersections(self.crossed, self.intersectional)
        return {name: [f"group{self.sensitive.index(part)}" for part in parts[name]] for name in parts}

    @property
    def attributes(self) -> list[str]:
        """The name of every table of the audit, in order."""
        return [
            *self.sensitive,
            *self.group_probabilities,
            *([self.intersection] if self.intersection else []),
        ]

    def _check_attributes(self) -> None:
        names = self.attributes
        if not names:
            raise InvalidInputError(
                "There is nothing to audit by. Name a column in sensitive, or give group_probabilities."
            )
        for name in names:
            if names.count(name) > 1:
                raise InvalidInputError(f"The attribute '{name}' is named twice. Name it once.")
        for setting in ("reference_groups", "expected_groups", "judged", "bands"):
            known = self.sensitive if setting == "bands" else names
            check_among(setting, getattr(self, setting), known, "audited, as those in sensitive are")
        for name, columns in self.group_probabilities.items():
            if len(set(columns)) < max(2, len(columns)):
                raise InvalidInputError(
                    f"group_probabilities gives '{name}' the columns {columns}. "
                    "Give one column for each group, and at least two."
                )

    def _check_strata(self) -> None:
        if both := {name.lower() for name in self.within} & {name.lower() for name in self.sensitive}:
            raise InvalidInputError(f"'{min(both)}' is in both sensitive and within. Keep one.")
        if self.within and self.parity != "selection":
            raise InvalidInputError("within compares selection rates. Leave parity unset.")
        if self.top is not None:
            if isinstance(self.top, bool) or not isinstance(self.top, Integral) or self.top < 1:
                raise InvalidInputError(f"top is {self.top!r}. Give a whole number, 1 or more.")
            if not (self.score and self.within) or self.decision or self.cutoff is not None:
                raise InvalidInputError(
                    "top selects the best scores of each stratum. Give score and within, and no decision or "
                    "cutoff."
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
            check_number("cutoff", self.cutoff, -math.inf, math.inf, "on the scale of the score")
            if self.decision is not None:
                raise InvalidInputError(
                    f"Both decision='{self.decision}' and cutoff={self.cutoff} say who is selected. Drop one."
                )


def compared_labels(parity: str, label: str | None) -> tuple[int | None, ...]:
    """The labels within which `parity` compares groups: 1 is the favorable one, and None all rows."""
    if parity not in _COMPARED_LABELS:
        raise InvalidInputError(f"parity is {parity!r}. Use one of: {', '.join(_COMPARED_LABELS)}.")
    if parity != "selection" and label is None:
        raise InvalidInputError(f"parity='{parity}' compares rows by their label. Audit with label set.")
    return _COMPARED_LABELS[parity]


def as_list(value: Any) -> list[Any]:
    """One value or several, as a list."""
    if value is None:
        return []
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, str) else [value]


_BY_ATTRIBUTE: dict[str, Callable[[Any], Any]] = {
    "reference_groups": group_name,
    "group_probabilities": as_list,
    "bands": lambda edges: edges,
    "expected_groups": lambda groups: [*map(group_name, as_list(groups))],
}


def check_number(setting: str, value: Any, above: float, at_most: float, rule: str) -> None:
    if not (isinstance(value, Real) and math.isfinite(value) and above < float(value) <= at_most):
        raise InvalidInputError(f"{setting} is {value!r}. Give a number {rule}.")


def comparison_name(attribute: str, label: int | None) -> str:
    return attribute + {None: "", 1: ", among favorable labels", 0: ", among unfavorable labels"}[label]
