"""One pass over the rows of a fit, which is all that its checks and its features are made from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.batch.columns.encodings import FeatureReader
from spark_fair.batch.io.readings import code_column
from spark_fair.batch.io.values import MAX_SPELLINGS
from spark_fair.core.binning.bins import MAX_DISTINCT_VALUES
from spark_fair.engine.arrow_profile import DRAW, HELD_OUT, NumberSummary, Profiler, TextSummary
from spark_fair.engine.rdd_route import scan
from spark_fair.models.shared.leakage import sample_frame

_SAMPLE_ROWS = (2_000, 20_000)
_SAMPLE_CELLS = 500_000
_LEVELS_OF_ALL_COLUMNS = 2_000_000


@dataclass(frozen=True)
class ProfilePlan:
    numbers: list[str]
    categories: list[str]
    max_levels: int
    grouping: list[str] = field(default_factory=list)
    """Categories that are counted in every row, valid or not."""
    finite: list[str] = field(default_factory=list)
    """Those of `numbers` in which an infinity makes a row invalid."""
    errors: Mapping[str, Column] = field(default_factory=dict)
    """What else does."""
    also_sampled: Mapping[str, Column] = field(default_factory=dict)
    held_out: str = "false"
    """SQL."""
    sketched: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """As in a `Profiler`, and so are the next three."""
    label: str = ""
    favorable: Collection[str] = ()
    weight: str = ""


@dataclass(frozen=True)
class Side:
    """The valid rows on one side of the split. A number's missing codes are under its `code_column`."""

    rows: int
    weighted_rows: int
    columns: dict[str, NumberSummary | TextSummary]


@dataclass(frozen=True)
class TableProfile:
    rows: int
    errors: dict[str, int]
    infinite: dict[str, int]
    grouping: dict[str, TextSummary]
    train: Side
    held_out: Side
    sample: pd.DataFrame
    """A bounded, uniform sample of the training side."""


def sample_rows(columns: int) -> int:
    return int(np.clip(_SAMPLE_CELLS // max(columns, 1), *_SAMPLE_ROWS))


def profile_rows(df: DataFrame, plan: ProfilePlan) -> TableProfile | None:
    """None if there are no rows."""
    reader = FeatureReader(df)
    read = {name: reader.number(name) for name in plan.numbers}
    read |= {name: reader.text(name) for name in [*plan.categories, *plan.grouping]}
    read |= {
        code_column(name): f"string({code})" for name in plan.numbers if (code := reader.missing_code(name))
    }
    place = {name: f"c{index}" for index, name in enumerate([*read, *plan.also_sampled])}
    errors = {f"error{index}": error for index, error in enumerate(plan.errors)}
    added = {name: plan.errors[error] for name, error in errors.items()}
    added |= {place[name]: value for name, value in plan.also_sampled.items()}
    flat = df.select(
        *(F.expr(f"{value} AS {place[name]}") for name, value in read.items()),
        *(value.alias(name) for name, value in added.items()),
        F.expr(plan.held_out).alias(HELD_OUT),
        F.rand(seed=0).alias(DRAW),
    )
    profiler = Profiler(
        summarised=tuple(place[name] for name in read),
        grouping=tuple(place[name] for name in plan.grouping),
        errors=tuple(errors),
        finite=tuple(place[name] for name in plan.finite),
        most_groups=MAX_SPELLINGS,
        most_levels=max(
            min(MAX_DISTINCT_VALUES, _LEVELS_OF_ALL_COLUMNS // max(len(read), 1)), 4 * plan.max_levels
        ),
        sample_rows=sample_rows(len(plan.numbers) + len(plan.categories)),
        sketched={place[name]: specials for name, specials in plan.sketched.items()},
        label=place.get(plan.label, ""),
        favorable=plan.favorable,
        weight=place.get(plan.weight, ""),
    )
    # Each task returns a sample, and costs a Python worker's turn however small it is.
    tasks = df.sparkSession.sparkContext.defaultParallelism
    sums = scan(
        flat.coalesce(tasks), profiler, 2 * profiler.sample_rows * len(place), "profiling the columns"
    )
    if not (sums and sums["rows"]):
        return None

    def side(which: str) -> Side:
        return Side(**sums[which] | {"columns": {name: sums[which]["columns"][place[name]] for name in read}})

    return TableProfile(
        rows=sums["rows"],
        errors={error: sums["errors"][name] for name, error in errors.items()},
        infinite={name: sums["errors"][place[name]] for name in plan.finite},
        grouping={name: sums["grouping"][place[name]] for name in plan.grouping},
        train=side("train"),
        held_out=side("held_out"),
        sample=sample_frame(sums["sample"].table, place),
    )
