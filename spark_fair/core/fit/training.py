"""From rows to fits: counts, moments, and then every request on shared passes.

A feature's far tail, such as a few incomes in the hundreds of millions, can hold most of its variance, and
decide its coefficient. A sample without those rows, or with one that stands for fifty, misleads the start and
every step's curvature. One pass to fetch them saves many.
"""

import zlib
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from spark_fair.core.data.blocks import (
    Array,
    Block,
    Matrix,
    concatenate,
    presence,
    transposed_times,
    with_values,
)
from spark_fair.core.data.counts import count_rows
from spark_fair.core.data.moments import Moments, measure_moments
from spark_fair.core.data.passes import CountedData, Data, Request, Steps, Sums, run, together
from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.data.subgroups import divide
from spark_fair.core.feasibility import check_attributes, check_coefficient_bounds, check_goal
from spark_fair.core.fit.fitter import fit_goals
from spark_fair.core.fit.result import Fit
from spark_fair.core.problem.objective import Objective
from spark_fair.core.settings import Attribute, Goal, Learner

# Fits that share a pass return their sums together, so this bounds the size of a task's result.
_MOST_SHARED_FLOATS = 1 << 24
# The standard error of a feature's variance in the sample, as a part of the true variance. With this many of
# its rows drawn, only a heavy tail gives a larger one.
_MOST_ERROR, _ENOUGH_ROWS = 0.2, 400
# The most rows to add, as a part of the sample.
_ADDED = 0.05
# A row is in the tail if its squared z-scores average more than this. It is then at least as likely to be
# drawn as a common row was.
_TAIL_FROM = 0.5 / _ADDED


@dataclass(frozen=True)
class _Tail:
    features: Array
    means: Array
    deviations: Array
    rows_per_weight: float
    seed: int

    def distances(self, block: Block) -> Array:
        """Each row's mean squared z-score. Over all rows they average 1, which bounds the rows drawn."""
        beyond, at_zero = _squared_scores(block.features[:, self.features], self.means, self.deviations)
        return (beyond @ np.ones(len(at_zero)) + at_zero.sum()) / len(at_zero)

    def __call__(self, block: Block) -> Sums:
        distances = self.distances(block)
        rows = np.flatnonzero(distances > _TAIL_FROM)
        chances = np.minimum(self.rows_per_weight * block.weights[rows] * distances[rows], 1.0)
        rng = np.random.default_rng([self.seed % 2**32, zlib.crc32(distances[rows].tobytes())])
        is_drawn = rng.random(len(rows)) < chances
        drawn = block[rows[is_drawn]]
        return [replace(drawn, weights=drawn.weights / chances[is_drawn])] if len(drawn) else []


def with_tails(moments: Moments, seed: int) -> Steps[Moments]:
    """One request, or none if the sample has every feature's variance about right."""
    if moments.sample is None or moments.sample.is_everything:
        return moments
    (block,) = moments.sample.blocks
    missed = _misjudged(moments, block)
    if not len(missed):
        return moments
    rows_per_weight = _ADDED * len(block) / moments.counts.weight
    tail = _Tail(missed, moments.means[missed], moments.deviations[missed], rows_per_weight, seed)
    drawn = yield Request(tail, "sampling far-out rows")
    sample = copy(moments.sample)
    sample.blocks = [concatenate([block[np.flatnonzero(tail.distances(block) <= _TAIL_FROM)], *drawn])]
    return replace(moments, sample=sample)


def _misjudged(moments: Moments, sample: Block) -> Array:
    """The features whose variance the sample has wrong, or right only by luck."""
    shares = sample.weights / sample.weights.sum()
    # A rare feature's rows are lifted and calibrated already.
    is_common = transposed_times(presence(sample.features), np.ones(len(sample))) >= _ENOUGH_ROWS
    beyond, at_zero = _squared_scores(
        sample.features, moments.means, np.where(is_common, moments.deviations, 0)
    )
    variances = transposed_times(beyond, shares) + at_zero
    squared_errors = transposed_times(with_values(beyond, np.square), shares**2)
    squared_errors += at_zero * (2 * transposed_times(beyond, shares**2) + at_zero * (shares @ shares))
    is_off = (np.abs(variances - 1) > 2 * _MOST_ERROR) | (squared_errors > _MOST_ERROR**2)
    return np.flatnonzero(is_off & is_common & (moments.deviations > 0))


def _squared_scores(features: Matrix, means: Array, deviations: Array) -> tuple[Matrix, Array]:
    """z², as a matrix that is as sparse as `features`, and what to add to each of its columns."""
    scales = divide(np.ones(len(means)), deviations)
    if not sparse.issparse(features):
        scores = features - means
        scores *= scales
        return np.square(scores, out=scores), np.zeros(len(means))
    at_zero, columns = np.square(means * scales), features.indices
    # A feature that every row stores may be far from zero, and the sum would then lose its digits.
    at_zero *= np.bincount(columns, minlength=len(means)) < features.shape[0]
    stored = np.square((features.data - means[columns]) * scales[columns]) - at_zero[columns]
    return with_values(features, lambda _: stored), at_zero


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
