"""How hard to pull a number's neighbouring bins together.

One strength cannot suit every column: it would blur a real jump in one, and leave noise in the next.
Penalties here are inverse prior variances of a step, in log-odds.
"""

from collections.abc import Sequence

import numpy as np

from spark_fair.core.binning.labelled import LabelledSketch

LEVEL_PENALTY = 4.0
"""Of a level, a special value or missing, each of which is expected within about 0.5 of the average."""

_STRENGTHS_TRIED = 24


def step_penalty(values: LabelledSketch, edges: Sequence[float]) -> float:
    """The penalty under which the bins' own log-odds are likeliest, as a random walk seen through noise.

    At the weakest, each step may be as large as 1. At the strongest, all of them together move no more than
    a level does: a column that shows nothing alone may yet matter beside the others.
    """
    first, second = (
        np.bincount(np.searchsorted(edges, side.lows, side="right"), side.rows, len(edges) + 1) + 0.5
        for side in (values.negative, values.positive)
    )
    differences = np.diff(np.eye(len(edges) + 1), axis=0)
    noise, axes = np.linalg.eigh(differences * (1 / first + 1 / second) @ differences.T)
    steps = axes.T @ differences @ np.log(second / first)
    penalties = np.geomspace(1.0, LEVEL_PENALTY * len(edges), _STRENGTHS_TRIED)
    variances = noise + 1 / penalties[:, None]
    return float(penalties[(np.log(variances) + steps**2 / variances).sum(axis=1).argmin()])
