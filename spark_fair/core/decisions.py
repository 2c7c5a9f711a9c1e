"""The last pass: each training row's decision, by `transform`'s rule, and the histograms that give AUC."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from spark_fair.core.data.blocks import Array, Block
from spark_fair.core.data.moments import Moments
from spark_fair.core.data.passes import Request, Steps, Sums
from spark_fair.core.data.subgroups import Subgroups, SubgroupSizes, divide
from spark_fair.core.fairness.quality import Confusion, auc
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.problem.objective import Loss, RowWeights

_EPSILON = float(np.finfo(float).eps)

EXACT_PROBABILITY_BELOW = -10
"""Above this margin, `transform` may round a probability as it would a number near 1."""
AUC_BINS = 8192
_LINEAR_PART, _REACH = 0.01, 12.0


@dataclass(frozen=True)
class ScoreBins:
    """Even in asinh(margin − centre), so they are fine near the mean and still reach far outliers."""

    centre: float
    spread: float

    @staticmethod
    def of(coefficients: Array, intercept: float | Array, moments: Moments) -> "ScoreBins":
        spread = np.linalg.norm(coefficients * moments.deviations)
        return ScoreBins(float(coefficients @ moments.means + intercept), float(spread))

    def places(self, block: Block, margins: Array) -> Array:
        """Each row's place in the flattened `histogram`."""
        # Single precision is ample for a bin's number, and its arcsinh is several times faster.
        with np.errstate(over="ignore"):
            scaled = ((margins - self.centre) / (_LINEAR_PART * (self.spread or 1.0))).astype(np.float32)
        positions = (np.arcsinh(scaled) / _REACH + 1) * (AUC_BINS / 2)
        return np.clip(positions, 0, AUC_BINS - 1).astype(np.intp) + AUC_BINS * block.positive

    def histogram(self, block: Block, margins: Array) -> Array:
        """(2, bins): the weight of each label."""
        return np.bincount(self.places(block, margins), block.weights, 2 * AUC_BINS).reshape(2, AUC_BINS)


@dataclass(frozen=True)
class Rule:
    """Predict 1 where the margin, or its probability, is strictly above the threshold."""

    model: Linear
    threshold: float
    on_probability: bool

    @staticmethod
    def at_cut(model: Linear, cut: float, on_probability: bool) -> "Rule":
        return Rule(model, float(special.expit(cut)) if on_probability else cut, on_probability)

    @property
    def cut(self) -> float:
        return float(special.logit(self.threshold)) if self.on_probability else self.threshold

    def predicts_one(self, margins: Array) -> Array:
        above = margins > self.cut
        if self.on_probability:
            # Away from the cut-off both tests agree, and the margin's is cheaper.
            near = np.flatnonzero((np.abs(margins - self.cut) < 1e-3) | (abs(self.cut) > 20))
            above[near] = special.expit(margins[near]) > self.threshold
        return above

    def rounding(self, block: Block, margins: Array) -> tuple[int, float]:
        """How many rows the JVM might decide otherwise, adding in another order; and their total doubt."""
        near = np.flatnonzero(np.abs(margins - self.cut) < 1e-3)
        if not len(near):
            return 0, 0.0
        size = abs(block.features[near]) @ np.abs(self.model.coefficients) + abs(self.model.intercept)
        doubt = 16 * _EPSILON * size
        if self.on_probability:
            slope = (1 - self.threshold) * max(self.threshold, special.expit(EXACT_PROBABILITY_BELOW))
            doubt += 4 * _EPSILON * (size > 0) / slope
        unsure = np.abs(margins[near] - self.cut) < doubt
        return int(unsure.sum()), float(doubt[unsure].sum())


@dataclass(frozen=True)
class DecisionCounts:
    """Sums by subgroup, for subgroups that are split by label."""

    subgroups: Subgroups
    sizes: SubgroupSizes
    rows: dict[str, Array]
    """Rows that are "favorable", "favorable_before" (in the unconstrained fit) and "gained"."""
    weights: dict[str, Array]
    """The same, weighted."""

    def merged(self, values: Array, labels: tuple[int | None, ...]) -> Array:
        """`values` in the layout of `Subgroups(attributes, labels)`."""
        by_label = values[:-1].reshape(2, -1)
        if labels == (None,):
            return by_label.sum(axis=0)
        return np.append(by_label[np.array(labels, dtype=int)], values[-1])

    def rates(self, labels: tuple[int | None, ...], which: str = "favorable") -> Array:
        return divide(self.merged(self.weights[which], labels), self.merged(self.sizes.weights, labels))

    def share(self, which: str = "favorable") -> float:
        return float(self.weights[which][-1] / self.sizes.weights[-1])

    def quality(self, favorable_label: int, which: str = "favorable") -> dict[str, float]:
        """`Confusion.figures` of all rows."""
        totals = map(self.subgroups.total_of, (favorable_label, 1 - favorable_label))
        sums = [values[total] for total in totals for values in (self.sizes.weights, self.weights[which])]
        return {name: float(value) for name, value in Confusion(*sums).figures().items()}


@dataclass(frozen=True)
class Decisions:
    counts: DecisionCounts
    loss: float
    unsure_rows: int
    mean_doubt: float
    drifting_rows: int
    """Rows whose margin the solver's last, negligible step still moved far: a sign of separation."""
    aucs: list[float]
    """Of the model and of the unconstrained one, if the task had their bins."""


@dataclass(frozen=True)
class DecisionTask:
    rule: Rule
    unconstrained: Rule
    favorable_label: int
    loss: Loss
    row_weights: RowWeights
    subgroups: Subgroups
    last_move: Linear | None
    bins: Sequence[ScoreBins] = ()

    def run(self) -> Steps[Decisions]:
        floats = 9 * len(self.subgroups) + 2 * AUC_BINS * len(self.bins)
        sums = yield Request(self, "counting the model's decisions", floats)
        counts = DecisionCounts(self.subgroups, SubgroupSizes(*sums["sizes"]), sums["rows"], sums["weights"])
        doubt = sums["doubt"] / max(sums["unsure"], 1)
        aucs = [float(auc(*histogram)) for histogram in sums["histograms"]]
        return Decisions(counts, float(sums["loss"]), sums["unsure"], doubt, sums["drifting"], aucs)

    def __call__(self, block: Block) -> Sums:
        members, margins = self.subgroups.members(block), self.rule.model.margins(block)
        wanted = bool(self.favorable_label)
        now = self.rule.predicts_one(margins) == wanted
        margins_before = self.unconstrained.model.margins(block)
        before = self.unconstrained.predicts_one(margins_before) == wanted
        binned = zip(self.bins, (margins, margins_before), strict=False)
        outcomes = {"favorable": now, "favorable_before": before, "gained": now & ~before}
        unsure, doubt = self.rule.rounding(block, margins)
        return {
            "sizes": block.derived(
                (self.subgroups, "sizes"), lambda: SubgroupSizes.of_block(members, block.weights)
            ),
            "rows": {name: members @ rows.astype(float) for name, rows in outcomes.items()},
            "weights": {name: members @ (rows * block.weights) for name, rows in outcomes.items()},
            "loss": self.row_weights.of(block) @ self.loss.value(block.signs * margins),
            "histograms": np.array([bins.histogram(block, scores) for bins, scores in binned]),
            "unsure": unsure,
            "doubt": doubt,
            "drifting": 0
            if self.last_move is None
            else int((np.abs(self.last_move.margins(block)) > 0.5).sum()),
        }
