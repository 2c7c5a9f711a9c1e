"""The training profile: a histogram of each input and of the score, kept with a version as profile.json.

It holds counts, round edges and common levels. It holds no minimum, maximum, rare level or row.
"""

import json
import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_fair.batch.columns.encodings import (
    MISSING,
    UNREADABLE,
    UNSEEN,
    Category,
    Codes,
    Feature,
    Number,
    count_codes,
)
from spark_fair.batch.io.locations import Location
from spark_fair.batch.runtime.session import from_pandas
from spark_fair.batch.store.scorer import DECISION, SCORE, Scorer
from spark_fair.core.drift import FEWEST_ROWS, Histogram, decile_edges, usual_range
from spark_fair.engine.collecting import to_pandas

log = logging.getLogger(__name__)

_FILE = "profile.json"
_MOST_LEVELS = 20


@dataclass(frozen=True)
class NumberBins:
    """Deciles. A value outside `usual` is novel."""

    edges: list[float]
    usual: tuple[float, float] | None

    @property
    def cuts(self) -> list[float]:
        """A row's code is the number of these that are at or below its value."""
        return [self.usual[0], *self.edges, self.usual[1]] if self.usual else self.edges

    @property
    def labels(self) -> list[str]:
        if not self.edges:
            return ["any value"]
        texts = [f"{edge:,.10g}" for edge in self.edges]
        between = map("{} to {}".format, texts, texts[1:])
        return [f"under {texts[0]}", *between, f"{texts[-1]} and over"]

    def place(self, code: int) -> tuple[int, bool]:
        """A code's bin, and whether it is novel."""
        if not self.usual:
            return code, False
        return min(max(code - 1, 0), len(self.edges)), code in (0, len(self.cuts))

    def codes(self, values: np.ndarray) -> Counter[int]:
        codes = np.searchsorted(self.cuts, values, side="right")
        return Counter(np.where(np.isnan(values), MISSING, codes).tolist())


@dataclass(frozen=True)
class LevelBins:
    """The common levels with their slots in the model, then one bin for all others. Unseen ones are novel."""

    levels: list[str]
    slots: list[int]

    @property
    def labels(self) -> list[str]:
        return [*(f"'{level}'" for level in self.levels), "a rare or unseen level"]

    def place(self, code: int) -> tuple[int, bool]:
        return self.slots.index(code) if code in self.slots else len(self.slots), code == UNSEEN


@dataclass(frozen=True)
class ColumnProfile:
    bins: NumberBins | LevelBins
    training: Histogram

    @classmethod
    def of_numbers(cls, values: np.ndarray) -> Self:
        finite = values[np.isfinite(values)]
        bins = NumberBins(decile_edges(finite), usual_range(finite))
        return cls(bins, histogram(bins, bins.codes(values)))

    @classmethod
    def of_levels(cls, feature: Category, values: pd.Series) -> Self:
        codes = Counter({MISSING: int(values.isna().sum())})
        for level, rows in values.value_counts().items():
            # Good and Turing: the share of levels met once is the share of new ones to expect.
            codes[UNSEEN if rows == 1 else feature.code_of(str(level))] += rows
        named = range(len(feature.levels))
        slots = [slot for slot, rows in codes.most_common() if slot in named and rows >= FEWEST_ROWS]
        bins = LevelBins([feature.levels[slot] for slot in slots[:_MOST_LEVELS]], slots[:_MOST_LEVELS])
        return cls(bins, histogram(bins, codes))

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        bins, training = saved["bins"], saved["training"]
        return cls(
            LevelBins(**bins) if "levels" in bins else NumberBins(**bins),
            Histogram(**training | {"bins": tuple(training["bins"])}),
        )


def histogram(bins: NumberBins | LevelBins, codes: Mapping[int, int]) -> Histogram:
    """From the rows of each code, as `count_codes` gives them."""
    counts, novel = [0] * len(bins.labels), 0
    for code, rows in codes.items():
        if code not in (MISSING, UNREADABLE):
            position, is_novel = bins.place(code)
            counts[position] += rows
            novel += rows * is_novel
    return Histogram(tuple(counts), codes.get(MISSING, 0), codes.get(UNREADABLE, 0), novel)


@dataclass(frozen=True)
class TrainingProfile:
    """Of `rows` training rows, of which `selected` got the favorable decision. Weights are ignored."""

    rows: int
    selected: int
    score: ColumnProfile
    inputs: dict[str, ColumnProfile]

    @classmethod
    def of_sample(cls, features: list[Feature], sample: pd.DataFrame) -> Self:
        """`sample` has DECISION, SCORE, and each feature as a number or as text."""
        return cls(
            rows=len(sample),
            selected=int(sample[DECISION].sum()),
            score=ColumnProfile.of_numbers(sample[SCORE].to_numpy(float)),
            inputs={
                feature.name: ColumnProfile.of_numbers(sample[feature.name].to_numpy(float))
                if isinstance(feature, Number)
                else ColumnProfile.of_levels(feature, sample[feature.name])
                for feature in features
            },
        )

    @classmethod
    def of_training_rows(cls, spark: SparkSession, scorer: Scorer, sample: pd.DataFrame) -> Self:
        """From a sample of them, in one task, since each task would compile the model anew."""
        decided = scorer.decide(from_pandas(spark, sample).coalesce(1)).select(DECISION, SCORE)
        scored = pd.concat([sample, to_pandas(decided)], axis=1)
        return cls.of_sample(scorer.preparation.features, scored.dropna(subset=DECISION))

    def save(self, folder: Location) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(self), allow_nan=False))

    @classmethod
    def load(cls, folder: Location) -> Self | None:
        """None for a version saved by 1.0.0. A damaged profile must not stop the version from scoring."""
        if not (folder / _FILE).exists():
            return None
        try:
            saved = json.loads((folder / _FILE).read_text())
            inputs = {name: ColumnProfile.from_dict(each) for name, each in saved["inputs"].items()}
            return cls(saved["rows"], saved["selected"], ColumnProfile.from_dict(saved["score"]), inputs)
        except (ValueError, LookupError, TypeError):
            log.warning("%s is damaged, so it is not used. Restore it, or train again.", folder / _FILE)
            return None


def count_decision_codes(
    decided: DataFrame, scorer: Scorer, profile: TrainingProfile | None, by: str | None = None
) -> dict[str | None, Codes]:
    """`count_codes` in the profile's bins, for the inputs, SCORE and DECISION, whose code is itself."""
    columns = {**profile.inputs, SCORE: profile.score} if profile else {}
    cuts = {name: each.bins.cuts for name, each in columns.items() if isinstance(each.bins, NumberBins)}
    outputs = [Number(name, mean=0.0, missing_share=0.0) for name in (SCORE, DECISION)]
    return count_codes(decided, [*scorer.preparation.features, *outputs], cuts | {DECISION: [0.5]}, by)
