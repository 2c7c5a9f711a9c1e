"""Searching for the best model whose counted rates meet the ratio.

Each step is the same SLSQP step as under a covariance bound. Its constraints take their values from the
counted rates and their gradients from smoothed ones. The best point that complies by count is kept.
"""

from dataclasses import replace

import numpy as np

from spark_fair.core.convex.curvature import Curvature, first_curvature, next_curvature
from spark_fair.core.data.blocks import Array
from spark_fair.core.data.passes import Steps
from spark_fair.core.ratio.problem import LARGEST_STEP, Candidate, Plan, Point, Position, RatioProblem
from spark_fair.core.ratio.rates import WORTH

_COOLING = 0.8
# The estimate of overfitting uses the step's curvature, which errs on the stiff side.
_OPTIMISM_MARGIN = 1.3
_SETTLED = 2e-5
_CAUTION_RANGE = (0.02, 3.0)
# Where no model complies, the multipliers grow without end, or the margins shrink to nothing.
_HIGHEST_PRICE = 1e4
_COLLAPSED = 1e-4
_LANDING_LENGTHS = np.array([0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 1.0, 1.15, 1.4, 1.8, 2.5])


class RatioSearch:
    def __init__(self, problem: RatioProblem) -> None:
        self.problem = problem
        self.history: list[float] = []
        self.settled = False
        self.optimism: Array | None = None
        """What fitting has added to each subgroup's rate. Estimated only for a confidence."""
        self._seen: list[Candidate] = []

    def rank(self, candidate: Candidate) -> tuple[float, float]:
        """Lower is better: compliant candidates by value, then the rest by shortfall."""
        shortfall = self.problem.shortfall(candidate, self.optimism)
        return max(shortfall, 0.0), candidate.value

    @property
    def best(self) -> Candidate:
        return min(self._seen, key=self.rank)

    @property
    def succeeded(self) -> bool:
        return not self.rank(self.best)[0]

    def run(self, start: Position, most_steps: int, most_landings: int) -> Steps[Position]:
        """Returns where the descent stopped, from which a search on other rows can start."""
        point = yield from self._visit(start)
        point, curvature = yield from self._descend(point, most_steps)
        yield from self._land(point, curvature, most_landings)
        return replace(point.position, cut=point.candidate.cut, curvature=curvature)

    def _visit(
        self, position: Position, previous_temperature: float | None = None, with_hessian: bool = True
    ) -> Steps[Point]:
        position = replace(position, theta=self.problem.bounds.nearest(position.theta))
        point = yield from self.problem.evaluate(position, previous_temperature, with_hessian)
        self._remember([point.candidate])
        if point.overfit is not None:
            fresh = _OPTIMISM_MARGIN * position.prices * point.overfit
            self.optimism = fresh if self.optimism is None else (fresh + self.optimism) / 2
        return point

    def _remember(self, candidates: list[Candidate]) -> None:
        # More than the best is kept, because a new estimate of the optimism can change which that is.
        self._seen = sorted([*self._seen, *candidates], key=self.rank)[:8]

    def _descend(self, point: Point, most_steps: int) -> Steps[tuple[Point, Curvature]]:
        problem, penalty = self.problem, self.problem.objective.penalty
        curvature = first_curvature(point.derivatives, penalty)
        # The rates that steps are planned from: they move with the smoothed rates, and are drawn towards
        # the counted ones. DecisionCounts alone jump too much in a small group.
        rates, reach, calm = point.candidate.rates, 1.0, 0
        coldest = point.position.final_temperature * _COLLAPSED
        for index in range(most_steps):
            position = point.position
            plan = problem.plan(point, curvature, rates, self.optimism, spare_rows=0.25, improve=True)
            calm = calm + 1 if plan is not None and self._is_calm(point, plan) else 0
            is_hopeless = np.abs(position.prices).max() >= _HIGHEST_PRICE or position.temperature < coldest
            # A limited memory proposes short steps now and then, long before the end.
            if (
                plan is None
                or is_hopeless
                or reach < 1e-3
                or calm >= (1 if problem.objective.uses_hessian else 4)
            ):
                self.settled = True
                break
            length = min(reach, _longest(point, plan))
            trial = yield from self._take(point, curvature, plan, length)
            change = trial.smoothed_as_before - point.smoothed
            change -= trial.follows_share * change[problem.everyone]
            agreement = _agreement(point, trial, plan, change, length)
            caution = position.caution * (3.0 if agreement < 0.25 else 0.5 if agreement > 0.75 else 1.0)
            caution = float(np.clip(caution, *_CAUTION_RANGE))
            if agreement < -1 and not _reduces_shortfall(point, trial, plan, change):
                # The curvature was taken at stale prices, or with too little caution.
                point = yield from self._visit(
                    replace(position, prices=trial.position.prices, caution=caution)
                )
                if problem.objective.uses_hessian:
                    curvature = first_curvature(point.derivatives, penalty)
                reach = length / 2
                continue
            turned = trial.derivatives.gradient - point.derivatives.gradient
            turned -= np.append(trial.position.prices, 1.0) @ (trial.jacobian - point.jacobian)
            move = trial.position.theta - position.theta
            curvature = next_curvature(curvature, trial.derivatives, penalty, move, turned)
            trust = 1.0 if position.temperature > position.final_temperature else max(0.6 - index / 100, 0.2)
            rates = (1 - trust) * (rates + change[:WORTH]) + trust * trial.candidate.rates
            point = replace(trial, position=replace(trial.position, caution=caution))
            reach = min(1.0, length * 2) if agreement > 0.25 else length * 0.7
            self.history.append(point.derivatives.value)
        return point, curvature

    def _is_calm(self, point: Point, plan: Plan) -> bool:
        is_cold = point.position.temperature <= point.position.final_temperature
        awaits_optimism = bool(self.problem.ratio.z) and self.optimism is None
        return is_cold and not awaits_optimism and plan.step.energy < _SETTLED * point.derivatives.value

    def _take(self, point: Point, curvature: Curvature, plan: Plan, length: float) -> Steps[Point]:
        position, move = point.position, length * plan.step.direction
        prices = plan.multipliers @ plan.mix
        # Holding the share is one more constraint, and this is its multiplier.
        prices[self.problem.everyone] -= np.append(prices, 1.0) @ point.follows_share
        prices /= max(np.abs(prices).max() / (4 * _HIGHEST_PRICE), 1.0)
        growth = float(np.clip(1 + plan.radial @ move, 0.5, 2.0))
        final = position.final_temperature * growth
        following = Position(
            position.theta + move,
            point.candidate.cut + float(point.cut_gradient @ move),
            max(position.temperature * growth * _COOLING, final),
            final,
            position.prices + max(length, 0.5) * (prices - position.prices),
            position.caution,
            curvature,
        )
        return (yield from self._visit(following, position.temperature * growth))

    def _land(self, point: Point, curvature: Curvature, most_landings: int) -> Steps[None]:
        """Take the shortest way to a point that complies by count, aiming further inside after each miss."""
        problem, objective = self.problem, point.derivatives.value
        for attempt in range(most_landings):
            rates, spare_rows = point.candidate.rates, (1 + attempt % 4) / 2
            plan = problem.plan(point, curvature, rates, self.optimism, spare_rows, improve=attempt == 0)
            if plan is None:
                return
            at_the_edge = point.candidate.value - plan.step.gain
            if self.succeeded and self.best.value <= at_the_edge + 2e-4 * objective:
                return
            direction = plan.step.direction * _longest(point, plan)
            found = yield from problem.try_lengths(point, direction, _LANDING_LENGTHS)
            self._remember(found)
            nearest = min(found, key=self.rank)
            if not self.rank(nearest)[0] or attempt + 1 == most_landings:
                return
            # A narrower smoothing sees the very rows that have to change sides.
            position = point.position
            temperature = max(position.temperature * _COOLING, position.final_temperature / 8)
            position = replace(
                position, theta=nearest.theta, cut=nearest.cut, temperature=temperature, curvature=None
            )
            point = yield from self._visit(position, with_hessian=False)


def _longest(point: Point, plan: Plan) -> float:
    return min(1.0, float(np.sqrt(LARGEST_STEP * point.derivatives.value / max(plan.step.energy, 1e-300))))


def _agreement(point: Point, trial: Point, plan: Plan, change: Array, length: float) -> float:
    """The Lagrangian's fall, over the fall that the step's model predicted."""
    rise = trial.derivatives.value - point.derivatives.value - change[WORTH]
    rise -= plan.multipliers @ (plan.mix @ change[:WORTH])
    return float(-rise / max(plan.step.energy * length * (2 - length), 1e-300))


def _reduces_shortfall(point: Point, trial: Point, plan: Plan, change: Array) -> bool:
    """Whether the smoothed shortfall fell by more than the objective rose, at the multipliers' price."""
    before, after = plan.lower.max(initial=0.0), (plan.lower - plan.mix @ change[:WORTH]).max(initial=0.0)
    rise = trial.derivatives.value - point.derivatives.value - change[WORTH]
    return bool(rise < plan.multipliers.sum() * (before - after))
