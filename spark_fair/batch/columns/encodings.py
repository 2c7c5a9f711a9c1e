"""What a model keeps of each feature column, and reading a table's columns by it, in Spark SQL.

The fields of `Number` and `Category` are file format.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.additive.scoring import bin_sql, folded_sql, level_code
from spark_fair.batch.io.notation import parse_number_sql
from spark_fair.batch.io.readings import code_column
from spark_fair.batch.names import commonest, find_column
from spark_fair.core.binning.bins import MISSING as MISSING_LABEL
from spark_fair.core.binning.bins import OTHER, Levels, folded_text, number_text
from spark_fair.engine import sql
from spark_fair.engine.arrow_profile import NumberSummary, TextSummary
from spark_fair.engine.columns import group_sql, quoted

MISSING, UNSEEN, UNREADABLE = -1, -2, -3
"""The codes of values that have no slot or bin."""
Codes = dict[str, Counter[int]]
"""By column, the rows of each code."""


@dataclass(frozen=True)
class Number:
    name: str
    mean: float
    missing_share: float
    codes: list[float] = field(default_factory=list)
    """Missing values that are told apart, such as -7 and -8. Each sets a flag beside the missing one."""
    range: list[float] = field(default_factory=list)
    """The lowest and highest values in training."""
    blank: float | None = None
    """What a linear model takes a missing value for, if not the mean."""

    @staticmethod
    def learnt(name: str, summary: NumberSummary, codes: TextSummary | None, rows: int) -> "Number":
        met = sorted(map(float, codes.counts)) if codes else []
        has_blanks = codes is not None and summary.present + codes.present < rows
        apart = met if len(met) + has_blanks > 1 else []
        ends = [summary.low, summary.high] if summary.low <= summary.high else []
        return Number(name, summary.mean, 1 - summary.present / rows, apart, ends)

    @property
    def filling(self) -> float:
        return self.mean if self.blank is None else self.blank

    @property
    def has_missing(self) -> bool:
        return self.missing_share > 0

    @property
    def slots(self) -> list[str]:
        flags = [*[MISSING_LABEL] * self.has_missing, *(f"(code {number_text(code)})" for code in self.codes)]
        return [self.name, *(f"{self.name}={flag}" for flag in flags)]


@dataclass(frozen=True)
class Category:
    name: str
    levels: list[str]
    slot_of_spelling: dict[str, int]
    """From a `folded_text` to a position in `slots`, commonest first."""
    has_other: bool
    missing_share: float
    unseen_share: float | None = 0.0
    """The share of new rows to expect with a new level. None if there were too many levels to remember."""
    is_exact: bool = False
    merged: list[list[str]] = field(default_factory=list)
    """The spellings of each level that training met in several."""
    blank: int | None = None
    """The slot that a linear model gives a missing value, if training met none."""

    @staticmethod
    def learnt(
        name: str, summary: TextSummary, rows: int, *, min_rows: int, max_levels: int, is_exact: bool
    ) -> "Category":
        met: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for text, count in sorted(summary.counts.items()):
            spelling = unicodedata.normalize("NFC", text.strip(" "))
            met[folded_text(spelling, is_exact)][spelling] += count
        named = {commonest(own): own for own in sorted(met.values(), key=lambda own: -own.total())}
        levels = sorted([level for level, own in named.items() if own.total() >= min_rows][:max_levels])
        slots = {level: slot for slot, level in enumerate(levels)}
        # Good and Turing: the share of levels met once is the share of new ones to expect.
        met_once = sum(own.total() == 1 for own in named.values())
        return Category(
            name=name,
            levels=levels,
            # Spark cannot normalise accents, so both of their forms are listed.
            slot_of_spelling={
                folded_text(unicodedata.normalize(way, spelling), is_exact): slots.get(level, len(levels))
                for level, own in named.items()
                if summary.is_complete or level in slots
                for spelling in own
                for way in ("NFC", "NFD")
            },
            has_other=summary.present > sum(named[level].total() for level in levels),
            missing_share=1 - summary.present / rows,
            unseen_share=met_once / rows if summary.is_complete else None,
            is_exact=is_exact,
            merged=[list(named[level]) for level in levels if len(named[level]) > 1],
        )

    @property
    def binning(self) -> Levels:
        """Without the rare spellings, which are scored as unseen ones are."""
        own = {text: slot for text, slot in self.slot_of_spelling.items() if slot < len(self.levels)}
        return Levels(self.name, tuple(self.levels), spellings=own, is_exact=self.is_exact)

    @property
    def has_missing(self) -> bool:
        return self.missing_share > 0

    @property
    def slots(self) -> list[str]:
        levels = [*self.levels, *[OTHER] * self.has_other, *[MISSING_LABEL] * self.has_missing]
        return [f"{self.name}={level}" for level in levels]

    @property
    def unknown_code(self) -> int:
        """Of a spelling that is not in `slot_of_spelling`."""
        return len(self.levels) if self.unseen_share is None else UNSEEN

    def code_of(self, spelling: str) -> int:
        return self.slot_of_spelling.get(folded_text(spelling, self.is_exact), self.unknown_code)

    def rows_by_level(self, summary: TextSummary) -> Counter[str]:
        """With a place for the pool, if training had one."""
        rows = Counter(dict.fromkeys([OTHER] * self.has_other, 0))
        for text, count in summary.counts.items():
            if 0 <= (code := self.code_of(text)) < len(self.levels):
                rows[self.levels[code]] += count
        return rows

    @property
    def slot_of_bin(self) -> list[int | None]:
        """For each of `binning.labels`. None where it sets no slot, since training met no such value."""
        other = len(self.levels) if self.has_other else None
        return [*range(len(self.levels)), other, len(self.slots) - 1 if self.has_missing else self.blank]


Feature = Number | Category


class FeatureReader:
    """SQL for the features of one table, whose columns may be spelt and typed otherwise than in training."""

    def __init__(self, df: DataFrame) -> None:
        self._df = df
        self._types = {field.name: field.dataType for field in df.schema.fields}

    def located(self, name: str) -> str:
        return name if name in self._types else find_column(self._df, name, "The model")

    def type_of(self, name: str) -> T.DataType:
        return self._types[self.located(name)]

    def text(self, name: str) -> str:
        """Null where it is missing."""
        if isinstance(kind := self.type_of(name), T.NullType):
            return "string(NULL)"
        return group_sql(self.located(name), kind, "A feature")

    def number(self, name: str) -> str:
        """A double: null where it is missing, and NaN where it is text."""
        kind, value = self.type_of(name), f"double({quoted(self.located(name))})"
        if isinstance(kind, T.DoubleType | T.FloatType):
            return f"nanvl({value}, NULL)"
        if isinstance(kind, T.NumericType | T.BooleanType | T.NullType):
            return value
        return parse_number_sql(f"trim({self.text(name)})")

    def missing_code(self, name: str) -> str | None:
        """The code that a missing number was written as, if the table's reader kept such codes."""
        companion = code_column(self.located(name))
        return quoted(companion) if companion in self._types else None

    def level_code(self, feature: Category) -> str:
        """A slot, MISSING or UNSEEN. Rare levels have the code after the last level's."""
        own = replace(feature.binning, column=self.located(feature.name))
        otherwise = str(feature.unknown_code)
        if rare := [text for text, slot in feature.slot_of_spelling.items() if slot == own.other]:
            folded = folded_sql(self.text(feature.name), feature.is_exact)
            otherwise = f"if({folded} IN ({sql.texts(rare)}), {own.other}, {otherwise})"
        return sql.apart(level_code(self._df, own, str(MISSING), otherwise))

    def value(self, feature: Feature) -> str:
        """Its `number`, or the position of its level's bin."""
        if isinstance(feature, Number):
            return self.number(feature.name)
        return sql.apart(bin_sql(self._df, replace(feature.binning, column=self.located(feature.name))))

    def with_values(self, values: Sequence[str]) -> DataFrame:
        """The table, and these under `value_names`."""
        return self._df.selectExpr("*", *map("{} AS {}".format, values, value_names(values)))


def value_names(features: Sized) -> list[str]:
    return [f"_fair_value{position}" for position in range(len(features))]


def is_unreadable(number: str) -> str:
    return f"(abs({number}) >= double('inf')) <=> true"  # Spark sorts NaN above infinity


def number_of(df: DataFrame, name: str) -> Column:
    return F.expr(FeatureReader(df).number(name))


def count_codes(
    df: DataFrame, features: Sequence[Feature], cuts: Mapping[str, Sequence[float]], by: str | None = None
) -> dict[str | None, Codes]:
    """The features' codes, for each value of the column `by`, or for None.

    A level's code is its slot. A number's is how many of its `cuts` are at or below it.
    """
    codes = [
        _number_code(value, cuts.get(feature.name, ())) if isinstance(feature, Number) else value
        for feature, value in zip(features, value_names(features), strict=True)
    ]
    key = [f"{by} AS key"] if by else []
    reader = FeatureReader(df)
    values = reader.with_values(
        [
            reader.number(each.name) if isinstance(each, Number) else reader.level_code(each)
            for each in features
        ]
    )
    # In two steps, since only a projection keeps its expressions `apart`. The outer form of explode, or
    # Spark would first filter on the array's size, and so code every row twice.
    coded = values.selectExpr(*key, f"array({', '.join(codes)}) AS codes")
    cells = coded.selectExpr(*["key"] * bool(by), "posexplode_outer(codes) AS (position, code)")
    counts: dict[str | None, Codes] = defaultdict(lambda: {feature.name: Counter() for feature in features})
    for *keys, position, code, rows in cells.groupBy(*cells.columns).count().collect():
        counts[keys[0] if by else None][features[position].name][code] = rows
    return counts


def _number_code(value: str, cuts: Sequence[float]) -> str:
    return sql.apart(
        f"CASE WHEN abs({value}) < double('inf') THEN {sql.rank(value, cuts)} "
        f"WHEN {value} IS NULL THEN {MISSING} ELSE {UNREADABLE} END"
    )
