"""A scorecard's input columns: what each is, what may be asked of it, and its bins."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame

from spark_fair.additive.definition import SUREST_PROBABILITY
from spark_fair.additive.scoring import level_value, number_value, stored_as
from spark_fair.core.binning.bins import (
    MAX_DISTINCT_VALUES,
    OTHER,
    Binning,
    Intervals,
    Levels,
    choose_levels,
    too_many_levels,
)
from spark_fair.core.binning.edges import LEVEL_PENALTY, find_edges, step_penalty
from spark_fair.core.binning.sketch import LabelledSketch
from spark_fair.core.data.counts import no_training_rows
from spark_fair.core.settings import Attribute, Learner, Run
from spark_fair.engine.arrow_columns import CHAMPION, Coding, attribute_columns, input_name
from spark_fair.engine.arrow_profile import Profiler
from spark_fair.engine.columns import number_column
from spark_fair.engine.spark_data import SparkData
from spark_fair.errors import InvalidInputError, check_among
from spark_fair.models.binned.params import MAX_CARD_BINS, BinParams
from spark_fair.models.shared.leakage import find_leaks, sample_frame

# Each task returns its own sample, and on Connect the first pass brings them all to the driver.
_SAMPLE_ROWS = 2_000


@dataclass(frozen=True)
class Bins:
    """What one pass over the training rows found."""

    binnings: tuple[Binning, ...]
    penalties: tuple[float, ...]
    """For each bin, in multiples of regParam. An interval's is on the step up to it."""
    rows: int
    champion_col: str | None
    champion: LabelledSketch | None
    warnings: Sequence[str]

    @property
    def coding(self) -> Coding:
        is_probability = self.champion is not None and self.champion.kind == "probability"
        return Coding(self.binnings, self.champion_col, SUREST_PROBABILITY if is_probability else None)

    @property
    def feature_columns(self) -> list[str]:
        """The column behind each feature."""
        names = [binning.column for binning in self.binnings for _ in binning.labels]
        return [*names, self.champion_col] if self.champion_col else names

    def learner(self, learner: Learner, directions: Mapping[str, int]) -> Learner:
        """With a run for each number, in the direction of the margin that is named for it, if one is."""
        runs, categories = [], []
        for binning, start in zip(self.binnings, self.coding.starts, strict=False):
            name, direction = binning.column, directions.get(binning.column)
            if isinstance(binning, Intervals):
                runs += [Run(start, start + binning.intervals, direction)] * bool(binning.edges or direction)
            elif direction:
                raise InvalidInputError(
                    f"monotone gives a direction to '{name}', which is a category, whose levels have no "
                    "order. Take it out of monotone, or code the column as a number."
                )
            else:
                categories.append(self.features_of([name]))
        return replace(learner, standardization=False, runs=tuple(runs), categories=tuple(categories))

    def features_of(self, columns: Collection[str]) -> tuple[int, ...]:
        return tuple(feature for feature, name in enumerate(self.feature_columns) if name in columns)


@dataclass(frozen=True)
class InputProfile:
    """What bins are made from. A job has it already, from the pass in which it checks the columns."""

    rows: int
    numbers: Mapping[str, Any]
    """A `LabelledSketch` of each."""
    levels: Mapping[str, Mapping[str, int]]
    spellings: Mapping[str, Levels] = field(default_factory=dict)
    """Of the categories whose levels are written in several ways."""
    warnings: Sequence[str] = ()
    """Of leakage and proxies. A job has none here, since its gate judges them."""


@dataclass(frozen=True)
class Inputs:
    """All that decides the bins. Fits with equal inputs share them."""

    names: tuple[str, ...]
    categorical: frozenset[str]
    specials: tuple[tuple[float, ...], ...]
    champion: str | None
    max_bins: int
    min_bin_count: int
    profile: InputProfile | None = field(compare=False)

    @staticmethod
    def of(params: BinParams, champion: str | None = None) -> "Inputs":
        check_roles(params, champion)
        names, specials = params.getInputCols(), params.getSpecialValues()
        return Inputs(
            names=tuple(names),
            categorical=frozenset(params.getCategoricalCols()),
            specials=tuple(tuple(specials.get(name, ())) for name in names),
            champion=champion or None,
            max_bins=params.getMaxBins(),
            min_bin_count=params.getMinBinCount(),
            profile=params._profile,
        )

    def columns(self, df: DataFrame) -> dict[str, Column]:
        columns = {
            input_name(position): (level_value if self.is_category(df, name) else number_value)(df, name)
            for position, name in enumerate(self.names)
        }
        if self.champion:
            columns[CHAMPION] = number_column(df, self.champion, "championCol")
        return columns

    def is_category(self, df: DataFrame, name: str) -> bool:
        return stored_as(df, name) != "number" or name in self.categorical

    def find_bins(self, df: DataFrame, data: SparkData, attributes: Sequence[Attribute]) -> Bins:
        for name, codes in zip(self.names, self.specials, strict=True):
            if codes and self.is_category(df, name):
                raise InvalidInputError(
                    f"specialValues names '{name}', which is a category, whose levels have their own bins "
                    "already. Take it out of specialValues, or make the column a number."
                )
        profile = self.profile or self._profiled(df, data, attributes)
        champion = self._champion_scores(profile)
        binnings = tuple(
            self._binning(df, profile, *each) for each in zip(self.names, self.specials, strict=True)
        )
        total = sum(len(binning.labels) for binning in binnings)
        if total > MAX_CARD_BINS:
            raise InvalidInputError(
                f"The {len(binnings)} columns have {total:,} bins, and the limit is {MAX_CARD_BINS:,}. "
                "Lower maxBins, or give fewer inputCols."
            )
        penalties = tuple(penalty for binning in binnings for penalty in _penalties(binning, profile))
        return Bins(binnings, penalties, profile.rows, self.champion, champion, profile.warnings)

    def _profiled(self, df: DataFrame, data: SparkData, attributes: Sequence[Attribute]) -> InputProfile:
        names = {input_name(position): name for position, name in enumerate(self.names)}
        texts = tuple(key for key, name in names.items() if self.is_category(df, name))
        numbers = {key: codes for key, codes in zip(names, self.specials, strict=True) if key not in texts}
        if self.champion:
            names[CHAMPION], numbers[CHAMPION] = self.champion, ()
        profiler = Profiler(tuple(numbers), texts, sample_rows=_SAMPLE_ROWS, sketched=numbers)
        floats = 4 * MAX_DISTINCT_VALUES + _SAMPLE_ROWS * len(names)
        sums = data.over_batches(profiler.of_usable_rows, "finding the bins", floats)
        if sums is None:
            raise no_training_rows()
        if self.champion and not sums["rows"]:
            raise InvalidInputError(
                f"The champion's score, '{self.champion}', is missing in every row that has a label and a "
                "weight. Check the column, and its join to the training rows."
            )
        for key in (key for key in texts if not sums["grouping"][key].is_complete):
            raise too_many_levels(names[key])
        return InputProfile(
            sums["rows"],
            {names[key]: summary.sketch for key, summary in sums["train"]["columns"].items()},
            {names[key]: summary.counts for key, summary in sums["grouping"].items()},
            warnings=self._leaks(
                sums["sample"].table, {name: key for key, name in names.items()}, attributes
            ),
        )

    def _leaks(self, sample: pa.Table, inputs: dict[str, str], attributes: Sequence[Attribute]) -> list[str]:
        columns, categorical, numeric = dict(inputs), [], {}
        for index, attribute in enumerate(attributes):
            own = attribute_columns(index, attribute)
            columns |= own
            if attribute.kind == "groups":
                categorical.append(attribute.name)
            else:
                numeric[attribute.name] = list(own)
        rows, labels = sample_frame(sample, columns), sample["label"].to_pandas()
        for name in rows.select_dtypes(object).columns.intersection(list(inputs)):
            # Pooled as the bins will pool them. In a small sample, rare levels would fit anything.
            levels, common = rows[name], rows[name].value_counts().index[: self.max_bins]
            rows[name] = levels.where(levels.isin(common) | levels.isna(), OTHER)
        return [
            f"The column '{name}' all but reveals {what}. Leave it out, unless the model may use it."
            for name, what in find_leaks(rows, list(inputs), categorical, numeric, labels, self.champion)
        ]

    def _binning(self, df: DataFrame, profile: InputProfile, name: str, codes: tuple[float, ...]) -> Binning:
        limits = self.max_bins, self.min_bin_count
        if name in profile.numbers:
            return Intervals(name, find_edges(profile.numbers[name].both, *limits), codes)
        levels = Levels(name, choose_levels(profile.levels[name], *limits), stored_as(df, name))
        return levels.spelled_as(profile.spellings[name]) if name in profile.spellings else levels

    def _champion_scores(self, profile: InputProfile) -> LabelledSketch | None:
        scores = profile.numbers.get(self.champion or "")
        if scores and scores.range[0] == scores.range[1]:
            raise InvalidInputError(
                f"The champion's score, '{self.champion}', is {scores.range[0]:g} in every row, so it ranks "
                "no one. Check the column, or leave championCol unset."
            )
        return scores


def _penalties(binning: Binning, profile: InputProfile) -> list[float]:
    penalties = [LEVEL_PENALTY] * len(binning.labels)
    if isinstance(binning, Intervals) and binning.edges:
        of_steps = step_penalty(profile.numbers[binning.column], binning.edges)
        penalties[: binning.intervals] = [of_steps] * binning.intervals
    return penalties


def check_roles(params: BinParams, champion: str | None) -> None:
    names = params.getInputCols()
    if not names:
        raise InvalidInputError("inputCols is empty. Name the columns that the model may use.")
    probabilities = [name for columns in params.getGroupProbabilityCols().values() for name in columns]
    roles = {
        "sensitiveCols": params.getSensitiveCols(),
        "continuousSensitiveCols": params.getContinuousSensitiveCols(),
        "groupProbabilityCols": probabilities,
        "labelCol": [params.getLabelCol()],
    }
    # Spark matches names whatever their case.
    role_of = {name.lower(): role for role, columns in roles.items() for name in columns}
    for setting, columns in (("championCol", [champion] if champion else []), ("inputCols", names)):
        for name in columns:
            if name.lower() in role_of:
                raise InvalidInputError(
                    f"'{name}' is in both {role_of[name.lower()]} and {setting}. A model gives no weight "
                    f"to an attribute or the label, and counts no column twice. Take it out of {setting}."
                )
            role_of[name.lower()] = setting
    if champion and params.getMonotone().get(champion, 1) != 1:
        raise InvalidInputError(
            f"monotone names the champion, '{champion}', whose higher score is always more favorable. Take "
            "it out of monotone, and reverse the score if it is a risk."
        )
    with_champion = [*names, champion] if champion else names
    for setting in ("categoricalCols", "specialValues", "monotone", "fixedCols", "reasonText"):
        known = names if setting in ("categoricalCols", "specialValues") else with_champion
        check_among(
            setting,
            params.getOrDefault(setting) if params.hasParam(setting) else (),
            known,
            "one of the inputs",
        )
