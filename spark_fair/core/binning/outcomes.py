"""How often the rows of each bin have each label."""

import numpy as np

from spark_fair.core.data.blocks import Array, Block, transposed_times
from spark_fair.core.data.counts import Counts
from spark_fair.core.data.passes import Request, Steps
from spark_fair.core.data.subgroups import divide


def label_shares(counts: Counts) -> Steps[Array]:
    """(d, 2), and 0 for a bin without rows. It takes a pass only if the rows have weights."""
    totals = counts.present
    if not counts.rows == counts.weight == counts.squared_weight:
        totals = yield Request(_weights_by_label, "weighing each bin", totals.size, reads_attributes=False)
    return divide(totals, totals.sum(axis=1, keepdims=True))


def _weights_by_label(block: Block) -> Array:
    by_label = np.column_stack([~block.positive, block.positive])
    return transposed_times(block.features, by_label * block.weights[:, None])
