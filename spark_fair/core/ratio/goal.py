"""The impact ratio as linear conditions on the subgroups' favorable rates: r_low − ρ·r_high ≥ margin."""

import numpy as np
from scipy import special

from spark_fair.core.data.blocks import Array
from spark_fair.core.data.moments import SubgroupMoments
from spark_fair.core.data.subgroups import Section
from spark_fair.core.settings import Goal

DEGENERATE_BELOW = 0.25
"""A goal that cuts either decision to less than this part of its share has collapsed the model."""


def is_degenerate(share: float, share_without_goal: float) -> bool:
    return share < DEGENERATE_BELOW * share_without_goal or 1 - share < DEGENERATE_BELOW * (
        1 - share_without_goal
    )


class RatioGoal:
    def __init__(self, goal: Goal, subgroup_moments: SubgroupMoments) -> None:
        self.ratio = goal.min_impact_ratio or 0.0
        self.subgroups, self.sizes = subgroup_moments.subgroups, subgroup_moments.sizes
        self.places: dict[int, tuple[Section, str]] = {}
        self.too_small: list[int] = []
        """Subgroups under the minimum size, which are not held to the ratio."""
        self.uncompared: list[Section] = []
        """Sections left with no pair to compare."""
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
        rows, groups = self.sizes.rows, section.attribute.groups
        self.places |= {
            subgroup: (section, group) for subgroup, group in zip(section.members, groups, strict=True)
        }
        held = [
            subgroup
            for subgroup in section.members
            if rows[subgroup] >= goal.min_group_size and rows[subgroup] > 0
        ]
        self.too_small += [subgroup for subgroup in section.members if subgroup not in held]
        reference = goal.reference_groups.get(section.attribute.name)
        highs = held if reference is None else [section.members[groups.index(reference)]]
        pairs = [(low, high) for low in held for high in highs if low != high and rows[high] > 0]
        if not pairs:
            self.uncompared.append(section)
        return pairs

    def mix(self) -> Array:
        """(pairs, k): r_low − ρ·r_high for each pair."""
        mix = np.zeros((len(self.low), len(self.subgroups)))
        mix[np.arange(len(mix)), self.low] = 1.0
        mix[np.arange(len(mix)), self.high] = -self.ratio
        return mix

    def slack(self, rates: Array, optimism: Array | None = None) -> Array:
        """How far each pair is inside the goal. `optimism` is what overfitting has added to each rate."""
        slack = rates[self.low] - self.ratio * rates[self.high]
        if self.z:
            rows = self.sizes.effective_rows
            # Two rows of each kind are added, so that a rate of 0 or 1 does not look certain.
            padded = (rates * rows + 2) / (rows + 4)
            variances = padded * (1 - padded) / np.maximum(rows, 1e-9)
            slack -= self.z * np.sqrt(variances[self.low] + self.ratio**2 * variances[self.high])
        if optimism is not None:
            slack -= np.maximum(optimism[self.low] - self.ratio * optimism[self.high], 0.0)
        return slack

    def lowest_ratio(self, rates: Array) -> float | None:
        """None if some attribute has no favorable decision to divide by."""
        highest = np.zeros(len(rates))
        np.maximum.at(highest, self.low, np.maximum(rates[self.high], rates[self.low] * self._is_mutual))
        lows = np.unique(self.low)
        if not len(lows) or highest[lows].min() <= 0:
            return None
        return float((rates[lows] / highest[lows]).min())

    @property
    def _is_mutual(self) -> Array:
        """False for the pairs of an attribute with a reference group."""
        return np.isin(self.low, self.high)

    def holds(self, rates: Array, optimism: Array | None = None) -> bool:
        # Exactly 0.8 meets 0.8, though (60/100)/(75/100) is less in floating point.
        return self.lowest_ratio(rates) is not None and bool(self.slack(rates, optimism).min() >= -1e-15)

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
