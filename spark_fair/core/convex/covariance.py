"""The paper's constraints: |cov(z, margin)| ≤ c, which are linear in the coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from spark_fair.core.convex.curvature import Curvature, LimitedMemory
from spark_fair.core.convex.step import Constraints, constrained_step
from spark_fair.core.data.blocks import Array
from spark_fair.core.data.moments import SubgroupMoments
from spark_fair.core.data.subgroups import Section
from spark_fair.core.problem.coordinates import Coordinates
from spark_fair.core.settings import Goal

# In units of the attribute's standard deviation.
_NEGLIGIBLE = 1e-11


@dataclass(frozen=True)
class Covariances:
    """One row for each group and each continuous attribute, within each label compared."""

    places: list[tuple[Section, str | None]]
    matrix: Array
    """(k, len(θ)): the covariances are matrix·θ."""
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
                rows.append(row[coordinates.varying] / coordinates.scales * (deviations[-1] > 0))
        matrix = np.array(rows).reshape(len(rows), len(coordinates.varying))
        return Covariances(places, coordinates.padded(matrix), np.array(deviations))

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
    """Limits on the covariances, in the form that the constrained step takes."""

    def __init__(self, covariances: Covariances, limits: Array) -> None:
        self.limits = limits
        held = np.isfinite(limits) & (covariances.deviations > 0)
        rows = covariances.matrix[held] / covariances.deviations[held, None]
        limits = limits[held] / covariances.deviations[held]
        is_zero = limits <= 100 * _NEGLIGIBLE
        # One attribute's indicators sum to 1, so their rows are dependent, which SLSQP cannot take in
        # equalities. Zero bounds are replaced by a basis of their span.
        equalities = _basis(rows[is_zero])
        others = rows[~is_zero]
        rest = _basis(others - others @ equalities.T @ equalities)
        self._equalities = len(equalities)
        self._rows = np.vstack([equalities, rest])
        self._mix = np.vstack([others, -others]) @ self._rows.T
        self._widths = np.tile(limits[~is_zero], 2)

    @property
    def is_empty(self) -> bool:
        return not len(self._rows)

    def on_step_from(self, theta: Array) -> Constraints:
        now = self._rows @ theta
        return Constraints(self._rows, -now[: self._equalities], self._mix, -self._widths - self._mix @ now)

    def _violation(self, theta: Array) -> float:
        constraints = self.on_step_from(theta)
        return float(max(np.abs(constraints.targets).max(initial=0.0), constraints.lower.max(initial=0.0)))

    def allow(self, theta: Array) -> bool:
        return self._violation(theta) <= 100 * _NEGLIGIBLE

    def nearest(self, theta: Array, curvature: Curvature | None = None) -> Array:
        """The closest θ within the bounds: by `curvature` if given, then plainly to mend the rounding."""
        for metric in (curvature, LimitedMemory(np.ones(len(theta)))):
            if metric is not None and self._violation(theta) > _NEGLIGIBLE / 100:
                step = constrained_step(metric, np.zeros(len(theta)), self.on_step_from(theta))
                theta = theta if step is None else theta + step.direction
        return theta if self.allow(theta) else theta - self._rows @ theta @ self._rows


def _basis(rows: Array) -> Array:
    if not rows.size:
        return rows[:0]
    _, sizes, directions = np.linalg.svd(rows, full_matrices=False)
    return directions[sizes > _NEGLIGIBLE]
