"""One regression's fit: without the goal, then under it, and its totals by group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spark_fair.core.convex.covariance import Bounds, Covariances
from spark_fair.core.convex.solver import Solution, factor_limits
from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.moments import Moments
from spark_fair.core.data.passes import Data, Request, Steps, Sums, run, together
from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.data.subgroups import Subgroups, divide
from spark_fair.core.fit.fitter import Fitter
from spark_fair.core.fit.training import measured
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.problem.leeway import Leeway, with_shown_directions
from spark_fair.core.problem.objective import Deviance, Objective
from spark_fair.core.ratio.goal import RatioGoal
from spark_fair.core.regression.goals import AdjustedGap, MeanGoal, adjusted_gaps, meet
from spark_fair.core.settings import Attribute, Family, Goal, Learner
from spark_fair.errors import InvalidInputError

_SAME_PRICE = 1e-9


@dataclass(frozen=True)
class RegressionFit:
    """In the label's own units. Pairs are of the model with the goal, and that without it."""

    learner: Learner
    goal: Goal
    moments: Moments
    models: tuple[Linear, Linear]
    totals: Sums
    """By subgroup: the `actual` total, each model's `predicted`, and the rows that pay `more` or `less`."""
    objectives: tuple[float, float]
    deviances: Array
    """Mean deviances of the two models, and then of a constant one."""
    observed: Array
    """The mean amount of the rows that have each feature."""
    ratio: RatioGoal
    gaps: list[AdjustedGap]
    covariances: Covariances
    covariance_limits: Array
    history: tuple[float, ...]
    converged: bool
    is_feasible: bool
    held_features: Array
    passes: int = 0


def fit_regression(learner: Learner, moments: Moments, goal: Goal) -> Steps[RegressionFit]:
    """The solver works on amounts of about 1, since its tolerances are not all relative."""
    assert learner.family is not None
    amounts, weight = moments.amounts, moments.counts.weight
    mean, observed = amounts["total"] / weight, divide(amounts["by_feature"], moments.means * weight)
    variance = max(amounts["squares"] / weight - mean**2, 0.0)
    family = _with_unit(learner.family, mean, variance)
    noise = max(variance / family.unit**2, 1e-12) * moments.counts.squared_weight / weight**2
    scaled, unit = _in_units(replace(learner, family=family), noise), family.margin_unit
    offset = amounts["exp_offsets" if family.link == "log" else "offsets"] / weight
    level = np.log(mean / offset) if family.link == "log" else (mean - offset) / unit
    if any(each.direction is None for each in learner.runs):
        free = yield from Fitter(_objective(scaled, moments, level), moments).draft()
        scaled = with_shown_directions(
            scaled, free.coefficients, observed / family.unit, moments.means / noise
        )
    fitter = Fitter(_objective(scaled, moments, level), moments)
    # Bounds that are a multiple of this fit's covariances magnify its error.
    before = yield from fitter.solve(fitter.bounds(goal, None), slack=0.01 if goal.covariance_factor else 0.2)
    model_before = fitter.coordinates.model(before.theta)
    start = before
    if goal.is_restrained:
        leeway = Leeway.of(fitter.objective, goal, before.theta, moments.means)
        fitter = Fitter(leeway.objective, moments)
        start = Solution(leeway.inside(before.theta), value=before.value)
    covariances, ratio = fitter.covariances[(None,)], RatioGoal(goal, moments.subgroup_moments[(None,)])
    limits = covariances.given_limits(goal) / unit
    bounds = fitter.bounds(
        goal, factor_limits(covariances, start, goal.covariance_factor) if goal.covariance_factor else limits
    )
    solution = replace(start, converged=before.converged, history=before.history)
    if not bounds.allow(start.theta):
        solution = yield from fitter.solve(bounds, slack=1.0)
    gaps = (yield from adjusted_gaps(ratio, goal.controls, unit)) if goal.max_adjusted_gap is not None else []
    pairs = np.unique([[*ratio.low, *ratio.high], [*ratio.high, *ratio.low]], axis=1).astype(int)
    low, high = pairs if goal.min_impact_ratio else pairs[:, :0]
    of_means = MeanGoal(ratio.subgroups, low, high, ratio.ratio, gaps, goal.max_adjusted_gap or 0.0)
    if not of_means.is_empty:
        solution = yield from _meeting(fitter, bounds, of_means, solution)
    deviance, both = Deviance(family), [fitter.coordinates.model(solution.theta), model_before]
    task = partial(_totals, deviance, ratio.subgroups, Linear(np.zeros(len(observed)), level))
    totals = yield Request(partial(task, both), "adding up the predictions")
    if learner.is_balanced and family.link == "log":
        short = np.log(totals["actual"][-1] / totals["predicted"][:, -1])
        both = [
            replace(model, intercept=model.intercept + gap) for model, gap in zip(both, short, strict=True)
        ]
        totals = yield Request(partial(task, both), "adding up the balanced predictions")
    first, second = (Linear(model.coefficients * unit, model.intercept * unit) for model in both)
    return RegressionFit(
        learner=replace(learner, runs=scaled.runs),
        goal=goal,
        moments=moments,
        models=(first, second),
        totals=totals,
        objectives=(solution.value * family.loss_unit, before.value * family.loss_unit),
        deviances=2 * totals["losses"] / weight * family.loss_unit,
        observed=observed,
        ratio=ratio,
        gaps=[replace(gap, constant=gap.constant * unit) for gap in gaps],
        covariances=covariances,
        covariance_limits=bounds.limits * unit,
        history=tuple(value * family.loss_unit for value in solution.history),
        converged=solution.converged and before.converged,
        is_feasible=not bounds.is_contradictory,
        held_features=fitter.coordinates.varying[
            np.flatnonzero(bounds.box.at_bound(solution.theta)[: len(fitter.coordinates.varying)])
        ],
    )


def _with_unit(family: Family, mean: float, variance: float) -> Family:
    if family.link == "identity" and not family.power:
        return replace(family, unit=variance**0.5 or abs(mean) or 1.0)
    if mean <= 0:
        raise InvalidInputError(
            f"The label's mean is {mean:g}, but this family and link need a positive one. Check the label, "
            "or use the gaussian family with the identity link."
        )
    return replace(family, unit=mean)


def _in_units(learner: Learner, noise: float) -> Learner:
    """A table's penalty is a prior on its relativities, which weighs more as the amounts are noisier."""
    assert learner.family is not None
    unit, strength = learner.family.margin_unit, learner.reg_param / learner.family.loss_unit
    ridge = (1 - learner.elastic_net_param) * strength * unit**2
    lasso = learner.elastic_net_param * strength * unit
    return replace(
        learner,
        reg_param=noise if learner.has_prior else ridge + lasso,
        elastic_net_param=lasso / (ridge + lasso or 1.0),
        lower_bounds=tuple(bound / unit for bound in learner.lower_bounds),
        upper_bounds=tuple(bound / unit for bound in learner.upper_bounds),
    )


def _objective(learner: Learner, moments: Moments, level: float) -> Objective:
    """`level` is the margin of the constant model whose total is the label's."""
    objective = Objective.of(learner, moments)
    if not learner.fit_intercept:
        return objective
    box = objective.box
    if learner.is_balanced and learner.family and learner.family.link == "identity":
        box = replace(box, lower=np.append(box.lower[:-1], level), upper=np.append(box.upper[:-1], level))
    return replace(objective, origin=np.append(objective.origin[:-1], level), box=box)


def _meeting(fitter: Fitter, bounds: Bounds, goal: MeanGoal, solution: Solution) -> Steps[Solution]:
    objective, sample = fitter.objective, fitter.moments.sample
    values, _ = yield from goal.conditions(objective, solution.theta)
    if (values >= 0).all():
        return solution
    if sample is not None and fitter.trusts_sample:
        near = run(sample, meet(objective.on_sample(sample), bounds, goal, solution))
        solution, objective = replace(solution, theta=near.theta), replace(objective, curvature_from=sample)
    return (yield from meet(objective, bounds, goal, solution))


def _totals(
    deviance: Deviance, subgroups: Subgroups, constant: Linear, models: list[Linear], block: Block
) -> Sums:
    own, members, unit = deviance.on(block), subgroups.members(block), deviance.family.unit
    margins = [model.margins(block) for model in (*models, constant)]
    after, before = (own.means(each) for each in margins[:2])
    return {
        "actual": members @ (block.weights * own.amounts) * unit,
        "predicted": np.array([members @ (block.weights * each) * unit for each in (after, before)]),
        "more": members @ (after - before > _SAME_PRICE).astype(float),
        "less": members @ (before - after > _SAME_PRICE).astype(float),
        "losses": np.array([block.weights @ own.value(each) for each in margins]),
    }


def train_regressions(
    source: Data,
    attributes: Sequence[Attribute],
    requests: Sequence[tuple[Learner, Goal]],
    limits: SampleLimits,
) -> list[RegressionFit]:
    data, moments = measured(source, attributes, requests, limits)
    fits = run(data, together([fit_regression(learner, moments, goal) for learner, goal in requests]))
    return [replace(fit, passes=data.passes) for fit in fits]
