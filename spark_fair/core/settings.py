"""What a fit is asked for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

MAX_GROUPS = 100
"""Groups per categorical attribute, or per intersection."""
MAX_PROBABILITY_SUM = 1.02
"""Of one row's groups. Published probabilities are rounded."""
MAX_NEWTON_FEATURES = 2048
"""Wider data gets the limited-memory solver, which holds no d × d matrix."""
MAX_GROUPS_TIMES_FEATURES = 1 << 25
"""Each task returns a vector of feature sums for every group."""
# Stands in for the infinite margin of a threshold of 0 or 1.
_SUREST_MARGIN = 600.0


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: Literal["groups", "probabilities", "continuous"] = "groups"
    groups: tuple[str, ...] = ()
    """Given for probabilities; found by the counts for groups."""
    mean: float = 0.0
    """Of a continuous attribute; found by the counts."""
    must_be_whole: bool = False
    """The groups come from a column of a fractional type."""

    @property
    def is_categorical(self) -> bool:
        return self.kind != "continuous"


@dataclass(frozen=True)
class Run:
    """Features `start` to `stop` − 1 are one column's one-hot bins, in order.

    The penalty and the direction apply to the steps between neighbours' coefficients.
    """

    start: int
    stop: int
    direction: int | None = 0
    """1 if no step lowers the margin, −1 if none raises it, 0 for free, None for as the data shows."""

    @property
    def features(self) -> slice:
        return slice(self.start, self.stop)


@dataclass(frozen=True)
class Grid:
    """A scorecard's points, counted in ticks. More ticks are more favorable."""

    margin_per_tick: float
    """Negative if the favorable label is 0."""
    ticks_at_zero: float
    starts: tuple[int, ...]
    """Each column's first bin, and then the end of the last. A feature after them is the champion's score."""
    least_learned: float = 0.0
    """The share of the rows under which a column's last bin, of missing values, is too rare to judge."""

    def margin_at(self, ticks: Any) -> Any:
        return (ticks - self.ticks_at_zero) * self.margin_per_tick

    def ticks_at(self, margin: Any) -> Any:
        return self.ticks_at_zero + margin / self.margin_per_tick

    def cutoff(self, cut: float) -> int:
        """The fewest ticks that are favorable, where label 1 needs a margin strictly above `cut`."""
        ticks = self.ticks_at(min(max(cut, -_SUREST_MARGIN), _SUREST_MARGIN))
        return math.floor(ticks) + 1 if self.margin_per_tick > 0 else math.ceil(ticks)


@dataclass(frozen=True)
class Family:
    """Of a regression: the variance is the mean to this `power`. 0 is gaussian, 1 Poisson and 2 gamma."""

    power: float
    link: Literal["identity", "log"]
    unit: float = 1.0
    """The solver sees amounts as multiples of this."""

    @property
    def margin_unit(self) -> float:
        return self.unit if self.link == "identity" else 1.0

    @property
    def loss_unit(self) -> float:
        return float(self.unit ** (2 - self.power))


@dataclass(frozen=True)
class Control:
    """`position` is in a block's `attributes` for a category, and in its `features` for a number."""

    name: str
    position: int
    is_category: bool


@dataclass(frozen=True)
class Learner:
    """The problem without its goal. Fits with equal learners share one unconstrained solution."""

    loss: Literal["logistic", "hinge", "deviance"] = "logistic"
    reg_param: float = 1e-4
    fit_intercept: bool = True
    standardization: bool = True
    positive_class_weight: float = 1.0
    max_iter: int = 1000
    tol: float = 1e-6
    solver: Literal["auto", "newton", "l-bfgs"] = "auto"
    elastic_net_param: float = 0.0
    lower_bounds: tuple[float, ...] = ()
    """One for each feature, or none at all. So too `upper_bounds` and `penalty_factors`."""
    upper_bounds: tuple[float, ...] = ()
    penalty_factors: tuple[float, ...] = ()
    """Multiply `reg_param`. In a run, a feature's bounds and factor are those of the step up to its bin."""
    runs: tuple[Run, ...] = ()
    categories: tuple[tuple[int, ...], ...] = ()
    """The one-hot features of each category, whose order a goal may have to keep."""
    left_out: tuple[int, ...] = ()
    """Features whose coefficients are held at 0."""
    grid: Grid | None = None
    """If given, the model is rounded to it, and its decisions are counted after that."""
    family: Family | None = None
    """Given if the loss is the deviance."""
    has_prior: bool = False
    """The penalty is a prior on each bin, so it falls with the rows."""
    is_balanced: bool = False
    """The predictions must add up to the labels."""


@dataclass(frozen=True)
class Goal:
    covariance_bound: float | Mapping[str, float] | None = None
    covariance_factor: float | None = None
    max_loss_increase: float | None = None
    min_impact_ratio: float | None = None
    reference_groups: Mapping[str, str] = field(default_factory=dict)
    ratio_scope: Literal["training", "population"] = "population"
    ratio_confidence: float | None = None
    selection_rate: float | None = None
    cut: float = 0.0
    """The margin above which the prediction is 1, unless `selection_rate` decides it."""
    parity: Literal["selection", "opportunity", "odds"] = "selection"
    favorable_label: int = 1
    min_group_size: int = 30
    keep_signs: bool | None = None
    """None keeps them under a ratio, and leaves a covariance goal alone as the paper has it."""
    max_growth: float = 3.0
    fixed: tuple[int, ...] = ()
    """Features that stay as they are without the goal."""
    max_adjusted_gap: float | None = None
    controls: tuple[Control, ...] = ()

    @property
    def keeps_signs(self) -> bool:
        return self.min_impact_ratio is not None if self.keep_signs is None else self.keep_signs

    @property
    def is_restrained(self) -> bool:
        """Whether the fit without the goal limits what the goal may change."""
        return self.keeps_signs or bool(self.fixed)

    @property
    def compared_labels(self) -> tuple[int | None, ...]:
        """The labels within which groups are compared. None stands for all rows."""
        if self.parity == "selection":
            return (None,)
        return (self.favorable_label,) if self.parity == "opportunity" else (0, 1)

    @property
    def is_for_population(self) -> bool:
        """Whether a ratio is to hold on new people too."""
        is_asked = self.ratio_scope == "population" or self.ratio_confidence is not None
        return is_asked and self.min_impact_ratio is not None

    @property
    def needs_unconstrained_fit(self) -> bool:
        """Whether the bounds can be known only once the unconstrained fit is."""
        return bool(self.covariance_factor) or self.max_loss_increase is not None
