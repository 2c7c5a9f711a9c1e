import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_fair.core.data.passes import add
from spark_fair.engine.arrow_profile import DRAW, HELD_OUT, Distinct, Profiler

PROFILER = Profiler(
    ("x", "town"), ("group",), ("bad",), ("x",), most_groups=5, most_levels=50, sample_rows=20
)


def rows(seed, count=300):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": random.choice([np.nan, np.inf, *range(40)], count),
            "town": random.choice([None, "a", "b", "c"], count),
            "group": random.choice(["f", "m"], count),
            "bad": random.random(count) < 0.1,
            HELD_OUT: random.random(count) < 0.3,
            DRAW: random.random(count),
        }
    )


def profiled(table):
    return PROFILER(pa.Table.from_pandas(table, preserve_index=False).to_batches(64))


@given(st.integers(0, 1_000), st.integers(20, 280))
def test_a_profile_in_parts_agrees_with_pandas_on_the_whole(seed, cut):
    table = rows(seed)
    sums = add(profiled(table[:cut]), profiled(table[cut:]))
    train = table[~table.bad & ~np.isinf(table.x) & ~table[HELD_OUT]]
    x, town = sums["train"]["columns"].values()
    assert (sums["rows"], sums["train"]["rows"]) == (len(table), len(train))
    assert sums["errors"] == {"bad": table.bad.sum(), "x": np.isinf(table.x).sum()}
    assert (x.present, x.low, x.high, x.whole.count) == tuple(train.x.agg(["count", "min", "max", "nunique"]))
    assert x.mean == pytest.approx(train.x.mean())
    assert town.counts == train.town.value_counts().to_dict()
    assert sums["grouping"]["group"].counts == table.group.value_counts().to_dict()
    assert sums["sample"].table[DRAW].to_pylist() == sorted(train[DRAW])[:20]


@pytest.mark.parametrize("count", [5_000, 300_000])
def test_many_distinct_values_are_counted_to_a_few_percent(count):
    assert Distinct.of(np.arange(count, dtype=float).view(np.uint64)).count == pytest.approx(count, rel=0.1)


def test_too_many_groups_show_as_an_incomplete_count():
    assert not profiled(rows(0).assign(group=list(map(str, range(300)))))["grouping"]["group"].is_complete
