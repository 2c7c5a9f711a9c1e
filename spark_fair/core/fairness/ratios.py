"""From counts by group to rates and their intervals, the reference, each ratio and the verdict."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from spark_fair.core.fairness.quality import share

FOUR_FIFTHS = 0.8
FINDINGS = ("adverse", "inconclusive", "undefined", "none")
"""Every finding, the gravest first."""

_MEANS_UNKNOWN = re.compile(
    r"\?|n/a|null|unk(nown)?|missing|declined?\b.*|refused|un(specified|disclosed|reported)|prefers? not\b.*"
    r"|(.* )?not (provided|stated|given|known|specified|disclosed|reported|available|applicable)\b.*"
)
Floats = NDArray[np.float64]
Sample = tuple[Floats, Floats]
"""Hits and size, which may be fractional."""


def rate_interval(hits: Floats, size: Floats, confidence: float) -> tuple[Floats, Floats]:
    """Clopper and Pearson's exact interval, which stays wide at 0 of n and at n of n."""
    misses, tail = size - hits, (1 - confidence) / 2
    low = np.where(hits > 0, special.betaincinv(hits, misses + 1, tail), 0.0)
    high = np.where(misses > 0, special.betaincinv(hits + 1, misses, 1 - tail), 1.0)
    return np.where(size > 0, low, np.nan), np.where(size > 0, high, np.nan)


def score(ratio: Floats | float, group: Sample, reference: Sample) -> Floats:
    """Koopman's z, if the true ratio of the rates were `ratio`. At 1, z² is Pearson's chi-squared."""
    (hits, size), (base_hits, base_size) = group, reference
    # The likeliest reference rate under that ratio is the smaller root of a·p² − b·p + c.
    a, b, c = ratio * (size + base_size), ratio * (size + base_hits) + hits + base_size, hits + base_hits
    base = 2 * c / (b + np.sqrt(np.maximum(b * b - 4 * a * c, 0)))
    variance = ratio * base * (1 - ratio * base) / size + ratio**2 * base * (1 - base) / base_size
    return (hits / size - ratio * base_hits / base_size) / np.sqrt(np.maximum(variance, 1e-200))


def ratio_interval(group: Sample, reference: Sample, confidence: float) -> Floats:
    """(2, groups): the ends of the range of ratios that `score` does not reject, by bisection."""
    critical = special.ndtri((1 + confidence) / 2) * np.array([[1], [-1]])
    log_ends = np.zeros((2, len(group[0])))
    for step in 32 * 0.5 ** np.arange(48):
        log_ends += np.where(score(np.exp(log_ends), group, reference) > critical, step, -step)
    return np.exp(log_ends) * [group[0] > 0, np.ones(len(group[0]))]


@dataclass(frozen=True)
class GroupCounts:
    """One attribute's sums, with an element for each group. Without weights, every row weighs 1."""

    names: Sequence[str]
    rows: Floats
    weight: Floats
    selected_weight: Floats
    squared_weight: Floats
    rows_of_any_label: Floats
    """The same as `rows`, unless the sums are of the rows of one label."""

    @staticmethod
    def unweighted(names: Iterable[str], rows: Iterable[float], selected: Iterable[float]) -> "GroupCounts":
        size = np.fromiter(rows, float)
        return GroupCounts(list(names), size, size, np.fromiter(selected, float), size, size)

    @cached_property
    def rates(self) -> Floats:
        return np.minimum(share(self.selected_weight, self.weight), 1.0)

    @cached_property
    def sample(self) -> Sample:
        """Hits and size of an unweighted sample of the same rate and precision: (Σw)² / Σw², after Kish."""
        scale = self.weight / np.where(self.squared_weight > 0, self.squared_weight, np.inf)
        return np.minimum(self.selected_weight, self.weight) * scale, self.weight * scale


@dataclass(frozen=True)
class GroupRatios:
    """One attribute, judged. Arrays have an element for each group, and NaN where a figure is undefined.

    A group is *held* to the ratio if it has `min_group_size` rows. Others are *exempt*: they get a ratio
    and a finding, but are not the reference unless named, and are no part of the verdict.
    """

    counts: GroupCounts
    min_ratio: float = FOUR_FIFTHS
    min_group_size: float = 30
    named_reference: str | None = None
    confidence: float = 0.95
    exclude_below: float = 0.0
    """Groups under this share of the rows get no ratio at all."""
    held_in_training: Collection[str] | None = None
    """Held however few they are here, or a model could pass because those it harms are scarce."""

    @cached_property
    def _is_named(self) -> np.ndarray:
        return np.array([name == self.named_reference for name in self.counts.names], dtype=bool)

    @cached_property
    def excluded(self) -> np.ndarray:
        rows = self.counts.rows_of_any_label
        return (rows > 0) & (rows < round(self.exclude_below * rows.sum(), 6)) & ~self._is_named

    @cached_property
    def has_rate(self) -> np.ndarray:
        return (self.counts.weight > 0) & ~self.excluded

    @cached_property
    def held(self) -> np.ndarray:
        """A large group with no row of the label is held too: its rate is undefined, not fair."""
        counts = self.counts
        rows = np.where(counts.rows > 0, counts.rows * self.has_rate, counts.rows_of_any_label)
        known = np.array([name in (self.held_in_training or ()) for name in counts.names], dtype=bool)
        return ((rows >= self.min_group_size) & (rows > 0) | known) & ~self.excluded

    @cached_property
    def exempt(self) -> np.ndarray:
        return (self.counts.rows_of_any_label > 0) & ~self.held & ~self.excluded & ~self._is_named

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """Every (group, divisor) that must meet the ratio, whichever rate turns out highest."""
        held = np.flatnonzero(self.held & self.has_rate).tolist()
        named = np.flatnonzero(self._is_named & self.has_rate).tolist()
        divisors = held if self.named_reference is None else named
        return [(group, divisor) for group in held for divisor in divisors if group != divisor]

    @property
    def is_exempt(self) -> bool:
        """Whether exemptions leave the attribute nothing to compare."""
        could_compare = (
            self.held_in_training is not None or (self.held | self.exempt | self._is_named).sum() > 1
        )
        return could_compare and (self.held | self._is_named).sum() < 2 and self.has_rate[self.held].all()

    @cached_property
    def reference(self) -> int | None:
        """The named group, or the held one with the highest rate. Where none is held, any may stand."""
        standing = self._is_named if self.named_reference is not None else self.held
        if self.named_reference is None and not (standing & self.has_rate).any():
            standing = self.has_rate
        candidates = np.flatnonzero(standing & self.has_rate).tolist()
        return max(candidates, key=lambda i: (self.counts.rates[i], self.counts.rows[i]), default=None)

    @cached_property
    def obstacle(self) -> str | None:
        """Why no group has a ratio, if so."""
        if self.has_rate.sum() < 2:
            return "there is no other group to compare with"
        if self.reference is None:
            return "the reference group has no rows"
        if not self.counts.selected_weight[self.reference]:
            among = " in the reference group" * bool(self.counts.selected_weight[self.has_rate].any())
            return f"no one{among} received the favorable decision"
        return None

    @cached_property
    def ratios(self) -> Floats:
        """Exact, so that 60/100 against 75/100 is 0.8, which in floating point it falls short of."""
        selected, weight = self.counts.selected_weight, self.counts.weight
        ratios = np.full(len(weight), np.nan)
        if self.obstacle is None and self.reference is not None:
            rates = {
                i: Fraction(selected[i]) / Fraction(weight[i]) for i in np.flatnonzero(self.has_rate).tolist()
            }
            ratios[self.has_rate] = [rate / rates[self.reference] for rate in rates.values()]
        # Sums of fractional weights carry rounding error, which must not push 0.8 under itself either.
        return ratios.round(12) if (np.append(selected, weight) % 1).any() else ratios

    @cached_property
    def tests(self) -> Floats:
        """(3, groups): the ends of each ratio's score interval, and p of the same test for equal rates."""
        tests = np.full((3, len(self.ratios)), np.nan)
        tested = ~np.isnan(self.ratios) & (np.arange(len(self.ratios)) != self.reference)
        if tested.any():
            hits, size = self.counts.sample
            samples = (hits[tested], size[tested]), (hits[self.reference], size[self.reference])
            tests[:2, tested] = ratio_interval(*samples, self.confidence)
            tests[2, tested] = 2 * special.ndtr(-np.abs(score(1.0, *samples)))
        return tests

    @cached_property
    def findings(self) -> np.ndarray:
        cases = [np.isnan(self.ratios), self.ratios >= self.min_ratio, self.tests[2] < 1 - self.confidence]
        return np.select(cases, ["undefined", "none", "adverse"], "inconclusive")

    @cached_property
    def deciding(self) -> np.ndarray:
        """The groups whose ratios make the verdict. A named reference is only divided by."""
        return self.held & ~self._is_named

    def lowest(self) -> dict[str, Any] | None:
        """The figures of the held group that is furthest behind. None if the ratio of any is undefined."""
        others = np.flatnonzero(self.deciding & (np.arange(len(self.ratios)) != self.reference))
        if self.reference is None or not len(others) or np.isnan(self.ratios[others]).any():
            return None
        group = others[self.ratios[others].argmin()]
        return {
            "finding": verdict([self]),
            "group": self.counts.names[group],
            "reference": self.counts.names[self.reference],
            "impact_ratio": self.ratios[group],
            "ratio_low": self.tests[0, group],
            "ratio_high": self.tests[1, group],
        }

    def reason(self, group: int) -> str | None:
        """Why a group has no ratio, if so."""
        if self.excluded[group]:
            return f"left out of the ratios, as under {100 * self.exclude_below:g}% of the data"
        if self.counts.rows[group]:
            return self.obstacle if self.has_rate[group] else "its rows have no weight"
        return "the group has no rows" + " with that label" * bool(self.counts.rows_of_any_label[group])

    def names(self, groups: np.ndarray) -> list[str]:
        return [name for name, is_in in zip(self.counts.names, groups, strict=True) if is_in]

    def warnings(self) -> Iterator[str]:
        """Signs that the wrong groups are being compared."""
        for name in self.names(self.has_rate):
            if _MEANS_UNKNOWN.fullmatch(name.casefold().replace("_", " ").strip()):
                yield (
                    f"'{name}' is compared as a group, but seems to mean unknown. If it does, make it null "
                    "(in a job, name it with --missing-value)."
                )
        if (
            self.named_reference is not None
            and self.deciding.any()
            and (self.ratios[self.deciding] > 1).all()
        ):
            yield (
                f"the reference group '{self.named_reference}' has the lowest rate, so no ratio shows how "
                "far it falls behind. Name another reference, or none."
            )


def in_force(attributes: Iterable[GroupRatios]) -> list[GroupRatios]:
    """Those that make the verdict. Where exemptions would leave none, every group is held."""
    attributes = list(attributes)
    judged = [ratios for ratios in attributes if not ratios.is_exempt]
    return judged or [replace(ratios, min_group_size=0) for ratios in attributes]


def lowest_ratio(attributes: Iterable[GroupRatios]) -> float | None:
    """The one figure: the lowest ratio of any held group. None if that of any is undefined."""
    lowest = [_least(ratios.ratios[ratios.deciding]) for ratios in in_force(attributes)]
    return None if np.isnan(figure := _least(np.array(lowest))) else figure


def _least(values: Floats) -> float:
    return float(values.min()) if len(values) else np.nan


def verdict(attributes: Iterable[GroupRatios]) -> str:
    """The gravest finding of any held group. Only "none" meets the ratio."""
    return gravest(gravest(ratios.findings[ratios.deciding].tolist()) for ratios in in_force(attributes))


def gravest(findings: Iterable[str]) -> str:
    return min(findings, key=FINDINGS.index, default="undefined")
