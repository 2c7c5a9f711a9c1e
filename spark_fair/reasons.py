"""The main reasons for each unfavorable decision of a fair classifier, by input column."""

import json
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from pyspark.ml import PipelineModel
from pyspark.ml.feature import (
    ElementwiseProduct,
    MaxAbsScalerModel,
    MinMaxScalerModel,
    PCAModel,
    RobustScalerModel,
    StandardScalerModel,
    VectorAssembler,
    VectorIndexerModel,
)
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_fair.additive.definition import LinearCard
from spark_fair.additive.linear import LinearTerms
from spark_fair.additive.reasons import cited_sql, rank_sql, shortfall_sql, with_reasons, worst_sql
from spark_fair.additive.shortfalls import possible_reasons
from spark_fair.core.binning.bins import Intervals
from spark_fair.engine import sql
from spark_fair.engine.columns import column, column_type, number_column
from spark_fair.engine.training_rows import vector_fields
from spark_fair.errors import InvalidInputError
from spark_fair.feature import KernelFeaturesModel

# Stages whose output slot i depends on input slot i alone.
_SLOT_BY_SLOT = (
    ElementwiseProduct,
    MaxAbsScalerModel,
    MinMaxScalerModel,
    RobustScalerModel,
    StandardScalerModel,
    VectorIndexerModel,
)
_FACTORS = (
    "array<struct<name:string,slots:array<int>,weights:array<double>,average:double,base:long,least:long>>"
)
_VALUES = "_spark_fair_values"


def add_reasons(
    model: Any,
    df: DataFrame,
    top: int = 4,
    output_col: str = "reasons",
    *,
    inputs: Sequence[str] | None = None,
) -> DataFrame:
    """Add the input columns that count most against each unfavorable decision, worst first.

    Only principal reasons are listed, so there may be fewer than `top`, but there is at least one. The column
    is null where the decision is favorable or missing.

    A scorecard's input counts by its points, and is given as "words: the applicant's value". A linear model's
    counts by coefficient × (value − training mean), summed over its slots, and is given by its name.

    Args:
        model: a fitted fair classifier, or a `PipelineModel` or tuned model that ends in one.
        df: the output of `model.transform`.
        inputs: for a linear model, the input column of each slot of the features. By default it is traced
            through the pipeline's stages, or else taken from the slots' names: "job=clerk" belongs to "job".
    """
    *stages, fair = _stages(model)
    card = getattr(fair, "card", None)
    if card is None and not (hasattr(fair, "featureMeans") and hasattr(fair, "getFavorableLabel")):
        raise InvalidInputError(
            f"Reasons explain denials, so they need a fitted fair classifier, not a {type(fair).__name__}. "
            "Pass one, or a PipelineModel that ends in one."
        )
    if isinstance(top, bool) or not isinstance(top, Integral) or top < 1:
        raise InvalidInputError(f"top is {top!r}. Give the number of reasons to list, 1 or more.")
    if output_col.lower() in (name.lower() for name in df.columns):
        raise InvalidInputError(f"The data already has a column '{output_col}'. Choose another output_col.")
    prediction = number_column(df, fair.getPredictionCol(), "The model's predictionCol")
    if card is not None:
        if inputs is not None:
            raise InvalidInputError(
                "A scorecard knows its input columns. Drop inputs, or set its reasonText."
            )
        return with_reasons(card, df, prediction == 1 - card.favorable_label, top=int(top), output=output_col)
    features = fair.getFeaturesCol()
    vector_fields(df, features, "The model's featuresCol")
    size = len(fair.featureMeans)
    names = list(_slot_inputs(fair, stages, df) if inputs is None else inputs)
    if len(names) != size:
        raise InvalidInputError(
            f"The model has {size} features, but inputs names {len(names)}. "
            "Pass inputs with the input column of each slot."
        )
    wrong_size = F.raise_error(f"Column '{features}' must hold vectors of size {size}, as in training.")
    is_denied = (prediction == 1 - fair.getFavorableLabel()) & column(features).isNotNull()
    reasons = F.when(F.size(_VALUES) == size, F.expr(_linear_reasons(fair, names, int(top))))
    return (
        df.withColumn(_VALUES, F.when(is_denied, vector_to_array(column(features))))
        .withColumn(output_col, F.when(F.col(_VALUES).isNotNull(), reasons.otherwise(wrong_size)))
        .drop(_VALUES)
    )


def _linear_reasons(fair: Any, names: Sequence[str], top: int) -> str:
    """SQL that reads the model from one literal, however wide it is."""
    terms = LinearTerms(fair)
    slots: dict[str, list[int]] = {}
    for slot, name in enumerate(names):
        slots.setdefault(str(name), []).append(slot)
    # The vector holds the inputs, so no bins are needed.
    card = terms.card([terms.effect(Intervals(name, ()), own, []) for name, own in slots.items()])
    assert isinstance(card, LinearCard)
    listed = [
        {
            "name": reason.words,
            "slots": own,
            "weights": terms.weights[own].tolist(),
            "average": terms.average(own),
            "base": reason.baseline,
            "least": reason.least,
        }
        for reason, own in zip(possible_reasons(card), slots.values(), strict=True)
    ]
    factors = f"from_json({sql.text(json.dumps(listed))}, '{_FACTORS}')"
    parts = f"zip_with(f.slots, f.weights, (slot, weight) -> get({_VALUES}, slot) * weight)"
    lost = shortfall_sql("f.base", f"aggregate({parts}, -f.average, (total, part) -> total + part)")
    # Spark has no `let`. Mapping over an array of one element works that element out once.
    rank = f"transform(array({lost}), lost -> {rank_sql('lost', 'f.least', 'place', len(slots))})[0]"
    worst = worst_sql(f"transform({factors}, (f, place) -> {rank})", min(top, len(slots)))
    cited = f"transform(array({worst}), worst -> {cited_sql('worst', len(slots))})[0]"
    return f"transform({cited}, place -> {factors}[place].name)"


def _stages(model: Any) -> list[Any]:
    if isinstance(model, PipelineModel):
        return [inner for stage in model.stages for inner in _stages(stage)]
    return _stages(model.bestModel) if hasattr(model, "bestModel") else [model]


def _slot_inputs(fair: Any, stages: list[Any], df: DataFrame) -> list[str]:
    features, size = fair.getFeaturesCol(), len(fair.featureMeans)
    traced = _trace(features, stages, df)
    if traced != [features]:
        return traced * size if len(traced) == 1 else traced
    if fair.featureNames is None:
        return [f"{features}[{slot}]" for slot in range(size)]
    return _named_inputs(fair.featureNames, df)


def _named_inputs(slot_names: Sequence[str], df: DataFrame) -> list[str]:
    columns = set(df.columns)
    return [name if name in columns else name.split("=")[0] for name in slot_names]


def _trace(name: str, stages: list[Any], df: DataFrame) -> list[str]:
    """The input column behind each slot of a column, or just one if it is behind them all."""
    for position in reversed(range(len(stages))):
        stage, earlier = stages[position], stages[:position]
        outputs, sources = _columns(stage, "outputCol"), _columns(stage, "inputCol")
        if not sources and name in _columns(stage, "featuresCol") and stage.hasParam("formula"):
            raise _mixed(stage, name)
        if name not in outputs:
            continue
        if isinstance(stage, VectorAssembler):
            parts = [(source, _trace(source, earlier, df)) for source in sources]
            return [
                slot
                for source, part in parts
                for slot in (part * _width(source, df) if len(part) == 1 else part)
            ]
        if len(sources) == len(outputs):
            sources = [sources[outputs.index(name)]]
        traced = [slot for source in sources for slot in _trace(source, earlier, df)]
        if isinstance(stage, _SLOT_BY_SLOT):
            return traced
        if len(set(traced)) != 1 or isinstance(stage, PCAModel | KernelFeaturesModel):
            raise _mixed(stage, name)
        return traced[:1]
    # No stage made it. A vector assembled beforehand may still name its slots.
    described = _description(name, df)
    slots = {slot["idx"]: slot.get("name") for kind in described.get("attrs", {}).values() for slot in kind}
    if slots and len(slots) == described.get("num_attrs") and all(slots.values()):
        return _named_inputs([slots[index] for index in sorted(slots)], df)
    return [name]


def _description(name: str, df: DataFrame) -> dict[str, Any]:
    """What MLlib records about a vector column's slots."""
    fields = [field for field in df.schema.fields if field.name.lower() == name.lower()]
    return fields[0].metadata.get("ml_attr", {}) if fields else {}


def _columns(stage: Any, param: str) -> list[str]:
    """The columns in a stage's Param, whether it is the plural or the singular one."""
    for name in (param + "s", param):
        if stage.hasParam(name) and stage.isDefined(name):
            value = stage.getOrDefault(name)
            return [value] if isinstance(value, str) else list(value)
    return []


def _width(name: str, df: DataFrame) -> int:
    if not isinstance(column_type(df, name, "The pipeline's VectorAssembler"), VectorUDT):
        return 1
    described = _description(name, df)
    if "num_attrs" in described:
        return int(described["num_attrs"])
    first = df.select(column(name)).where(column(name).isNotNull()).first()
    return 0 if first is None else len(first[0])


def _mixed(stage: Any, name: str) -> InvalidInputError:
    return InvalidInputError(
        f"The slots of '{name}' cannot be traced to input columns through {type(stage).__name__}. If each "
        "slot does come from one column, pass their names as inputs; otherwise fit without that stage."
    )
