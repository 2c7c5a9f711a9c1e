"""Shrunken membership: whose decisions stand for a group's new people.

A fit can lift the very rows of a small group that it was shown, so their counted rate flatters it. Here
every row counts towards the group's rate, by its chance of being a member. That chance is a posterior
mean, which a search cannot flatter by optimising it.

It is fitted by Newton's method, with a ridge chosen by marginal likelihood. The parameters are the
coordinates θ (with an intercept), then the slope on the unconstrained model's decision. That slope is hardly
penalised, or the disparity itself would be shrunk away.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse, special

from spark_fair.core.convex.curvature import Curvature, Hessian, LimitedMemory
from spark_fair.core.data.blocks import Array, Block, presence, transposed_times
from spark_fair.core.data.passes import Request, Steps, Sums
from spark_fair.core.data.subgroups import Subgroups
from spark_fair.core.problem.coordinates import Coordinates, Linear
from spark_fair.core.problem.objective import hessian_sums

# Before the rows are seen, a group is taken to differ from the rest by this variance of its log-odds.
# The belief weighs as much as a few well-measured coefficients, and keeps the ridge finite.
_USUAL_VARIANCE, _BELIEF = 0.4, 4.0
_RIDGES = np.geomspace(1e-3, 30, 61)
_INTERCEPT_AND_DECISION = np.array([1e-6, 1 / 2.5**2])
_BORROWED_PRECISION, _SCORE_SLOPE = 4.0, 2.0
# In units of log-likelihood, where 1/2 is one standard error.
_CLOSE_ENOUGH = 0.05
_HESSIAN_ROWS_PER_FEATURE = 40
# This part of a row's curvature is its squared error, which has the same mean. For a level with o members
# where e were expected, the step is then 3(o − e)/(o + 2e), near log(o/e). Newton's o/e − 1 would overshoot.
_OBSERVED = 1 / 3


_FEWEST_FEATURES = 50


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


@dataclass(frozen=True)
class _Likelihood:
    target: Target
    chance: Chance
    scale: float
    """Turns weights into rows, so that the likelihood is as sure as the members' number allows."""
    with_hessian: bool

    def __call__(self, block: Block) -> Sums:
        features, decisions = block.shifted(self.chance.model.shift), self.chance.decision.of(block)
        weights = self.scale * block.weights * self.target.candidates(block)
        members, log_odds = self.target.members(block), self.chance.log_odds(block)
        small = np.exp(-np.abs(log_odds))
        chances = np.where(log_odds > 0, 1.0, small) / (1 + small)
        slopes, expected = weights * (chances - members), weights * chances * (1 - chances)
        curvatures = expected + _OBSERVED * (slopes * (chances - members) - expected)
        sums = {
            "loss": weights @ (np.log1p(small) + np.maximum(log_odds, 0.0) - members * log_odds),
            "sloped_features": transposed_times(features, slopes),
            "slopes": np.array([slopes.sum(), slopes @ decisions]),
            "curvatures": np.array([curvatures.sum(), curvatures @ decisions**2]),
        }
        if self.with_hessian:
            rows, curvatures = thinned(block, curvatures, _HESSIAN_ROWS_PER_FEATURE)
            features, crossed = features[rows], curvatures * decisions[rows]
            sums["hessian"] = hessian_sums(features, curvatures)
            sums["crossed_features"] = transposed_times(features, crossed)
            sums["crossed"] = np.array([crossed.sum(), crossed @ decisions[rows]])
        return sums


@dataclass(frozen=True)
class _Point:
    parameters: Array
    loss: float
    gradient: Array
    curvature: Array
    """The Hessian, or a guess at its diagonal."""


@dataclass(frozen=True)
class MembershipFit:
    coordinates: Coordinates
    variances: Array
    """Each slope's prior variance, up to the common factor that is to be found. They add up to 1."""
    decision: SmoothDecision
    score: Array
    """The unconstrained model's slopes, scaled so that its margins have a deviation of 1."""
    target: Target
    neighbours: list[tuple[Array, float]]
    """How other groups' mean features differ from the largest's, and on how many rows that rests."""
    uses_hessian: bool

    def run(self) -> Steps[Chance]:
        target = self.target

        def measure(block: Block) -> Sums:
            members = block.weights * target.members(block)
            return np.array([members.sum(), members @ members, block.weights @ target.candidates(block)])

        weight, squares, total = yield Request(measure, "weighing small groups")
        parameters, scale = np.zeros(self.coordinates.size + 1), weight / max(squares, 1e-300)
        parameters[-2] = special.logit(np.clip(weight / max(total, 1e-300), 1e-12, 1 - 1e-12))
        point = yield from self._evaluate(parameters, scale)
        solve = self._newton if self.uses_hessian else self._limited_memory
        return self._chance((yield from solve(point, scale)))

    def _newton(self, point: _Point, scale: float) -> Steps[Array]:
        borrowed = self._borrowed(point.curvature)
        for index in range(8):
            if index in (0, 2):
                precision = self._precision(point, borrowed)
            gradient = point.gradient + precision @ point.parameters
            step = -Hessian(point.curvature + precision).solve(gradient)
            if index >= 2 and -gradient @ step < 2 * _CLOSE_ENOUGH:
                return point.parameters + step
            point = yield from self._descend(point, step, precision, scale)
        return point.parameters

    def _limited_memory(self, point: _Point, scale: float) -> Steps[Array]:
        """For wide data. The ridge is chosen as if the features were uncorrelated."""
        scales = np.sqrt(self.variances)
        ridge = _likeliest_ridge(point.curvature[:-2] * self.variances, point.gradient[:-2] * scales)
        precision = np.append(ridge / self.variances, _INTERCEPT_AND_DECISION)
        curvature: Curvature = LimitedMemory(point.curvature + precision)
        for index in range(20):
            gradient = point.gradient + precision * point.parameters
            step = -curvature.solve(gradient)
            if index >= 3 and -gradient @ step < 2 * _CLOSE_ENOUGH:
                break
            following = yield from self._descend(point, step, precision, scale)
            change = following.gradient + precision * following.parameters - gradient
            curvature, point = curvature.updated(following.parameters - point.parameters, change), following
        return point.parameters

    def _descend(self, point: _Point, step: Array, precision: Array, scale: float) -> Steps[_Point]:
        def value(point: _Point) -> float:
            pull = precision @ point.parameters if precision.ndim == 2 else precision * point.parameters
            return point.loss + float(point.parameters @ pull) / 2

        for length in (1.0, 0.4, 0.1, 0.01):
            trial = yield from self._evaluate(point.parameters + length * step, scale)
            if value(trial) <= value(point) + _CLOSE_ENOUGH:
                return trial
        return point

    def _borrowed(self, hessian: Array) -> Array:
        """Rows of slopes along which a group is likely to differ: the score's, and other groups'."""
        scatter = hessian[:-2, :-2] / max(hessian[-2, -2], 1e-300)
        slopes = [
            Hessian(scatter + np.diag(1 / (_USUAL_VARIANCE * self.variances * rows))).solve(difference)
            for difference, rows in self.neighbours
        ]
        return np.array([_SCORE_SLOPE * self.score, *slopes])

    def _precision(self, point: _Point, borrowed: Array) -> Array:
        """Of the prior under which the quadratic model at `point` is likeliest."""
        size, scales = len(self.variances), np.sqrt(self.variances)
        # The intercept, the decision and the borrowed directions have fixed priors, and are integrated out.
        fixed = linalg.block_diag(borrowed, np.eye(2))
        priors = np.append(np.full(len(borrowed), _BORROWED_PRECISION), _INTERCEPT_AND_DECISION)
        evidence = point.curvature @ point.parameters - point.gradient
        crossed = point.curvature[:size] @ fixed.T
        explained = Hessian(fixed @ point.curvature @ fixed.T + np.diag(priors)).solve(crossed.T).T
        rest = (point.curvature[:size, :size] - explained @ crossed.T) * np.outer(scales, scales)
        information, axes = np.linalg.eigh(rest)
        scores = (evidence[:size] - explained @ (fixed @ evidence)) * scales @ axes
        ridges = _likeliest_ridge(np.maximum(information, 0.0), scores) / self.variances
        # Woodbury's inverse of the ridge's covariance plus the borrowed directions'.
        pulled = borrowed * ridges
        inner = _BORROWED_PRECISION * np.eye(len(borrowed)) + pulled @ borrowed.T
        slopes = np.diag(ridges) - pulled.T @ np.linalg.solve(inner, pulled)
        return linalg.block_diag(slopes, np.diag(_INTERCEPT_AND_DECISION))

    def _chance(self, parameters: Array) -> Chance:
        return Chance(self.coordinates.linear(parameters[:-1]), self.decision, float(parameters[-1]))

    def _evaluate(self, parameters: Array, scale: float) -> Steps[_Point]:
        coordinates = self.coordinates
        task = _Likelihood(self.target, self._chance(parameters), scale, self.uses_hessian)
        sums = yield Request(task, "modelling small groups", coordinates.width ** (1 + self.uses_hessian))
        gradient = np.append(
            coordinates.gradient(sums["sloped_features"], sums["slopes"][0]), sums["slopes"][1]
        )
        diagonal = np.repeat(sums["curvatures"], [coordinates.size, 1])
        point = _Point(parameters, float(sums["loss"]), gradient, diagonal)
        if not self.uses_hessian:
            return point
        crossed = coordinates.gradient(sums["crossed_features"], sums["crossed"][0])[:, None]
        hessian = np.block(
            [[coordinates.hessian(**sums["hessian"]), crossed], [crossed.T, sums["crossed"][1]]]
        )
        return replace(point, curvature=hessian)


def _likeliest_ridge(information: Array, scores: Array) -> float:
    """Given independent scores, each with the variance information + information²/ridge."""
    values = [
        np.sum(scores**2 / (information + ridge) - np.log1p(information / ridge))
        + _BELIEF * (np.log(ridge) - ridge * _USUAL_VARIANCE)
        for ridge in _RIDGES / _USUAL_VARIANCE
    ]
    return float(_RIDGES[np.argmax(values)] / _USUAL_VARIANCE)


def thinned(block: Block, curvatures: Array, rows_per_feature: int) -> tuple[Array | slice, Array]:
    """The rows, and their curvatures raised to stand for those left out.

    A row is drawn by its curvature and by how rare its features are. A feature that lost all its rows would
    have no curvature, and the step along it no end.
    """
    most = rows_per_feature * max(block.features.shape[1], _FEWEST_FEATURES)
    if len(block) <= most or not curvatures.any():
        return slice(None), curvatures
    importances = curvatures * block.derived("rarity", lambda: _rarity(block))
    chances = np.minimum(importances * (most / importances.sum()), 1.0)
    rows = np.flatnonzero(chances > np.random.default_rng(0).random(len(block)))
    return rows, curvatures[rows] / chances[rows]


def _rarity(block: Block) -> Array:
    """Each row's share of the rows that have each of its features, and of all rows, added up."""
    has = presence(block.features)
    return has @ (1 / np.maximum(transposed_times(has, np.ones(len(block))), 1)) + 1 / len(block)
