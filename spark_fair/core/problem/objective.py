"""The objective: Σ v·loss(y·m) / Σ v + ½ Σ penalty·θ² + Σ lasso·|θ|, from sums over blocks.

A row's loss comes with its first two derivatives: by t = y·m for a classifier, and by m for a regression.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, special

from spark_fair.core.data.blocks import AMOUNT, OFFSET, Array, Block, Matrix, gram, transposed_times
from spark_fair.core.data.moments import Moments
from spark_fair.core.data.passes import Sums
from spark_fair.core.data.sample import Sample
from spark_fair.core.problem.coordinates import Box, Coordinates
from spark_fair.core.settings import MAX_NEWTON_FEATURES, Family, Learner

# In the logarithm of a multiple of the mean. Past it, a trial step would overflow.
_FARTHEST = 60.0


@dataclass(frozen=True)
class Logistic:
    """log(1 + e^−t)"""

    def value(self, t: Array) -> Array:
        return np.log1p(np.exp(-np.abs(t))) - np.minimum(t, 0.0)

    def derivatives(self, t: Array) -> tuple[Array, Array, Array]:
        small = np.exp(-np.abs(t))
        large = 1.0 / (1.0 + small)
        slope = -large * np.maximum(small, t < 0)
        return np.log1p(small) - np.minimum(t, 0.0), slope, small * large * large


@dataclass(frozen=True)
class Hinge:
    """(u + √(u² + h²))/2 with u = 1 − t, which is max(0, u) when the smoothing h is 0."""

    smoothing: float = 0.0

    def value(self, t: Array) -> Array:
        u = 1.0 - t
        if self.smoothing == 0:
            return np.maximum(u, 0.0)
        return np.maximum(u, 0.0) + self._excess(u, np.sqrt(u * u + self.smoothing**2))

    def derivatives(self, t: Array) -> tuple[Array, Array, Array]:
        u = 1.0 - t
        root = np.sqrt(u * u + self.smoothing**2)
        value = np.maximum(u, 0.0) + self._excess(u, root)
        return value, -value / root, self.smoothing**2 / 2 / (root * root * root)

    def _excess(self, u: Array, root: Array) -> Array:
        # (root − |u|)/2, written so that it does not cancel far from the kink.
        return self.smoothing**2 / 2 / (root + np.abs(u))


@dataclass(frozen=True)
class Deviance:
    """Half of Tweedie's deviance, in the family's `unit`. `on` gives it a block's amounts."""

    family: Family
    amounts: Array | float = 0.0
    offsets: Array | float = 0.0

    def on(self, block: Block) -> "Deviance":
        assert block.side is not None
        amounts, offsets, family = block.side.features[:, AMOUNT], block.side.features[:, OFFSET], self.family
        offsets = offsets - np.log(family.unit) if family.link == "log" else offsets / family.unit
        return replace(self, amounts=amounts / family.unit, offsets=offsets)

    def means(self, margins: Array) -> Array:
        linear = margins + self.offsets
        return np.exp(linear.clip(-_FARTHEST, _FARTHEST)) if self.family.link == "log" else linear

    def value(self, margins: Array) -> Array:
        return self._at(self.means(margins))

    def derivatives(self, margins: Array) -> tuple[Array, Array, Array]:
        """Where the loss may not be convex, the curvature is its expected one (Fisher's)."""
        means, y, p = self.means(margins), self.amounts, self.family.power
        precisions = np.where(means > 0, means, 1.0) ** -p
        if self.family.link == "identity":
            return self._at(means), (means - y) * precisions, precisions
        level = (2 - p) * means + (p - 1) * y if 1 <= p <= 2 else means
        return self._at(means), (means - y) * means * precisions, level * means * precisions

    def _at(self, means: Array) -> Array:
        y, p = self.amounts, self.family.power
        if p == 0:
            return (y - means) ** 2 / 2
        mu = np.where(means > 0, means, 1.0)
        if p == 1:
            values = special.xlogy(y, y / mu) - y + mu
        elif p == 2:
            values = y / mu - np.log(y / mu) - 1
        else:
            values = y ** (2 - p) / ((1 - p) * (2 - p)) + mu ** (1 - p) * (mu / (2 - p) - y / (1 - p))
        return np.where(means > 0, values, np.inf)


Loss = Logistic | Hinge | Deviance


@dataclass(frozen=True)
class RowWeights:
    """v / Σ v"""

    negative: float
    positive: float

    def of(self, block: Block) -> Array:
        by_label = self.negative + (self.positive - self.negative) * block.positive
        return block.weights * by_label


@dataclass(frozen=True)
class Derivatives:
    theta: Array
    value: float
    gradient: Array
    """Without the lasso, which the step takes with its kinks."""
    hessian: Array | None
    """Without the penalty's diagonal. None if it was not asked for."""
    mean_curvature: float


@dataclass(frozen=True)
class Objective:
    learner: Learner
    coordinates: Coordinates
    row_weights: RowWeights
    penalty: Array
    box: Box
    uses_hessian: bool
    origin: Array
    """The best model that gives every row one margin. It meets every covariance bound."""
    curvature_from: Sample | None = None
    """A sample that stands in for the common rows in the Hessian, sparing the passes their main cost."""
    coupling: sparse.csr_array | None = None
    """The part of the penalty that is off its diagonal, once the coordinates have been changed."""

    @staticmethod
    def of(learner: Learner, moments: Moments) -> "Objective":
        coordinates = Coordinates(moments, learner)
        negative, positive = moments.counts.label_weights * [1.0, learner.positive_class_weight]
        total = negative + positive
        units = np.ones_like(coordinates.scales) if learner.standardization else coordinates.scales
        factors = np.array(learner.penalty_factors)[coordinates.varying] if learner.penalty_factors else 1.0
        strengths = learner.reg_param * factors
        origin = np.zeros(coordinates.size)
        if learner.fit_intercept and learner.loss == "logistic":
            origin[-1] = np.log(positive / negative)
        return Objective(
            learner,
            coordinates,
            RowWeights(1.0 / total, learner.positive_class_weight / total),
            coordinates.padded((1 - learner.elastic_net_param) * strengths / units**2),
            Box.of(learner, coordinates, coordinates.padded(learner.elastic_net_param * strengths / units)),
            learner.solver != "l-bfgs" and coordinates.width <= MAX_NEWTON_FEATURES,
            origin,
        )

    def in_steps(
        self, steps: sparse.csr_array, scales: Array, rarities: Array
    ) -> tuple["Objective", sparse.csr_array]:
        """The same objective of other coordinates φ, and the matrix of θ = matrix·φ.

        Unscaled, each old coordinate is the sum of the new that its row of `steps` gives. The box stays with
        the new, and a lasso is right only while the steps of one sum have one sign.
        """
        old, new = (self.coordinates.padded(each, 1.0) for each in (self.coordinates.scales, scales))
        change = sparse.csr_array(sparse.diags(old) @ steps @ sparse.diags(1 / new))
        penalty = sparse.diags(self.penalty) + (0 if self.coupling is None else self.coupling)
        penalty = change.T @ penalty @ change
        changed = replace(
            self,
            coordinates=self.coordinates.changed(change, scales, rarities),
            penalty=penalty.diagonal(),
            coupling=sparse.csr_array(penalty - sparse.diags(penalty.diagonal())),
            box=replace(self.box, lasso=self.box.lasso @ abs(change)),
        )
        return changed, change

    @property
    def is_rough(self) -> bool:
        """Without a Hessian, each further digit of a hinge's optimum takes three times the passes."""
        return self.learner.loss == "hinge" and not self.uses_hessian

    @property
    def is_strongly_convex(self) -> bool:
        """Whether the penalty is enough to keep any slope from running on for long."""
        ridge = self.learner.reg_param * (1 - self.learner.elastic_net_param)
        return ridge > 0 if self.learner.grid or self.learner.has_prior else ridge >= 1e-5

    @property
    def tolerance(self) -> float:
        return max(self.learner.tol, 1e-14) * (50 if self.is_rough else 1)

    def on_sample(self, sample: Sample) -> "Objective":
        prior = self.coordinates.padded(sample.prior[self.coordinates.varying])
        # A sharper hinge would only fit the sample's own kinks.
        learner = replace(self.learner, tol=1e-3 if self.learner.loss == "hinge" else 1e-6, max_iter=40)
        return replace(self, penalty=self.penalty + prior, learner=learner)

    def loss(self, smoothing: float = 0.0) -> Loss:
        if self.learner.family:
            return Deviance(self.learner.family)
        return Logistic() if self.learner.loss == "logistic" else Hinge(smoothing)

    def penalty_at(self, theta: Array) -> float:
        return float(theta @ self._ridge_slopes(theta)) / 2 + self.box.penalty_at(theta)

    def _ridge_slopes(self, theta: Array) -> Array:
        return self.penalty * theta + (0.0 if self.coupling is None else self.coupling @ theta)

    def floats(self, with_hessian: bool) -> int:
        return self.coordinates.width ** (2 if with_hessian else 1)

    def derivatives(self, theta: Array, sums: Sums) -> Derivatives:
        """Finish what `derivative_sums` and `hessian_sums` began."""
        hessian = None
        if "hessian" in sums:
            hessian = self.coordinates.hessian(**sums["hessian"])
            hessian += 0.0 if self.coupling is None else self.coupling.toarray()
        return Derivatives(
            theta,
            float(sums["loss"]) + self.penalty_at(theta),
            self.coordinates.gradient(sums["sloped_features"], sums["slope"]) + self._ridge_slopes(theta),
            hessian,
            float(sums["mean_curvature"]),
        )


def derivative_sums(features: Matrix, loss: float, slopes: Array, curvatures: Array) -> Sums:
    """The chain rule through X, given each row's weighted derivatives by its margin."""
    return {
        "loss": loss,
        "slope": slopes.sum(),
        "sloped_features": transposed_times(features, slopes),
        "mean_curvature": curvatures.sum(),
    }


def hessian_sums(features: Matrix, curvatures: Array) -> Sums:
    return {
        "products": gram(features, curvatures),
        "feature_sums": transposed_times(features, curvatures),
        "total": curvatures.sum(),
    }
