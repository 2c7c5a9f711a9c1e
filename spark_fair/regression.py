"""Prices and other amounts under a fairness goal, as `pyspark.ml` stages.

    model = FairRatingTable(
        inputCols=["age", "bonus"], labelCol="claims", family="tweedie", sensitiveCols=["sex"]
    ).fit(policies)
    print(model.baseRate, model.relativities)

Every Param is a keyword argument of the estimator; `explainParams()` describes them. Saved stages name the
classes below, so they stay in this module.
"""

import numpy as np
import pandas as pd
from pyspark.ml.linalg import Vector
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_fair.additive.definition import Tariff
from spark_fair.additive.linear import PriceTerms
from spark_fair.additive.scoring import price, total_ticks
from spark_fair.additive.table import to_csv
from spark_fair.engine.columns import HIDDEN, check_outputs_are_new, number_column
from spark_fair.engine.scoring import Scoring
from spark_fair.models.linear import Coefficients
from spark_fair.models.regression.model import RegressionModel, Regressor
from spark_fair.models.regression.params import GlmParams, RatingTableParams
from spark_fair.models.regression.request import TableRequest, family_of, glm_request
from spark_fair.models.shared.request import FitRequest
from spark_fair.report.tables import from_record

_MARGINS = f"{HIDDEN}margins"


class FairGeneralizedLinearRegressionModel(RegressionModel, Coefficients, GlmParams):
    """Scoring reads the feature vector, and any offset."""

    def predict(self, value: Vector) -> float:
        """With an offset of 0."""
        margin = self._margin(value)
        return float(np.exp(margin)) if family_of(self).link == "log" else margin

    def _terms(self) -> PriceTerms:
        return PriceTerms(self, family_of(self).link)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        check_outputs_are_new(dataset, [self.getPredictionCol()])
        skips = self.getHandleInvalid() == "skip"
        scoring = Scoring(
            self.coefficients, self.intercept, 0.0, False, self.getFeaturesCol(), skips, _MARGINS, "", ""
        )
        margin = F.unwrap_udt(_MARGINS)["values"][1]
        if offset := self.getOffsetCol():
            value = number_column(dataset, offset, "offsetCol")
            problem = f"spark_fair cannot score column '{offset}': a row has no finite offset. Mend the row."
            margin += F.when(F.abs(value) < float("inf"), value).otherwise(
                None if skips else F.raise_error(problem)
            )
        prediction = price(family_of(self).link, margin)
        return scoring.apply(dataset).withColumn(self.getPredictionCol(), prediction).drop(_MARGINS, "")


class FairGeneralizedLinearRegression(Regressor[FairGeneralizedLinearRegressionModel], GlmParams):
    """A generalized linear model whose groups' mean predictions keep a ratio: 0.95, unless a goal is set."""

    _model_class = FairGeneralizedLinearRegressionModel

    def _request(self) -> FitRequest:
        return glm_request(self)


class FairRatingTableModel(RegressionModel, RatingTableParams):
    """A price is `baseRate` times one of `relativities` for each column. The identity link adds them."""

    @property
    def tariff(self) -> Tariff:
        return Tariff.from_json(self._state["tariff"])

    @property
    def baseRate(self) -> float:
        return float(self.tariff.shown(self.tariff.base_ticks))

    @property
    def relativities(self) -> pd.DataFrame:
        """A row for each bin: column, bin, exposure, observed, relativity, unconstrained_relativity."""
        return from_record(self._state["relativities"])

    def toSQL(self, table: str, dialect: str = "spark", prefix: str = "") -> str:
        """One `SELECT` of the table's columns and then, after `prefix`, prediction."""
        from spark_fair.additive.sql import to_sql  # only an export should wait for sqlglot to load

        return to_sql(self.tariff, table=table, dialect=dialect, prefix=prefix)

    def toPMML(self, prefix: str = "") -> str:
        """The text of a PMML 4.4 `RegressionModel`."""
        from spark_fair.additive.pmml import to_pmml

        return to_pmml(self.tariff, prefix=prefix)

    def toCSV(self) -> str:
        """The base rate and the relativities, for a spreadsheet."""
        return to_csv(self.tariff)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        check_outputs_are_new(dataset, [self.getPredictionCol()])
        prediction = price(self.tariff.link, total_ticks(self.tariff, dataset))
        return dataset.withColumn(self.getPredictionCol(), prediction).drop("")

    @property
    def _additive(self) -> Tariff:
        return self.tariff


class FairRatingTable(Regressor[FairRatingTableModel], RatingTableParams):
    """A base rate and relativities from raw columns, balanced to the labels' total, under the same goals."""

    _model_class = FairRatingTableModel

    def _request(self) -> FitRequest:
        return TableRequest.of_table(self)
