"""Nyström features: φ(x) = k(x, L)·k(L, L)^(−1/2) for m landmark rows L, so that φ(x)·φ(y) ≈ k(x, y)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from spark_fair.core.data.blocks import Array, Block, Matrix, subtract, with_values
from spark_fair.core.data.passes import Sums

# Added to the eigenvalues, as a part of the largest. Unlike dropping the small ones, it keeps φ continuous
# in k(L, L), so that every machine works out the same features from the saved landmarks.
_RIDGE = 1e-9
# A deviation under this part of the mean is the rounding of a constant feature.
_ROUNDING = 1e-11
_DENSE_FROM = 0.1


@dataclass(frozen=True)
class Kernel:
    """exp(−γ·‖x − y‖²), or (γ·x·y + coef0)^degree."""

    kind: Literal["rbf", "polynomial"]
    gamma: float
    degree: int = 3
    coef0: float = 1.0


@dataclass(frozen=True)
class Overview:
    """The moments of some rows, and those of them with the lowest hashes. Overviews add in any order."""

    rows: int
    means: Array
    scatter: Array
    hashes: Array
    landmarks: Matrix
    most_landmarks: int

    @staticmethod
    def of(features: Matrix, most_landmarks: int, seed: int) -> "Overview":
        rows, width = features.shape
        means = features.T @ np.ones(rows) / rows
        if sparse.issparse(features):
            absent = rows - np.bincount(features.indices, minlength=width)
            stored = np.bincount(features.indices, subtract(features, means).data ** 2, minlength=width)
            scatter = stored + absent * means**2
        else:
            scatter = np.square(features - means).sum(axis=0)
        hashes, lowest = _lowest(row_hashes(features, seed), most_landmarks)
        landmarks = sparse.csr_matrix(features[lowest], copy=True)
        landmarks.eliminate_zeros()
        return Overview(rows, means, scatter, hashes, landmarks, most_landmarks)

    def __add__(self, other: "Overview") -> "Overview":
        rows, gap = self.rows + other.rows, other.means - self.means
        hashes, lowest = _lowest(np.concatenate([self.hashes, other.hashes]), self.most_landmarks)
        return Overview(
            rows,
            self.means + gap * (other.rows / rows),
            self.scatter + other.scatter + gap**2 * (self.rows * other.rows / rows),
            hashes,
            sparse.vstack([self.landmarks, other.landmarks], format="csr")[lowest],
            self.most_landmarks,
        )

    @property
    def deviations(self) -> Array:
        deviations = np.sqrt(self.scatter / self.rows)
        return np.where(deviations <= _ROUNDING * np.abs(self.means), 0.0, deviations)


def overview_by_width(most_landmarks: int, seed: int, block: Block) -> Sums:
    return {block.features.shape[1]: Overview.of(block.features, most_landmarks, seed)}


def _lowest(hashes: Array, count: int) -> tuple[Array, Array]:
    distinct, positions = np.unique(hashes, return_index=True)
    return distinct[:count], positions[:count]


def row_hashes(features: Matrix, seed: int) -> Array:
    """Depend only on the seed and a row's values: not on its place, nor on whether it is stored sparse."""
    seed_key = _mix(np.array([seed % 2**64], dtype=np.uint64) + np.uint64(0x9E3779B97F4A7C15))
    is_sparse = sparse.issparse(features)
    values = np.ascontiguousarray(features.data if is_sparse else features, dtype=float)
    columns = features.indices if is_sparse else np.arange(features.shape[1])
    terms = _mix(values.view(np.uint64) ^ _mix(columns.astype(np.uint64) + seed_key))
    terms[values == 0] = 0
    if is_sparse:
        running = np.concatenate([np.zeros(1, np.uint64), terms.cumsum()])
        return _mix(np.diff(running[features.indptr]) + seed_key)
    return _mix(terms.sum(axis=1) + seed_key)


def _mix(bits: Array) -> Array:
    """SplitMix64's finaliser. Unsigned arithmetic wraps around."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


class Nystrom:
    def __init__(
        self, kernel: Kernel, landmarks: Matrix, means: Array, deviations: Array, standardize: bool
    ) -> None:
        self.kernel, self.width = kernel, len(means)
        self._factors = np.ones(self.width)
        if standardize:
            self._factors = 1 / np.where(deviations > 0, deviations, np.inf)
        # Distances do not depend on the centre, but they lose their digits far from it.
        centre = means if standardize or kernel.kind == "rbf" else np.zeros(self.width)
        # A mean above its deviation means that most rows store the feature, so shifting it keeps X sparse.
        self._shift = np.where(np.abs(centre) > deviations, centre, 0.0)
        self._rest_of_centre = (centre - self._shift) * self._factors
        scaled = self._scaled(sparse.csr_matrix(landmarks))
        self._landmarks = scaled.toarray() if scaled.nnz > _DENSE_FROM * np.prod(scaled.shape) else scaled

    @cached_property
    def inverse_root(self) -> Array:
        """The symmetric root, which is unique and gives features of similar scale. NaN on overflow."""
        gram = self._against_landmarks(self._landmarks)
        if not np.isfinite(gram).all():
            return np.full(gram.shape, np.nan)
        values, vectors = np.linalg.eigh(gram)
        ridge = _RIDGE * values[-1] or 1.0
        return (vectors / np.sqrt(np.maximum(values, 0.0) + ridge)) @ vectors.T

    def features(self, rows: Matrix) -> Array:
        """(n, m). A row that is not finite, or that overflows the kernel, gives NaN throughout."""
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = self._scaled(rows)
            features = self._against_landmarks(scaled) @ self.inverse_root
            features[~np.isfinite(_squared_norms(scaled) + features.sum(axis=1))] = np.nan
        return features

    def _scaled(self, rows: Matrix) -> Matrix:
        if not sparse.issparse(rows):
            return (rows - self._shift) * self._factors
        if self._shift.any():
            rows = rows - sparse.csr_matrix(np.ones((rows.shape[0], 1))) @ sparse.csr_matrix(self._shift)
        return with_values(rows, lambda values: values * self._factors[rows.indices])

    def _against_landmarks(self, scaled: Matrix) -> Array:
        kernel, landmarks, rest = self.kernel, self._landmarks, self._rest_of_centre
        with np.errstate(over="ignore", invalid="ignore"):
            products = scaled @ landmarks.T
            products = products.toarray() if sparse.issparse(products) else np.asarray(products)
            if kernel.kind == "rbf":
                distances = _squared_norms(scaled)[:, None] + _squared_norms(landmarks) - 2 * products
                return np.exp(-kernel.gamma * np.maximum(distances, 0.0))
            products += rest @ rest - (scaled @ rest)[:, None] - landmarks @ rest
            return (kernel.gamma * products + kernel.coef0) ** kernel.degree


def _squared_norms(rows: Matrix) -> Array:
    return with_values(rows, np.square) @ np.ones(rows.shape[1])


def default_gamma(deviations: Array, standardize: bool) -> float:
    """1 ÷ the total variance, which puts two typical rows at a kernel value of e⁻²."""
    variance = np.count_nonzero(deviations) if standardize else deviations @ deviations
    return float(1 / variance) if variance else 1.0


def stacked(width: int, indices: list[Array], values: list[Array]) -> Matrix:
    """Rows as one matrix. A row is dense if it has `width` values; else `indices` places its values."""
    lengths = np.array([len(row) for row in values])
    if (lengths == width).all():
        return np.array(values, dtype=float).reshape(len(values), width)
    every = np.arange(width)
    columns = [every if length == width else row for length, row in zip(lengths, indices, strict=True)]
    parts = (np.concatenate(values).astype(float), np.concatenate(columns), np.append(0, lengths.cumsum()))
    return sparse.csr_matrix(parts, (len(values), width))
