"""A whole fit, or many on shared passes: census, survey, the unconstrained fit, the goal, the final count."""

from collections.abc import Sequence
from dataclasses import replace

from spark_fair.core.census import take_census
from spark_fair.core.family import Family, Fit
from spark_fair.core.feasibility import check_attributes, check_goal
from spark_fair.core.objective import Objective
from spark_fair.core.passes import CountedData, Data, run, together
from spark_fair.core.sample import SampleLimits
from spark_fair.core.settings import Attribute, Goal, Learner
from spark_fair.core.survey import Survey, take_survey

# Fits that share a pass return their sums together, so this bounds the size of a task's result.
_MOST_SHARED_FLOATS = 1 << 24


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
            Family(Objective.of(learner, survey), survey).fit([requests[index][1] for index in indices])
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
