"""One attribute's explanation: the odds of denial given the controls, beside its least squares."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from spark_fair.core.data.blocks import Array, Block, gram, transposed_times
from spark_fair.core.data.passes import LocalData, Request, Steps, Sums, run, together
from spark_fair.core.explain.design import Design, find_design
from spark_fair.core.explain.least_squares import Drivers, control_moments, drivers_of
from spark_fair.core.fairness.quality import share
from spark_fair.core.settings import Control
from spark_fair.errors import InvalidInputError

_MANY_LEVELS, _FEWEST_ROWS_OF_A_LEVEL = 30, 15
_MOST_STEPS = 80
_SINGULAR = 1e-12
_SETTLED = 1e-12
# Of a standard error, over that without the controls. Past it, the data have no say in the estimate.
_MOST_INFLATION = 100.0


@dataclass(frozen=True)
class AdjustedOdds:
    """For each group, the log odds ratio and its standard error, or NaN where no finite one exists."""

    log_ratios: Array
    errors: Array
    separating: list[str]
    """Controls that together foretell the decision of some rows, other than by a one-sided level."""
    converged: bool


@dataclass(frozen=True)
class _Iterate:
    theta: Array
    sums: Sums
    inverse: Array
    null: Array
    """Orthonormal directions that change no row's margin, in units of `scales`."""
    scales: Array
    step: Array
    converged: bool


def rough_start(design: Design) -> Steps[Array]:
    """For a sample, whose rare levels a ridge keeps from running off."""
    ridge = np.zeros(design.width)
    for term in (design.groups, *design.terms):
        ridge[term.indicators] = 0.1
    point = yield from _newton(design, np.zeros(design.width), ridge, most_steps=8, is_weighted=False)
    return point.theta + point.step


def adjust_odds(design: Design, reference: int, start: Array, is_weighted: bool) -> Steps[AdjustedOdds]:
    """Errors are Wald's, and with weights the sandwich, which does not take a weight for a number of rows."""
    point = yield from _newton(design, start, np.zeros(design.width), _MOST_STEPS, is_weighted)
    k = len(design.groups.levels)
    contrasts = np.eye(k, design.width) - np.eye(k, design.width)[reference]
    solved = contrasts @ point.inverse
    variances = (solved * contrasts).sum(axis=1)
    alone = share(1.0, point.sums["hessian"].diagonal()[:k])
    scaled = contrasts * point.scales
    is_estimable = np.linalg.norm(scaled @ point.null, axis=1) <= 1e-4 * np.linalg.norm(scaled, axis=1)
    is_estimable &= (variances < _MOST_INFLATION**2 * (alone + alone[reference])) & point.converged
    # Where a group's own rows are all foretold, the step still moves it.
    is_estimable &= np.abs(contrasts @ point.step) < 0.01
    if is_weighted:
        variances = (solved @ point.sums["meat"] * solved).sum(axis=1)
    return AdjustedOdds(
        np.where(is_estimable, contrasts @ (point.theta + point.step), np.nan),
        np.where(is_estimable, np.sqrt(variances.clip(0)), np.nan),
        _separating(design, point),
        point.converged,
    )


def _separating(design: Design, point: _Iterate) -> list[str]:
    """Under separation the likelihood settles while each step still moves some margins by about 1."""
    if "moves" not in point.sums or not point.converged:
        return []
    moves = point.sums["moves"]
    return [
        term.control.name for term, move in zip(design.terms, moves, strict=True) if move > 0.1 * moves.max()
    ]


def _newton(
    design: Design, start: Array, ridge: Array, most_steps: int, is_weighted: bool
) -> Steps[_Iterate]:
    theta, step, loss, point = 0 * start, start, None, None
    for _ in range(most_steps):
        trial = theta + step
        task = partial(_derivatives, design, trial, None if point is None else step, is_weighted)
        sums = yield Request(task, "fitting the odds of denial", design.width**2 * (1 + is_weighted))
        trial_loss = sums["loss"] + ridge @ trial**2 / 2
        if trial_loss > (np.log(2) * sums["weight"] if loss is None else loss) * (1 + 1e-11):
            step = step / 2 if point else 0 * step
            continue
        theta, loss, gradient = trial, trial_loss, sums["gradient"] + ridge * trial
        hessian = sums["hessian"] + np.diag(ridge)
        scales = 1 / np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1.0))
        curvatures, directions = np.linalg.eigh(hessian * np.outer(scales, scales))
        is_curved = curvatures > _SINGULAR * curvatures.max()
        roots = scales[:, None] * directions[:, is_curved] / np.sqrt(curvatures[is_curved])
        inverse = roots @ roots.T
        step = -inverse @ gradient
        # The decrement is the step's squared length in standard errors. Wide intervals need a shorter one,
        # since they come from the curvature before that step.
        decrement, largest_variance = -gradient @ step, inverse.diagonal()[design.groups.columns].max()
        converged = bool(decrement < 1e-7 and decrement * min(largest_variance, 1) ** 2 < _SETTLED)
        point = _Iterate(theta, sums, inverse, directions[:, ~is_curved], scales, step, converged)
        if converged:
            break
    assert point is not None
    return point


def _derivatives(
    design: Design, theta: Array, last_step: Array | None, is_weighted: bool, block: Block
) -> Sums:
    features, weights = design.rows_of(block)
    if design.is_one_sided.any():
        # The coefficient of a one-sided level is infinite, and in that limit its rows say nothing of others.
        weights = weights * (features @ design.is_one_sided.astype(float) == 0)
    signed = block.signs * (features @ theta)
    wrong = special.expit(-signed)
    sums = {
        "weight": weights.sum(),
        "loss": -weights @ special.log_expit(signed),
        "gradient": transposed_times(features, -weights * block.signs * wrong),
        "hessian": gram(features, weights * wrong * (1 - wrong)),
    }
    if (
        last_step is not None
        and (moved := np.flatnonzero(weights * (np.abs(features @ last_step) > 0.5))).size
    ):
        # Every row has one entry for each term.
        moves = (features.data * last_step[features.indices]).reshape(len(block), -1)
        sums["moves"] = np.abs(moves[moved] - np.median(moves, axis=0)).sum(axis=0)[1:]
    if is_weighted:
        sums["meat"] = gram(features, (weights * wrong) ** 2)
    return sums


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
