"""Meeting the impact ratio in its scope: on the training rows, on new people, or with a confidence."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from spark_fair.core.convex.covariance import Bounds
from spark_fair.core.convex.solver import Solution
from spark_fair.core.data.blocks import Array
from spark_fair.core.data.passes import Steps
from spark_fair.core.data.subgroups import divide
from spark_fair.core.problem.objective import Objective
from spark_fair.core.ratio.goal import Conditions, Margin, RatioGoal
from spark_fair.core.ratio.membership import Membership
from spark_fair.core.ratio.new_people import NewPeople
from spark_fair.core.ratio.problem import RatioProblem
from spark_fair.core.ratio.search import Ending, RatioSearch
from spark_fair.core.ratio.starts import Starts

# Under a binding ratio the loss no longer ranks models as their decisions do, so wrong decisions are
# charged as well. The charge fades with the shortfall: a goal that hardly binds changes little.
_ERROR_WEIGHT = 2.0
# A model that keeps less than this part of what the features can gain is no use, however fair.
_USEFUL = 0.25
# Against collapse, a descent keeps this part of each decision's share.
_KEPT_SHARE = 0.4
# The population scope's margin: this part of what chance alone takes, and at most this part of 1 − ρ.
_CUSHION, _MOST_CUSHION = 0.55, 0.28
# The highest sharpness, and the rows for each coordinate with which it is half way there from 1.
_SHARPEST, _HALF_SHARP = 3.0, 200
# How far tied scores may keep a model from a set share, once no model is found that is nearer.
_TIED_SHARES = (0.02, 0.05)
# A pair binds if its ratio is this near to that of the tightest pair.
_BINDING = 0.01


@dataclass(frozen=True)
class Decided:
    """A model with its cut-off."""

    solution: Solution
    cut: float
    rates: Array | None = None
    """By compared subgroup, if they were counted while the cut-off was found."""
    share_without_ratio: float | None = None
    """Of favorable decisions, once a ratio has been searched for."""
    ending: Ending | None = None
    """None if there was no search."""
    optimism: Array | None = None
    """What the search added to each modelled rate of the labels that it compared."""
    binding: tuple[int, ...] = ()


@dataclass(frozen=True)
class RatioFit:
    objective: Objective
    bounds: Bounds
    ratio: RatioGoal
    new_people: NewPeople
    without_ratio: Decided
    spread: float
    """Of the fit without the ratio: its margins' standard deviation."""
    is_unconstrained: bool
    """Whether that fit never saw the groups, so that its counted rates flatter none."""

    @property
    def rates(self) -> Array:
        assert self.without_ratio.rates is not None
        return self.without_ratio.rates

    def run(self) -> Steps[Decided]:
        """The best model found, which may not comply."""
        goal, share = self.new_people.goal, float(self.rates[-1])
        unchanged = replace(self.without_ratio, share_without_ratio=share)
        confident = Margin(self.ratio.z)
        shortfall = Conditions.of(self.ratio, Membership(), confident).slack(self.rates).min()
        complies = self.ratio.holds(self.rates) and shortfall >= -1e-15
        if not 0 < share < 1 or (complies and (self.is_unconstrained or not goal.is_for_population)):
            return unchanged
        membership = Membership()
        if goal.is_for_population:
            membership = yield from self.new_people.membership(goal.compared_labels)
            if complies and not membership.targets:
                return unchanged
        search = None
        if goal.ratio_confidence is not None:
            search = yield from self._with_confidence(membership)
        if search is None:
            search = yield from self._with_cushion(membership)
        best, solution = search.best, self.without_ratio.solution
        history = (*solution.history, *search.history)
        converged = solution.converged and search.ending.is_converged
        found = Solution(best.theta, value=best.objective, converged=converged, history=history)
        optimism = yield from self._optimism(search)
        return Decided(found, best.cut, None, share, search.ending, optimism, _binding(search))

    def _optimism(self, search: RatioSearch) -> Steps[Array | None]:
        """A search for new people has allowed for its own. Any other's is measured for the summary."""
        if search.problem.conditions.membership.targets:
            return search.problem.conditions.optimism
        if self.new_people.obstacle:
            return None
        membership = yield from self.new_people.membership(self.new_people.goal.compared_labels)
        if not membership.targets:
            return None
        return (yield from self._starts(search.problem).optimism(search.problem, search.position, membership))

    def _with_cushion(self, membership: Membership) -> Steps[RatioSearch]:
        """The lowest of several uncertain rates is likely to be under what is expected of each of them."""
        rivals = max(len(self.ratio.held) - 1, 1)
        highest_of_rivals = float(special.ndtri((rivals - 0.375) / (rivals + 0.25)))  # Blom's formula
        cushion = Margin(max(_CUSHION * highest_of_rivals, 0.1), most=_MOST_CUSHION, only_modelled=True)
        search = yield from self._search(membership, cushion if membership.targets else Margin())
        if search.succeeded or not self._holds(search):
            return search
        bare = yield from self._search(membership, Margin())
        return bare if bare.succeeded else search

    def _holds(self, search: RatioSearch) -> bool:
        """Whether its best model meets the goal, if not the margin."""
        conditions, best = search.problem.conditions, search.best
        is_near = np.isfinite(best.shortfall) and conditions.shortfall(best.rates) > 0
        return search.succeeded or bool(
            is_near and replace(conditions, margin=Margin()).shortfall(best.rates) <= 0
        )

    def _with_confidence(self, membership: Membership) -> Steps[RatioSearch | None]:
        """With the whole margin or, if some group is too small for that, with part of it."""
        margins, is_short = [Margin(self.ratio.z), Margin(self.ratio.z, most=0.5)], False
        if self.ratio.rows_needed(self.rates):
            # Only favoring more rows can make up for such a group, and a set share rules that out.
            margins, is_short = margins[self.new_people.goal.selection_rate is not None :], True
        for margin in margins:
            search = yield from self._search(membership, margin)
            if search.succeeded and not (is_short and (yield from self._is_useless(search))):
                return search
            is_short = True
        return None

    def _is_useless(self, search: RatioSearch) -> Steps[bool]:
        problem = search.problem
        of_everyone = float(np.dot(problem.population.worths, self.new_people.moments.counts.label_weights))
        share = problem.goal.selection_rate
        featureless = max(of_everyone, 0.0) if share is None else share * of_everyone
        unbound = yield from self._starts(problem).without_ratio()
        return search.best.worth - featureless < _USEFUL * (unbound.worth - featureless)

    def _search(self, membership: Membership, margin: Margin) -> Steps[RatioSearch]:
        share, conditions = float(self.rates[-1]), Conditions.of(self.ratio, membership, margin)
        shortfall = -float(self.ratio.slack(self.rates).min()) / share
        goal, error_weight = self.new_people.goal, _ERROR_WEIGHT * float(np.clip(2 * shortfall, 0.0, 1.0))
        sharpness = self._sharpness(membership)
        if goal.selection_rate is not None:
            # A set share is cut from a ranking. With small groups, the charge spoils that for little.
            error_weight *= min(membership.trusts, default=1.0)
        problem = RatioProblem(
            self.objective, self.bounds, goal, conditions, share, sharpness * error_weight, sharpness
        )
        for tolerance in (problem.share_tolerance, *_TIED_SHARES):
            problem = replace(problem, share_tolerance=tolerance)
            search = yield from self._starts(problem.keeping(_KEPT_SHARE)).search()
            missed = abs(search.best.rates[problem.everyone] - (goal.selection_rate or np.nan))
            if search.succeeded or not missed > tolerance:
                break
        return search

    def _sharpness(self, membership: Membership) -> float:
        """Following the real decisions closely wins back accuracy that small groups cost.

        It flatters what is counted of a rate, which a confidence cannot afford. It also overfits a few rows'
        labels, and spoils the ranking that a set share is cut from.
        """
        goal, moments = self.new_people.goal, self.new_people.moments
        if goal.selection_rate is not None or goal.ratio_confidence is not None:
            return 1.0
        rows = moments.counts.rows if moments.sample is None else sum(map(len, moments.sample.blocks))
        modelled = 1 - min(membership.trusts, default=1.0)
        return 1 + (_SHARPEST - 1) * modelled * rows / (rows + _HALF_SHARP * self.objective.coordinates.size)

    def _starts(self, problem: RatioProblem) -> Starts:
        start, problem = self.without_ratio, replace(problem, objective=self.objective)
        return Starts(problem, self.new_people.moments.sample, start.solution.theta, start.cut, self.spread)


def _binding(search: RatioSearch) -> tuple[int, ...]:
    conditions, rates = search.problem.conditions, search.best.rates
    room = divide(conditions.slack(rates), rates[conditions.high])
    lows = conditions.low[room <= max(room.min(initial=np.inf), 0.0) + _BINDING]
    return tuple(np.unique(conditions.subgroups[lows]).tolist())
