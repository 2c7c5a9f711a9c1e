"""A look at models far from where the descent ended: many directions, each at every cut-off.

With few rows the compliant models form islands, and a descent finds only the nearest. Directions are
drawn at random, and then closer and closer around the best so far. It runs on the driver's rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.subgroups import divide
from spark_fair.core.ratio.goal import is_degenerate
from spark_fair.core.ratio.problem import RatioProblem
from spark_fair.core.ratio.rates import WORTH

MOST_AXES = 8
"""Random directions find nothing in a wider space."""

_SPREADS = (0.6, 0.25, 0.1, 0.03)
_PARENTS = 8
# A cut-off that is less accurate by this much than a model known to comply is not looked at.
_HOPELESS = 0.005
_BINS, _REACH = 256, 3.0
_CHUNK_ENTRIES = 1 << 18


@dataclass(frozen=True)
class Direction:
    theta: Array
    """Its margins have a deviation of 1, and are 0 at the cut-off if there is an intercept."""
    shortfall: float
    worth: float


def cost_of_a_direction(problem: RatioProblem, block: Block) -> float:
    """In rows."""
    conditions = problem.conditions
    return len(block) * (1 + len(conditions.subgroups) / 10) + _BINS * (2 + len(conditions.low) / 2)


class Screening:
    def __init__(self, problem: RatioProblem, block: Block, axes: Array, to_beat: float) -> None:
        """The rows of `axes` span the space to be searched, and draws begin around the first.

        `to_beat` is the worth of the best compliant model so far.
        """
        self.problem, self._to_beat, self._rng = problem, to_beat, np.random.default_rng(0)
        coordinates = problem.objective.coordinates
        margins = np.array([coordinates.linear(axis).margins(block) for axis in axes])
        shares = block.weights / block.weights.sum()
        means = margins @ shares
        margins -= means[:, None]
        scatter = (margins * shares) @ margins.T
        sizes = np.sqrt(np.diag(scatter))
        variances, turns = np.linalg.eigh(divide(divide(scatter, sizes), sizes[:, None]))
        kept = variances > 1e-8
        whitening = divide(turns[:, kept].T / np.sqrt(variances[kept, None]), sizes)
        self._margins, self._axes = whitening @ margins, whitening @ axes
        if coordinates.fit_intercept:
            self._axes[:, -1] -= whitening @ means
        self._first = whitening @ scatter[0] / max(sizes[0], 1e-300)
        members = problem.population.members(block)
        weighted = (members.toarray() if sparse.issparse(members) else members) * block.weights
        self._members, self._totals = np.ascontiguousarray(weighted.T), weighted[:WORTH].sum(axis=1)

    def run(self, count: int) -> list[Direction]:
        """The best few of about `count` directions, best first."""
        size, each = len(self._axes), count // (len(_SPREADS) + 1)
        if not size:
            return []
        drawn = self._rng.normal(size=(2 * each, size)) / np.sqrt(size)
        drawn += self._rng.uniform(0, 1.5, (2 * each, 1)) * self._first
        best = self._best(drawn[: 2 if size == 1 else None])
        for spread in _SPREADS if size > 1 else ():
            parents = best[:, :size][np.arange(each) % len(best)]
            children = parents + spread / np.sqrt(size) * self._rng.normal(size=parents.shape)
            best = _ranked(np.vstack([best, self._best(children)]))
        return [self._direction(row[:size], *row[size:]) for row in best[:_PARENTS] if np.isfinite(row[-2])]

    def _direction(self, mixture: Array, cut: float, shortfall: float, worth: float) -> Direction:
        theta = mixture @ self._axes
        if self.problem.objective.coordinates.fit_intercept:
            theta[-1] -= cut
        return Direction(theta, shortfall, worth)

    def _best(self, mixtures: Array) -> Array:
        """Rows of a mixture of the axes, and then its best cut-off, shortfall and worth."""
        mixtures = self._with_signs_kept(mixtures)
        mixtures = mixtures / np.linalg.norm(mixtures, axis=1, keepdims=True)
        entries = len(mixtures) * max(len(self._members), _BINS * len(self.problem.conditions.low))
        chunks = np.array_split(mixtures, min(1 + entries // _CHUNK_ENTRIES, len(mixtures)))
        return _ranked(np.vstack([self._measured(chunk) for chunk in chunks]))

    def _with_signs_kept(self, mixtures: Array) -> Array:
        """Few draws have every sign that the bounds ask for, so wrong signs become zeros."""
        box, slopes = self.problem.bounds.box, slice(len(self.problem.objective.coordinates.varying))
        lower, upper = np.where(box.lower < 0, -np.inf, 0)[slopes], np.where(box.upper > 0, np.inf, 0)[slopes]
        drawn = mixtures @ self._axes[:, slopes]
        kept = drawn.clip(lower, upper)
        kept = np.where(kept.any(axis=1, keepdims=True), kept, drawn)
        return mixtures + (kept - drawn) @ np.linalg.pinv(self._axes[:, slopes])

    def _measured(self, mixtures: Array) -> Array:
        problem, count, rows = self.problem, len(mixtures), len(self._members)
        towards, step = 2 * problem.goal.favorable_label - 1, 2 * _REACH / _BINS
        # The first bin has the most favored rows, so running totals are the rates at each cut-off.
        tops = _REACH + step * self._rng.random(count)
        bins = np.clip((tops - towards * (self._margins.T @ mixtures.T)) / step, 0, _BINS - 1).astype(
            np.int32
        )
        bins += _BINS * np.arange(count, dtype=np.int32)
        places = (np.ones(bins.size), bins.ravel(), count * np.arange(rows + 1))
        histograms = sparse.csc_matrix(places, (count * _BINS, rows)) @ self._members
        sums = histograms.reshape(count, _BINS, -1).cumsum(axis=1)
        shares = sums[..., problem.everyone] / self._totals[problem.everyone]
        wanted = problem.goal.selection_rate
        is_allowed = ~is_degenerate(shares, problem.share_without_goal)
        if wanted is not None:
            misses = np.abs(shares - wanted)
            is_allowed &= misses == misses.min(axis=1, keepdims=True)
        is_allowed &= sums[..., WORTH] > self._to_beat - _HOPELESS
        shortfalls = np.full(shares.shape, np.inf)
        rates = divide(sums[is_allowed][:, :WORTH], self._totals)
        shortfalls[is_allowed] = np.maximum(problem.conditions.shortfall(rates), 0.0)
        nearest = shortfalls.min(axis=1)
        chosen = np.where(shortfalls == nearest[:, None], sums[..., WORTH], -np.inf).argmax(axis=1)
        cuts = towards * (tops - step * (chosen + 1))
        worths = sums[np.arange(count), chosen, WORTH]
        self._to_beat = worths[nearest == 0].max(initial=self._to_beat)
        return np.column_stack([mixtures, cuts, nearest, worths])


def _ranked(measured: Array) -> Array:
    """The nearest to complying, and after them accurate near misses, around which a better island may lie."""
    # Models that measure alike almost surely decide alike, and would crowd out the other islands.
    measured = measured[np.unique(measured[:, -2:], axis=0, return_index=True)[1]]
    shortfalls, worths = measured[:, -2:].T
    nearest = np.lexsort((-worths, shortfalls))
    others = nearest[_PARENTS:]
    promising = others[np.argsort(shortfalls[others] - worths[others], kind="stable")]
    return measured[np.append(nearest[:_PARENTS], promising[:_PARENTS])]
