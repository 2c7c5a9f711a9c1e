"""A block of rows, and the few matrix products that dense and sparse blocks compute differently.

Shapes throughout `core`: n rows in a block, d features, k subgroups or constraints.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

Array: TypeAlias = np.ndarray
Matrix: TypeAlias = Any
"""A 2-D array or a CSR matrix."""
AMOUNT, OFFSET = -2, -1
"""Their places among the features of a block's `side`."""

# Above this share of stored entries, BLAS on a dense copy beats SciPy's sparse product.
_DENSE_GRAM_FROM = 0.08
_CHUNK_ENTRIES = 1 << 18
# Up to this many, SciPy multiplies a sparse matrix by each column faster than by all at once.
_FEW_COLUMNS = 4
_MOST_DERIVED = 16


@dataclass(frozen=True)
class Groups:
    """A categorical attribute: each row's index into `names`, or -1 for unknown.

    Names are the block's own, so that no scan is needed to agree on them before blocks are built.
    """

    codes: Array
    names: tuple[str, ...]

    def __getitem__(self, rows: Array | slice) -> "Groups":
        return Groups(self.codes[rows], self.names)

    def recoded(self, names: Sequence[str]) -> Array:
        """Each row's index into `names`, with unknown rows at `len(names)`."""
        position = {name: index for index, name in enumerate(names)}
        lookup = [position.get(name, len(names)) for name in self.names]
        return np.array([*lookup, len(names)])[self.codes]


@dataclass(frozen=True)
class Block:
    """Valid rows with positive weights.

    An attribute is `Groups`, an (n, groups) array of probabilities, or an (n,) array of a continuous
    value. NaN marks unknown in the arrays.
    """

    features: Matrix
    positive: Array
    weights: Array
    attributes: tuple[Groups | Array, ...] = ()
    side: "Block | None" = None
    """A regression's amounts, offsets and controls, for the same rows."""
    _derived: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.positive)

    def __getitem__(self, rows: Array | slice) -> "Block":
        attributes = tuple(values[rows] for values in self.attributes)
        return Block(
            self.features[rows],
            self.positive[rows],
            self.weights[rows],
            attributes,
            self.side and self.side[rows],
        )

    def derived(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        """`compute()`, worked out once for all the fits that share a pass."""
        if key not in self._derived:
            value = compute()
            if len(self._derived) >= _MOST_DERIVED:
                # The driver's blocks outlive each fit of a path or a grid, so the oldest is dropped.
                del self._derived[next(iter(self._derived))]
            self._derived[key] = value
        return self._derived[key]

    @property
    def signs(self) -> Array:
        return self.derived("signs", lambda: 2.0 * self.positive - 1.0)

    @property
    def nbytes(self) -> int:
        stored = 12 * self.features.nnz if sparse.issparse(self.features) else self.features.nbytes
        described = sum((a.codes if isinstance(a, Groups) else a).nbytes for a in self.attributes)
        return int(stored + described + 13 * len(self) + (self.side.nbytes if self.side else 0))

    def shifted(self, shift: Array | None) -> Matrix:
        if shift is None:
            return self.features
        return self.derived(shift.tobytes(), lambda: subtract(self.features, shift))


def concatenate(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    matrices = [block.features for block in blocks]
    if any(sparse.issparse(matrix) for matrix in matrices):
        features = sparse.vstack([sparse.csr_matrix(matrix) for matrix in matrices], format="csr")
    else:
        features = np.vstack(matrices)
    return Block(
        features,
        np.concatenate([block.positive for block in blocks]),
        np.concatenate([block.weights for block in blocks]),
        tuple(_join(parts) for parts in zip(*(block.attributes for block in blocks), strict=True)),
        concatenate(sides) if (sides := [block.side for block in blocks if block.side]) else None,
    )


def _join(parts: Sequence[Any]) -> Groups | Array:
    if not isinstance(parts[0], Groups):
        return np.concatenate(parts)
    names = tuple(sorted({name for part in parts for name in part.names}))
    codes = np.concatenate([part.recoded(names) for part in parts])
    return Groups(np.where(codes == len(names), -1, codes), names)


def csr(values: Array, indices: Array, starts: Array, width: int) -> Matrix:
    """From trusted arrays. SciPy's constructor would copy those that are views of a larger buffer."""
    return _compressed(sparse.csr_matrix, (len(starts) - 1, width), values, indices, starts)


def _compressed(kind: type, shape: tuple[int, int], values: Array, indices: Array, starts: Array) -> Matrix:
    matrix = kind(shape)
    matrix.data, matrix.indices, matrix.indptr = values, indices, starts
    return matrix


def transposed_times(features: Matrix, values: Array) -> Array:
    """Xᵀ·values"""
    if not sparse.issparse(features):
        return features.T @ values
    arrays = features.data, features.indices, features.indptr
    transposed = _compressed(sparse.csc_matrix, features.shape[::-1], *arrays)
    if values.ndim == 2 and 0 < values.shape[1] <= _FEW_COLUMNS:
        return np.array([transposed @ column for column in values.T]).T
    return transposed @ values


def with_values(features: Matrix, change: Callable[[Array], Array]) -> Matrix:
    """`change` applied to every stored value. It must map zero to zero."""
    if not sparse.issparse(features):
        return change(features)
    return csr(change(features.data), features.indices, features.indptr, features.shape[1])


def presence(features: Matrix) -> Matrix:
    """1 for each feature that a row has: stores if it is sparse, or holds other than 0 if it is dense."""
    return with_values(features, np.ones_like) if sparse.issparse(features) else (features != 0).astype(float)


def subtract(features: Matrix, shift: Array) -> Matrix:
    """X − shift, where `shift` is zero for each column that some row leaves out, so X stays sparse."""
    if not sparse.issparse(features):
        return features - shift
    return with_values(features, lambda values: values - shift.take(features.indices))


def gram(features: Matrix, weights: Array) -> Array:
    """Xᵀ·diag(weights)·X, for weights of zero or more."""
    rows, width = features.shape
    roots = np.sqrt(weights)
    is_sparse = sparse.issparse(features)
    if is_sparse:
        features = with_values(features, lambda values: values * np.repeat(roots, np.diff(features.indptr)))
        if features.nnz < _DENSE_GRAM_FROM * rows * width:
            return (features.T.tocsr() @ features).toarray()
    total = np.zeros((width, width))
    stride = max(_CHUNK_ENTRIES // width, 2 * width)
    for start in range(0, rows, stride):
        chunk = slice(start, start + stride)
        scaled = _dense_rows(features, chunk) if is_sparse else features[chunk] * roots[chunk, None]
        total += scaled.T @ scaled
    return total


def _dense_rows(features: Matrix, rows: slice) -> Array:
    # SciPy's own row slicing copies and checks every entry.
    starts = features.indptr[rows.start : rows.stop + 1]
    stored = slice(starts[0], starts[-1])
    return csr(
        features.data[stored], features.indices[stored], starts - starts[0], features.shape[1]
    ).toarray()


def subgroup_sums(members: Matrix, values: Array, features: Matrix) -> Array:
    """Σ membership·value·x for each subgroup: (k, n), (n,) and (n, d) give (k, d)."""
    if sparse.issparse(members):
        product = with_values(members, lambda shares: shares * values[members.indices]) @ features
        return product.toarray() if sparse.issparse(product) else product
    if sparse.issparse(features):
        return transposed_times(features, (members * values).T).T
    return (members * values) @ features
