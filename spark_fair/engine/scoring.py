"""Scoring inside the JVM, with no Python worker."""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import DenseVector
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.core.decisions import EXACT_PROBABILITY_BELOW
from spark_fair.engine import jvm
from spark_fair.engine.columns import check_outputs_are_new, column
from spark_fair.engine.training_rows import check_vector_width, vector_fields


class _Scratch(NamedTuple):
    """Names of the columns that scoring adds and then drops."""

    input: str
    margin: str
    raw: str
    probability: str


def _probabilities(margin: str) -> Column:
    return array_to_vector(F.expr(f"array(1 - 1 / (1 + exp(-{margin})), 1 / (1 + exp(-{margin})))"))


def with_outputs(
    df: DataFrame, outputs: dict[str, Column], vectors: tuple[str, str], prediction: str
) -> DataFrame:
    """Adds a classifier's columns, described as MLlib describes its own, for the stages that follow."""
    metadata: dict[str, dict] = {name: {"ml_attr": {"num_attrs": 2}} for name in vectors}
    metadata[prediction] = {"ml_attr": {"type": "nominal", "num_vals": 2}}
    return df.select(
        "*", *(value.alias(name, metadata=metadata.get(name, {})) for name, value in outputs.items())
    )


@dataclass(frozen=True)
class Scoring:
    coefficients: DenseVector
    intercept: float
    threshold: float
    on_probability: bool
    features: str
    skip_invalid: bool
    raw_prediction: str
    probability: str
    prediction: str
    """Like the other outputs, left out if its name is empty."""

    def apply(self, df: DataFrame) -> DataFrame:
        self._check(df)
        prefix = f"spark_fair_{uuid.uuid4().hex[:8]}"
        scratch = _Scratch(*(f"{prefix}_{part}" for part in _Scratch._fields))
        score = self._score_with_mllib if jvm.has_jvm(df.sparkSession) else self._score_with_sql
        scored = score(df, scratch)
        decided_on = F.unwrap_udt(scratch.probability if self.on_probability else scratch.raw)["values"][1]
        outputs = {
            self.raw_prediction: F.col(scratch.raw),
            self.probability: F.col(scratch.probability),
            self.prediction: (decided_on > self.threshold).cast("double"),
        }
        # NaN is above every number in Spark SQL, so an unguarded one would be predicted 1.
        is_finite = F.expr(f"abs({scratch.margin}) < double('infinity')")
        problem = None if self.skip_invalid else self._failure("a NaN or infinite feature")
        guarded = {
            name: F.when(is_finite, value).otherwise(problem) for name, value in outputs.items() if name
        }
        vectors = self.raw_prediction, self.probability
        return with_outputs(scored, guarded, vectors, self.prediction).drop(*scratch)

    def _check(self, df: DataFrame) -> None:
        vector_fields(df, self.features)
        check_vector_width(df, self.features, len(self.coefficients))
        check_outputs_are_new(df, (self.raw_prediction, self.probability, self.prediction))

    def _score_with_mllib(self, df: DataFrame, scratch: _Scratch) -> DataFrame:
        nans = f"array_repeat(double('nan'), {len(self.coefficients)})"
        checked = self._if_sound(df, column(self.features), lambda: array_to_vector(F.expr(nans)))
        df = df.withColumn(scratch.input, checked)
        df = jvm.with_scores(
            df, scratch.input, scratch.raw, scratch.probability, self.coefficients, self.intercept
        )
        df = df.withColumn(scratch.margin, F.unwrap_udt(scratch.raw)["values"][1])
        # MLlib builds the vector several times faster, but takes p as 1 − (1 − p), which loses a small one.
        is_small = F.expr(f"{scratch.margin} < {EXACT_PROBABILITY_BELOW}")
        exact = F.when(is_small, _probabilities(scratch.margin))
        return df.withColumn(scratch.probability, exact.otherwise(F.col(scratch.probability)))

    def _score_with_sql(self, df: DataFrame, scratch: _Scratch) -> DataFrame:
        dot = self._dot(vector_fields(df, self.features))
        df = df.withColumn(
            scratch.margin, self._if_sound(df, dot + self.intercept, lambda: F.lit(float("nan")))
        )
        margin = F.col(scratch.margin)
        return df.withColumns(
            {
                scratch.raw: array_to_vector(F.array(-margin, margin)),
                scratch.probability: _probabilities(scratch.margin),
            }
        )

    def _if_sound(self, df: DataFrame, value: Column, skipped: Callable[[], Column]) -> Column:
        """`value` where the vector has the model's size, and `skipped()` for a null that is to be skipped."""
        vector, width = vector_fields(df, self.features), len(self.coefficients)
        fits = F.when(vector["type"] == 1, F.size(vector["values"])).otherwise(vector["size"]) == width
        wrong_size = self._failure(f"a vector whose size is not the model's {width}", can_skip=False)
        null = skipped() if self.skip_invalid else self._failure("a null vector")
        return F.when(fits, value).when(F.isnotnull(vector), wrong_size).otherwise(null)

    def _dot(self, vector: Column) -> Column:
        # One JSON literal: `lit` of a list takes seconds for a few thousand numbers.
        weights = F.from_json(F.lit(json.dumps(self.coefficients.toArray().tolist())), "array<double>")
        terms = F.when(
            vector["type"] == 1, F.zip_with(vector["values"], weights, lambda x, w: x * w)
        ).otherwise(
            F.zip_with(vector["values"], vector["indices"], lambda x, index: x * F.get(weights, index))
        )
        return F.aggregate(terms, F.lit(0.0), lambda total, term: total + term)

    def _failure(self, found: str, can_skip: bool = True) -> Column:
        fix = "Mend the row, or set handleInvalid='skip' for null outputs." if can_skip else "Mend the row."
        return F.raise_error(f"spark_fair cannot score column '{self.features}': a row has {found}. {fix}")
