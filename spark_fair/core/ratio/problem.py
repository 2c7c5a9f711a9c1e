"""The ratio search's view of the data: evaluating a point, judging it, and planning a step from it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from spark_fair.core.convex.covariance import Bounds
from spark_fair.core.convex.curvature import Curvature
from spark_fair.core.convex.step import Step, constrained_step
from spark_fair.core.data.blocks import Array
from spark_fair.core.data.passes import Request, Steps
from spark_fair.core.data.subgroups import divide
from spark_fair.core.problem.objective import Derivatives, Objective
from spark_fair.core.ratio.goal import Conditions, is_degenerate
from spark_fair.core.ratio.rates import (
    SHARE_TOLERANCE,
    WORTH,
    Cuts,
    Population,
    RateDerivatives,
    RatesAlongLine,
    closest_edge,
)
from spark_fair.core.settings import Goal

LARGEST_STEP = 0.05
"""The most energy in one step, as a part of the objective."""

_HINGE_SMOOTHING = 0.1


@dataclass(frozen=True)
class Candidate:
    theta: Array
    cut: float
    objective: float
    worth: float
    """Its accuracy, less that of favoring no one. Errors weigh as the threshold and class weight imply."""
    value: float
    """What the search lowers: the objective, less the worth at the problem's `error_weight`."""
    rates: Array
    shortfall: float
    """How far the worst pair's ratio is from the goal. Zero or less if the candidate complies."""

    @property
    def rank(self) -> tuple[float, float]:
        """Lower is better: compliant candidates by value, then the rest by shortfall."""
        return max(self.shortfall, 0.0), self.value


@dataclass(frozen=True)
class Position:
    theta: Array
    cut: float
    temperature: float
    """τ: the width over which a decision is smoothed."""
    final_temperature: float
    prices: Array
    """The multipliers, by subgroup."""
    caution: float = 0.3


@dataclass(frozen=True)
class Point:
    """Arrays by subgroup end with the entry for `WORTH`."""

    position: Position
    derivatives: Derivatives
    candidate: Candidate
    smoothed: Array
    smoothed_as_before: Array
    jacobian: Array
    follows_share: Array
    """How each rate moves with the overall one when only the cut-off moves. Zero for a fixed cut-off."""
    cut_gradient: Array


@dataclass(frozen=True)
class Plan:
    step: Step
    mix: Array
    lower: Array
    """The goal asks for mix·(change of rates) ≥ lower."""
    radial: Array
    """The gradient of the model's scale."""

    @property
    def multipliers(self) -> Array:
        return self.step.multipliers[-len(self.lower) :]


@dataclass(frozen=True)
class RatioProblem:
    objective: Objective
    bounds: Bounds
    goal: Goal
    conditions: Conditions
    share_without_goal: float
    error_weight: float
    """What a wrong decision costs, beside the row's loss."""
    sharpness: float
    """How many times narrower than usual the decisions are smoothed."""
    share_range: tuple[float, float] = (0.0, 1.0)
    """Approving everyone, or no one, meets any ratio, so the overall rate is held within this range."""
    share_tolerance: float = 0.9 * SHARE_TOLERANCE

    @property
    def everyone(self) -> int:
        return self.conditions.goal.subgroups.everyone

    def keeping(self, part: float) -> "RatioProblem":
        """With each decision held to this part of its share without the goal."""
        share = self.share_without_goal
        return replace(self, share_range=(part * share, 1 - part * (1 - share)))

    def evaluate(
        self, position: Position, previous_temperature: float | None = None, with_hessian: bool = True
    ) -> Steps[Point]:
        objective, coordinates = self.objective, self.objective.coordinates
        subgroups = len(self.conditions.subgroups)
        with_hessian = with_hessian and objective.uses_hessian
        cuts = self._cuts(position.cut, position.temperature)
        task = RateDerivatives(
            self.population,
            coordinates.linear(position.theta),
            cuts,
            position.temperature,
            previous_temperature or position.temperature,
            np.append(divide(position.prices, self.conditions.weights), self.error_weight),
            position.caution,
            with_hessian,
        )
        floats = objective.floats(with_hessian) + subgroups * (coordinates.width + len(cuts.edges))
        if with_hessian and objective.curvature_from is not None:
            local = objective.curvature_from.total(Request(task, "curvature"))
            sums = yield Request(
                replace(task, with_hessian=False), "stepping towards the impact ratio", floats
            )
            sums["hessian"] = local["hessian"]
        else:
            sums = yield Request(task, "stepping towards the impact ratio", floats)
        totals = np.append(sums["weights"][:WORTH], 1.0)
        scales = divide(np.append(np.ones(subgroups), self.error_weight), totals)
        jacobian = coordinates.gradient(sums["dense_features"], sums["density"]) * scales[:, None]
        follows_share, cut_gradient = np.zeros(subgroups + 1), np.zeros(coordinates.size)
        densities = sums["density"] * scales
        if self.goal.selection_rate is not None and densities[self.everyone] != 0:
            follows_share = densities / densities[self.everyone]
            cut_gradient = jacobian[self.everyone] / densities[self.everyone]
            jacobian = jacobian - np.outer(densities, cut_gradient)
        derivatives = objective.derivatives(position.theta, sums)
        return Point(
            position,
            derivatives,
            self._candidate(
                position.theta, derivatives.value, cuts, divide(sums["favorable"], totals[:, None])
            ),
            sums["smoothed"] * scales,
            sums["smoothed_as_before"] * scales,
            jacobian,
            follows_share,
            cut_gradient,
        )

    def try_lengths(self, point: Point, direction: Array, lengths: Array) -> Steps[list[Candidate]]:
        theta, drift = point.position.theta, float(point.cut_gradient @ direction)
        lengths = np.array([t for t in lengths if t <= 1 or self.bounds.allow(theta + t * direction)])
        cuts = [self._cuts(point.candidate.cut + t * drift, point.position.temperature) for t in lengths]
        return self._along(theta, direction, lengths, cuts)

    def try_scales(self, direction: Array, scales: Array) -> Steps[list[Candidate]]:
        """The models that decide as the sign of `direction`'s margin does, or rank rows as it does."""
        at_cut = self.objective.origin.copy()
        if self.objective.coordinates.fit_intercept and self.goal.selection_rate is None:
            at_cut[-1] = self.goal.cut
        cut = float(at_cut[-1]) if self.goal.selection_rate is not None else self.goal.cut
        return self._along(at_cut, direction, scales, [self._cuts(cut, scale) for scale in scales])

    def count(self, theta: Array, cut: float, spread: float) -> Steps[Candidate]:
        return (yield from self._along(theta, theta, np.zeros(1), [self._cuts(cut, spread)]))[0]

    def _along(
        self, theta: Array, direction: Array, lengths: Array, cuts: list[Cuts]
    ) -> Steps[list[Candidate]]:
        objective, linear = self.objective, self.objective.coordinates.linear
        task = RatesAlongLine(self.population, linear(theta), linear(direction), lengths, cuts)
        floats = len(lengths) * len(self.conditions.subgroups) * len(cuts[0].edges)
        sums = yield Request(task, "counting decisions along the step", floats)
        rates = divide(sums["favorable"], np.append(sums["weights"][:WORTH], 1.0)[:, None])
        thetas = [theta + length * direction for length in lengths]
        return [
            self._candidate(theta, loss + objective.penalty_at(theta), ladder, by_cut)
            for theta, loss, ladder, by_cut in zip(thetas, sums["losses"], cuts, rates, strict=True)
        ]

    def shortfall(self, rates: Array) -> float:
        share, wanted = rates[self.everyone], self.goal.selection_rate
        if is_degenerate(share, self.share_without_goal) or not self.conditions.goal.is_defined(rates):
            return np.inf
        shortfall = float(self.conditions.shortfall(rates))
        if wanted is None:
            return shortfall
        # Where ties kept the fit without the ratio from the share, this one may miss it by as much.
        overspent = abs(share - wanted) - max(abs(self.share_without_goal - wanted), self.share_tolerance)
        return max(shortfall, overspent) if overspent > 1e-12 else shortfall

    def plan(
        self, point: Point, curvature: Curvature, rates: Array, spare_rows: float, improve: bool
    ) -> Plan | None:
        """A step from `rates` to `spare_rows` inside the goal or, if that is far, part of the way there."""
        conditions, lows = self.conditions, rates[self.conditions.low]
        one_row = np.maximum(1 / conditions.effective_rows[conditions.low], 4e-4 * lows)
        spare = np.minimum(spare_rows * one_row, (1 - conditions.goal.ratio) * lows / 2)
        mix, lower = conditions.mix(), spare - conditions.slack(rates)
        if self.goal.selection_rate is None:
            overall, share = np.eye(len(rates))[self.everyone], rates[self.everyone]
            mix = np.vstack([mix, overall, -overall])
            lower = np.append(lower, [self.share_range[0] - share, share - self.share_range[1]])
        used = np.flatnonzero(mix.any(axis=0))
        jacobian, radial = self._scale_free(point, curvature)
        gradient = (point.derivatives.gradient - jacobian[WORTH]) * improve
        covariances = self.bounds.on_step_from(point.position.theta, with_lasso=improve)
        plan = None
        for part in (1.0, 0.5, 0.25, 0.1, 0.03):
            wanted = np.where(lower > 0, part * lower, lower)
            step = constrained_step(
                curvature, gradient, covariances.with_inequalities(jacobian[used], mix[:, used], wanted)
            )
            plan = None if step is None else Plan(step, mix, lower, radial)
            if step is not None and step.energy < LARGEST_STEP * point.derivatives.value:
                break
        return plan

    def _scale_free(self, point: Point, curvature: Curvature) -> tuple[Array, Array]:
        """The rates' gradients with τ following the model's scale, and the gradient of that scale.

        Shrinking every margin towards the cut-off changes no decision, but evens out the smoothed rates.
        """
        outwards = point.position.theta.copy()
        has_fixed_cut = self.goal.selection_rate is None
        if self.objective.coordinates.fit_intercept:
            outwards[-1] -= point.candidate.cut if has_fixed_cut else outwards[-1]
        elif has_fixed_cut and self.goal.cut != 0:
            return point.jacobian, np.zeros(len(outwards))
        radial = curvature.times(outwards)
        radial /= max(float(radial @ outwards), 1e-300)
        return point.jacobian - np.outer(point.jacobian @ outwards, radial), radial

    @cached_property
    def population(self) -> Population:
        objective, goal = self.objective, self.goal
        # The threshold says how a false positive compares with a false negative.
        is_probability = objective.learner.loss == "logistic" and goal.selection_rate is None
        threshold = float(special.expit(goal.cut)) if is_probability else 0.5
        scale = 2 * (1 if goal.favorable_label == 1 else -1)
        weights = objective.row_weights
        worths = (-scale * threshold * weights.negative, scale * (1 - threshold) * weights.positive)
        subgroups, membership = self.conditions.goal.subgroups, self.conditions.membership
        return Population(objective.loss(_HINGE_SMOOTHING), weights, subgroups, membership, worths)

    def _cuts(self, cut: float, temperature: float) -> Cuts:
        width = None if self.goal.selection_rate is None else temperature / 200
        return Cuts(cut, self.goal.favorable_label == 1, width)

    def _candidate(self, theta: Array, objective: float, cuts: Cuts, rates_by_cut: Array) -> Candidate:
        share = self.goal.selection_rate
        edge = 0 if share is None else closest_edge(rates_by_cut[self.everyone], share)
        rates, worth = rates_by_cut[:WORTH, edge].copy(), float(rates_by_cut[WORTH, edge])
        value = objective - self.error_weight * worth
        return Candidate(
            theta, float(cuts.edges[edge]), objective, worth, value, rates, self.shortfall(rates)
        )
