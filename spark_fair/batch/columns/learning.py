"""From the profile of the training rows to features, with every column checked and described."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_fair.batch.columns import checks as checks
from spark_fair.batch.columns.encodings import UNSEEN, Category, Feature, FeatureReader, Number
from spark_fair.batch.columns.profile import ProfilePlan, TableProfile
from spark_fair.batch.io.notation import DATE_TYPES
from spark_fair.batch.io.readings import Reading, code_column, is_hidden
from spark_fair.batch.runtime import failures
from spark_fair.core.binning.bins import number_text
from spark_fair.core.data.passes import add
from spark_fair.engine.arrow_profile import NumberSummary, TextSummary
from spark_fair.report import formats
from spark_fair.report.tables import Cells, TextTable

log = logging.getLogger(__name__)
_MOST_MERGES = 10

Kind = Literal["number", "category", "date", "other"]


@dataclass(frozen=True)
class FeatureRules:
    names: list[str]
    categorical: Collection[str]
    """Categories, whatever they look like."""
    trusted: Collection[str]
    """Numbers that are never taken for identifiers."""
    min_level_count: int
    max_levels: int
    why_text: Mapping[str, str | None] = field(default_factory=dict)
    exact: Collection[str] = ()
    """Categories whose spellings are not merged."""
    far_values: Mapping[str, Collection[float | None]] = field(default_factory=dict)
    """The numbers to look for codes in, each with the far values that are known to be none."""

    def plan(self, reader: FeatureReader) -> ProfilePlan:
        """Of the columns whose type a feature can have."""
        types = {name: reader.type_of(name) for name in self.names}
        usable = [name for name, kind in types.items() if isinstance(kind, checks.FEATURE_TYPES)]
        is_category = {
            name: name in self.categorical or isinstance(types[name], checks.CATEGORY_TYPES)
            for name in usable
        }
        return ProfilePlan(
            numbers=[name for name in usable if not is_category[name]],
            categories=[name for name in usable if is_category[name]],
            max_levels=self.max_levels,
        )


@dataclass(frozen=True)
class LearntFeatures:
    features: list[Feature]
    dates: list[str]
    """The columns that were left out for being dates."""


def learn_features(reader: FeatureReader, profile: TableProfile, rules: FeatureRules) -> LearntFeatures:
    features: list[Feature] = []
    dates = []
    for name in rules.names:
        kind, summary = reader.type_of(name), profile.train.columns.get(name)
        text = summary if isinstance(summary, TextSummary) and name not in rules.categorical else None
        number = summary if isinstance(summary, NumberSummary) and name not in rules.trusted else None
        if (
            isinstance(kind, DATE_TYPES)
            or (text and checks.holds_dates(text))
            or (number and checks.are_dates(number, profile.sample[name].to_numpy(float)))
        ):
            dates.append(name)
        elif summary is None:
            failures.report(checks.not_a_feature(name, f"it is {kind.simpleString()}"))
        else:
            if not summary.present:
                log.warning("The feature '%s' has no value in any training row.", name)
            elif profile.held_out.rows and not profile.held_out.columns[name].present:
                log.warning("The feature '%s' has no value in any held-out row.", name)
            # One stray word makes a column text, on whichever side of the split it falls.
            is_sound = not text or checks.check_text(
                name, add(text, profile.held_out.columns[name]), rules.why_text.get(name)
            )
            features.append(
                _category(name, summary, profile, rules, is_sound)
                if isinstance(summary, TextSummary)
                else _number(name, summary, profile, rules)
            )
    return LearntFeatures(features, dates)


def _number(name: str, summary: NumberSummary, profile: TableProfile, rules: FeatureRules) -> Number:
    if name not in rules.trusted:
        checks.check_numbers(name, summary, profile.sample[name].to_numpy(float))
    if name in rules.far_values:
        checks.check_far_values(name, profile.sample[name].to_numpy(float), rules.far_values[name])
    codes = profile.train.columns.get(code_column(name))
    assert not isinstance(codes, NumberSummary)
    return Number.learnt(name, summary, codes, profile.train.rows)


def _category(
    name: str, summary: TextSummary, profile: TableProfile, rules: FeatureRules, is_sound: bool
) -> Category:
    limits = {"min_rows": rules.min_level_count, "max_levels": rules.max_levels}
    feature = Category.learnt(name, summary, profile.train.rows, **limits, is_exact=name in rules.exact)
    if is_sound and feature.rows_by_level(summary).total() < summary.present / 2:
        log.warning(
            "Most rows of the feature '%s' have a level too rare for a slot of its own. See "
            "--min-level-count and --max-levels.",
            name,
        )
    held_out = profile.held_out.columns[name]
    assert isinstance(held_out, TextSummary)
    unseen = {text: rows for text, rows in held_out.counts.items() if feature.code_of(text) == UNSEEN}
    if is_sound and unseen:
        rows = f"{sum(unseen.values()):,} of {profile.held_out.rows:,} held-out rows"
        log.warning("%s have a level of '%s' unseen in training, such as '%s'.", rows, name, min(unseen))
    return feature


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
    for column in df.schema.fields:
        name = column.name
        if feature := learnt.get(name):
            kind: Kind = "category" if isinstance(feature, Category) else "number"
            notes.append(ColumnNote(name, kind, "feature", _described(feature, readings.get(name))))
        elif not is_hidden(name):
            notes.append(
                ColumnNote(
                    name,
                    "date" if name in dates else _kind_of(column.dataType),
                    "role" if name in with_roles else "left out",
                    f"it {reasons.get(name, f'is {column.dataType.simpleString()}')}",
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
