"""Shrunken membership: whose decisions stand for a group's new people.

A fit can lift the very rows of a small group that it was shown, so their counted rate flatters it. Here
every row counts towards the group's rate, by its chance of being a member. That chance is a posterior
mean, which a search cannot flatter by optimising it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.subgroups import Subgroups
from spark_fair.core.problem.coordinates import Linear


@dataclass(frozen=True, eq=False)
class SmoothDecision:
    """The unconstrained model's decision, smoothed to lie between −½ and ½."""

    model: Linear
    cut: float
    width: float

    def of(self, block: Block) -> Array:
        return block.derived(
            self, lambda: np.tanh((self.model.margins(block) - self.cut) / self.width / 2) / 2
        )


@dataclass(frozen=True)
class Chance:
    """A logistic regression of membership in one subgroup."""

    model: Linear
    decision: SmoothDecision
    decision_slope: float

    def log_odds(self, block: Block) -> Array:
        return self.model.margins(block) + self.decision_slope * self.decision.of(block)


@dataclass(frozen=True)
class Target:
    """A subgroup, and the rows among which its members are told from the others."""

    subgroups: Subgroups
    subgroup: int
    among: int

    def members(self, block: Block) -> Array:
        return self._row(block, self.subgroup)

    def candidates(self, block: Block) -> Array:
        return self._row(block, self.among)

    def _row(self, block: Block, subgroup: int) -> Array:
        members = self.subgroups.members(block)
        return members[subgroup].toarray()[0] if sparse.issparse(members) else members[subgroup]


@dataclass(frozen=True, eq=False)
class Membership:
    """For each of the m subgroups that are small enough to be flattered."""

    targets: tuple[Target, ...] = ()
    chances: tuple[Chance, ...] = ()
    trusts: tuple[float, ...] = ()
    """The part of each rate that is still counted, since no regression is exactly right."""

    @property
    def modelled(self) -> Array:
        return np.array([target.subgroup for target in self.targets], dtype=int)

    def members(self, block: Block) -> Array:
        """(m, n): how far each row stands for each subgroup's new people."""
        members = np.empty((len(self.targets), len(block)))
        for row, target, chance, trust in zip(members, self.targets, self.chances, self.trusts, strict=True):
            likely = special.expit(chance.log_odds(block)) * target.candidates(block)
            row[:] = trust * target.members(block) + (1 - trust) * likely
        return members
