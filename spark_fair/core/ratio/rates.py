"""What executors add up for the ratio search: counted rates, and smoothed ones that have a gradient."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from spark_fair.core.data.blocks import Array, Block, Matrix, subgroup_sums
from spark_fair.core.data.passes import Sums
from spark_fair.core.data.subgroups import Subgroups
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.problem.losses import Loss
from spark_fair.core.problem.objective import RowWeights, derivative_sums, hessian_sums
from spark_fair.core.ratio.cutoff import Cuts
from spark_fair.core.ratio.membership import Membership

WORTH = -1
"""Sums by subgroup end with one more entry: the worth of the favorable decisions."""


def _sigmoid(values: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * values)


@dataclass(frozen=True)
class Population:
    """What every pass of one search has in common."""

    loss: Loss
    row_weights: RowWeights
    subgroups: Subgroups
    membership: Membership
    worths: tuple[float, float]
    """In accuracy, of giving the favorable decision to a unit of weight with label 0, and with label 1."""

    def members(self, block: Block) -> Matrix:
        """The subgroups, those who stand for the modelled ones' new people, and each row's worth."""
        modelled = self.membership if self.membership.targets else None
        return block.derived((self.subgroups, modelled, self.worths), lambda: self._stacked(block))

    def _stacked(self, block: Block) -> Matrix:
        members, worth = self.subgroups.members(block), np.array(self.worths).take(block.positive)
        if sparse.issparse(members) and not self.membership.targets:
            return sparse.vstack([members, sparse.csr_matrix(worth)], format="csr")
        members = members.toarray() if sparse.issparse(members) else members
        return np.vstack([members, self.membership.members(block), worth])


@dataclass(frozen=True)
class RateDerivatives:
    """The objective's derivatives, and each subgroup's Σ w·sigmoid((m − cut)/τ) with its gradient."""

    population: Population
    model: Linear
    cuts: Cuts
    temperature: float
    previous_temperature: float
    prices: Array
    """What a unit of favorable weight in each subgroup is worth, in loss: the multipliers, by subgroup."""
    caution: float
    """Extra curvature for the rows near the cut-off, which keeps a step from moving them far."""
    with_hessian: bool

    def __call__(self, block: Block) -> Sums:
        features, members = block.shifted(self.model.shift), self.population.members(block)
        margins = self.model.margins(block)
        towards = 1.0 if self.cuts.favors_high else -1.0
        distances = towards * (margins - self.cuts.centre)
        smoothed = _sigmoid(distances / self.temperature)
        densities = smoothed * (1 - smoothed) / self.temperature
        pulls = block.weights * densities

        weights = self.population.row_weights.of(block)
        values, slopes, curvatures = self.population.loss.derivatives(block.signs * margins)
        # The Lagrangian's curvature, kept positive row by row so that the step's problem is convex.
        stakes, curvatures = (members.T @ self.prices) * pulls / self.temperature, weights * curvatures
        curvatures = np.maximum(curvatures + stakes * (2 * smoothed - 1), 0.2 * curvatures)
        curvatures += self.caution * np.abs(stakes)
        sums = derivative_sums(features, weights @ values, weights * block.signs * slopes, curvatures)
        if self.with_hessian:
            sums["hessian"] = hessian_sums(features, curvatures)
        sums |= {
            "weights": members @ block.weights,
            "favorable": self.cuts.favorable(members, block.weights, margins),
            "smoothed": members @ (block.weights * smoothed),
            "smoothed_as_before": members @ (block.weights * _sigmoid(distances / self.previous_temperature)),
            "density": towards * (members @ pulls),
            "dense_features": subgroup_sums(members, towards * pulls, features),
        }
        return sums


@dataclass(frozen=True)
class RatesAlongLine:
    """The loss and the counted rates at several lengths of one step."""

    population: Population
    model: Linear
    direction: Linear
    lengths: Array
    cuts: list[Cuts]

    def __call__(self, block: Block) -> Sums:
        members, weights = self.population.members(block), self.population.row_weights.of(block)
        start, along = self.model.margins(block), self.direction.margins(block)
        losses, favorable = [], []
        for length, cuts in zip(self.lengths, self.cuts, strict=True):
            margins = start + length * along
            losses.append(weights @ self.population.loss.value(block.signs * margins))
            favorable.append(cuts.favorable(members, block.weights, margins))
        return {
            "losses": np.array(losses),
            "favorable": np.array(favorable),
            "weights": members @ block.weights,
        }
