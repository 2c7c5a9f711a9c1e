"""What executors add up for the ratio search: rates at one cut-off or many, counted and smoothed."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from spark_fair.core.data.blocks import Array, Block, Matrix, subgroup_sums
from spark_fair.core.data.passes import Request, Steps, Sums
from spark_fair.core.data.subgroups import Subgroups, divide
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.problem.objective import Loss, RowWeights, derivative_sums, hessian_sums
from spark_fair.core.ratio.goal import RatioGoal
from spark_fair.core.ratio.membership import Membership

WORTH = -1
"""Sums by subgroup end with one more entry: the worth of the favorable decisions."""
SHARE_TOLERANCE = 0.005
"""How far a model's share of favorable decisions may be from `selection_rate` without a warning."""

_EDGES = 512
_REACH = 10.0
_SPACING = 2 * _REACH / (_EDGES - 1)


@dataclass(frozen=True)
class Cuts:
    """One cut-off or, with a `width`, a ladder whose rungs are closest together at the centre."""

    centre: float
    favors_high: bool
    width: float | None = None

    @property
    def edges(self) -> Array:
        if self.width is None:
            return np.array([self.centre])
        return self.centre + self.width * np.sinh(np.linspace(-_REACH, _REACH, _EDGES))

    def favorable(self, members: Matrix, weights: Array, margins: Array) -> Array:
        """(k, cut-offs): the weight given the favorable decision in each subgroup."""
        if self.width is None:
            return (members @ (weights * ((margins > self.centre) == self.favors_high)))[:, None]
        position = (np.arcsinh((margins - self.centre) / self.width) + _REACH) / _SPACING
        edges_below = np.clip(np.ceil(position), 0, _EDGES).astype(np.int32)
        rows = len(margins)
        bins = sparse.csr_matrix((np.ones(rows), edges_below, np.arange(rows + 1)), (rows, _EDGES + 1))
        histogram = subgroup_sums(members, weights, bins)
        if self.favors_high:
            return np.cumsum(histogram[:, ::-1], axis=1)[:, -2::-1]
        return np.cumsum(histogram, axis=1)[:, :-1]


def closest_edge(shares: Array, target: float) -> int:
    """The middle one of the edges that come closest to `target`, which is the farthest from any row."""
    errors = np.abs(shares - target)
    tied = np.flatnonzero(shares == shares[errors.argmin()])
    return int(tied[len(tied) // 2])


def spread_of(model: Linear) -> Steps[tuple[float, float]]:
    """The margins' weighted mean and standard deviation."""

    def powers(block: Block) -> Sums:
        margins = model.margins(block)
        return np.array([block.weights.sum(), block.weights @ margins, block.weights @ margins**2])

    weight, total, squares = yield Request(powers, "measuring the scores' spread")
    return total / weight, float(np.sqrt(max(squares / weight - (total / weight) ** 2, 0.0)))


def rates_of(model: Linear, cuts: Cuts, ratio: RatioGoal) -> Steps[Array]:
    subgroups = ratio.subgroups

    def count(block: Block) -> Sums:
        return cuts.favorable(subgroups.members(block), block.weights, model.margins(block))[:, 0]

    favorable = yield Request(count, "counting decisions without the ratio", len(subgroups))
    return divide(favorable, ratio.sizes.weights)


def find_cut(model: Linear, share: float, favors_high: bool, guess: float, spread: float) -> Steps[float]:
    """The cut-off that gives the favorable decision to `share` of the weight, as nearly as ties allow."""
    return (yield from find_cut_and_rates(model, share, Cuts(guess, favors_high, spread / 100), None))[0]


def find_cut_and_rates(
    model: Linear, share: float, cuts: Cuts, subgroups: Subgroups | None
) -> Steps[tuple[float, Array]]:
    """Starting from the ladder `cuts`. The rates are each subgroup's, of which the last is everyone."""
    assert cuts.width is not None
    narrowest = cuts.width / 1000
    for _ in range(4):

        def count(block: Block, cuts: Cuts = cuts) -> Sums:
            members = np.ones((1, len(block))) if subgroups is None else subgroups.members(block)
            favorable = cuts.favorable(members, block.weights, model.margins(block))
            return {"favorable": favorable, "weights": members @ block.weights}

        sums = yield Request(count, "finding the cut-off", _EDGES * len(subgroups or [None]))
        rates, edges = divide(sums["favorable"], sums["weights"][:, None]), cuts.edges
        shares = rates[-1]
        closest = closest_edge(shares, share)
        crossing = int(np.clip(((shares > share) == cuts.favors_high).sum(), 1, _EDGES - 1))
        low, high = edges[crossing - 1 : crossing + 1]
        is_close = np.abs(shares - share).min() <= min(share, 1 - share) / 1000
        if is_close or high - low < narrowest:
            break
        cuts = Cuts((low + high) / 2, cuts.favors_high, (high - low) / 50)
    return float(edges[closest]), rates[:, closest]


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
        is_cooled = self.previous_temperature != self.temperature
        as_before = _sigmoid(distances / self.previous_temperature) if is_cooled else smoothed
        sums |= {
            "weights": members @ block.weights,
            "favorable": self.cuts.favorable(members, block.weights, margins),
            "smoothed": members @ (block.weights * smoothed),
            "smoothed_as_before": members @ (block.weights * as_before),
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
