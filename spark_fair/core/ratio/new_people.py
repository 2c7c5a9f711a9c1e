"""The rates to expect on new people: which subgroups need a model of their membership, and on what rows."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.moments import Labels, Moments, SubgroupMoments
from spark_fair.core.data.passes import Request, Steps, Sums, run, together
from spark_fair.core.data.subgroups import Section, divide
from spark_fair.core.problem.coordinates import Coordinates, Linear
from spark_fair.core.problem.objective import Objective
from spark_fair.core.ratio.membership import Membership, MembershipFit, SmoothDecision, Target
from spark_fair.core.ratio.rates import Cuts, spread_of
from spark_fair.core.settings import MAX_NEWTON_FEATURES, Goal

# In rows for each coordinate. With the first many, half of a group's rate is counted. With the second,
# a fit can flatter the count by a few thousandths at most, and all of it is.
_HALF_COUNTED, _ALL_COUNTED = 50, 300
# In rows for each coordinate too: the fewest that can stand for a group. More are needed where the features
# give the group away, so that its own rows make up over a third of its rate.
_FEWEST_STAND_INS, _FEWEST_IF_GIVEN_AWAY, _GIVEN_AWAY = 2, 6, 1 / 3
# At 2 a rare level's log-odds would vary as a common one's do, and at 0 as much as its rarity allows.
_RARITY_POWER = 1.0
_MOST_NEIGHBOURS = 3
_MOST_HESSIAN_FLOATS = 1 << 24


@dataclass(frozen=True)
class Expectation:
    """How a model's rates on new people differ from those counted."""

    modelled: dict[Labels, tuple[Array, Array]] = field(default_factory=dict)
    """For each layout of subgroups, those whose count is not to be trusted, and their rates."""
    obstacle: str | None = None
    """Why nothing can be expected, if so."""
    doubtful: tuple[int, ...] = ()
    """Compared subgroups that so few rows resemble that a fit can flatter their modelled rates too."""

    def rates(self, labels: Labels, counted: Array) -> Array:
        rates = np.full(len(counted), np.nan) if self.obstacle else counted.copy()
        if labels in self.modelled:
            subgroups, modelled = self.modelled[labels]
            rates[subgroups] = modelled
        return rates


@dataclass(frozen=True)
class NewPeople:
    moments: Moments
    objective: Objective
    goal: Goal
    unconstrained: Array
    """θ of the fit without a goal."""
    unconstrained_cut: float
    known: dict[Hashable, Membership]
    """Shared by the goals of one learner, so that a path of ratios models each group once."""

    def expect(self, model: Linear, cut: float, is_moved: bool, optimism: Array | None) -> Steps[Expectation]:
        """One request, or none if every group is large. A model that no goal has moved flatters no group."""
        if not is_moved:
            return Expectation()
        if self.obstacle:
            return Expectation(obstacle=self.obstacle)
        layouts = self._layouts
        fitted = yield from together([self.membership(labels) for labels in layouts])
        memberships = {labels: each for labels, each in zip(layouts, fitted, strict=True) if each.targets}
        if not memberships:
            return Expectation()
        cuts = Cuts(cut, self.goal.favorable_label == 1)

        def count(block: Block) -> Sums:
            margins, sums = model.margins(block), {}
            for labels, membership in memberships.items():
                members = membership.members(block)
                favorable = cuts.favorable(members, block.weights, margins)[:, 0]
                own = np.array([target.members(block) for target in membership.targets]) * members
                sizes = members @ block.weights, members**2 @ block.weights**2, own @ block.weights
                sums[labels] = np.array([favorable, *sizes])
            return sums

        sums = yield Request(count, "the rates to expect on new people")
        modelled, doubtful = {}, np.zeros(0, dtype=int)
        for labels, (favorable, weights, squares, own) in sums.items():
            subgroups, rates = memberships[labels].modelled, divide(favorable, weights)
            if labels == self.goal.compared_labels:
                rates -= 0.0 if optimism is None else optimism
                fewest = np.where(own > _GIVEN_AWAY * weights, _FEWEST_IF_GIVEN_AWAY, _FEWEST_STAND_INS)
                doubtful = subgroups[divide(weights**2, squares) < fewest * self._size]
            modelled[labels] = subgroups, rates.clip(0, 1)
        return Expectation(modelled, doubtful=tuple(doubtful.tolist()))

    def membership(self, labels: Labels) -> Steps[Membership]:
        key = labels, self.goal.cut, self.goal.selection_rate, self.goal.favorable_label
        if key not in self.known:
            sample, steps = self.moments.sample, self._fit(labels)
            is_local = sample is not None and self._sample_will_do(labels)
            self.known[key] = run(sample, steps) if sample and is_local else (yield from steps)
        return self.known[key]

    @property
    def _layouts(self) -> list[Labels]:
        return list(dict.fromkeys([self.goal.compared_labels, (None,)]))

    @cached_property
    def obstacle(self) -> str | None:
        """Why no estimate is made. The population scope spends what it must; others, few passes or none."""
        layouts = self._layouts
        if self.goal.is_for_population or not any(self._small(labels) for labels in layouts):
            return None
        if self.moments.counts.width > MAX_NEWTON_FEATURES:
            cause = f"With over {MAX_NEWTON_FEATURES:,} features"
        elif self.goal.min_impact_ratio is None and not all(map(self._sample_will_do, layouts)):
            cause = "The driver's sample (warmStartRows) has too few of the groups' rows, so"
        else:
            return None
        return (
            f"{cause} the estimate would take passes of its own. It is made for minImpactRatio with "
            "ratioScope='population'."
        )

    @property
    def _size(self) -> int:
        return len(self.objective.coordinates.varying)

    def _small(self, labels: Labels) -> list[tuple[Section, int]]:
        moments = self.moments.subgroup_moments[labels]
        rows = moments.sizes.effective_rows
        return [
            (section, subgroup)
            for section in moments.subgroups.sections()
            for subgroup in section.members
            if section.attribute.is_categorical and 0 < rows[subgroup] < _ALL_COUNTED * self._size
        ]

    def _sample_will_do(self, labels: Labels) -> bool:
        """Whether it has a good part of each subgroup whose rate will be mostly modelled."""
        sample, moments = self.moments.sample, self.moments.subgroup_moments[labels]
        small = [subgroup for _, subgroup in self._small(labels)]
        if sample is None or sample.is_everything or not small:
            return sample is not None or not small
        (block,) = sample.blocks
        sampled = (moments.subgroups.members(block) @ np.ones(len(block)))[small]
        return bool((sampled >= np.minimum(moments.sizes.rows[small] / 2, 10 * self._size)).all())

    def _fit(self, labels: Labels) -> Steps[Membership]:
        small, moments = self._small(labels), self.moments.subgroup_moments[labels]
        if not small:
            return Membership()
        coordinates = Coordinates(self.moments, replace(self.objective.learner, fit_intercept=True))
        model = self.objective.coordinates.linear(self.unconstrained)
        spread = max((yield from spread_of(model))[1], 1e-9)
        decision = SmoothDecision(model, self.unconstrained_cut, spread / 2)
        variances = self._variances(coordinates)
        uses_hessian = (
            coordinates.width <= MAX_NEWTON_FEATURES
            and len(small) * coordinates.width**2 <= _MOST_HESSIAN_FLOATS
        )
        fits = [
            MembershipFit(
                coordinates,
                variances,
                decision,
                self.unconstrained[: len(variances)] / spread,
                Target(moments.subgroups, subgroup, section.total),
                _neighbours(moments, section, subgroup, coordinates) if uses_hessian else [],
                uses_hessian,
            )
            for section, subgroup in small
        ]
        chances = yield from together([fit.run() for fit in fits])
        rows = moments.sizes.effective_rows[[subgroup for _, subgroup in small]]
        trusts = rows / (rows + _HALF_COUNTED * self._size)
        return Membership(tuple(fit.target for fit in fits), tuple(chances), tuple(trusts))

    def _variances(self, coordinates: Coordinates) -> Array:
        """Of the standardised slopes. A run of steps is as likely to matter as one number."""
        bins = np.ones(coordinates.width)
        for each in self.objective.learner.runs:
            bins[each.features] = each.stop - each.start
        variances = 1 / (coordinates.rarities**_RARITY_POWER * bins[coordinates.varying])
        return variances / variances.sum()


def _neighbours(
    moments: SubgroupMoments, section: Section, subgroup: int, coordinates: Coordinates
) -> list[tuple[Array, float]]:
    """The subgroup's own rows have no part in these, or its chance features would pass for real ones."""
    rows = moments.sizes.effective_rows
    others = sorted(
        (each for each in section.members if each != subgroup and rows[each]), key=lambda i: -rows[i]
    )
    others = others[: 1 + _MOST_NEIGHBOURS]
    means = moments.features[others] / moments.sizes.weights[others, None]
    differences = coordinates.gradient(means[1:] - means[:1], np.zeros(len(others[1:])))[:, :-1]
    return list(zip(differences, rows[others[1:]], strict=True))
