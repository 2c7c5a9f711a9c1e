"""What a search has added to the modelled rates by fitting the rows that they are summed over.

Shrunken membership removes the luck of who is a member, but not the luck of which rows were drawn at all.
A row's own pull moves its margin by its leverage xᵀH⁻¹x times that pull. Taking this back gives its
decision had it been left out of the fit.
"""

import numpy as np
from scipy import special

from spark_fair.core.convex.curvature import Curvature, Hessian, first_curvature
from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.passes import Request, Steps, Sums
from spark_fair.core.data.subgroups import divide
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.ratio.membership import Membership
from spark_fair.core.ratio.problem import Position, RatioProblem

_PROBES = 24
# The search's curvature is kept positive row by row, so it is stiffer than the truth by about this factor.
_STIFFNESS = 1.5


def optimism_at(problem: RatioProblem, position: Position, membership: Membership) -> Steps[Array]:
    """For each of `membership`'s rates, at a point where a descent of `problem` has settled."""
    objective, population, temperature = problem.objective, problem.population, position.final_temperature
    point = yield from problem.evaluate(
        Position(position.theta, position.cut, temperature, temperature, position.prices, caution=0.0)
    )
    curvature = first_curvature(point.derivatives, objective.penalty)
    is_free = ~problem.bounds.box.at_rest(position.theta)
    directions = [objective.coordinates.linear(probe) for probe in _probes(curvature, is_free)]
    if not directions:
        return np.zeros(len(membership.targets))
    probes = Linear(
        np.column_stack([each.coefficients for each in directions]),
        np.array([each.intercept for each in directions]),
        directions[0].shift,
    )
    model, cut = objective.coordinates.linear(position.theta), position.cut
    prices = np.append(_STIFFNESS * divide(position.prices, problem.conditions.effective_rows), 0.0)
    towards = 2 * problem.goal.favorable_label - 1

    def flattery(block: Block) -> Sums:
        distances = towards * (model.margins(block) - cut) / temperature
        smoothed, leverages = special.expit(distances), np.square(probes.margins(block)).sum(axis=1)
        pulls = (population.members(block).T @ prices) * smoothed * (1 - smoothed) / temperature
        pushes = leverages * pulls / temperature
        # H has the row's own curvature, without which the others would have given way further.
        own = np.clip(pushes * (2 * smoothed - 1) / _STIFFNESS, 0.0, 0.75)
        left_out = distances - pushes / (1 - own)
        # Narrower than the search's smoothing, since the rates are of real decisions.
        gained = special.expit(3 * distances) - special.expit(3 * left_out)
        return membership.members(block) @ np.column_stack([block.weights * gained, block.weights])

    return divide(*(yield Request(flattery, "leaving each row out")).T)


def _probes(curvature: Curvature, is_free: Array) -> Array:
    """Rows p with Σ p·pᵀ ≈ H⁻¹. A coordinate that rests on a bound gives way to no row."""
    if not isinstance(curvature, Hessian):
        return curvature.probes(_PROBES) * is_free
    probes = np.zeros((min(is_free.sum(), _PROBES), len(is_free)))
    if is_free.any():
        probes[:, is_free] = curvature.on(np.flatnonzero(is_free), extra=0).probes(_PROBES)
    return probes
