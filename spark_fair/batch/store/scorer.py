"""A stored version, loaded and ready to decide."""

from dataclasses import dataclass
from typing import Any

from pyspark.ml import PipelineModel
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_fair.batch.dataset.expressions import add_derived
from spark_fair.batch.features import FeaturePreparationModel
from spark_fair.batch.io.files import Location, cause
from spark_fair.batch.io.spelling import matching_names
from spark_fair.batch.store.versions import ModelStore
from spark_fair.errors import InvalidInputError
from spark_fair.reasons import add_reasons

DECISION = "_fair_decision"
SCORE = "_fair_score"
REASONS = "_fair_reasons"


@dataclass(frozen=True)
class Scorer:
    preparation: FeaturePreparationModel
    classifier: Any
    derivations: dict[str, str]

    @classmethod
    def from_store(cls, store: ModelStore, version: str) -> "Scorer":
        return cls.load(store.folder(version), store.manifest(version)["input"]["derivations"])

    @classmethod
    def load(cls, folder: Location, derivations: dict[str, str]) -> "Scorer":
        try:
            preparation, classifier = PipelineModel.load((folder / "pipeline").uri).stages
        except Exception as error:  # what PySpark raises depends on where the damage is
            raise InvalidInputError(
                f"The pipeline in {folder} cannot be loaded: {cause(error)} Restore it from a backup, or "
                "choose another version with `spark-fair models promote`."
            ) from None
        assert isinstance(preparation, FeaturePreparationModel)
        return cls(preparation, classifier, derivations)

    def save(self, folder: Location) -> None:
        PipelineModel([self.preparation, self.classifier]).save((folder / "pipeline").uri)

    def decide(self, df: DataFrame, reasons: int | None = None, *, rederive: bool = False) -> DataFrame:
        """Add DECISION (1 is favorable), SCORE and perhaps REASONS, all null where a feature is unreadable.

        The derived features are added too. `rederive` lets them replace columns of the same names.
        """
        df = add_derived(df, self.derivations, replace=rederive)
        model = self.classifier.copy({self.classifier.handleInvalid: "skip"})
        is_logistic = model.hasParam("probabilityCol")
        score = model.getProbabilityCol() if is_logistic else model.getRawPredictionCol()
        own = {model.getFeaturesCol(), model.getPredictionCol(), model.getRawPredictionCol(), score}
        for name in own:
            if matching_names(name, df.columns):
                raise InvalidInputError(
                    f"The data has a column '{name}', which the model needs for itself. Rename it."
                )
        scored = model.transform(self.preparation.transform(df))
        if reasons:
            scored = add_reasons(model, scored, reasons, REASONS, inputs=self.preparation.slotInputs)
        outputs = {
            DECISION: F.col(model.getPredictionCol()),
            SCORE: F.when(F.col(score).isNotNull(), vector_to_array(F.col(score))[1]),
        }
        return scored.withColumns(outputs).drop(*own)
