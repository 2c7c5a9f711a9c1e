"""Many models measured on the same rows in one pass, with intervals for their differences.

The pass takes one product X·B, and p is the number of models.

A figure's error is close to a weighted sum of each row's influence on it, so one more pass gives the variance
of a difference. For AUC this is DeLong's method. The lowest ratio is not smooth in the groups' rates, so its
interval comes from drawing those rates from their joint normal distribution.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from spark_fair.core.data.blocks import Array, Block, Groups, subgroup_sums
from spark_fair.core.data.moments import Moments
from spark_fair.core.data.passes import Request, Steps, Sums
from spark_fair.core.data.subgroups import Subgroups, divide
from spark_fair.core.decisions import AUC_BINS, Rule, ScoreBins
from spark_fair.core.fairness.quality import LEAST_PROBABILITY
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.settings import Attribute

_LARGEST_LOG_LOSS = -np.log(LEAST_PROBABILITY)
CONFIDENCE = 0.95
DEFAULT_TOLERANCE = 0.01
"""How much worse a quality may be in a model that is called as good."""
QUALITIES = ("accuracy", "auc", "log_loss", "precision")

_DRAWS = 4000
# (2, 4): whether the model, and its baseline, favor the rows of each of the four kinds.
_FAVORED_IN = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])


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


@dataclass(frozen=True)
class Influence:
    """How far each row moves one model's `QUALITIES`, for a unit of its weight."""

    entry: BinnedRule
    favorable_label: int
    figures: Array
    weight: float
    favored_weight: float
    on_auc: Array
    """By the row's place in the model's histogram."""

    @staticmethod
    def of(entry: BinnedRule, favorable_label: int, figures: Array, sums: Sums, index: int) -> "Influence":
        """From the sums of a `Comparison`, in which the model is at `index`."""
        everyone, histogram = Totals.of(sums["everyone"]).within(None), sums["histograms"][index]
        weights = histogram.sum(axis=1, keepdims=True)
        below = divide(histogram.cumsum(axis=1) - histogram / 2, weights)
        rightly_ranked = np.array([1 - below[1], below[0]])
        on_auc = divide(rightly_ranked - figures[QUALITIES.index("auc")], weights).ravel()
        return Influence(
            entry, favorable_label, figures, float(everyone.weight), everyone.favored_weight[index], on_auc
        )

    def __call__(self, block: Block) -> tuple[Array, Array]:
        """Who is favored, and the (4, n) influences."""
        rule, (accuracy, _, log_loss, precision) = self.entry.rule, self.figures
        margins = rule.model.margins(block)
        favored, deserves = (
            ones == bool(self.favorable_label) for ones in (rule.predicts_one(margins), block.positive)
        )
        return favored, np.array(
            [
                ((favored == deserves) - accuracy) / self.weight,
                self.on_auc[self.entry.bins.places(block, margins)],
                (log_losses(block, margins) - log_loss) / self.weight,
                favored * (deserves - precision) / (self.favored_weight or np.nan),
            ]
        )


@dataclass(frozen=True)
class Differences:
    """Of each model from its baseline."""

    pairs: Sequence[tuple[Influence, Influence]]
    subgroups: Subgroups
    compared: Array
    """(2, m): the ratio is the lowest of subgroup `compared[0]`'s rate over `compared[1]`'s."""

    def intervals(self) -> Steps[Array]:
        """(models, 5, 2): the ends of the interval for the impact ratio, and then for each of `QUALITIES`."""
        floats = 4 * len(self.pairs) * len(np.unique(self.compared)) ** 2
        sums = yield Request(self, "comparing each model with the baseline, row by row", floats)
        z = special.ndtri((1 + CONFIDENCE) / 2) * np.array([-1, 1])
        ends = np.empty((len(self.pairs), 1 + len(QUALITIES), 2))
        for index, (model, baseline) in enumerate(self.pairs):
            errors = np.sqrt(sums[index]["variances"])
            ends[index, 0] = self._ratio_interval(sums[index]["weights"], sums[index]["products"])
            ends[index, 1:] = (model.figures - baseline.figures)[:, None] + np.outer(errors, z)
        return ends

    def __call__(self, block: Block) -> Sums:
        members, squared_weights = self.subgroups.members(block)[np.unique(self.compared)], block.weights**2
        sums, latest = {}, None
        for index, (model, baseline) in enumerate(self.pairs):
            if baseline is not latest:
                latest, (favored_before, influence_before) = baseline, baseline(block)
            favored, influence = model(block)
            kinds = (2 * favored + favored_before) == np.arange(4)[:, None]
            sums[index] = {
                "variances": (influence - influence_before) ** 2 @ squared_weights,
                "weights": (members @ (kinds * block.weights).T).T,
                "products": np.array([subgroup_sums(members, k * squared_weights, members.T) for k in kinds]),
            }
        return sums

    def _ratio_interval(self, weights: Array, products: Array) -> Array:
        """From Σ w·z, (4, k), and Σ w²·z·zᵀ, (4, k, k), over the rows of each kind."""
        if not self.compared.size:
            return np.full(2, np.nan)
        lows, highs = np.unique(self.compared).searchsorted(self.compared)
        rng, sizes = np.random.default_rng(0), weights.sum(axis=0)
        shocks = np.array(
            [
                rng.multivariate_normal(0 * sizes, p, _DRAWS, method="eigh", check_valid="ignore")
                for p in products
            ]
        )
        lowest = []
        for is_favored in _FAVORED_IN:
            rates = np.minimum(is_favored @ weights / sizes, 1.0)
            errors = ((is_favored[:, None] - rates)[:, None] * shocks).sum(axis=0) / sizes
            # On the arcsine scale a small group's rate is nearer to normal, and stays between 0 and 1.
            angles = np.arcsin(np.sqrt(rates)) + divide(errors, 2 * np.sqrt(rates * (1 - rates)))
            drawn = np.maximum(np.sin(angles) ** 2, 1e-12)
            lowest.append((drawn[:, lows] / drawn[:, highs]).min(axis=1))
        return np.quantile(lowest[0] - lowest[1], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
