"""Rows that cannot be learnt from: refused, or skipped and counted."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.batch.columns.encodings import FeatureReader, is_unreadable, number_of
from spark_fair.batch.columns.profile import ProfilePlan, TableProfile
from spark_fair.batch.dataset.chosen import ChosenColumns
from spark_fair.batch.runtime import failures
from spark_fair.batch.settings.model import ModelSettings
from spark_fair.engine.columns import group_column

log = logging.getLogger(__name__)

LABEL, WEIGHT, EXPOSURE = "fair_label", "fair_weight", "fair_exposure"


def with_row_checks(
    plan: ProfilePlan, chosen: ChosenColumns, settings: ModelSettings, amounts: Mapping[str, Column]
) -> ProfilePlan:
    rows, reader = chosen.rows, FeatureReader(chosen.rows)
    checks = {f"no value in the label '{chosen.label}'": group_column(rows, chosen.label, "--label").isNull()}
    if WEIGHT in amounts:
        checks[f"a missing, negative or infinite weight '{chosen.weight}'"] = _fails(
            amounts[WEIGHT], lambda x: x >= 0
        )
    if EXPOSURE in amounts:
        checks[f"an exposure '{chosen.exposure}' that is not positive"] = _fails(
            amounts[EXPOSURE], lambda x: x > 0
        )
    if LABEL in amounts:
        power, label = settings.regression_family.power, amounts[LABEL]
        wanted = "positive" if power >= 2 else "0 or more" if power else "finite"
        is_outside = _fails(label, lambda x: x > 0 if power >= 2 else (x >= 0) | F.lit(not power))
        checks[f"a label '{chosen.label}' that is not {wanted}, as this --family needs"] = (
            label.isNotNull() & is_outside
        )
    if settings.champion:
        champion = chosen.roles.features[-1]
        checks[f"no champion's score '{champion}'"] = number_of(rows, champion).isNull()
    floating = [name for name in plan.numbers if isinstance(reader.type_of(name), T.DoubleType | T.FloatType)]
    return replace(plan, errors=checks, finite=floating)


def _fails(value: Column, test: Callable[[Column], Column]) -> Column:
    return ~(test(value) & (F.abs(value) < float("inf"))).eqNullSafe(True)


def valid_rows(df: DataFrame, plan: ProfilePlan, profile: TableProfile, settings: ModelSettings) -> DataFrame:
    reader = FeatureReader(df)
    found = {error: (rows, plan.errors[error]) for error, rows in profile.errors.items() if rows}
    found |= {
        f"an infinite '{name}'": (rows, F.expr(is_unreadable(reader.number(name))))
        for name, rows in profile.infinite.items()
        if rows
    }
    for error, (rows, _) in found.items():
        if settings.handle_invalid == "error":
            failures.report(
                f"{rows:,} of {profile.rows:,} rows have {error}. Mend them, leave them out with --where, "
                "or give --handle-invalid skip."
            )
        else:
            log.warning("Skipped %s of %s rows, which have %s.", f"{rows:,}", f"{profile.rows:,}", error)
    return df.where(~F.array_contains(F.array(*(test for _, test in found.values())), True)) if found else df
