"""The user's columns as the flat ones that executors read, with every check that needs only the schema."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.settings import Attribute, Control
from spark_fair.engine.arrow import DENSE, NULL_VECTOR, Amounts, RowLayout
from spark_fair.engine.arrow_columns import Coding, attribute_columns
from spark_fair.engine.columns import (
    column,
    column_type,
    group_column,
    intersection_column,
    intersection_name,
    intersections,
    number_column,
)
from spark_fair.errors import InvalidInputError

KERNEL_FEATURE = "kernel_landmark_"
"""Begins the name of each, which a `VectorAssembler` keeps after its own prefix."""


class RawInputs(Protocol):
    def columns(self, df: DataFrame) -> dict[str, Column]:
        """As `arrow_columns` reads them."""


@dataclass(frozen=True)
class Source:
    """Where a fit's rows come from. Fits with equal sources share one cached copy and their passes."""

    features: str | RawInputs
    """A vector column, or raw columns that `coding` turns into features."""
    label: str
    weight: str | None
    sensitive: tuple[str, ...] = ()
    intersectional: bool = False
    probabilities: tuple[tuple[str, tuple[str, ...]], ...] = ()
    continuous: tuple[str, ...] = ()
    skip_invalid: bool = False
    block_bytes: float = 0
    aggregation_depth: int = 2
    warm_start_rows: int = SampleLimits.rows
    seed: int = 0
    coding: Coding | None = None
    amounts: Amounts | None = None
    controls: tuple[str, ...] = ()

    @property
    def intersections(self) -> list[tuple[str, ...]]:
        """The columns of each attribute of kind "groups"."""
        return list(intersections(self.sensitive, self.intersectional).values())

    @property
    def attributes(self) -> tuple[Attribute, ...]:
        return (
            *(Attribute(intersection_name(names)) for names in self.intersections),
            *(Attribute(name, "probabilities", columns) for name, columns in self.probabilities),
            *(Attribute(name, "continuous") for name in self.continuous),
        )

    def attributes_of(self, df: DataFrame) -> list[Attribute]:
        """`attributes`, with what the columns' types add."""
        fractional = {
            name
            for name in self.sensitive
            if isinstance(column_type(df, name, "sensitiveCols"), T.FractionalType)
        }
        return [replace(a, must_be_whole=a.name in fractional) for a in self.attributes]

    @property
    def layout(self) -> RowLayout:
        features = self.features if isinstance(self.features, str) else self.coding
        return RowLayout(
            features, self.label, self.weight, self.attributes, self.block_bytes, amounts=self.amounts
        )


def vector_fields(df: DataFrame, name: str, setting: str = "featuresCol") -> Column:
    """A vector column as its struct of type, size, indices and values."""
    kind = column_type(df, name, setting)
    if not isinstance(kind, VectorUDT):
        raise InvalidInputError(
            f"{setting} needs pyspark.ml vectors, but column '{name}' is {kind.simpleString()}. "
            "Build it with VectorAssembler or pyspark.ml.functions.array_to_vector."
        )
    return F.unwrap_udt(column(name))


def flatten(df: DataFrame, source: Source) -> DataFrame:
    if df.isStreaming:
        raise InvalidInputError("A streaming DataFrame can be scored but not fitted on. Fit on a table.")
    features = source.features
    columns = _vector_columns(df, features) if isinstance(features, str) else features.columns(df)
    columns["label"] = number_column(df, source.label, "labelCol")
    if source.weight:
        columns["weight"] = number_column(df, source.weight, "weightCol")
    for role in ("exposure", "offset"):
        if name := getattr(source.amounts, role, None):
            columns[role] = number_column(df, name, f"{role}Col")
    columns |= find_controls(df, source.controls, ())[1]
    for index, attribute in enumerate(source.attributes):
        for name, key in attribute_columns(index, attribute).items():
            if attribute.kind == "groups":
                columns[key] = intersection_column(df, source.intersections[index], "sensitiveCols")
            else:
                setting = "groupProbabilityCols" if attribute.groups else "continuousSensitiveCols"
                columns[key] = number_column(df, name, setting)
    return df.select(*(value.alias(name) for name, value in columns.items()))


def _vector_columns(df: DataFrame, name: str) -> dict[str, Column]:
    # A fit also takes the struct behind a vector, which the jobs write in SQL, faster than MLlib can.
    is_struct = column_type(df, name, "featuresCol").simpleString() == VectorUDT.sqlType().simpleString()
    vector = column(name) if is_struct else vector_fields(df, name)
    # Arrow conversion is several times slower for a whole struct, or for a list column that holds nulls.
    return {
        "size": F.when(vector.isNull(), NULL_VECTOR)
        .when(vector["type"] == 1, DENSE)
        .otherwise(vector["size"]),
        "indices": F.coalesce(vector["indices"], F.array().cast("array<int>")),
        "values": F.coalesce(vector["values"], F.array().cast("array<double>")),
    }


def vector_metadata(df: DataFrame, name: str) -> tuple[int | None, list[str] | None]:
    """The width and the feature names that earlier stages recorded on a vector column."""
    field = next(
        f for f in sorted(df.schema.fields, key=lambda f: f.name != name) if f.name.lower() == name.lower()
    )
    described = field.metadata.get("ml_attr", {})
    slots = [slot for kind in described.get("attrs", {}).values() for slot in kind]
    width = described.get("num_attrs")
    names = {slot["idx"]: slot["name"] for slot in slots if "name" in slot}
    if not names or width is None:
        return width, None
    return width, [names.get(index, f"{name}_{index}") for index in range(width)]


def find_controls(
    df: DataFrame, names: Sequence[str], categorical: Sequence[str]
) -> tuple[list[Control], dict[str, Column]]:
    """Each control, and its column under the name that executors read it by. Needs only the schema."""
    controls: list[Control] = []
    columns = {}
    for name in names:
        is_category = name in categorical or not isinstance(column_type(df, name, "controls"), T.NumericType)
        position = sum(control.is_category == is_category for control in controls)
        controls.append(Control(name, position, is_category))
        kind, read = ("category", group_column) if is_category else ("number", number_column)
        columns[f"{kind}{position}"] = read(df, name, "controls")
    return controls, columns


def check_vector_width(df: DataFrame, name: str, width: int) -> None:
    if (described := vector_metadata(df, name)[0]) not in (None, width):
        raise InvalidInputError(
            f"Column '{name}' has {described} features, and the model was fitted on {width}. Prepare it with "
            "the same fitted stages as the training rows."
        )
