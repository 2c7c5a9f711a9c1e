"""Meeting one set of conditions: where descents start, what else is tried, and the optimism they earn.

Shrunken membership removes the luck of who is a member, but not the luck of which rows were drawn at all.
A row's own pull moves its margin by its leverage xᵀH⁻¹x times that pull. Taking this back gives its
decision had it been left out of the fit.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from spark_fair.core.convex.curvature import Curvature, Hessian, first_curvature
from spark_fair.core.convex.solver import Solution, minimize
from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.passes import Request, Steps, Sums, T, run
from spark_fair.core.data.sample import Sample
from spark_fair.core.data.subgroups import divide
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.ratio.goal import DEGENERATE_BELOW
from spark_fair.core.ratio.membership import Membership
from spark_fair.core.ratio.problem import Candidate, Position, RatioProblem
from spark_fair.core.ratio.rates import find_cut, spread_of
from spark_fair.core.ratio.screening import MOST_AXES, Screening, cost_of_a_direction
from spark_fair.core.ratio.search import RatioSearch

# The screening's effort in rows × directions, and the fewest and the most directions that are worth it.
# With fewer it finds a better model only by luck, and the fit would change with a few rows.
_EFFORT, _DIRECTIONS = 2.5e6, (300, 600)
# If nothing complies yet, this many times the effort is allowed. Where that is enough, twice as much is
# spent: compliant models are then rare, and the first that is found is seldom the best.
_MORE_IF_UNMET = 6
# Another model replaces a compliant one only if it is better by this part of the objective. Near ties
# would be decided by a few rows, and a few other rows would then give quite another model.
_CLEARLY_BETTER = 0.004
# A gain of this much accuracy is no near tie, however small the gain in the objective.
_CLEARLY_MORE_ACCURATE = 0.01
_REHEARSALS = (10, 5, 5, 5, 5, 5)
_SCALES = np.geomspace(0.02, 1.5, 20)
_PROBES = 24
# The search's curvature is kept positive row by row, so it is stiffer than the truth by about this factor.
_STIFFNESS = 1.5


def optimism_at(problem: RatioProblem, position: Position, membership: Membership) -> Steps[Array]:
    """For each of `membership`'s rates, at a point where a descent of `problem` has settled."""
    objective, population, temperature = problem.objective, problem.population, position.final_temperature
    point = yield from problem.evaluate(
        Position(position.theta, position.cut, temperature, temperature, position.prices, caution=0.0)
    )
    curvature = first_curvature(point.derivatives, objective.penalty)
    is_free = ~problem.bounds.box.at_rest(position.theta)
    directions = [objective.coordinates.linear(probe) for probe in _probes(curvature, is_free)]
    if not directions:
        return np.zeros(len(membership.targets))
    probes = Linear(
        np.column_stack([each.coefficients for each in directions]),
        np.array([each.intercept for each in directions]),
        directions[0].shift,
    )
    model, cut = objective.coordinates.linear(position.theta), position.cut
    prices = np.append(_STIFFNESS * divide(position.prices, problem.conditions.effective_rows), 0.0)
    towards = 2 * problem.goal.favorable_label - 1

    def flattery(block: Block) -> Sums:
        distances = towards * (model.margins(block) - cut) / temperature
        smoothed, leverages = special.expit(distances), np.square(probes.margins(block)).sum(axis=1)
        pulls = (population.members(block).T @ prices) * smoothed * (1 - smoothed) / temperature
        pushes = leverages * pulls / temperature
        # H has the row's own curvature, without which the others would have given way further.
        own = np.clip(pushes * (2 * smoothed - 1) / _STIFFNESS, 0.0, 0.75)
        left_out = distances - pushes / (1 - own)
        # Narrower than the search's smoothing, since the rates are of real decisions.
        gained = special.expit(3 * distances) - special.expit(3 * left_out)
        return membership.members(block) @ np.column_stack([block.weights * gained, block.weights])

    return divide(*(yield Request(flattery, "leaving each row out")).T)


def _probes(curvature: Curvature, is_free: Array) -> Array:
    """Rows p with Σ p·pᵀ ≈ H⁻¹. A coordinate that rests on a bound gives way to no row."""
    if not isinstance(curvature, Hessian):
        return curvature.probes(_PROBES) * is_free
    probes = np.zeros((min(is_free.sum(), _PROBES), len(is_free)))
    if is_free.any():
        probes[:, is_free] = curvature.on(np.flatnonzero(is_free), extra=0).probes(_PROBES)
    return probes


@dataclass(frozen=True)
class Starts:
    problem: RatioProblem
    sample: Sample | None
    theta: Array
    cut: float
    spread: float
    """With `theta` and `cut`, of the fit without the ratio: its margins' standard deviation."""

    @property
    def _is_remote(self) -> bool:
        return self.sample is None or not self.sample.is_everything

    def search(self) -> Steps[RatioSearch]:
        """The descent that found the best model, which may not comply."""
        problem, start = self.problem, self._near(self.theta, self.cut, self.spread)
        if not problem.conditions.membership.targets:
            return (yield from self._search_from(start))
        # The optimism depends on the prices, and they on it. If it has to be found again, it may be swinging.
        for reach in (1.0, 0.5):
            for steps in _REHEARSALS:
                rehearsal = yield from self._locally(
                    RatioSearch(self._on_driver(problem)).run(start, steps, 0)
                )
                start = rehearsal.position
                problem, change = yield from self._allowing_for(problem, start, reach)
                if change < 0.5:
                    break
            search = yield from replace(self, problem=problem)._search_from(start)
            if not search.succeeded:
                break
            # The search may have ended where it fits the rows more closely than was allowed for.
            start = replace(search.position, theta=search.best.theta, cut=search.best.cut)
            problem, change = yield from self._allowing_for(problem, start, reach)
            if change > 2:
                search.judge_again(problem)
            if search.succeeded:
                break
        return search

    def _allowing_for(
        self, problem: RatioProblem, position: Position, reach: float
    ) -> Steps[tuple[RatioProblem, float]]:
        """With the optimism moved by `reach` of the way to that at `position`, and the longest of those ways.

        A way is measured in fifths of its rate's standard error.
        """
        conditions, share = problem.conditions, problem.share_without_goal
        ways = (yield from self.optimism(problem, position, conditions.membership)) - conditions.optimism
        errors = np.sqrt(share * (1 - share) / conditions.effective_rows[-len(ways) :])
        change = np.abs(ways) / np.maximum(errors / 5, share / 200)
        conditions = replace(conditions, optimism=conditions.optimism + reach * ways)
        return replace(problem, conditions=conditions), float(change.max())

    def optimism(self, problem: RatioProblem, position: Position, membership: Membership) -> Steps[Array]:
        problem = self._on_driver(replace(problem, objective=self.problem.objective))
        return self._locally(optimism_at(problem, position, membership))

    def without_ratio(self) -> Steps[Candidate]:
        return self._locally(self.problem.count(self.theta, self.cut, self.spread))

    def _locally(self, steps: Steps[T]) -> Steps[T]:
        """On the driver's sample, if there is one."""
        return (yield from steps) if self.sample is None else run(self.sample, steps)

    def _search_from(self, start: Position) -> Steps[RatioSearch]:
        best = yield from self._descend(self.problem, start)
        if not best.succeeded:
            best = _better(best, (yield from self._from_parity(self.problem)))
        if self.sample is not None and (screened := self._screened(self.sample, best)) is not None:
            # The overall rate may have to stay where the screening found it.
            best = _better(
                best, (yield from self._descend(self.problem.keeping(DEGENERATE_BELOW + 0.01), screened))
            )
        for problem in self._with_more_of_the_rarer_decision():
            if not best.succeeded:
                best = _better(best, (yield from self._from_parity(problem)))
        return best

    def _descend(self, problem: RatioProblem, start: Position) -> Steps[RatioSearch]:
        objective = problem.objective
        steps = 60 if objective.uses_hessian else 150
        if self.sample is not None and self._is_remote:
            start = run(self.sample, RatioSearch(self._on_driver(problem)).run(start, 20, 0)).position
            search = RatioSearch(replace(problem, objective=replace(objective, curvature_from=self.sample)))
            yield from search.run(start, 8 if objective.uses_hessian else 40, 4)
        else:
            search = RatioSearch(problem)
            yield from search.run(start, steps, 6 if self._is_remote else 24)
        return search

    def _on_driver(self, problem: RatioProblem) -> RatioProblem:
        if self.sample is None or not self._is_remote:
            return problem
        return replace(problem, objective=problem.objective.on_sample(self.sample))

    def _near(self, theta: Array, cut: float, spread: float) -> Position:
        # A narrow τ fits the training rows better, and carries over to new rows worse.
        width = min(self.spread / 2, 1.0) * min(spread / self.spread, 1.0) / self.problem.sharpness
        return Position(theta, cut, width, width / 2, np.zeros(len(self.problem.conditions.subgroups)))

    def _with_more_of_the_rarer_decision(self) -> Iterator[RatioProblem]:
        """Rates near 0 or 1 rest on few rows. More of the rarer decision leaves more ways to comply."""
        share, (least, most) = self.problem.share_without_goal, self.problem.share_range
        rarer = min(share, 1 - share)
        for held in dict.fromkeys((rarer, min(2 * rarer, 0.5), min(4 * rarer, 0.5))):
            if self.problem.goal.selection_rate is None:
                yield replace(self.problem, share_range=(held, most) if share < 0.5 else (least, 1 - held))

    def _from_parity(self, problem: RatioProblem) -> Steps[RatioSearch]:
        start = yield from self._locally(self._at_zero_covariance(self._on_driver(problem)))
        return (yield from self._descend(problem, start))

    def _at_zero_covariance(self, problem: RatioProblem) -> Steps[Position]:
        objective, coordinates, goal = problem.objective, problem.objective.coordinates, problem.goal
        rough = replace(objective, learner=replace(objective.learner, tol=1e-3))
        parity = problem.bounds.with_limits(np.where(self._of_groups, 0.0, problem.bounds.limits))
        theta = (yield from minimize(rough, parity, Solution(objective.origin))).theta
        mean, spread = yield from spread_of(coordinates.linear(theta))
        if spread < 1e-3 * self.spread:
            start = self._near(self.theta, self.cut, self.spread)
            return replace(start, temperature=2 * start.temperature)
        share = goal.selection_rate or float(np.clip(problem.share_without_goal, *problem.share_range))
        cut = yield from find_cut(coordinates.linear(theta), share, goal.favorable_label == 1, mean, spread)
        if goal.selection_rate is None:
            if coordinates.fit_intercept:
                theta = np.append(theta[:-1], theta[-1] + goal.cut - cut)
            cut = goal.cut
        return self._near(theta, cut, spread)

    @property
    def _of_groups(self) -> Array:
        """Which covariances are with a group."""
        return np.array(
            [section.attribute.is_categorical for section, _ in self.problem.bounds.covariances.places]
        )

    def _screened(self, sample: Sample, best: RatioSearch) -> Position | None:
        """The best of the models that a screening finds, if it is clearly better than `best`'s."""
        problem, (block,) = self._on_driver(self.problem), sample.blocks
        coordinates, more = problem.objective.coordinates, 1 if best.succeeded else _MORE_IF_UNMET
        count = int(more * min(_EFFORT / cost_of_a_direction(problem, block), _DIRECTIONS[1]))
        has_free_cut = coordinates.fit_intercept or problem.goal.selection_rate is not None
        # A random direction has no zeros, which are what a lasso is for.
        is_last_resort = self._is_remote or problem.bounds.box.lasso.any()
        if count < _DIRECTIONS[0] or not has_free_cut or (is_last_resort and best.succeeded):
            return None
        found: list[tuple[Candidate, float]] = []
        to_beat = best.best.worth if best.succeeded else -np.inf
        count *= 1 if best.succeeded else 2
        for direction in Screening(problem, block, self._axes(best), to_beat).run(count):
            scales = self.spread * _SCALES
            found += zip(run(sample, problem.try_scales(direction.theta, scales)), scales, strict=True)
        found = [(each, scale) for each, scale in found if problem.bounds.allow(each.theta)]
        if not found:
            return None
        candidate, spread = min(found, key=lambda pair: pair[0].rank)
        if not _is_better(candidate, best.best):
            return None
        start = self._near(candidate.theta, candidate.cut, spread)
        return replace(start, temperature=start.final_temperature)

    def _axes(self, best: RatioSearch) -> Array:
        """Every coordinate if they are few. Else both models, and the cheapest ways to move groups."""
        problem = self.problem
        if len(self.theta) <= MOST_AXES:
            return np.vstack([self.theta, np.eye(len(self.theta))])
        covariances = problem.bounds.covariances.matrix[self._of_groups]
        worst = np.argsort(-np.abs(covariances @ self.theta))[: MOST_AXES - 2]
        return np.vstack([self.theta, best.best.theta, *map(best.curvature.solve, covariances[worst])])


def _is_better(new: Candidate, old: Candidate) -> bool:
    lead = 0.0 if new.worth > old.worth + _CLEARLY_MORE_ACCURATE else _CLEARLY_BETTER * old.objective
    return new.rank < (old.rank[0], old.value - lead)


def _better(old: RatioSearch, new: RatioSearch) -> RatioSearch:
    return new if _is_better(new.best, old.best) else old
