"""Many models measured on the same rows in one pass, through one product X·B. p is the number of models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spark_fair.core.data.blocks import Array, Block, Groups
from spark_fair.core.data.moments import Moments
from spark_fair.core.data.passes import Request, Sums
from spark_fair.core.data.subgroups import Subgroups
from spark_fair.core.decisions import Rule
from spark_fair.core.fairness.quality import LEAST_PROBABILITY
from spark_fair.core.settings import Attribute

AUC_BINS = 8192
# Bins are even in asinh(margin), so they are fine near the mean and still reach far outliers.
_LINEAR_PART, _REACH = 0.01, 12.0
_LARGEST_LOG_LOSS = -np.log(LEAST_PROBABILITY)


@dataclass(frozen=True)
class Totals:
    """Sums over a set of rows, by label: (2,) for the sizes, and (2, p) for the others."""

    rows: Array
    weight: Array
    squared_weight: Array
    favored_rows: Array
    favored_weight: Array
    margin: Array

    @staticmethod
    def of(sums: Array) -> "Totals":
        return Totals(*sums[:, :3].T, *np.split(sums[:, 3:], 3, axis=1))

    def within(self, label: int | None) -> "Totals":
        """The same without the axis of labels: for one label, or for None, both."""
        return Totals(*(v.sum(axis=0) if label is None else v[label] for v in vars(self).values()))


def covariances(members: Totals, known: Totals) -> Array:
    """Of z and each model's margin, from Σ z·(…) and from Σ (…) over the rows whose z is known."""
    if not known.weight > 0:
        return np.full(len(known.margin), np.nan)
    return (members.margin - members.weight * known.margin / known.weight) / known.weight


class Comparison:
    """The task of that pass. Groups are keyed by name, because held-out rows may have others."""

    def __init__(self, rules: Sequence[Rule], moments: Moments, favorable_label: int) -> None:
        self.rules, self.favorable_label = list(rules), favorable_label
        self.attributes = moments.counts.attributes
        self.coefficients = np.array([rule.model.coefficients for rule in rules])
        self.intercepts = np.array([rule.model.intercept for rule in rules])
        self.centres = self.coefficients @ moments.means + self.intercepts
        spreads = np.linalg.norm(self.coefficients * moments.deviations, axis=1)
        self.units = _LINEAR_PART * np.where(spreads > 0, spreads, 1.0)

    def request(self) -> Request:
        return Request(self, "measuring every model", 2 * AUC_BINS * len(self.rules))

    def __call__(self, block: Block) -> Sums:
        if block.features.shape[1] != self.coefficients.shape[1]:
            return {"wrong_widths": [block.features.shape[1]]}
        margins = np.ascontiguousarray((block.features @ self.coefficients.T).T) + self.intercepts[:, None]
        favored = np.array([rule.predicts_one(m) for rule, m in zip(self.rules, margins, strict=True)])
        favored = favored == bool(self.favorable_label)
        weights, centred = block.weights, margins - self.centres[:, None]
        values = np.vstack(
            [np.ones(len(block)), weights, weights**2, favored, favored * weights, centred * weights]
        )
        subgroups = Subgroups(tuple(map(_as_in_block, self.attributes, block.attributes)), (0, 1))
        by_label = (subgroups.members(block) @ values.T)[:-1].reshape(2, -1, len(values))
        attributes = {}
        for section in Subgroups(subgroups.attributes, (None,)).sections():
            names = section.attribute.groups or (None,)
            attributes[section.attribute.name] = {
                "members": {
                    n: by_label[:, subgroup] for n, subgroup in zip(names, section.members, strict=True)
                },
                "known": by_label[:, section.total] - by_label[:, section.unknown],
            }
        return {
            "everyone": by_label[:, -1],
            "attributes": attributes,
            "log_loss": np.minimum(np.logaddexp(0, -block.signs * margins), _LARGEST_LOG_LOSS) @ weights,
            "histograms": self._histograms(block, centred),
        }

    def _histograms(self, block: Block, centred: Array) -> Array:
        positions = (np.arcsinh(centred / self.units[:, None]) / _REACH + 1) * (AUC_BINS / 2)
        bins = np.clip(positions, 0, AUC_BINS - 1).astype(np.intp) + AUC_BINS * block.positive
        counted = [np.bincount(row, block.weights, minlength=2 * AUC_BINS) for row in bins]
        return np.reshape(counted, (len(bins), 2, AUC_BINS))


def _as_in_block(attribute: Attribute, values: Groups | Array) -> Attribute:
    return replace(attribute, groups=values.names) if isinstance(values, Groups) else attribute
