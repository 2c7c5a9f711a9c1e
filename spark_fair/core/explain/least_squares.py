"""The gap after controls, by least squares with HC1 errors, and each control's part of it.

The parts are Gelbach's decomposition, which has no order.
One least-squares fit of the outcome on the groups and all controls gives β. A control's part of a group's gap
is (the group's mean − the reference's mean)·β over that control's columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg
from scipy.sparse.csgraph import connected_components

from spark_fair.core.data.blocks import Array, Block, gram, transposed_times, with_values
from spark_fair.core.data.passes import Request, Steps, Sums
from spark_fair.core.explain.design import NO_SAMPLE, Design, Term, find_design, invert
from spark_fair.core.fairness.quality import share
from spark_fair.core.settings import Control

_EXACT = 1e-10
# A direction with less of its variance than this, as between two columns that correlate at 0.998, would
# get large coefficients that cancel.
_NEARLY = 2e-3
_INVOLVED = 0.02


@dataclass(frozen=True)
class Drivers:
    """Arrays are (groups,) or (groups, controls), and NaN for a group with no outcome."""

    gaps: Array
    parts: Array
    proxy_strengths: Array
    constant: list[str]
    collinear: list[list[str]]
    """Sets of controls that repeat each other, at least in part. They share what they have in common."""
    revealing: list[str]
    is_revealed: Array
    """The groups that the `revealing` controls tell from the reference without fail."""


def control_moments(design: Design) -> Steps[Sums]:
    return (yield Request(partial(_moments, design), "measuring the controls", design.width**2))


def drivers_of(design: Design, sums: Sums, reference: int) -> Drivers:
    k, names = len(design.groups.levels), np.array([term.control.name for term in design.terms], dtype=object)
    sizes, totals, squares = sums["gram"].diagonal()[:k], sums["gram"][:k, k:], sums["gram"][k:, k:]
    means, outcomes = share(totals, sizes[:, None]), share(sums["outcome"][:k], sizes)
    overall = squares - np.outer(totals.sum(axis=0), totals.sum(axis=0)) / (sizes.sum() or 1)
    within = squares - totals.T @ np.nan_to_num(means)
    with_outcome = sums["outcome"][k:] - totals.T @ np.nan_to_num(outcomes)

    # Each control is whitened on its own, so that nothing depends on its units, its coding or its place.
    spans = [slice(term.columns.start - k, term.columns.stop - k) for term in design.terms]
    blocks = [_whitener(overall[span, span], squares.diagonal()[span]) for span in spans]
    basis = linalg.block_diag(np.zeros((0, 0)), *blocks)
    owner = np.repeat(np.eye(len(blocks)), [block.shape[1] for block in blocks], axis=0)
    differences = (means - means[reference]) @ basis

    variances, directions = np.linalg.eigh(basis.T @ overall @ basis)
    unit = directions[:, variances > _EXACT] / np.sqrt(variances[variances > _EXACT])
    within_shares, turned = np.linalg.eigh(unit.T @ basis.T @ within @ basis @ unit)
    is_usable = within_shares > _NEARLY
    usable, between = unit @ turned[:, is_usable], unit @ turned[:, ~is_usable]
    slopes = usable @ (usable.T @ basis.T @ with_outcome / within_shares[is_usable])
    # What varies only between groups cannot be told from belonging to them, and stays unexplained.
    revealing = np.linalg.qr(between)[0]
    slopes -= revealing @ (revealing.T @ slopes)

    repeated = directions[:, variances < _NEARLY]
    along = repeated.T @ slopes
    parts = (differences * (slopes - repeated @ along)) @ owner
    parts += (differences @ repeated * along) @ (repeated.T**2 @ owner)
    _, sets = connected_components(owner.T @ (repeated @ repeated.T) ** 2 @ owner > _INVOLVED**2)
    strengths = [_proxy_strength(term, sums, design, reference) for term in design.terms]
    gaps = outcomes - outcomes[reference]
    return Drivers(
        gaps=gaps,
        parts=np.where(np.isnan(gaps)[:, None], np.nan, parts),
        proxy_strengths=np.reshape(strengths, (len(names), k)).T,
        constant=list(names[~owner.any(axis=0)]),
        collinear=[list(names[sets == i]) for i in np.flatnonzero(np.bincount(sets) > 1)],
        revealing=list(names[(revealing**2).sum(axis=1) @ owner > _INVOLVED]),
        is_revealed=np.linalg.norm(np.nan_to_num(differences) @ between, axis=1) * np.sqrt(sizes.sum()) > 0.2,
    )


def _moments(design: Design, block: Block) -> Sums:
    features, weights = design.rows_of(block)
    outcome = np.asarray(block.attributes[-1]) - design.mean_outcome
    weights = weights * ~np.isnan(outcome)
    members = features[:, design.groups.columns].multiply(weights[:, None])
    return {
        "gram": gram(features, weights),
        "outcome": transposed_times(features, weights * np.nan_to_num(outcome)),
        "squares_by_group": (members.T @ with_values(features, np.square)).toarray(),
    }


def _whitener(scatter: Array, squares: Array) -> Array:
    """B with BᵀSB = I, without the directions in which the control does not vary."""
    scales = 1 / np.sqrt(np.where(squares > 0, squares, np.inf))
    variances, directions = np.linalg.eigh(scatter * np.outer(scales, scales))
    return scales[:, None] * directions[:, variances > _EXACT] / np.sqrt(variances[variances > _EXACT])


def _proxy_strength(term: Term, sums: Sums, design: Design, reference: int) -> Array:
    """The R² of telling each group from the reference by this control alone, were the two equally large."""
    groups = design.groups.columns
    sizes = sums["gram"].diagonal()[groups, None]
    means, squares = (share(sums[key][groups, term.columns], sizes) for key in ("gram", "squares_by_group"))
    squared_gaps, mixed_squares = (means - means[reference]) ** 2, (squares + squares[reference]) / 2
    if term.control.is_category:
        strengths = np.nansum(share(squared_gaps, 4 * mixed_squares), axis=1)
    else:
        variances = mixed_squares - ((means + means[reference]) / 2) ** 2
        strengths = np.nan_to_num(
            share(squared_gaps, 4 * variances * (variances > _EXACT * mixed_squares))
        ).max(axis=1)
    # Less what chance alone gives, which is much for a small group and many levels.
    rows = design.groups.rows[:, 0]
    chance = np.minimum(max(len(term.levels) - 1, 1) * (1 / rows + 1 / rows[reference]) / 4, 0.99)
    return np.clip((strengths - chance) / (1 - chance), 0, 1)


@dataclass(frozen=True)
class Regression:
    """`levels` and their `covariance` are of the groups. Only their differences mean anything."""

    design: Design
    sums: Sums
    levels: Array
    covariance: Array
    unknowable: Array
    """(groups, directions): a difference that has a part in these cannot be told from the controls."""

    def difference(self, group: int, reference: int) -> tuple[float, float]:
        """With its standard error."""
        contrast = np.eye(len(self.levels))[group] - np.eye(len(self.levels))[reference]
        if (
            np.linalg.norm(contrast @ self.unknowable)
            > 1e-6 * np.abs(self.unknowable[group]).max(initial=0) + 1e-12
        ):
            return np.nan, np.nan
        return float(contrast @ self.levels), float(np.sqrt(max(contrast @ self.covariance @ contrast, 0)))


def regress(attribute: Control, controls: Sequence[Control]) -> Steps[Regression]:
    design, _ = yield from find_design(attribute, sorted(controls, key=lambda each: each.name), NO_SAMPLE)
    sums = yield from control_moments(design)
    inverse, unknowable = invert(sums["gram"])
    slopes, groups = inverse @ sums["outcome"], design.groups.columns
    errors = yield Request(partial(_errors, design, slopes, inverse[:, groups]), "measuring the residuals")
    freedom = errors["rows"] - design.width + unknowable.shape[1]
    covariance = errors["meat"] * (errors["rows"] / freedom if freedom > 0 else np.nan)
    return Regression(design, sums, slopes[groups], covariance, unknowable[groups])


def _errors(design: Design, slopes: Array, leverages: Array, block: Block) -> Sums:
    features, weights = design.rows_of(block)
    residuals = np.nan_to_num(np.asarray(block.attributes[-1]) - design.mean_outcome - features @ slopes)
    influence = features @ leverages * (weights * residuals)[:, None]
    return {"rows": np.count_nonzero(weights), "meat": influence.T @ influence}
