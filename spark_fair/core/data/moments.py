"""The second pass: feature scales, covariance sums and the warm start's sample."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np

from spark_fair.core.data.blocks import (
    AMOUNT,
    OFFSET,
    Array,
    Block,
    subgroup_sums,
    subtract,
    transposed_times,
    with_values,
)
from spark_fair.core.data.counts import Counts
from spark_fair.core.data.passes import Request, Steps, Sums
from spark_fair.core.data.sample import Sample, SampleLimits, Sampler
from spark_fair.core.data.subgroups import Section, Subgroups, SubgroupSizes
from spark_fair.errors import InvalidInputError

Labels = tuple[int | None, ...]


@dataclass(frozen=True)
class SubgroupMoments:
    subgroups: Subgroups
    sizes: SubgroupSizes
    squared_members: Array
    """Σ w·z² for each subgroup."""
    features: Array
    """(k, d): Σ w·z·(x − pivot)."""

    def known_weight(self, section: Section) -> float:
        """Of the rows where the attribute is known. Infinite if none is, so that means are zero."""
        total = self.sizes.weights[section.total]
        known = total - self.sizes.weights[section.unknown]
        return float(known) if known > 1e-12 * total else np.inf

    def deviation(self, subgroup: int, section: Section) -> float:
        """The standard deviation of z. Exactly 0 if it does not vary."""
        known = self.known_weight(section)
        mean, square = self.sizes.weights[subgroup] / known, self.squared_members[subgroup] / known
        offset = 1e-14 * section.attribute.mean
        return float(np.sqrt(square - mean**2)) if square - mean**2 > 1e-12 * square + offset**2 else 0.0


@dataclass(frozen=True)
class Moments:
    counts: Counts
    mean_less_pivot: Array
    deviations: Array
    """Each feature's weighted standard deviation, as MLlib defines it. Exactly 0 for a constant."""
    subgroup_moments: dict[Labels, SubgroupMoments]
    sample: Sample | None
    amounts: Sums
    """A regression's sums of its label, which share this pass."""

    @property
    def means(self) -> Array:
        return self.counts.pivot + self.mean_less_pivot


def measure_moments(counts: Counts, comparisons: Collection[Labels], limits: SampleLimits) -> Steps[Moments]:
    layouts = [Subgroups(counts.attributes, labels) for labels in comparisons]
    sampler = Sampler.plan(counts, limits)
    sums = yield Request(
        partial(_moments, counts.pivot if counts.pivot.any() else None, layouts, sampler),
        "feature scales and covariance sums",
        counts.width * (1 + sum(len(subgroups) for subgroups in layouts)),
    )
    subgroup_moments = {
        subgroups.labels: SubgroupMoments(
            subgroups, SubgroupSizes(*part["sizes"]), part["squares"], part["features"]
        )
        for subgroups, part in ((subgroups, sums[subgroups.labels]) for subgroups in layouts)
    }
    mean = next(iter(subgroup_moments.values())).features[-1] / counts.weight
    if not np.isfinite(sums["squares"]).all():
        raise InvalidInputError(
            f"Feature {np.flatnonzero(~np.isfinite(sums['squares']))[0]} is too large to square in double "
            "precision. Rescale it, or remove its placeholder values."
        )
    scatter = sums["squares"] - counts.weight * mean**2
    # What rounding leaves of a constant feature's scatter.
    scatter[scatter <= 1e-12 * sums["squares"]] = 0.0
    deviations = np.sqrt(scatter / max(counts.weight - counts.squared_weight / counts.weight, 1e-300))
    pieces = [piece for piece in sums.get("sample", []) if len(piece)]
    sample = Sample.of(pieces, counts, sampler) if sampler and pieces else None
    return Moments(counts, mean, deviations, subgroup_moments, sample, sums["amounts"])


def _moments(pivot: Array | None, layouts: list[Subgroups], sampler: Sampler | None, block: Block) -> Sums:
    # Squares of uncentred values would lose a feature such as a timestamp to rounding.
    features = block.features if pivot is None else subtract(block.features, pivot)
    sums: Sums = {"amounts": _amounts(block, block.side) if block.side else None}
    for subgroups in layouts:
        members = subgroups.members(block)
        sums[subgroups.labels] = {
            "sizes": SubgroupSizes.of_block(members, block.weights),
            "squares": with_values(members, np.square) @ block.weights,
            "features": subgroup_sums(members, block.weights, features),
        }
    with np.errstate(over="ignore"):
        # In place if the values are a copy already: a second one would be most of the pass's cost.
        squares = with_values(features, np.square if pivot is None else lambda own: np.square(own, out=own))
        sums["squares"] = transposed_times(squares, block.weights)
    if sampler:
        sums["sample"] = [sampler.draw(block)]
    return sums


def _amounts(block: Block, side: Block) -> Sums:
    amounts, offsets = side.features[:, AMOUNT], side.features[:, OFFSET]
    terms = {
        "total": amounts,
        "squares": amounts**2,
        "offsets": offsets,
        "exp_offsets": np.exp(offsets.clip(max=300)),
    }
    sums = {name: block.weights @ term for name, term in terms.items()}
    return sums | {"by_feature": transposed_times(block.features, block.weights * amounts)}
