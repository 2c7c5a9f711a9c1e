"""Meeting the impact ratio: where the search starts, and what is tried when it fails."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from spark_fair.core.convex.covariance import Bounds, Covariances
from spark_fair.core.convex.solver import Solution, minimize
from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.passes import Request, Steps, Sums, run
from spark_fair.core.data.sample import Sample
from spark_fair.core.data.subgroups import divide
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.problem.objective import Objective
from spark_fair.core.ratio.cutoff import Cuts, find_cut
from spark_fair.core.ratio.goal import RatioGoal
from spark_fair.core.ratio.problem import Position, RatioProblem
from spark_fair.core.ratio.search import RatioSearch
from spark_fair.core.settings import Goal

# Under a binding ratio the loss no longer ranks models as their decisions do, so wrong decisions are
# charged as well. The charge fades with the shortfall: a goal that hardly binds changes little.
_ERROR_WEIGHT = 2.0


@dataclass(frozen=True)
class Decided:
    """A model with its cut-off."""

    solution: Solution
    cut: float
    share_without_ratio: float | None = None
    """Of favorable decisions, once a ratio has been searched for."""
    meets_ratio: bool = False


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


@dataclass(frozen=True)
class RatioFit:
    objective: Objective
    covariances: Covariances
    bounds: Bounds
    goal: Goal
    ratio: RatioGoal
    sample: Sample | None
    spread: float
    """The standard deviation of the margins of the fit without the ratio."""

    def run(self, without_ratio: Decided, rates: Array) -> Steps[Decided]:
        """The best model found, which may not comply. `rates` are those of `without_ratio`."""
        share = float(rates[-1])
        if self.ratio.holds(rates) or not 0 < share < 1:
            return replace(without_ratio, share_without_ratio=share, meets_ratio=self.ratio.holds(rates))
        shortfall = -float(self.ratio.slack(rates).min()) / share
        error_weight = 0.0 if self.ratio.z else _ERROR_WEIGHT * min(1.0, 2 * shortfall)
        is_remote = self.sample is None or not self.sample.is_everything
        steps = min(self.objective.learner.max_iter, 60 if self.objective.uses_hessian else 150)
        searches: list[RatioSearch] = []
        for from_parity, share_range in self._attempts(share):
            problem = RatioProblem(
                replace(self.objective, curvature_from=self.sample if is_remote else None),
                self.bounds,
                self.goal,
                self.ratio,
                share,
                share_range,
                error_weight,
            )
            search = RatioSearch(problem)
            searches.append(search)
            if self.sample is not None and is_remote:
                rehearsal = replace(problem, objective=self.objective.on_sample(self.sample))
                start = run(self.sample, self._start(rehearsal, without_ratio, from_parity))
                start = run(self.sample, RatioSearch(rehearsal).run(start, min(steps, 20), 0))
                yield from search.run(start, min(steps, 8 if self.objective.uses_hessian else 40), 4)
            else:
                start = yield from self._start(problem, without_ratio, from_parity)
                yield from search.run(start, steps, 6 if is_remote else 24)
            if search.succeeded:
                break
        search = min(searches, key=lambda search: search.rank(search.best))
        best, solution = search.best, without_ratio.solution
        history = (*solution.history, *search.history)
        converged = solution.converged and (search.settled or steps < self.objective.learner.max_iter)
        found = Solution(best.theta, value=best.objective, converged=converged, history=history)
        return Decided(found, best.cut, share, search.succeeded)

    def _attempts(self, share: float) -> Iterator[tuple[bool, tuple[float, float]]]:
        """Whether to start from zero covariance, and the range of overall rates allowed."""

        def keeping(part: float) -> tuple[float, float]:
            return part * share, 1 - part * (1 - share)

        yield False, keeping(0.4)
        yield True, keeping(0.4)
        if self.goal.selection_rate is None:
            # Rates near 0 or 1 rest on few rows. More of the rarer decision leaves more ways to comply.
            rarer = min(share, 1 - share)
            for held in (rarer, min(2 * rarer, 0.5), min(4 * rarer, 0.5)):
                yield True, (held, keeping(0.4)[1]) if share < 0.5 else (keeping(0.4)[0], 1 - held)

    def _start(self, problem: RatioProblem, without_ratio: Decided, from_parity: bool) -> Steps[Position]:
        # A narrow τ fits the training rows better, and carries over to new rows worse.
        width = self.spread if self.ratio.z else min(self.spread / 2, 1.0)
        final = width if self.ratio.z else width / 2
        solution, prices = without_ratio.solution, np.zeros(len(self.ratio.subgroups))
        if not from_parity:
            return Position(solution.theta, without_ratio.cut, width, final, prices)
        objective, coordinates = problem.objective, problem.objective.coordinates
        rough = replace(objective, learner=replace(objective.learner, tol=1e-3))
        held = np.array([section.attribute.is_categorical for section, _ in self.covariances.places])
        parity = self.bounds.with_limits(np.where(held, 0.0, self.bounds.limits))
        theta = (yield from minimize(rough, parity, Solution(objective.origin))).theta
        mean, spread = yield from spread_of(coordinates.linear(theta))
        if spread < 1e-3 * self.spread:
            return Position(solution.theta, without_ratio.cut, 2 * width, final, prices)
        share = self.goal.selection_rate or float(np.clip(problem.share_without_goal, *problem.share_range))
        cut = yield from find_cut(
            coordinates.linear(theta), share, self.goal.favorable_label == 1, mean, spread
        )
        if self.goal.selection_rate is None:
            if coordinates.fit_intercept:
                theta = np.append(theta[:-1], theta[-1] + self.goal.cut - cut)
            cut = self.goal.cut
        scale = min(spread / self.spread, 1.0)
        return Position(theta, cut, width * scale, final * scale, prices)
