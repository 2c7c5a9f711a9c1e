"""The gap after controls: each group's coefficient in least squares, with HC1 errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.passes import Request, Steps, Sums
from spark_fair.core.explain.design import NO_SAMPLE, Control, Design, find_design
from spark_fair.core.explain.drivers import control_moments

_SINGULAR = 1e-11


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


def invert(products: Array) -> tuple[Array, Array]:
    """A generalised inverse of XᵀWX, and the directions of the coefficients that the rows cannot tell."""
    scales = 1 / np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))
    sizes, directions = np.linalg.eigh(products * np.outer(scales, scales))
    is_known, directions = sizes > _SINGULAR * sizes.max(), scales[:, None] * directions
    return directions[:, is_known] / sizes[is_known] @ directions[:, is_known].T, directions[:, ~is_known]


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
