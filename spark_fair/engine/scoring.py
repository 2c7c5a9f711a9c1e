"""Scoring inside the JVM, with no Python worker."""

import json
import uuid
from dataclasses import dataclass

from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import DenseVector
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.engine import jvm
from spark_fair.engine.columns import column
from spark_fair.engine.training_rows import vector_fields, vector_metadata
from spark_fair.errors import InvalidInputError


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
        margin = F.col(f"{prefix}_margin")
        scored = self._with_margin(df, prefix)
        probability = 1 / (1 + F.exp(-margin))
        outputs = {
            self.raw_prediction: array_to_vector(F.array(-margin, margin)),
            self.probability: array_to_vector(F.array(1 - probability, probability)),
            self.prediction: ((probability if self.on_probability else margin) > self.threshold).cast(
                "double"
            ),
        }
        # NaN is above every number in Spark SQL, so an unguarded one would be predicted 1.
        is_finite = F.abs(margin) < float("inf")
        problem = None if self.skip_invalid else self._failure("a NaN or infinite feature")
        guarded = {
            name: F.when(is_finite, value).otherwise(problem) for name, value in outputs.items() if name
        }
        return scored.withColumns(guarded).drop(*(f"{prefix}_{part}" for part in ("margin", "input", "raw")))

    def _check(self, df: DataFrame) -> None:
        vector_fields(df, self.features)
        width, _ = vector_metadata(df, self.features)
        if width is not None and width != len(self.coefficients):
            raise InvalidInputError(
                f"Column '{self.features}' has {width} features, and the model was fitted on "
                f"{len(self.coefficients)}. Prepare it with the same fitted stages as the training rows."
            )
        taken = {name.lower() for name in df.columns}
        for name in filter(None, (self.raw_prediction, self.probability, self.prediction)):
            if name.lower() in taken:
                raise InvalidInputError(
                    f"The output column '{name}' already exists. Rename it, or set another name on the model."
                )
            taken.add(name.lower())

    def _with_margin(self, df: DataFrame, prefix: str) -> DataFrame:
        """Adds the margin, which is NaN for a null vector that is to be skipped."""
        vector, width = vector_fields(df, self.features), len(self.coefficients)
        is_dense = vector["type"] == 1
        fits = F.when(is_dense, F.size(vector["values"])).otherwise(vector["size"]) == width
        misfit = self._failure(f"a vector whose size is not the model's {width}", can_skip=False)
        null = self._failure("a null vector")
        if not jvm.has_jvm(df.sparkSession):
            margin = F.when(fits, self._dot(vector, is_dense) + self.intercept).when(
                vector.isNotNull(), misfit
            )
            return df.withColumn(
                f"{prefix}_margin", margin.otherwise(float("nan") if self.skip_invalid else null)
            )
        stand_in = array_to_vector(F.array_repeat(F.lit(float("nan")), width)) if self.skip_invalid else null
        checked = F.when(fits, column(self.features)).when(vector.isNotNull(), misfit).otherwise(stand_in)
        df = df.withColumn(f"{prefix}_input", checked)
        df = jvm.with_margins(df, f"{prefix}_input", f"{prefix}_raw", self.coefficients, self.intercept)
        return df.withColumn(f"{prefix}_margin", F.unwrap_udt(F.col(f"{prefix}_raw"))["values"][1])

    def _dot(self, vector: Column, is_dense: Column) -> Column:
        # One JSON literal: `lit` of a list takes seconds for a few thousand numbers.
        weights = F.from_json(F.lit(json.dumps(self.coefficients.toArray().tolist())), "array<double>")
        terms = F.when(is_dense, F.zip_with(vector["values"], weights, lambda x, w: x * w)).otherwise(
            F.zip_with(vector["values"], vector["indices"], lambda x, index: x * F.get(weights, index))
        )
        return F.aggregate(terms, F.lit(0.0), lambda total, term: total + term)

    def _failure(self, found: str, can_skip: bool = True) -> Column:
        fix = "Mend the row, or set handleInvalid='skip' for null outputs." if can_skip else "Mend the row."
        return F.raise_error(f"spark_fair cannot score column '{self.features}': a row has {found}. {fix}")
