"""Arrow batches to blocks, with no JVM."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from spark_fair.core.data.blocks import concatenate
from spark_fair.core.settings import Attribute
from spark_fair.engine.arrow import DENSE, RowLayout, partition_sums


def batch(x, is_dense, groups):
    stored = [
        np.arange(len(row)) if dense else np.flatnonzero(row) for row, dense in zip(x, is_dense, strict=True)
    ]
    return pa.record_batch(
        {
            "size": pa.array(np.where(is_dense, DENSE, x.shape[1]), pa.int32()),
            "indices": pa.array(
                [[] if d else s for s, d in zip(stored, is_dense, strict=True)], pa.list_(pa.int32())
            ),
            "values": pa.array([row[s] for row, s in zip(x, stored, strict=True)], pa.list_(pa.float64())),
            "label": np.arange(len(x)) % 2.0,
            "z0": pa.array(groups, pa.string()),
        }
    )


def read(batches, block_bytes=0):
    layout = RowLayout("features", "label", None, (Attribute("group"),), block_bytes)
    return partition_sums(layout, lambda block: [block], batches)


@given(st.integers(0, 10**6), st.sampled_from([0, 0.5, 1]), st.sampled_from([0, 200]))
def test_slices_of_dense_sparse_and_mixed_batches_give_back_their_rows(seed, dense_share, block_bytes):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(30, 4)) * (rng.random((30, 4)) < 0.4)
    groups = rng.choice(np.array(["a", "b", None]), 30).tolist()
    whole = batch(x, rng.random(30) < dense_share, groups)
    blocks = read([whole.slice(0, 7), whole.slice(7, 0), whole.slice(7)], block_bytes)["sums"]

    block = concatenate(blocks)
    assert (len(blocks) > 3) == bool(block_bytes)
    assert sparse.csr_matrix(block.features).toarray() == pytest.approx(x)
    assert [["a", "b", None][code] for code in block.attributes[0].recoded(["a", "b"])] == groups


def test_too_many_groups_stop_the_reading_at_the_first_batch():
    batches = iter([batch(np.ones((150, 1)), np.ones(150, bool), [str(i) for i in range(150)])] * 5)
    assert read(batches)["refusals"] == [("groups", "group", 150)]
    assert len(list(batches)) == 4
