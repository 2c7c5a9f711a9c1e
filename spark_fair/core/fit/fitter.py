"""One learner's fits: without the goal, under each goal's bounds and ratio, and their counted decisions."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from spark_fair.core.convex.covariance import Bounds, Covariances
from spark_fair.core.convex.solver import Solution, factor_limits, minimize, smallest_factor
from spark_fair.core.data.blocks import Array
from spark_fair.core.data.counts import label_shares
from spark_fair.core.data.moments import Moments
from spark_fair.core.data.passes import Steps, run, together
from spark_fair.core.data.subgroups import Subgroups
from spark_fair.core.decisions import Decisions, DecisionTask, Rule, ScoreBins
from spark_fair.core.fit.result import Fit
from spark_fair.core.fit.rounding import Rounding
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.problem.leeway import (
    Leeway,
    feature_products,
    has_champion,
    in_whole_effects,
    with_shown_directions,
)
from spark_fair.core.problem.objective import Objective
from spark_fair.core.ratio.goal import RatioGoal
from spark_fair.core.ratio.membership import Membership
from spark_fair.core.ratio.new_people import NewPeople
from spark_fair.core.ratio.rates import Cuts, find_cut, find_cut_and_rates, rates_of, spread_of
from spark_fair.core.ratio.scopes import Decided, RatioFit
from spark_fair.core.settings import Goal, Learner

# A hinge optimum that is constant comes out with margins that differ by about the last smoothing.
_CONSTANT_HINGE_SPREAD = 0.02
# Multiplies `tol` for a solution that will not be returned, where sharpening it would cost passes.
_DRAFT = 100.0
# The same before a search for a ratio, which smooths the hinge far more. A further digit takes ten passes.
_HINGE_DRAFT = 1000.0
# A draft this close to the ratio, as a part of the overall rate, might comply once it is sharpened.
_NEARLY = 0.03


def fit_goals(learner: Learner, moments: Moments, goals: list[Goal]) -> Steps[list[Fit]]:
    """The fits share the directions that the data shows, and the unconstrained solution."""
    objective, width = Objective.of(learner, moments), moments.counts.width
    if not has_champion(learner, width):
        return (yield from Fitter((yield from _directed(objective, moments)), moments).fit(goals))
    directed, products = yield from together([_directed(objective, moments), feature_products(objective)])
    objective, part = in_whole_effects(directed, products, learner)
    fits = yield from Fitter(objective, moments).fit(goals)
    return [replace(fit, champion_part=part) for fit in fits]


def _directed(objective: Objective, moments: Moments) -> Steps[Objective]:
    """A champion is left out: it holds the columns' effects already, and would hide their directions."""
    learner, counts = objective.learner, moments.counts
    if all(run.direction is not None for run in learner.runs):
        return objective
    champion = [counts.width - 1] * has_champion(learner, counts.width)
    alone = Fitter(Objective.of(replace(learner, left_out=(*learner.left_out, *champion)), moments), moments)
    free, rates = yield from together([alone.draft(), label_shares(counts)])
    variance = counts.label_weights.prod() / counts.weight**2
    information = moments.means * variance * counts.weight**2 / counts.squared_weight
    directed = with_shown_directions(learner, free.coefficients, rates[:, 1] / variance, information)
    return Objective.of(directed, moments)


class Fitter:
    """Fits one learner to several goals, which share the unconstrained solution."""

    def __init__(self, objective: Objective, moments: Moments) -> None:
        self.objective, self.moments = objective, moments
        self.learner, self.coordinates = objective.learner, objective.coordinates
        self.covariances = {
            labels: Covariances.of(subgroup_moments, self.coordinates)
            for labels, subgroup_moments in moments.subgroup_moments.items()
        }
        self._is_remote = moments.sample is None or not moments.sample.is_everything
        self._memberships: dict[Hashable, Membership] = {}
        self._draft_slack = _DRAFT if self._is_remote else 1.0

    @property
    def trusts_sample(self) -> bool:
        """Whether the driver's sample has nearly the curvature of all the rows."""
        sample, family = self.moments.sample, self.learner.family
        if sample is None or not self._is_remote or self.learner.loss == "hinge":
            return False
        if family is None:
            return self.objective.is_strongly_convex
        is_convex = family.link == "log" or not family.power
        return is_convex and (self.objective.is_strongly_convex or sample.rare_features is None)

    def draft(self) -> Steps[Linear]:
        solution = yield from self.solve(self.bounds(Goal(), None), self._draft_slack)
        return self.coordinates.linear(solution.theta)

    def fit(self, goals: list[Goal]) -> Steps[list[Fit]]:
        given = {
            index: self.bounds(goal, self.covariances[goal.compared_labels].given_limits(goal))
            for index, goal in enumerate(goals)
            if not goal.needs_unconstrained_fit
        }
        binding = {index: bounds for index, bounds in given.items() if not bounds.is_empty}
        early = {index: bounds for index, bounds in binding.items() if not goals[index].is_restrained}
        if len(given) < len(goals) or len(early) < len(binding):
            # Bounds that are a multiple of the unconstrained fit's figures magnify that fit's error.
            slack = 0.1 if self.objective.is_rough else 0.01
        else:
            slack = min(self._slack(goal, is_returned=i not in binding) for i, goal in enumerate(goals))
        unconstrained, *solutions = yield from together(
            [self.solve(self.bounds(goals[0], None), slack)]
            + [self.solve(bounds, self._slack(goals[i])) for i, bounds in early.items()]
        )
        solved = dict.fromkeys(given.keys() - binding, unconstrained) | dict(
            zip(early, solutions, strict=True)
        )
        return (
            yield from together(
                [self._fit(goal, unconstrained, solved.get(i)) for i, goal in enumerate(goals)]
            )
        )

    def _slack(self, goal: Goal, is_returned: bool = True) -> float:
        if goal.min_impact_ratio is not None and self._is_remote and self.objective.uses_hessian:
            return _HINGE_DRAFT if self.learner.loss == "hinge" else _DRAFT
        is_draft = not is_returned or goal.min_impact_ratio is not None
        return self._draft_slack if is_draft else 1.0

    def bounds(self, goal: Goal, limits: Array | None) -> Bounds:
        covariances = self.covariances[goal.compared_labels]
        limits = np.full(len(covariances.places), np.inf) if limits is None else limits
        return Bounds(covariances, limits, self.objective.box)

    def solve(self, bounds: Bounds, slack: float, near: Solution | None = None) -> Steps[Solution]:
        objective = replace(self.objective, learner=replace(self.learner, tol=self.learner.tol * slack))
        sample, start = self.moments.sample, near or Solution(objective.origin)
        family = self.learner.family
        # Under the identity link, a start from the sample could give another row a mean of zero or less.
        if (
            sample is not None
            and self._is_remote
            and not (family and family.link == "identity" and family.power)
        ):
            is_smooth = self.trusts_sample
            on_sample = objective.on_sample(sample)
            if near is None and is_smooth and sample.thinned is not None:
                start = run(sample.thinned, minimize(objective.on_sample(sample.thinned), bounds, start))
                if sample.rare_features is None:
                    on_sample = replace(on_sample, curvature_from=sample.thinned)
            start = run(sample, minimize(on_sample, bounds, start)).restarted()
            # A sample's curvature gains two digits a pass, where the true one doubles them. It is no guide
            # at all at the hinge's kink, or at the end of a long slope.
            if is_smooth and objective.tolerance > 1e-7:
                objective = replace(objective, curvature_from=sample)
        return (yield from minimize(objective, bounds, start))

    def _fit(self, goal: Goal, unconstrained: Solution, solution: Solution | None) -> Steps[Fit]:
        """`solution` is the optimum under the goal's covariance bounds, if that is known."""
        before = yield from self._decide(goal, unconstrained)
        if solution is unconstrained and goal.min_impact_ratio is not None:
            before = yield from self._without_ratio(goal, self.bounds(goal, None), before)
        new_people = NewPeople(
            self.moments, self.objective, goal, before.solution.theta, before.cut, self._memberships
        )
        fitter, is_unbounded = self, solution is unconstrained
        if goal.is_restrained:
            leeway = Leeway.of(self.objective, goal, before.solution.theta, self.moments.means)
            fitter, before = Fitter(leeway.objective, self.moments), _inside(leeway, before)
        return (
            yield from fitter._finish(goal, before, before.solution if is_unbounded else solution, new_people)
        )

    def _finish(
        self, goal: Goal, before: Decided, solution: Solution | None, new_people: NewPeople
    ) -> Steps[Fit]:
        covariances, factor = self.covariances[goal.compared_labels], goal.covariance_factor
        unconstrained = before.solution
        if goal.max_loss_increase is not None:
            factor, solution = yield from smallest_factor(
                self.objective, self.bounds(goal, None), unconstrained, goal.max_loss_increase
            )
        bounds = self.bounds(
            goal,
            covariances.given_limits(goal)
            if factor is None
            else factor_limits(covariances, unconstrained, factor),
        )
        if solution is None:
            solution = unconstrained
            if not bounds.allow(unconstrained.theta):
                solution = yield from self.solve(bounds, self._slack(goal), unconstrained.restarted())
        decided = before if solution is unconstrained else (yield from self._decide(goal, solution))
        spread = (yield from self._spread(solution))[1] if self._needs_spread(goal) else 1.0
        is_constant = not self.coordinates.varying.size or spread < (
            _CONSTANT_HINGE_SPREAD if self.learner.loss == "hinge" else 1e-9
        )
        ratio = RatioGoal(goal, self.moments.subgroup_moments[goal.compared_labels])
        if goal.min_impact_ratio is not None and not is_constant:
            if decided is not before or before.rates is None:
                decided = yield from self._without_ratio(goal, bounds, decided)
            if solution is unconstrained:
                before, unconstrained = decided, decided.solution
            search = RatioFit(self.objective, bounds, ratio, new_people, decided, spread, decided is before)
            decided = yield from search.run()
        is_moved = decided.solution is not unconstrained
        theta = bounds.box.clipped(decided.solution.theta)
        decided = replace(decided, solution=replace(decided.solution, theta=theta))
        rule, rule_before = self._rule(decided), self._rule(before)
        if self.learner.grid is not None:
            rounding = Rounding(
                self.learner.grid, self.moments.means, goal, ratio, covariances, bounds.limits
            )
            rule = yield from rounding.of(rule)
            # Where the goal changed nothing, rounding must not pass for its work.
            rule_before = rule_before if is_moved else rule
        expecting = new_people.expect(self.coordinates.linear(theta), decided.cut, is_moved, decided.optimism)
        (rule, decisions), expectation = yield from together(
            [self._count(goal, decided, rule, rule_before), expecting]
        )
        return Fit(
            learner=self.learner,
            goal=goal,
            moments=self.moments,
            rule=rule,
            objective=decisions.loss + self.objective.penalty_at(theta),
            history=decided.solution.history,
            converged=decided.solution.converged
            and (unconstrained.converged or not (goal.needs_unconstrained_fit or goal.is_restrained)),
            solver="newton" if self.objective.uses_hessian else "l-bfgs",
            decisions=decisions,
            ratio=ratio,
            covariances=covariances,
            covariance_values=covariances.by_feature @ rule.model.coefficients
            if self.learner.grid
            else covariances.matrix @ theta,
            covariance_limits=bounds.limits,
            covariance_factor=factor,
            unconstrained_covariances=covariances.matrix @ unconstrained.theta,
            unconstrained_objective=unconstrained.value,
            unconstrained=rule_before.model,
            held_features=self.coordinates.varying[np.flatnonzero(bounds.box.at_bound(theta))],
            bounds_contradict_goal=bounds.is_contradictory,
            share_without_ratio=decided.share_without_ratio,
            search_ending=decided.ending,
            binding=decided.binding,
            expectation=expectation,
            is_constant=is_constant,
        )

    def _without_ratio(self, goal: Goal, bounds: Bounds, decided: Decided) -> Steps[Decided]:
        """The fit without the ratio, with its rates. A draft is sharpened if it could be the answer."""
        ratio = RatioGoal(goal, self.moments.subgroup_moments[goal.compared_labels])

        def count(decided: Decided) -> Steps[Array]:
            if decided.rates is not None:
                return decided.rates
            model = self.coordinates.linear(decided.solution.theta)
            return (yield from rates_of(model, Cuts(decided.cut, goal.favorable_label == 1), ratio))

        rates = yield from count(decided)
        if self._is_remote and ratio.slack(rates).min() > -_NEARLY * rates[-1]:
            sharpened = yield from minimize(self.objective, bounds, decided.solution)
            decided = yield from self._decide(goal, sharpened)
            rates = yield from count(decided)
        return replace(decided, rates=rates)

    def _needs_spread(self, goal: Goal) -> bool:
        return (
            self.learner.loss == "hinge"
            or goal.min_impact_ratio is not None
            or goal.selection_rate is not None
            or not self.objective.box.is_open
        )

    def _spread(self, solution: Solution) -> Steps[tuple[float, float]]:
        steps = spread_of(self.coordinates.linear(solution.theta))
        return (yield from steps) if self.moments.sample is None else run(self.moments.sample, steps)

    def _decide(self, goal: Goal, solution: Solution) -> Steps[Decided]:
        if goal.selection_rate is None:
            return Decided(solution, goal.cut)
        guess, spread = yield from self._spread(solution)
        model, favors_high = self.coordinates.linear(solution.theta), goal.favorable_label == 1
        share, sample, spread = goal.selection_rate, self.moments.sample, max(spread, 1e-9)
        if sample is not None and self._is_remote:
            # The ladder is finest around its guess, so the sample's cut-off spares a second pass.
            guess = run(sample, find_cut(model, share, favors_high, guess, spread))
        subgroups = self.moments.subgroup_moments[goal.compared_labels].subgroups
        counted = None if goal.min_impact_ratio is None else subgroups
        cuts = Cuts(guess, favors_high, spread / 100)
        cut, rates = yield from find_cut_and_rates(model, share, cuts, counted)
        return Decided(solution, cut, None if counted is None else rates)

    def _rule(self, decided: Decided) -> Rule:
        model = self.coordinates.model(decided.solution.theta)
        return Rule.at_cut(model, decided.cut, self.learner.loss == "logistic")

    def _count(self, goal: Goal, decided: Decided, rule: Rule, before: Rule) -> Steps[tuple[Rule, Decisions]]:
        last_move = decided.solution.last_move if self.learner.reg_param == 0 else None
        task = DecisionTask(
            rule,
            before,
            goal.favorable_label,
            self.objective.loss(),
            self.objective.row_weights,
            Subgroups(self.moments.counts.attributes, (0, 1)),
            None if last_move is None else self.coordinates.linear(last_move),
            bins=[
                ScoreBins.of(r.model.coefficients, r.model.intercept, self.moments) for r in (rule, before)
            ],
        )
        decisions = yield from task.run()
        for attempt in range(3):
            if not decisions.unsure_rows or not self.learner.fit_intercept:
                break
            # Leave a gap between the cut-off and the nearest margin, so that NumPy and the JVM decide alike.
            model = task.rule.model
            moved = replace(model, intercept=model.intercept - 3 * 4**attempt * decisions.mean_doubt)
            task = replace(task, rule=replace(task.rule, model=moved))
            decisions = yield from task.run()
        return task.rule, decisions


def _inside(leeway: Leeway, decided: Decided) -> Decided:
    solution = decided.solution
    if leeway.change is None:
        return decided
    last_move = None if solution.last_move is None else leeway.inside(solution.last_move)
    theta = leeway.inside(solution.theta)
    return replace(decided, solution=replace(solution, theta=theta, curvature=None, last_move=last_move))
