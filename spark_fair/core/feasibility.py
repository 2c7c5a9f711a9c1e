"""Goals that the data gives nothing to work on are refused before any solver runs."""

import numpy as np

from spark_fair.core.data.counts import Counts
from spark_fair.core.data.moments import Moments
from spark_fair.core.ratio.goal import RatioGoal
from spark_fair.core.settings import MAX_NEWTON_FEATURES, Goal, Learner
from spark_fair.errors import InvalidInputError


def check_attributes(counts: Counts, learner: Learner, goal: Goal) -> None:
    if learner.solver == "newton" and counts.width > MAX_NEWTON_FEATURES:
        raise InvalidInputError(
            f"solver='newton' takes at most {MAX_NEWTON_FEATURES:,} features, and there are "
            f"{counts.width:,}. Leave solver at 'auto'."
        )
    for attribute in counts.attributes:
        name, groups = attribute.name, attribute.groups
        if attribute.kind == "groups" and len(groups) < 2:
            found = f"only one group, '{groups[0]}'" if groups else "no known value"
            raise InvalidInputError(
                f"'{name}' has {found}, so there is nothing to compare. Check the column and the rows "
                "selected."
            )
        fractions = [group for group in groups if attribute.must_be_whole and not group.lstrip("-").isdigit()]
        if fractions:
            raise InvalidInputError(
                f"sensitiveCols needs strings, booleans or whole numbers, but '{name}' holds {fractions[0]}. "
                "Put it in continuousSensitiveCols, or cut it into bands."
            )
        reference = goal.reference_groups.get(name)
        if reference is not None and reference not in groups:
            raise InvalidInputError(
                f"referenceGroups names '{reference}', which is not a group of '{name}'. "
                f"Choose one of: {', '.join(groups)}."
            )


def check_coefficient_bounds(moments: Moments, learner: Learner) -> None:
    width = moments.counts.width
    for side, bounds, sign in (("lower", learner.lower_bounds, 1), ("upper", learner.upper_bounds, -1)):
        if not bounds:
            continue
        if len(bounds) != width:
            raise InvalidInputError(
                f"{side}BoundsOnCoefficients has {len(bounds):,} values, and there are {width:,} features. "
                f"Give one for each feature, with {-sign * np.inf} for no bound."
            )
        for feature in np.flatnonzero((moments.deviations == 0) & (sign * np.array(bounds) > 0)):
            raise InvalidInputError(
                f"Feature {feature} is the same in every row, so its coefficient is 0, but "
                f"{side}BoundsOnCoefficients gives it {bounds[feature]:g}. Remove the feature or its bound."
            )


def check_goal(moments: Moments, goal: Goal) -> None:
    subgroup_moments = moments.subgroup_moments[goal.compared_labels]
    for attribute in moments.counts.attributes:
        sections = [
            section for section in subgroup_moments.subgroups.sections() if section.attribute is attribute
        ]
        if attribute.kind != "groups" and not any(
            subgroup_moments.deviation(c, s) for s in sections for c in s.members
        ):
            raise InvalidInputError(
                f"'{attribute.name}' is the same, or unknown, in every row compared, so there is nothing to "
                "constrain. Check the column and the rows selected."
            )
    if goal.min_impact_ratio is not None and not len(RatioGoal(goal, subgroup_moments).low):
        among = "" if goal.parity == "selection" else f" among the rows that parity='{goal.parity}' compares"
        raise InvalidInputError(
            f"minImpactRatio has nothing to constrain: no attribute has two groups of at least "
            f"{goal.min_group_size:g} rows{among}. Add rows, merge groups or lower minGroupSize."
        )
