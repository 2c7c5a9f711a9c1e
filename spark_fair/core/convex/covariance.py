"""The paper's constraints: |cov(z, margin)| ≤ c, which are linear in the coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from spark_fair.core.convex.curvature import Curvature, LimitedMemory
from spark_fair.core.convex.step import Constraints, constrained_step
from spark_fair.core.data.blocks import Array
from spark_fair.core.data.moments import SubgroupMoments
from spark_fair.core.data.subgroups import Section
from spark_fair.core.problem.coordinates import Box, Coordinates
from spark_fair.core.settings import Goal

# In units of the attribute's standard deviation.
_NEGLIGIBLE = 1e-11


@dataclass(frozen=True)
class Covariances:
    """One row for each group and each continuous attribute, within each label compared."""

    places: list[tuple[Section, str | None]]
    matrix: Array
    """(k, len(θ)): the covariances are matrix·θ."""
    by_feature: Array
    """(k, d): they are also by_feature·coefficients."""
    deviations: Array
    """Of each z. Zero where it does not vary, and the covariance is then zero too."""

    @staticmethod
    def of(subgroup_moments: SubgroupMoments, coordinates: Coordinates) -> "Covariances":
        places: list[tuple[Section, str | None]] = []
        rows, deviations = [], []
        for section in subgroup_moments.subgroups.sections():
            known = subgroup_moments.known_weight(section)
            feature_means = (
                subgroup_moments.features[section.total] - subgroup_moments.features[section.unknown]
            ) / known
            for subgroup, group in zip(section.members, section.attribute.groups or [None], strict=True):
                row = (
                    subgroup_moments.features[subgroup]
                    - subgroup_moments.sizes.weights[subgroup] * feature_means
                ) / known
                places.append((section, group))
                deviations.append(subgroup_moments.deviation(subgroup, section))
                rows.append(row * (deviations[-1] > 0))
        by_feature = np.array(rows).reshape(len(rows), coordinates.width)
        return Covariances(
            places, coordinates.gradient(by_feature, np.zeros(len(rows))), by_feature, np.array(deviations)
        )

    def given_limits(self, goal: Goal) -> Array:
        """The bounds of a goal that does not depend on the unconstrained fit."""
        attributes = [section.attribute for section, _ in self.places]
        bound = goal.covariance_bound
        if isinstance(bound, Mapping):
            return np.array([bound.get(attribute.name, np.inf) for attribute in attributes], dtype=float)
        if bound is not None or goal.covariance_factor == 0:
            return np.full(len(attributes), bound or 0.0, dtype=float)
        return np.array([np.inf if attribute.is_categorical else 0.0 for attribute in attributes])


class Bounds:
    """Limits on the covariances and the coordinates' box, in the form that the constrained step takes."""

    def __init__(self, covariances: Covariances, limits: Array, box: Box) -> None:
        self.covariances, self.limits, self.box = covariances, limits, box
        held = np.isfinite(limits) & (covariances.deviations > 0)
        rows = covariances.matrix[held] / covariances.deviations[held, None]
        limits = limits[held] / covariances.deviations[held]
        self._inside, excess = _least_excess(rows, limits, box)
        self.is_contradictory = excess > 0
        """No θ in the box is within the limits. They are then widened to admit the nearest."""
        limits = limits + excess
        is_zero = limits <= 100 * _NEGLIGIBLE
        # One attribute's indicators sum to 1, so their rows are dependent, which SLSQP cannot take in
        # equalities. Zero bounds are replaced by a basis of their span.
        equalities = _basis(rows[is_zero])
        others = rows[~is_zero]
        rest = _basis(others - others @ equalities.T @ equalities)
        rows = np.vstack([equalities, rest])
        self._from_zero = Constraints(
            rows,
            np.zeros(len(equalities)),
            np.vstack([others, -others]) @ rows.T,
            -np.tile(limits[~is_zero], 2),
        )

    def with_limits(self, limits: Array) -> "Bounds":
        return Bounds(self.covariances, limits, self.box)

    @property
    def is_empty(self) -> bool:
        """Whether no covariance is limited."""
        return not len(self._from_zero.rows)

    def on_step_from(self, theta: Array, with_lasso: bool = True) -> Constraints:
        """Leave out the lasso for a step that only seeks the constraints, with no gradient."""
        box = self.box if with_lasso else replace(self.box, lasso=np.zeros(len(theta)))
        return replace(self._from_zero.after(theta), within=None if box.is_open else (box, theta))

    def _violation(self, theta: Array) -> float:
        constraints = self._from_zero.after(theta)
        parts = (np.abs(constraints.targets), constraints.lower, np.abs(self.box.clipped(theta) - theta))
        return float(max(part.max(initial=0.0) for part in parts))

    def allow(self, theta: Array) -> bool:
        return self._violation(theta) <= 100 * _NEGLIGIBLE

    def nearest(self, theta: Array, curvature: Curvature | None = None) -> Array:
        """The closest θ within the bounds: by `curvature` if given, then plainly to mend the rounding."""
        for metric in (curvature, LimitedMemory(np.ones(len(theta)))):
            if metric is not None and self._violation(theta) > self._rounding:
                constraints = self.on_step_from(theta, with_lasso=False)
                step = constrained_step(metric, np.zeros(len(theta)), constraints)
                theta = theta if step is None else theta + step.direction
        theta, rows = self.box.clipped(theta), self._from_zero.rows
        if self.allow(theta):
            return theta
        return theta - rows @ theta @ rows if self.box.is_open else self._inside

    @property
    def _rounding(self) -> float:
        # Mending every last digit would lift coordinates off their bounds and kinks.
        return _NEGLIGIBLE / 100 if self.box.is_open else 50 * _NEGLIGIBLE


def _least_excess(rows: Array, limits: Array, box: Box) -> tuple[Array, float]:
    """A θ in the box, and how much wider the limits must be to admit any."""
    smallest = box.clipped(np.zeros(len(box.lower)))
    if (np.abs(rows @ smallest) <= limits).all():
        return smallest, 0.0
    both = np.vstack([rows, -rows])
    found = optimize.linprog(
        np.append(np.zeros(len(smallest)), 1.0),
        A_ub=np.column_stack([both, -np.ones(len(both))]),
        b_ub=np.tile(limits, 2),
        bounds=np.column_stack([np.append(box.lower, 0.0), np.append(box.upper, np.inf)]),
    ).x
    theta = box.clipped(found[:-1])
    excess = float((np.abs(rows @ theta) - limits).max())
    # A little more than the least, so that there is room to move.
    return theta, 1.001 * excess + 1e-7 if excess > 100 * _NEGLIGIBLE else 0.0


def _basis(rows: Array) -> Array:
    if not rows.size:
        return rows[:0]
    _, sizes, directions = np.linalg.svd(rows, full_matrices=False)
    return directions[sizes > _NEGLIGIBLE]
