"""A whole fit, or many on shared passes: census, survey, the unconstrained fit, the goal, the final count."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spark_fair.core.blocks import Array
from spark_fair.core.budget import factor_limits, smallest_factor
from spark_fair.core.cells import Cells
from spark_fair.core.census import take_census
from spark_fair.core.convex import Solution, minimize
from spark_fair.core.covariance import Bounds, Covariances
from spark_fair.core.cutoff import find_cut
from spark_fair.core.feasibility import check_attributes, check_goal
from spark_fair.core.objective import Objective
from spark_fair.core.passes import CountedData, Data, Steps, run, together
from spark_fair.core.ratio_fit import Decided, RatioFit, spread_of
from spark_fair.core.ratio_goal import RatioGoal
from spark_fair.core.sample import SampleLimits
from spark_fair.core.settings import Attribute, Goal, Learner
from spark_fair.core.survey import Survey, take_survey
from spark_fair.core.tally import Rule, Tally, TallyTask

# Fits that share a pass return their sums together, so this bounds the size of a task's result.
_MOST_SHARED_FLOATS = 1 << 24
# A hinge optimum that is constant comes out with margins that differ by about the last smoothing.
_CONSTANT_HINGE_SPREAD = 0.02


@dataclass(frozen=True)
class Fit:
    learner: Learner
    goal: Goal
    survey: Survey
    rule: Rule
    objective: float
    history: tuple[float, ...]
    converged: bool
    solver: str
    tally: Tally
    ratio: RatioGoal
    covariances: Covariances
    covariance_values: Array
    covariance_limits: Array
    covariance_factor: float | None
    unconstrained_covariances: Array
    unconstrained_objective: float
    share_without_ratio: float | None
    """Of favorable decisions, if a ratio was searched for."""
    ratio_is_met: bool
    """By the search's own count, with its allowance for overfitting. The tally has the last word."""
    is_constant: bool
    """The hinge's optimum gives every row the same margin, so there is nothing to rank rows by."""
    passes: int = 0


def train(
    source: Data,
    attributes: Sequence[Attribute],
    requests: Sequence[tuple[Learner, Goal]],
    limits: SampleLimits,
) -> list[Fit]:
    data = CountedData(source)
    census = run(data, take_census(attributes, any(learner.reg_param == 0 for learner, _ in requests)))
    for learner, goal in requests:
        check_attributes(census, learner, goal)
    survey = run(data, take_survey(census, {goal.compared_labels for _, goal in requests}, limits))
    for _, goal in requests:
        check_goal(survey, goal)
    if survey.sample is not None and survey.sample.is_everything:
        data.source = survey.sample
    fits: dict[int, Fit] = {}
    for batch in _batches(survey, requests):
        families: dict[Learner, list[int]] = {}
        for index in batch:
            families.setdefault(requests[index][0], []).append(index)
        solvers = [
            _Family(Objective.of(learner, survey), survey).fit([requests[index][1] for index in indices])
            for learner, indices in families.items()
        ]
        for indices, results in zip(families.values(), run(data, together(solvers)), strict=True):
            fits |= dict(zip(indices, results, strict=True))
    return [replace(fits[index], passes=data.passes) for index in range(len(requests))]


def _batches(survey: Survey, requests: Sequence[tuple[Learner, Goal]]) -> list[range]:
    objectives = [Objective.of(learner, survey) for learner in {learner for learner, _ in requests}]
    cells = max(len(moments.cells) for moments in survey.moments.values())
    floats = (
        max(objective.floats(objective.uses_hessian) for objective in objectives)
        + cells * survey.census.width
    )
    size = max(_MOST_SHARED_FLOATS // floats, 1)
    return [range(start, min(start + size, len(requests))) for start in range(0, len(requests), size)]


class _Family:
    """Fits of one learner, which share the unconstrained solution."""

    def __init__(self, objective: Objective, survey: Survey) -> None:
        self.objective, self.survey = objective, survey
        self.learner, self.coordinates = objective.learner, objective.coordinates
        self.covariances = {
            labels: Covariances.of(moments, self.coordinates) for labels, moments in survey.moments.items()
        }

    def fit(self, goals: list[Goal]) -> Steps[list[Fit]]:
        # Bounds that are a factor of the unconstrained covariances magnify that fit's error.
        is_magnified = any(goal.needs_unconstrained_fit for goal in goals)
        magnification = 10 if self.objective.is_rough else 100
        sharper = replace(self.learner, tol=self.learner.tol / (magnification if is_magnified else 1))
        covariances = next(iter(self.covariances.values()))
        no_bounds = Bounds(covariances, np.full(len(covariances.places), np.inf))
        given = {
            index: self._bounds(goal, self.covariances[goal.compared_labels].given_limits(goal))
            for index, goal in enumerate(goals)
            if not goal.needs_unconstrained_fit
        }
        binding = {index: bounds for index, bounds in given.items() if not bounds.is_empty}
        unconstrained, *early = yield from together(
            [self._solve(replace(self.objective, learner=sharper), no_bounds)]
            + [self._solve(self.objective, bounds) for bounds in binding.values()]
        )
        solved = dict.fromkeys(given, unconstrained) | dict(zip(binding, early, strict=True))
        return (
            yield from together(
                [
                    self._finish(goal, unconstrained, given.get(i), solved.get(i))
                    for i, goal in enumerate(goals)
                ]
            )
        )

    def _bounds(self, goal: Goal, limits: Array) -> Bounds:
        return Bounds(self.covariances[goal.compared_labels], limits)

    def _solve(self, objective: Objective, bounds: Bounds, near: Solution | None = None) -> Steps[Solution]:
        sample, start = self.survey.sample, near or Solution(objective.origin)
        if sample is not None and not sample.is_everything:
            start = run(sample, minimize(objective.on_sample(sample), bounds, start))
            start = start.restarted()
        return (yield from minimize(objective, bounds, start))

    def _finish(
        self, goal: Goal, unconstrained: Solution, bounds: Bounds | None, solution: Solution | None
    ) -> Steps[Fit]:
        covariances, factor = self.covariances[goal.compared_labels], goal.covariance_factor
        if goal.max_loss_increase is not None:
            factor, solution = yield from smallest_factor(
                self.objective, covariances, unconstrained, goal.max_loss_increase
            )
        if bounds is None:
            assert factor is not None
            bounds = self._bounds(goal, factor_limits(covariances, unconstrained, factor))
        if solution is None:
            solution = unconstrained
            if not bounds.allow(unconstrained.theta):
                solution = yield from self._solve(self.objective, bounds, unconstrained.restarted())

        before, decided = yield from together(
            [self._decide(goal, unconstrained), self._decide(goal, solution)]
        )
        spread = (yield from self._spread(solution))[1] if self._needs_spread(goal) else 1.0
        is_constant = spread < (_CONSTANT_HINGE_SPREAD if self.learner.loss == "hinge" else 1e-9)
        ratio = RatioGoal(goal, self.survey.moments[goal.compared_labels])
        if goal.min_impact_ratio is not None and not is_constant:
            search = RatioFit(self.objective, covariances, bounds, goal, ratio, self.survey.sample, spread)
            decided = yield from search.run(decided)
        rule, tally = yield from self._count(goal, decided, before)
        theta = decided.solution.theta
        return Fit(
            self.learner,
            goal,
            self.survey,
            rule,
            tally.loss + self.objective.penalty_at(theta),
            decided.solution.history,
            decided.solution.converged and (unconstrained.converged or not goal.needs_unconstrained_fit),
            "newton" if self.objective.uses_hessian else "l-bfgs",
            tally,
            ratio,
            covariances,
            covariances.matrix @ theta,
            bounds.limits,
            factor,
            covariances.matrix @ unconstrained.theta,
            unconstrained.value,
            decided.share_without_ratio,
            decided.meets_ratio,
            is_constant,
        )

    def _needs_spread(self, goal: Goal) -> bool:
        return (
            self.learner.loss == "hinge"
            or goal.min_impact_ratio is not None
            or goal.selection_rate is not None
        )

    def _spread(self, solution: Solution) -> Steps[tuple[float, float]]:
        steps = spread_of(self.coordinates.linear(solution.theta))
        return (yield from steps) if self.survey.sample is None else run(self.survey.sample, steps)

    def _decide(self, goal: Goal, solution: Solution) -> Steps[Decided]:
        if goal.selection_rate is None:
            return Decided(solution, goal.cut)
        mean, spread = yield from self._spread(solution)
        model, favors_high = self.coordinates.linear(solution.theta), goal.favorable_label == 1
        cut = yield from find_cut(model, goal.selection_rate, favors_high, mean, max(spread, 1e-9))
        return Decided(solution, cut)

    def _rule(self, decided: Decided) -> Rule:
        model = self.coordinates.model(decided.solution.theta)
        return Rule.at_cut(model, decided.cut, self.learner.loss == "logistic")

    def _count(self, goal: Goal, decided: Decided, unconstrained: Decided) -> Steps[tuple[Rule, Tally]]:
        last_move = decided.solution.last_move if self.learner.reg_param == 0 else None
        task = TallyTask(
            self._rule(decided),
            self._rule(unconstrained),
            goal.favorable_label,
            self.objective.loss(),
            self.objective.row_weights,
            Cells(self.survey.census.attributes, (0, 1)),
            None if last_move is None else self.coordinates.linear(last_move),
        )
        tally = yield from task.run()
        for attempt in range(3):
            if not tally.unsure_rows or not self.learner.fit_intercept:
                break
            # Leave a gap between the cut-off and the nearest margin, so that NumPy and the JVM decide alike.
            model = task.rule.model
            moved = replace(model, intercept=model.intercept - 3 * 4**attempt * tally.mean_doubt)
            task = replace(task, rule=replace(task.rule, model=moved))
            tally = yield from task.run()
        return task.rule, tally
