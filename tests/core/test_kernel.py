from functools import reduce
from operator import add

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import StandardScaler

from spark_fair.core.kernel import Kernel, Nystrom, Overview, default_gamma, row_hashes, stacked

KERNELS = [Kernel("rbf", 0.2), Kernel("polynomial", 0.3, 3, 0.5)]


def rows(seed=0, count=40):
    """Ordinary, mostly zero, mostly non-zero and constant features."""
    rng = np.random.default_rng(seed)
    common = (3 + rng.normal(size=(count, 1))) * (rng.random((count, 1)) < 0.9)
    rare = rng.random((count, 30)) * (rng.random((count, 30)) < 0.04)
    return np.hstack([rng.normal(size=(count, 1)), rare, common, np.full((count, 1), 0.1)])


def fitted(x, kernel, standardize=True, landmarks=1000):
    overview = Overview.of(x, landmarks, 0)
    return Nystrom(kernel, overview.landmarks, overview.means, overview.deviations, standardize)


def exact(kernel, x, y):
    settings = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
    return pairwise_kernels(x, y, kernel.kind, filter_params=True, **settings)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("zero_columns", [0, 100])
def test_products_with_a_landmark_equal_scikit_learns_kernel(kernel, standardize, storage, zero_columns):
    x = np.pad(rows(), ((0, 0), (0, zero_columns)))
    new = (x[:20] + x[20:]) / 2
    nystrom = fitted(storage(x), kernel, standardize)
    scaler = StandardScaler(with_mean=standardize, with_std=standardize).fit(x)
    expected = exact(kernel, scaler.transform(np.vstack([x, new])), scaler.transform(x))
    found = nystrom.features(storage(np.vstack([x, new]))) @ nystrom.features(storage(x)).T
    np.testing.assert_allclose(found, expected, atol=1e-6 * expected.max())


def test_more_landmarks_approximate_the_kernel_better():
    x, kernel = np.random.default_rng(0).normal(size=(500, 3)), Kernel("rbf", 0.3)
    features = [fitted(x, kernel, False, count).features(x) for count in (10, 50, 250)]
    errors = [np.abs(f @ f.T - exact(kernel, x, x)).mean() for f in features]
    assert errors[0] > 5 * errors[1] > 25 * errors[2]


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("standardize", [True, False])
def test_features_far_from_zero_keep_their_distances(storage, standardize):
    x = np.random.default_rng(0).normal(size=(30, 2))
    found = fitted(storage(x + 1e9), KERNELS[0], standardize).features(storage(x + 1e9))
    near = fitted(x, KERNELS[0], standardize).features(x)
    np.testing.assert_allclose(found @ found.T, near @ near.T, atol=1e-5)


@given(st.integers(0, 1000), st.integers(1, 9), st.integers(-(2**63), 2**63))
def test_an_overview_does_not_depend_on_order_blocks_or_storage(data_seed, blocks, seed):
    x = rows(data_seed)
    x = np.vstack([x, x[:10], np.zeros((2, x.shape[1]))])
    parts = np.array_split(np.random.default_rng(data_seed).permutation(x), blocks)
    stored = [sparse.csr_matrix(part) if index % 2 else part for index, part in enumerate(parts)]
    merged, whole = reduce(add, (Overview.of(part, 15, seed) for part in stored)), Overview.of(x, 15, seed)
    np.testing.assert_array_equal(merged.landmarks.toarray(), whole.landmarks.toarray())
    assert len(np.unique(merged.landmarks.toarray(), axis=0)) == 15
    np.testing.assert_allclose(merged.means, x.mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(merged.deviations, x.std(axis=0), atol=1e-12)


def test_a_stored_or_negative_zero_hashes_as_an_absent_one():
    stored = sparse.csr_matrix(([0.0, 2.0], [0, 1], [0, 2]), (1, 3))
    assert row_hashes(stored, 1) == row_hashes(np.array([[-0.0, 2.0, 0.0]]), 1)


def test_every_row_is_as_likely_to_be_a_landmark():
    grid = np.array([(a, b) for a in range(8) for b in range(8)], dtype=float)
    chosen = np.concatenate([np.argsort(row_hashes(grid, seed))[:8] for seed in range(1000)])
    assert stats.chisquare(np.bincount(chosen, minlength=64)).pvalue > 0.001


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e200])
def test_a_bad_row_gives_nan_and_leaves_the_others_alone(kernel, storage, value):
    x = rows()
    nystrom, spoiled = fitted(x, kernel), x.copy()
    spoiled[3, 0] = value
    features = nystrom.features(storage(spoiled))
    assert np.isnan(features[3]).all()
    np.testing.assert_allclose(np.delete(features, 3, 0), np.delete(nystrom.features(x), 3, 0), atol=1e-8)


def test_identical_rows_give_one_landmark_and_finite_features():
    x = np.full((20, 2), 0.1)
    overview = Overview.of(x, 5, 0)
    assert default_gamma(overview.deviations, True) == 1
    np.testing.assert_allclose(fitted(x, KERNELS[0]).features(x), np.ones((20, 1)))


def test_the_default_gamma_is_one_over_the_total_variance():
    assert default_gamma(np.array([3.0, 4.0, 0.0]), False) == 1 / 25
    assert default_gamma(np.array([3.0, 4.0, 0.0]), True) == 1 / 2


def test_dense_sparse_and_empty_rows_stack_into_one_matrix():
    none = np.array([], dtype=np.int32)
    matrix = stacked(3, [none, np.array([2]), none], [np.array([1.0, 2, 3]), np.array([5.0]), np.array([])])
    np.testing.assert_array_equal(matrix.toarray(), [[1, 2, 3], [0, 0, 5], [0, 0, 0]])
