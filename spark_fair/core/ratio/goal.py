"""The impact ratio as pairs of subgroups, whose favorable rates must have r_low − ρ·r_high ≥ 0.

A vector of rates has one entry for each subgroup, then one for each subgroup whose membership is modelled.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from spark_fair.core.data.blocks import Array
from spark_fair.core.data.moments import SubgroupMoments
from spark_fair.core.data.subgroups import Section, divide
from spark_fair.core.fairness.ratios import FOUR_FIFTHS, GroupCounts, GroupRatios
from spark_fair.core.ratio.membership import Membership
from spark_fair.core.settings import Goal

DEGENERATE_BELOW = 0.25
"""A goal that cuts either decision to less than this part of its share has collapsed the model."""

_DRAWS = 10_000
# Rates must be this far inside the goal, so that the ratio holds however a reader rounds it.
_ROUNDING = 1e-12


def is_degenerate(share: Any, share_without_goal: float) -> Any:
    """Of one share of favorable decisions, or of each in an array."""
    least, most = DEGENERATE_BELOW * share_without_goal, 1 - DEGENERATE_BELOW * (1 - share_without_goal)
    return (share < least) | (share > most)


def rate_variances(rates: Array, rows: Array) -> Array:
    # Two rows of each kind are added, so that a rate of 0 or 1 does not look certain.
    padded = (rates * rows + 2) / (rows + 4)
    return padded * (1 - padded) / np.maximum(rows, 1e-9)


def judge(
    goal: Goal, attribute: str, counts: GroupCounts, held: Collection[str] | None = None
) -> GroupRatios:
    """One attribute's counts under a fit's settings. The groups that it `held` are judged however few."""
    return GroupRatios(
        counts,
        goal.min_impact_ratio or FOUR_FIFTHS,
        goal.min_group_size,
        goal.reference_groups.get(attribute),
        held_in_training=held,
    )


class RatioGoal:
    def __init__(self, goal: Goal, subgroup_moments: SubgroupMoments) -> None:
        self.ratio = goal.min_impact_ratio or 0.0
        self.subgroups, self.sizes = subgroup_moments.subgroups, subgroup_moments.sizes
        self.places: dict[int, tuple[Section, str]] = {}
        pairs = []
        for section in self.subgroups.sections():
            if section.attribute.is_categorical:
                pairs += self._pairs(section, goal)
        self.low, self.high = np.array(pairs, dtype=int).reshape(-1, 2).T
        self.held = np.union1d(self.low, self.high)
        # Bonferroni's correction, over the pairs.
        doubt = 0.5 if goal.ratio_confidence is None else (1 - goal.ratio_confidence) / max(len(pairs), 1)
        self.z = max(float(-special.ndtri(doubt)), 0.0)

    def _pairs(self, section: Section, goal: Goal) -> list[tuple[int, int]]:
        sizes, members, groups = self.sizes, section.members, section.attribute.groups
        self.places |= {subgroup: (section, group) for subgroup, group in zip(members, groups, strict=True)}
        rows, weights = sizes.rows[members], sizes.weights[members]
        # Who is compared with whom does not depend on who is selected.
        counts = GroupCounts(groups, rows, weights, 0 * weights, sizes.squared_weights[members], rows)
        return [
            (members[low], members[high]) for low, high in judge(goal, section.attribute.name, counts).pairs
        ]

    def held_groups(self, attribute: str, label: int | None) -> list[str]:
        places = (self.places[subgroup] for subgroup in self.held)
        return [
            group
            for section, group in places
            if (section.attribute.name, section.label) == (attribute, label)
        ]

    def slack(self, rates: Array) -> Array:
        """How far each pair is inside the goal. Leading axes are kept."""
        return rates[..., self.low] - self.ratio * rates[..., self.high]

    def is_defined(self, rates: Array) -> bool:
        """Whether every attribute has a favorable decision to divide by."""
        divisors = np.bincount(self.low, rates[self.high] + rates[self.low] * np.isin(self.low, self.high))
        return bool(len(self.low) and divisors[self.low].min() > 0)

    def holds(self, rates: Array) -> bool:
        # Exactly 0.8 meets 0.8, though (60/100)/(75/100) is less in floating point.
        return self.is_defined(rates) and bool(self.slack(rates).min() >= -1e-15)

    def confidence(self, expected: Array) -> float:
        """The chance that every pair holds, if each true rate is normal about the one expected."""
        errors = np.sqrt(rate_variances(expected, self.sizes.effective_rows))
        alone = special.ndtr(
            self.slack(expected) / np.hypot(errors[self.low], self.ratio * errors[self.high])
        )
        rng, holding = np.random.default_rng(0), 0.0
        for _ in range(_DRAWS // 1000):
            drawn = expected + errors * rng.normal(size=(1000, len(errors)))
            holding += (self.slack(drawn).min(axis=1) >= 0).sum() / _DRAWS
        # The bounds are exact where the draws are too few to be.
        return float(np.clip(holding, 1 - (1 - alone).sum(), alone.min()))

    def in_the_way(self, rates: Array) -> list[int]:
        """The subgroups that fall short, or else come closest to it, worst first."""
        slack = self.slack(rates)
        order = np.argsort(slack, kind="stable")
        return list(dict.fromkeys(self.low[order[slack[order] <= max(slack.min(), -1e-15)]].tolist()))

    def rows_needed(self, rates: Array) -> dict[int, int]:
        """The rows needed by subgroups that would miss the confidence even if all had the overall rate."""
        needed = {}
        for subgroup in self.held.tolist() if self.z else []:
            rate = np.clip(rates[self.places[subgroup][0].total], 1e-3, 1 - 1e-3)
            effective = self.z**2 * (1 - rate) / (rate * max(1 - self.ratio, 1e-3) ** 2)
            if effective > self.sizes.effective_rows[subgroup]:
                needed[subgroup] = int(
                    np.ceil(effective * self.sizes.rows[subgroup] / self.sizes.effective_rows[subgroup])
                )
        return needed


@dataclass(frozen=True)
class Margin:
    """How far inside the goal the expected rates must be."""

    errors: float = 0.0
    """In standard errors."""
    most: float = np.inf
    """As a part of the room between the goal and equal rates."""
    only_modelled: bool = False
    """Whether pairs of large groups go without."""


@dataclass(frozen=True)
class Conditions:
    goal: RatioGoal
    membership: Membership
    margin: Margin
    low: Array
    high: Array
    errors: Array
    """Each pair's margin, in standard errors."""
    optimism: Array
    """What the search is taken to add to each modelled rate."""

    @staticmethod
    def of(goal: RatioGoal, membership: Membership, margin: Margin) -> "Conditions":
        expected = np.arange(len(goal.subgroups))
        expected[membership.modelled] = len(expected) + np.arange(len(membership.modelled))
        low, high = expected[goal.low], expected[goal.high]
        differs = (low != goal.low) | (high != goal.high)
        on_counts = np.where(differs | margin.only_modelled, 0.0, margin.errors)
        return Conditions(
            goal,
            membership,
            margin,
            low=np.append(goal.low, low[differs]),
            high=np.append(goal.high, high[differs]),
            errors=np.append(on_counts, np.full(differs.sum(), margin.errors)),
            optimism=np.zeros(len(membership.targets)),
        )

    @cached_property
    def subgroups(self) -> Array:
        """The subgroup that each rate is of."""
        return np.append(np.arange(len(self.goal.subgroups)), self.membership.modelled)

    @cached_property
    def weights(self) -> Array:
        return self.goal.sizes.weights[self.subgroups]

    @cached_property
    def effective_rows(self) -> Array:
        return self.goal.sizes.effective_rows[self.subgroups]

    def mix(self) -> Array:
        """(pairs, rates): r_low − ρ·r_high for each pair."""
        mix = np.zeros((len(self.low), len(self.subgroups)))
        mix[np.arange(len(mix)), self.low] = 1.0
        mix[np.arange(len(mix)), self.high] = -self.goal.ratio
        return mix

    def slack(self, rates: Array) -> Array:
        """How far each pair is inside its margin. Leading axes are kept."""
        rates = rates - np.append(np.zeros(len(self.goal.subgroups)), self.optimism)
        ratio, highs = self.goal.ratio, rates[..., self.high]
        slack = rates[..., self.low] - ratio * highs
        if not self.margin.errors:
            return slack
        variances = rate_variances(rates.clip(0, 1), self.effective_rows)
        margins = self.errors * np.sqrt(variances[..., self.low] + ratio**2 * variances[..., self.high])
        if np.isfinite(self.margin.most):
            margins = np.minimum(margins, self.margin.most * (1 - ratio) * highs)
        return slack - margins

    def shortfall(self, rates: Array) -> Array:
        """How far the worst pair's ratio is from its margin. Zero or less if all comply."""
        lows, highs = rates[..., self.low], rates[..., self.high]
        larger = np.maximum(lows, highs)
        inside = np.where(larger > 0, divide(self.slack(rates), larger), np.inf)
        if np.array_equal(self.goal.sizes.weights, self.goal.sizes.rows):
            # Few rows often meet a ratio exactly. Counts add up alike in any order, so such a tie will do
            # if it holds both as a product and as a quotient.
            is_tie = (inside >= 0) & (inside < _ROUNDING)
            inside[is_tie] = _ROUNDING * (divide(lows[is_tie], highs[is_tie]) >= self.goal.ratio)
        return _ROUNDING - inside.min(axis=-1)
