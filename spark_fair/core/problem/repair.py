"""A champion's score, split into its least-squares part on the bins and a rest.

The coordinates of a repair are each column's whole effect, with its part in the score, and the weight of the
rest. Directions and a goal's leeway then apply to what a column really does, and a weight of 0 is the plain
scorecard. The penalty stays on the correction, so that it is no larger than it need be.
"""

import numpy as np
from scipy import linalg, sparse

from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.passes import Request, Steps, Sums
from spark_fair.core.problem.objective import Objective, hessian_sums
from spark_fair.core.settings import Learner

# Keeps the rest from being scaled up without end, where the bins explain all of the score.
_LEAST_REST = 1e-2


def has_champion(learner: Learner, width: int) -> bool:
    return learner.grid is not None and learner.grid.starts[-1] < width


def feature_products(objective: Objective) -> Steps[Sums]:
    shift, weights = objective.coordinates.shift, objective.row_weights

    def products(block: Block) -> Sums:
        return hessian_sums(block.shifted(shift), weights.of(block))

    floats = objective.floats(with_hessian=True)
    return (yield Request(products, "the champion's part on the bins", floats, reads_attributes=False))


def in_whole_effects(objective: Objective, products: Sums, asked: Learner) -> tuple[Objective, Array]:
    """The objective, and the part as a coefficient for each feature.

    Where `asked` names a column's direction, it is that of the card's own points, which stay apart.
    """
    coordinates = objective.coordinates
    part, champion = np.zeros(coordinates.size), len(coordinates.varying) - 1
    if coordinates.width - 1 not in coordinates.varying:
        return objective, np.zeros(coordinates.width)
    named = [feature for run in asked.runs if run.direction for feature in range(run.start, run.stop)]
    bins = np.flatnonzero(~np.isin(coordinates.varying[:champion], named))
    covariances = coordinates.hessian(**products)
    part[bins] = linalg.pinvh(covariances[np.ix_(bins, bins)], rtol=1e-9) @ covariances[bins, champion]
    rest = np.sqrt(max(covariances[champion, champion] - part @ covariances[champion], _LEAST_REST**2))
    steps = sparse.lil_array(sparse.identity(coordinates.size))
    steps[bins, champion] = -part[bins] * coordinates.scales[champion] / coordinates.scales[bins]
    scales = np.append(coordinates.scales[:champion], rest * coordinates.scales[champion])
    changed, _ = objective.in_steps(steps.tocsr(), scales, coordinates.rarities)
    return changed, coordinates.linear(part).coefficients * coordinates.scales[champion]
