"""From rows to fits: counts, moments, and then every request on shared passes."""

from collections.abc import Sequence
from dataclasses import replace

from spark_fair.core.data.counts import count_rows
from spark_fair.core.data.moments import Moments, measure_moments
from spark_fair.core.data.passes import CountedData, Data, run, together
from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.feasibility import check_attributes, check_coefficient_bounds, check_goal
from spark_fair.core.fit.fitter import fit_goals
from spark_fair.core.fit.result import Fit
from spark_fair.core.fit.tails import with_tails
from spark_fair.core.problem.objective import Objective
from spark_fair.core.settings import Attribute, Goal, Learner

# Fits that share a pass return their sums together, so this bounds the size of a task's result.
_MOST_SHARED_FLOATS = 1 << 24


def measured(
    source: Data,
    attributes: Sequence[Attribute],
    requests: Sequence[tuple[Learner, Goal]],
    limits: SampleLimits,
) -> tuple[CountedData, Moments]:
    """The first two passes, with every check that they allow."""
    data = CountedData(source)
    counts = run(data, count_rows(attributes, any(learner.reg_param == 0 for learner, _ in requests)))
    for learner, goal in requests:
        check_attributes(counts, learner, goal)
    layouts = {(None,), *(goal.compared_labels for _, goal in requests)}
    moments = run(data, measure_moments(counts, layouts, limits))
    for learner, goal in requests:
        check_coefficient_bounds(moments, learner)
        check_goal(moments, goal)
    moments = run(data, with_tails(moments, limits.seed))
    if moments.sample is not None and moments.sample.is_everything:
        data.source = moments.sample
    return data, moments


def train(
    source: Data,
    attributes: Sequence[Attribute],
    requests: Sequence[tuple[Learner, Goal]],
    limits: SampleLimits,
) -> list[Fit]:
    data, moments = measured(source, attributes, requests, limits)
    fits: dict[int, Fit] = {}
    for batch in _batches(moments, requests):
        by_learner: dict[Learner, list[int]] = {}
        for index in batch:
            by_learner.setdefault(requests[index][0], []).append(index)
        solvers = [
            fit_goals(learner, moments, [requests[index][1] for index in indices])
            for learner, indices in by_learner.items()
        ]
        for indices, results in zip(by_learner.values(), run(data, together(solvers)), strict=True):
            fits |= dict(zip(indices, results, strict=True))
    return [replace(fits[index], passes=data.passes) for index in range(len(requests))]


def _batches(moments: Moments, requests: Sequence[tuple[Learner, Goal]]) -> list[range]:
    objectives = [Objective.of(learner, moments) for learner in {learner for learner, _ in requests}]
    subgroups = max(len(subgroup_moments.subgroups) for subgroup_moments in moments.subgroup_moments.values())
    floats = (
        max(objective.floats(objective.uses_hessian) for objective in objectives)
        + subgroups * moments.counts.width
    )
    size = max(_MOST_SHARED_FLOATS // floats, 1)
    return [range(start, min(start + size, len(requests))) for start in range(0, len(requests), size)]
