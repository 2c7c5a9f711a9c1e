"""A stored version, loaded and ready to decide."""

import json
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_fair.additive.definition import Additive, Card, Tariff
from spark_fair.additive.reasons import with_reasons
from spark_fair.additive.scoring import outcome, price, total_ticks
from spark_fair.batch.card_inputs import card_input, is_readable
from spark_fair.batch.columns.encodings import FeatureReader
from spark_fair.batch.dataset.selection import add_derived
from spark_fair.batch.features import FeaturePreparationModel
from spark_fair.batch.io.locations import Location
from spark_fair.batch.runtime.failures import cause
from spark_fair.batch.store.versions import ModelStore
from spark_fair.engine.persistence import load_pipeline, save_pipeline
from spark_fair.errors import InvalidInputError

DECISION = "_fair_decision"
SCORE = "_fair_score"
POINTS = "_fair_points"
REASONS = "_fair_reasons"

_ASIDE, _IS_READABLE, _TOTAL = "_fair_aside", "_fair_is_readable", "_fair_total"


@dataclass(frozen=True)
class Scorer:
    preparation: FeaturePreparationModel
    model: Any
    derivations: dict[str, str]

    @classmethod
    def of_fit(
        cls, preparation: FeaturePreparationModel, model: Any, derivations: dict[str, str]
    ) -> "Scorer":
        return cls(preparation.completed(model), model, derivations)

    @classmethod
    def from_store(cls, store: ModelStore, version: str) -> "Scorer":
        return cls.load(store.folder(version), store.manifest(version)["input"]["derivations"])

    @classmethod
    def load(cls, folder: Location, derivations: dict[str, str]) -> "Scorer":
        try:
            preparation, model = load_pipeline(SparkSession.active(), (folder / "pipeline").uri)
        except Exception as error:  # what PySpark raises depends on where the damage is
            raise _unloadable(folder, error) from None
        assert isinstance(preparation, FeaturePreparationModel)
        return cls(preparation, model, derivations)

    def save(self, folder: Location) -> None:
        save_pipeline(SparkSession.active(), [self.preparation, self.model], (folder / "pipeline").uri)

    @property
    def card(self) -> Card | None:
        """None unless it is a scorecard."""
        return getattr(self.model, "card", None)

    @property
    def additive(self) -> Additive:
        return self.preparation.additive(self.model)

    @property
    def learnt(self) -> tuple[Any, ...]:
        """All that a decision depends on."""
        return self.preparation.features, self.additive

    def decide(self, df: DataFrame, reasons: int | None = None, *, rederive: bool = False) -> DataFrame:
        """Add DECISION (1 is favorable), SCORE, POINTS and perhaps REASONS. A price is a SCORE, with 1.

        All are null where a feature is unreadable or the champion's score is missing. The derived features
        are added too, and `rederive` lets them replace columns of the same names.
        """
        df, card = add_derived(df, self.derivations, replace=rederive), self.additive
        reader, features = FeatureReader(df), self.preparation.features
        # The model reads its inputs under the user's own names, so the row's columns are set aside. In one
        # struct they would all be read, whichever a query needs.
        aside = [f"{_ASIDE}{place}" for place in range(len(df.columns))]
        rows = df.selectExpr("*", is_readable(reader, features), *(card_input(reader, f) for f in features))
        rows = rows.toDF(*aside, _IS_READABLE, *(each.name for each in features))
        rows = rows.withColumn(_TOTAL, total_ticks(card, rows))
        # NaN is above every number in Spark SQL, so an unguarded one would be approved.
        total = F.expr(f"if({_IS_READABLE} AND abs({_TOTAL}) < double('inf'), {_TOTAL}, NULL)")
        if isinstance(card, Tariff):
            amount = price(card.link, total)
            amount = F.when(F.abs(amount) < float("inf"), amount)
            outputs = {DECISION: F.when(amount.isNotNull(), 1.0), SCORE: amount}
        else:
            points, log_odds, is_favorable = outcome(card, total)
            outputs = {
                DECISION: is_favorable.cast("double"),
                SCORE: 1 / (1 + F.exp(-log_odds)) if self.model.hasParam("probabilityCol") else log_odds,
                POINTS: points,
            }
            if reasons:
                rows = with_reasons(card, rows, ~is_favorable, top=reasons, output=REASONS)
                outputs[REASONS] = F.col(REASONS)
        return rows.select(*aside, *outputs.values()).toDF(*df.columns, *outputs)


def check_pipeline_files(folder: Location) -> None:
    """Where Spark cannot load a version: refuse one whose stages are gone or cut short."""

    def metadata(stage: Location) -> Any:
        parts = stage / "metadata"
        texts = [(parts / name).read_text() for name in parts.names() if name.startswith("part-")]
        if not texts:
            raise FileNotFoundError(f"{parts} is missing or empty")
        return json.loads("".join(texts))

    try:
        for index, uid in enumerate(metadata(folder / "pipeline")["paramMap"]["stageUids"]):
            metadata(folder / "pipeline" / "stages" / f"{index}_{uid}")
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise _unloadable(folder, error) from None


def _unloadable(folder: Location, error: Exception) -> InvalidInputError:
    return InvalidInputError(
        f"The pipeline in {folder} cannot be loaded: {cause(error)} Restore it from a backup, or "
        "choose another version with `spark-fair models promote`."
    )
