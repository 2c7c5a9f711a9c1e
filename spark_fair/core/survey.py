"""The second pass: feature scales, covariance sums and the warm start's sample."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np

from spark_fair.core.blocks import Array, Block, cell_sums, subtract, transposed_times, with_values
from spark_fair.core.cells import Cells, CellSizes, Section
from spark_fair.core.census import Census
from spark_fair.core.passes import Request, Steps, Sums
from spark_fair.core.sample import Sample, SampleLimits, Sampler
from spark_fair.errors import InvalidInputError

Labels = tuple[int | None, ...]


@dataclass(frozen=True)
class CellMoments:
    cells: Cells
    sizes: CellSizes
    squared_members: Array
    """Σ w·z² for each cell."""
    features: Array
    """(k, d): Σ w·z·(x − pivot)."""

    def known_weight(self, section: Section) -> float:
        """Of the rows where the attribute is known. Infinite if none is, so that means are zero."""
        total = self.sizes.weights[section.total]
        known = total - self.sizes.weights[section.unknown]
        return float(known) if known > 1e-12 * total else np.inf

    def deviation(self, cell: int, section: Section) -> float:
        """The standard deviation of z. Exactly 0 if it does not vary."""
        known = self.known_weight(section)
        mean, square = self.sizes.weights[cell] / known, self.squared_members[cell] / known
        offset = 1e-14 * section.attribute.mean
        return float(np.sqrt(square - mean**2)) if square - mean**2 > 1e-12 * square + offset**2 else 0.0


@dataclass(frozen=True)
class Survey:
    census: Census
    mean_less_pivot: Array
    deviations: Array
    """Each feature's weighted standard deviation, as MLlib defines it. Exactly 0 for a constant."""
    moments: dict[Labels, CellMoments]
    sample: Sample | None

    @property
    def means(self) -> Array:
        return self.census.pivot + self.mean_less_pivot


def take_survey(census: Census, comparisons: Collection[Labels], limits: SampleLimits) -> Steps[Survey]:
    layouts = [Cells(census.attributes, labels) for labels in comparisons]
    sampler = Sampler.plan(census, limits)
    sums = yield Request(
        partial(_moments, census.pivot if census.pivot.any() else None, layouts, sampler),
        "feature scales and covariance sums",
        census.width * (1 + sum(len(cells) for cells in layouts)),
    )
    moments = {
        cells.labels: CellMoments(cells, CellSizes(*part["sizes"]), part["squares"], part["features"])
        for cells, part in ((cells, sums[cells.labels]) for cells in layouts)
    }
    mean = next(iter(moments.values())).features[-1] / census.weight
    if not np.isfinite(sums["squares"]).all():
        raise InvalidInputError(
            f"Feature {np.flatnonzero(~np.isfinite(sums['squares']))[0]} is too large to square in double "
            "precision. Rescale it, or remove its placeholder values."
        )
    scatter = sums["squares"] - census.weight * mean**2
    # What rounding leaves of a constant feature's scatter.
    scatter[scatter <= 1e-12 * sums["squares"]] = 0.0
    deviations = np.sqrt(scatter / max(census.weight - census.squared_weight / census.weight, 1e-300))
    pieces = [piece for piece in sums.get("sample", []) if len(piece)]
    sample = Sample(pieces, census, sampler) if sampler and pieces else None
    return Survey(census, mean, deviations, moments, sample)


def _moments(pivot: Array | None, layouts: list[Cells], sampler: Sampler | None, block: Block) -> Sums:
    # Squares of uncentred values would lose a feature such as a timestamp to rounding.
    features = block.features if pivot is None else subtract(block.features, pivot)
    sums: Sums = {}
    for cells in layouts:
        members = cells.members(block)
        sums[cells.labels] = {
            "sizes": CellSizes.of_block(members, block.weights),
            "squares": with_values(members, np.square) @ block.weights,
            "features": cell_sums(members, block.weights, features),
        }
    with np.errstate(over="ignore"):
        sums["squares"] = transposed_times(with_values(features, np.square), block.weights)
    if sampler:
        sums["sample"] = [sampler.draw(block)]
    return sums
