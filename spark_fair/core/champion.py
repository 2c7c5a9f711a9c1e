"""A model beside its champion alone, at the same share of favorable decisions.

Each row has two features: the model's score and the champion's, both higher where more favorable.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spark_fair.core.binning.labelled import LabelledSketch
from spark_fair.core.data.blocks import Block
from spark_fair.core.data.counts import count_rows
from spark_fair.core.data.moments import measure_moments
from spark_fair.core.data.passes import Data, Request, Sums, run
from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.data.subgroups import Subgroups
from spark_fair.core.decisions import DecisionCounts, DecisionTask, Rule
from spark_fair.core.feasibility import check_attributes
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.problem.losses import Logistic
from spark_fair.core.problem.objective import RowWeights
from spark_fair.core.ratio.cutoff import find_cut
from spark_fair.core.settings import Attribute, Goal, Learner


@dataclass(frozen=True)
class SideBySide:
    counts: DecisionCounts
    """Its "favorable_before" are the champion's decisions."""
    auc: float
    champion_auc: float
    champion_cutoff: float


def side_by_side(
    data: Data, attributes: Sequence[Attribute], goal: Goal, cutoff: float, limits: SampleLimits
) -> SideBySide:
    """The model favors the scores above `cutoff`, which no score equals."""
    counts = run(data, count_rows(attributes))
    check_attributes(counts, Learner(), goal)
    moments = run(data, measure_moments(counts, [(None,)], limits))
    if moments.sample is not None and moments.sample.is_everything:
        data = moments.sample
    favors_high, towards_favor = bool(goal.favorable_label), 1 if goal.favorable_label else -1
    model, champion = (Linear(towards_favor * only, 0.0) for only in np.eye(2))

    def scores(block: Block) -> Sums:
        sketches = (LabelledSketch.of(column, block.positive, block.weights) for column in block.features.T)
        return {"favored": block.weights @ (block.features[:, 0] > cutoff), **dict(enumerate(sketches))}

    sums = data.total(Request(scores, "ranking by both scores", reads_attributes=False))
    guess, spread = towards_favor * moments.means[1], max(moments.deviations[1], 1e-9)
    cut = run(data, find_cut(champion, sums["favored"] / counts.weight, favors_high, guess, spread))
    task = DecisionTask(
        rule=Rule(model, towards_favor * cutoff, on_probability=False),
        unconstrained=Rule(champion, cut, on_probability=False),
        favorable_label=goal.favorable_label,
        loss=Logistic(),
        row_weights=RowWeights(0.0, 0.0),
        subgroups=Subgroups(counts.attributes, (0, 1)),
        last_move=None,
    )
    return SideBySide(
        counts=run(data, task.run()).counts,
        auc=sums[0].auc(goal.favorable_label),
        champion_auc=sums[1].auc(goal.favorable_label),
        champion_cutoff=towards_favor * cut,
    )
