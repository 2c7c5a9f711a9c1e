"""What `train` understood of each column, for its log, its report and `--dry-run`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_fair.additive.binning import number_text
from spark_fair.batch.columns.encodings import Category, Feature
from spark_fair.batch.io.dates import DATE_TYPES
from spark_fair.batch.io.readings import Reading, is_hidden
from spark_fair.report import formats
from spark_fair.report.tables import Cells, TextTable

_MOST_MERGES = 10

Kind = Literal["number", "category", "date", "other"]


@dataclass(frozen=True)
class ColumnNote:
    column: str
    kind: Kind
    use: Literal["feature", "role", "left out"]
    """A column with a role, such as the label, is used but is no feature."""
    why: str


def column_notes(
    df: DataFrame,
    features: Sequence[Feature],
    reasons: Mapping[str, str],
    *,
    with_roles: Sequence[str],
    dates: Sequence[str],
    readings: Mapping[str, Reading],
) -> list[ColumnNote]:
    """`reasons` says why each other column is no feature."""
    learnt = {feature.name: feature for feature in features}
    notes = []
    for field in df.schema.fields:
        name = field.name
        if feature := learnt.get(name):
            kind: Kind = "category" if isinstance(feature, Category) else "number"
            notes.append(ColumnNote(name, kind, "feature", _described(feature, readings.get(name))))
        elif not is_hidden(name):
            notes.append(
                ColumnNote(
                    name,
                    "date" if name in dates else _kind_of(field.dataType),
                    "role" if name in with_roles else "left out",
                    f"it {reasons.get(name, f'is {field.dataType.simpleString()}')}",
                )
            )
    return notes


def notes_table(notes: Sequence[ColumnNote]) -> TextTable:
    uses = {"feature": "as a feature", "role": "not as a feature", "left out": "left out"}
    cells: Cells = {
        "Column": lambda note: note.column,
        "Read as": lambda note: note.kind,
        "Used": lambda note: uses[note.use],
        "How or why": lambda note: note.why,
    }
    return TextTable.of(notes, cells, words=cells)


def _kind_of(kind: T.DataType) -> Kind:
    if isinstance(kind, T.StringType | T.BooleanType):
        return "category"
    return (
        "number" if isinstance(kind, T.NumericType) else "date" if isinstance(kind, DATE_TYPES) else "other"
    )


def _described(feature: Feature, reading: Reading | None) -> str:
    if isinstance(feature, Category):
        parts = [
            formats.counted(len(feature.levels), "level") + " and rarer ones, pooled" * feature.has_other
        ]
        parts += [
            f"{formats.listed(map(repr, spellings))} taken as one"
            for spellings in feature.merged[:_MOST_MERGES]
        ]
        parts += [f"{len(feature.merged):,} such merges in all"] * (len(feature.merged) > _MOST_MERGES)
        parts += ["too many to tell a new one from a rare one"] * (feature.unseen_share is None)
    else:
        parts = [*([reading.describe()] if reading else []), f"mean {formats.significant(feature.mean)}"]
        parts += [f"codes {formats.listed(map(number_text, feature.codes))} kept apart"] * bool(feature.codes)
    return "; ".join(parts + [f"{formats.percent(feature.missing_share)} missing"] * feature.has_missing)
