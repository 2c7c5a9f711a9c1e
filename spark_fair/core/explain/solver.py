"""One attribute's explanation, as steps that can share their passes with other attributes'."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spark_fair.core.data.passes import LocalData, Steps, run, together
from spark_fair.core.explain.design import Control, Design, find_design
from spark_fair.core.explain.drivers import Drivers, control_moments, drivers_of
from spark_fair.core.explain.odds import AdjustedOdds, adjust_odds, rough_start
from spark_fair.errors import InvalidInputError

_MANY_LEVELS, _FEWEST_ROWS_OF_A_LEVEL = 30, 15


@dataclass(frozen=True)
class Decomposition:
    design: Design
    reference: int
    drivers: Drivers
    odds: AdjustedOdds


def decompose(
    attribute: Control, reference_group: str, controls: Sequence[Control], *, stride: int, is_weighted: bool
) -> Steps[Decomposition]:
    """The driver gets every `stride`-th row, to start Newton's method from. At 1, no more passes follow."""
    # Sorted, so that not even rounding depends on the order in which they were given.
    design, rows = yield from find_design(
        attribute, sorted(controls, key=lambda control: control.name), stride
    )
    for term in design.terms:
        if len(term.levels) >= _MANY_LEVELS and term.rows[:, 0].mean() < _FEWEST_ROWS_OF_A_LEVEL:
            raise InvalidInputError(
                f"The control '{term.control.name}' has {len(term.levels):,} levels of a few rows each, "
                "which would bias the odds ratio. Compare groups inside them, with within (--within)."
            )
    sample, reference = LocalData([rows]), design.groups.levels.index(reference_group)
    start = np.zeros(design.width) if stride == 1 else run(sample, rough_start(design))
    both = together([control_moments(design), adjust_odds(design, reference, start, is_weighted)])
    sums, odds = run(sample, both) if stride == 1 else (yield from both)
    return Decomposition(design, reference, drivers_of(design, sums, reference), odds)
