"""Rounding a fitted scorecard to whole ticks of points, so that it still meets its goal.

Plain rounding moves a few rows across the cut-off, and a goal that binds has none to spare. So many
roundings are counted in one pass, and the plainest that keeps the goal is taken.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from spark_fair.core.convex.covariance import Covariances
from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.passes import Request, Steps, Sums
from spark_fair.core.data.subgroups import Subgroups, divide
from spark_fair.core.decisions import Rule
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.ratio.goal import RatioGoal
from spark_fair.core.settings import Goal, Grid

_DRAWN, _COUNTED = 2000, 32
# Added to the base. They let a crowd of tied rows stay on its side of the cut-off.
_SHIFTS = np.array([0, 1, -1, 2, -2, 4, -4])
# How much farther from the selection rate a rounding may be than the exact model, and count as no worse.
_SHARE_LEEWAY = 0.001


@dataclass(frozen=True)
class Ticks:
    """A model in ticks. Each column's bins average to 0 over the training rows, and so does the champion."""

    bins: Array
    """One for each feature, with 0 for the champion. (d,), or (d, p) for p models."""
    base: Array
    champion_slope: float
    champion_centre: float

    @staticmethod
    def of(model: Linear, grid: Grid, means: Array) -> "Ticks":
        exact = model.coefficients / grid.margin_per_tick
        bins = np.zeros(len(exact))
        for start, stop in pairwise(grid.starts):
            column, shares = exact[start:stop], means[start:stop]
            # A blank never helps, unless enough training rows were blank to show that it should.
            if shares[-1] <= grid.least_learned:
                column[-1] = column[shares > 0].min()
            # Nothing is known of another bin without rows, so it gets the average.
            is_known = np.append(shares[:-1] > 0, True)
            bins[start:stop] = np.where(is_known, column - column @ shares, 0.0)
        base = grid.ticks_at(model.intercept) + exact @ means
        champion = (exact[-1], means[-1]) if len(exact) > grid.starts[-1] else (0.0, 0.0)
        return Ticks(bins, np.asarray(base), *map(float, champion))

    def totals(self, block: Block) -> Array:
        totals = block.features @ self.bins + self.base
        if not self.champion_slope:
            return totals
        scores = block.features @ (np.arange(len(self.bins)) == len(self.bins) - 1)
        return (totals.T + np.floor(self.champion_slope * (scores - self.champion_centre) + 0.5)).T

    def rounded(self, dithers: Array, means: Array) -> "Ticks":
        """(d, p) dithers give p models. An input's bins share one dither, which keeps their order."""
        bins = np.floor(self.bins[:, None] + dithers + 0.5)
        return Ticks(bins, np.round(self.base - means @ bins), self.champion_slope, self.champion_centre)

    def taken(self, which: Array | int, shift: int = 0) -> "Ticks":
        return Ticks(self.bins[:, which], self.base[which] + shift, self.champion_slope, self.champion_centre)


@dataclass(frozen=True, kw_only=True)
class RoundedModel(Linear):
    """Its margins are those of the card's own whole-number sums."""

    ticks: Ticks
    grid: Grid

    @staticmethod
    def of(ticks: Ticks, grid: Grid) -> "RoundedModel":
        slopes = ticks.bins.copy()
        slopes[-1] += ticks.champion_slope
        intercept = grid.margin_at(float(ticks.base) - ticks.champion_slope * ticks.champion_centre)
        return RoundedModel(slopes * grid.margin_per_tick, intercept, ticks=ticks, grid=grid)

    def margins(self, block: Block) -> Array:
        return self.grid.margin_at(self.ticks.totals(block))


@dataclass(frozen=True)
class Rounding:
    grid: Grid
    means: Array
    goal: Goal
    ratio: RatioGoal
    covariances: Covariances
    limits: Array

    def of(self, rule: Rule) -> Steps[Rule]:
        exact, cutoff = Ticks.of(rule.model, self.grid, self.means), self.grid.cutoff(rule.cut)
        candidates = self._candidates(exact)
        reach = len(self.grid.starts) + 2 + int(_SHIFTS.max())
        task = _Trial(exact, self.grid.ticks_at(rule.cut), candidates, cutoff, reach, self.ratio.subgroups)
        sums = yield Request(task, "rounding the points", len(_SHIFTS) * _COUNTED * len(task.subgroups))
        rates = divide(sums["exact"] + sums["changes"], self.ratio.sizes.weights)
        exact_share = sums["exact"][-1] / self.ratio.sizes.weights[-1]
        shift, best = min(
            np.ndindex(rates.shape[:2]), key=lambda at: self._shortfalls(rates[at], exact_share)
        )
        model = RoundedModel.of(candidates.taken(best, _SHIFTS[shift]), self.grid)
        return Rule.at_cut(model, self.grid.margin_at(cutoff - 0.5), rule.on_probability)

    def _candidates(self, exact: Ticks) -> Ticks:
        """Plain rounding comes first, unless others keep the covariance bounds better."""
        sizes = np.diff(self.grid.starts)
        by_column = np.random.default_rng(0).uniform(-0.5, 0.5, (len(sizes), _DRAWN))
        by_column[:, 0] = 0.0
        dithers = np.zeros((len(self.means), _DRAWN))
        dithers[: sizes.sum()] = np.repeat(by_column, sizes, axis=0)
        dithers[list(self.goal.fixed)] = 0.0
        drawn = exact.rounded(dithers, self.means)
        rows = self.covariances.by_feature
        in_ticks = rows @ drawn.bins + rows[:, -1:] * exact.champion_slope
        excess = np.abs(in_ticks * self.grid.margin_per_tick) - self.limits[:, None]
        return drawn.taken(excess.max(axis=0, initial=0.0).argsort(kind="stable")[:_COUNTED])

    def _shortfalls(self, rates: Array, exact_share: float) -> tuple[bool, float]:
        wanted = self.goal.selection_rate or exact_share
        drift = abs(rates[-1] - wanted) - abs(exact_share - wanted)
        misses_ratio = self.goal.min_impact_ratio is not None and not self.ratio.holds(rates)
        return misses_ratio, max(drift, _SHARE_LEEWAY)


@dataclass(frozen=True)
class _Trial:
    """The weight favored in each subgroup, and (shifts, p, k): what each rounding changes in it."""

    exact: Ticks
    exact_cutoff: float
    candidates: Ticks
    cutoff: int
    reach: int
    """Rounding moves no row by more ticks than this."""
    subgroups: Subgroups

    def __call__(self, block: Block) -> Sums:
        distances = self.exact.totals(block) - self.exact_cutoff
        near = block[np.flatnonzero(np.abs(distances) <= self.reach)]
        was_favored = self.exact.totals(near) > self.exact_cutoff
        totals, members = self.candidates.totals(near), self.subgroups.members(near)
        moves = [(totals + shift >= self.cutoff) * 1.0 - was_favored[:, None] for shift in _SHIFTS]
        return {
            "exact": self.subgroups.members(block) @ (block.weights * (distances > 0)),
            "changes": np.array([(members @ (move * near.weights[:, None])).T for move in moves]),
        }
