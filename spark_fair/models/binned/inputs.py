"""A scorecard's input columns: what each is, what may be asked of it, and its bins."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame

from spark_fair.additive.binning import Binning, Intervals, Levels, stored_forms
from spark_fair.additive.definition import SUREST_PROBABILITY
from spark_fair.additive.lookup import level_value, number_value, stored_as
from spark_fair.core.binning.edges import LEVEL_PENALTY, find_edges, step_penalty
from spark_fair.core.binning.labelled import LabelledSketch
from spark_fair.core.binning.levels import MAX_LEVELS, choose_levels, too_many_levels
from spark_fair.core.data.counts import no_training_rows
from spark_fair.core.data.passes import Sums
from spark_fair.core.settings import Learner, Run
from spark_fair.engine.arrow_bins import CHAMPION, Coding, LevelCoding, NumberCoding, Profiler, input_name
from spark_fair.engine.columns import number_column
from spark_fair.engine.spark_data import SparkData
from spark_fair.errors import InvalidInputError
from spark_fair.models.binned.params import MAX_CARD_BINS, BinParams


@dataclass(frozen=True)
class Bins:
    """What one pass over the training rows found."""

    binnings: tuple[Binning, ...]
    penalties: tuple[float, ...]
    """For each bin, in multiples of regParam. An interval's is on the step up to it."""
    rows: int
    champion_col: str | None
    champion: LabelledSketch | None

    @property
    def coding(self) -> Coding:
        is_probability = self.champion is not None and self.champion.kind == "probability"
        codings = tuple(
            NumberCoding(binning.edges, tuple(tuple(stored_forms(code)) for code in binning.specials))
            if isinstance(binning, Intervals)
            else LevelCoding(binning.levels)
            for binning in self.binnings
        )
        return Coding(codings, self.champion_col, SUREST_PROBABILITY if is_probability else None)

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
class Inputs:
    """All that decides the bins. Fits with equal inputs share them."""

    names: tuple[str, ...]
    categorical: frozenset[str]
    specials: tuple[tuple[float, ...], ...]
    champion: str | None
    max_bins: int
    min_bin_count: int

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

    def find_bins(self, df: DataFrame, data: SparkData) -> Bins:
        sums = data.over_batches(self._profiler(df), "finding the bins", 4 * MAX_LEVELS)
        if sums is None:
            raise no_training_rows()
        if "crowded" in sums:
            raise too_many_levels(self.names[sums["crowded"][0]])
        champion = self._champion_scores(sums) if self.champion else None
        binnings = tuple(self._binning(df, i, sums["inputs"][i]) for i in range(len(self.names)))
        total = sum(len(binning.labels) for binning in binnings)
        if total > MAX_CARD_BINS:
            raise InvalidInputError(
                f"The {len(binnings)} columns have {total:,} bins, and the limit is {MAX_CARD_BINS:,}. "
                "Lower maxBins, or give fewer inputCols."
            )
        penalties = (p for i, binning in enumerate(binnings) for p in _penalties(binning, sums["inputs"][i]))
        return Bins(binnings, tuple(penalties), sums["rows"], self.champion, champion)

    def _profiler(self, df: DataFrame) -> Profiler:
        forms: list[tuple[float, ...] | None] = []
        for name, codes in zip(self.names, self.specials, strict=True):
            is_category = self.is_category(df, name)
            if is_category and codes:
                raise InvalidInputError(
                    f"specialValues names '{name}', which is a category, whose levels have their own bins "
                    "already. Take it out of specialValues, or make the column a number."
                )
            forms.append(None if is_category else tuple(f for code in codes for f in stored_forms(code)))
        return Profiler(tuple(forms))

    def _binning(self, df: DataFrame, position: int, summary: Sums) -> Binning:
        name = self.names[position]
        if not self.is_category(df, name):
            edges = find_edges(summary.both, self.max_bins, self.min_bin_count)
            return Intervals(name, edges, self.specials[position])
        if len(summary) > MAX_LEVELS:
            raise too_many_levels(name)
        return Levels(name, choose_levels(summary, self.max_bins, self.min_bin_count), stored_as(df, name))

    def _champion_scores(self, sums: Sums) -> LabelledSketch:
        if not sums["rows"]:
            raise InvalidInputError(
                f"The champion's score, '{self.champion}', is missing in every row that has a label and a "
                "weight. Check the column, and its join to the training rows."
            )
        scores = sums[CHAMPION]
        low, high = scores.range
        if low == high:
            raise InvalidInputError(
                f"The champion's score, '{self.champion}', is {low:g} in every row, so it ranks no one. "
                "Check the column, or leave championCol unset."
            )
        return scores


def _penalties(binning: Binning, summary: Sums) -> list[float]:
    penalties = [LEVEL_PENALTY] * len(binning.labels)
    if isinstance(binning, Intervals) and binning.edges:
        penalties[: binning.intervals] = [step_penalty(summary, binning.edges)] * binning.intervals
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
    _check_among("categoricalCols", params.getCategoricalCols(), names)
    _check_among("specialValues", params.getSpecialValues(), names)
    _check_among("monotone", params.getMonotone(), with_champion)
    _check_among("fixedCols", params.getFixedCols(), with_champion)
    _check_among(
        "reasonText",
        params.getOrDefault("reasonText") if params.hasParam("reasonText") else (),
        with_champion,
    )


def _check_among(setting: str, given: Iterable[str], names: list[str]) -> None:
    for name in given:
        if name not in names:
            nearest = difflib.get_close_matches(name.lower(), names, n=1)
            hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names[:30])}."
            raise InvalidInputError(f"{setting} names '{name}', which is not one of the inputs. {hint}")
