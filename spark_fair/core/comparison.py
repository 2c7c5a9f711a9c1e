"""Many models measured on the same rows in one pass, through one product X·B. p is the number of models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spark_fair.core.data.blocks import Array, Block, Groups
from spark_fair.core.data.moments import Moments
from spark_fair.core.data.passes import Request, Sums
from spark_fair.core.data.score_bins import AUC_BINS, ScoreBins
from spark_fair.core.data.subgroups import Subgroups
from spark_fair.core.decisions import Rule
from spark_fair.core.fairness.quality import LEAST_PROBABILITY
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.settings import Attribute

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


def log_losses(block: Block, margins: Array) -> Array:
    return np.minimum(np.logaddexp(0, -block.signs * margins), _LARGEST_LOG_LOSS)


@dataclass(frozen=True)
class BinnedRule:
    """A model's decisions, and the bins in which its margins are counted."""

    rule: Rule
    bins: ScoreBins


@dataclass(frozen=True)
class Comparison:
    """The task of that pass. Groups are keyed by name, because held-out rows may have others."""

    entries: Sequence[BinnedRule]
    attributes: tuple[Attribute, ...]
    width: int
    favorable_label: int

    @staticmethod
    def of(rules: Sequence[Rule], moments: Moments, favorable_label: int) -> "Comparison":
        entries = [
            BinnedRule(r, ScoreBins.of(r.model.coefficients, r.model.intercept, moments)) for r in rules
        ]
        return Comparison(entries, moments.counts.attributes, moments.counts.width, favorable_label)

    def request(self) -> Request:
        return Request(self, "measuring every model", 2 * AUC_BINS * len(self.entries))

    def __call__(self, block: Block) -> Sums:
        if block.features.shape[1] != self.width:
            return {"wrong_widths": [block.features.shape[1]]}
        margins = self._margins(block)
        scored = list(zip(self.entries, margins, strict=True))
        favored = np.array([entry.rule.predicts_one(own) for entry, own in scored])
        favored = favored == bool(self.favorable_label)
        weights, centred = block.weights, margins - [[entry.bins.centre] for entry in self.entries]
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
            "log_loss": log_losses(block, margins) @ weights,
            "histograms": np.array([entry.bins.histogram(block, own) for entry, own in scored]),
        }

    def _margins(self, block: Block) -> Array:
        models = [entry.rule.model for entry in self.entries]
        if any(type(model) is not Linear for model in models):
            # A scorecard's rounding, or a champion's score, is no product.
            return np.array([model.margins(block) for model in models])
        products = block.features @ np.array([model.coefficients for model in models]).T
        return np.ascontiguousarray(products.T) + np.array([[model.intercept] for model in models])


def _as_in_block(attribute: Attribute, values: Groups | Array) -> Attribute:
    return replace(attribute, groups=values.names) if isinstance(values, Groups) else attribute
