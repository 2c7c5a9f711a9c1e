"""The gaps after controls, as `core.amounts` would find them in a model's margins. They are linear in it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from spark_fair.core.amounts.adjusted import invert
from spark_fair.core.data.blocks import Block, gram
from spark_fair.core.data.passes import Request, Steps, Sums, T
from spark_fair.core.explain.design import NO_SAMPLE, Control, Design, find_design
from spark_fair.core.problem.losses import OFFSET
from spark_fair.core.ratio.goal import RatioGoal
from spark_fair.core.regression.means import AdjustedGap
from spark_fair.errors import InvalidInputError


def adjusted_gaps(ratio: RatioGoal, controls: Sequence[Control], unit: float) -> Steps[list[AdjustedGap]]:
    """For each pair that a ratio would compare. In a block's `side`, the groups follow the controls."""
    gaps, first = [], sum(control.is_category for control in controls)
    for position, attribute in enumerate(ratio.subgroups.attributes, first):
        if attribute.kind != "groups":
            continue
        design, _ = yield from _on_side(
            find_design(Control(attribute.name, position, True), controls, NO_SAMPLE)
        )
        sums = yield Request(partial(_products, design), "the features after the controls", design.width**2)
        inverse, unknowable = invert(sums["gram"])
        for pair in {pair for each in zip(ratio.low, ratio.high, strict=True) for pair in (each, each[::-1])}:
            (section, group), (_, other) = (ratio.places[subgroup] for subgroup in pair)
            if section.attribute.name != attribute.name:
                continue
            own, others = (design.groups.levels.index(name) for name in (group, other))
            if not np.allclose(
                unknowable[own], unknowable[others], atol=1e-6 * np.abs(unknowable).max(initial=0)
            ):
                raise InvalidInputError(
                    f"controlCols tell {attribute.name} '{group}' from '{other}' without fail, so there is "
                    "no gap after them. Leave out the control that stands for the group."
                )
            contrast = inverse[own] - inverse[others]
            gaps.append(AdjustedGap(contrast @ sums["features"], contrast @ sums["offsets"] / unit, pair[1]))
    return gaps


def _products(design: Design, block: Block) -> Sums:
    assert block.side is not None
    controls, weights = design.rows_of(block.side)
    weighted = sparse.csr_matrix(controls.multiply(weights[:, None]).T)
    features = weighted @ block.features
    return {
        "gram": gram(controls, weights),
        "features": features.toarray() if sparse.issparse(features) else features,
        "offsets": weighted @ block.side.features[:, OFFSET],
    }


def _on_side(steps: Steps[T]) -> Steps[T]:
    sums = None
    while True:
        try:
            request = steps.send(sums)
        except StopIteration as finished:
            return finished.value
        sums = yield replace(request, task=partial(_of_side, request.task))


def _of_side(task: Callable[[Block], Sums], block: Block) -> Sums:
    assert block.side is not None
    return task(block.side)
