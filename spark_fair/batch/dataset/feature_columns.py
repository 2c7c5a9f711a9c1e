"""What the training rows say about each feature column."""

import logging
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, Row, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.batch.io.numbers import ISO_DATE, is_number, parse_number
from spark_fair.batch.io.spelling import merge_spellings, name_key
from spark_fair.card.binning import IDLE_ENDING
from spark_fair.card.lookup import folded
from spark_fair.engine.columns import column, column_type, group_column
from spark_fair.errors import InvalidInputError

log = logging.getLogger(__name__)

_TEXT_TYPES = (T.StringType, T.VarcharType, T.CharType)
_FEWEST_TO_JUDGE = 20
_FEWEST_OF_A_LEVEL = 10
_REMEMBERED_RARE_LEVELS = 100
_ID_NAME = re.compile(r"(^|_)(id|key|uuid|guid|index|ssn|c0)$|[a-z]I[dD]$")


@dataclass(frozen=True)
class Number:
    name: str
    mean: float
    missing_share: float

    @property
    def has_missing(self) -> bool:
        return self.missing_share > 0

    @property
    def slots(self) -> list[str]:
        return [self.name, f"{self.name}=(missing)"] if self.has_missing else [self.name]


@dataclass(frozen=True)
class Category:
    """`slot_of_spelling` maps what `level_of` gives to a position in `slots`."""

    name: str
    levels: list[str]
    slot_of_spelling: dict[str, int]
    has_other: bool
    missing_share: float

    @property
    def has_missing(self) -> bool:
        return self.missing_share > 0

    @property
    def slots(self) -> list[str]:
        levels = [*self.levels, *["(other)"] * self.has_other, *["(missing)"] * self.has_missing]
        return [f"{self.name}={level}" for level in levels]


def number_of(df: DataFrame, name: str) -> Column:
    """A feature as doubles: null where it is missing, and NaN where it is text."""
    kind = df.schema[name].dataType
    if isinstance(kind, T.NumericType | T.BooleanType | T.NullType):
        return F.nanvl(column(name).cast("double"), F.lit(None))
    return parse_number(_text_of(df, name))


def level_of(df: DataFrame, name: str) -> Column:
    """A feature as lower-case levels, and null where it is missing."""
    return folded(_text_of(df, name))


def unusable(df: DataFrame, names: list[str]) -> dict[str, Column]:
    """For each floating-point column among `names`, whether a row's value is infinite."""
    floating = [name for name in names if isinstance(df.schema[name].dataType, T.DoubleType | T.FloatType)]
    return {name: is_unreadable(number_of(df, name)) for name in floating}


def is_unreadable(number: Column) -> Column:
    return (F.abs(number) >= float("inf")).eqNullSafe(True)  # Spark sorts NaN above infinity


def _text_of(df: DataFrame, name: str) -> Column:
    if isinstance(df.schema[name].dataType, T.NullType):
        return F.lit(None).cast("string")
    return F.trim(group_column(df, name, "A feature"))


def describe_features(
    df: DataFrame,
    names: list[str],
    *,
    categorical: list[str],
    trusted: list[str],
    min_level_count: int,
    max_levels: int,
) -> list[Number | Category]:
    """Two scans: one for every column's profile, and one for the levels of all categories."""
    is_category = {name: _is_category(df, name) or name in categorical for name in names}
    rows, *found = df.agg(F.count("*"), *(_profile(df, name, is_category[name]) for name in names)).collect()[
        0
    ]
    if not rows:
        raise InvalidInputError("There are no rows to learn the features from.")
    profiles = dict(zip(names, found, strict=True))
    for name, profile in profiles.items():
        if not profile.present:
            log.warning("The feature '%s' has no value in any training row.", name)
        elif is_category[name] and name not in categorical:
            _check_text(name, profile)
        elif not is_category[name] and name not in trusted:
            _check_numbers(name, profile)
    counts = _level_counts(df, [name for name in names if is_category[name]], 2 * max_levels)
    return [
        _category(name, counts[name], profile.present, rows, min_level_count, max_levels)
        if is_category[name]
        else Number(name, profile.mean or 0.0, 1 - profile.present / rows)
        for name, profile in profiles.items()
    ]


def _is_category(df: DataFrame, name: str) -> bool:
    kind = column_type(df, name, "inputCols")
    if not isinstance(kind, (*_TEXT_TYPES, T.NumericType, T.BooleanType, T.NullType)):
        raise _not_a_feature(name, f"it is {kind.simpleString()}", "--derive a number or a category from it")
    return isinstance(kind, (*_TEXT_TYPES, T.BooleanType))


def _profile(df: DataFrame, name: str, is_category: bool) -> Column:
    value = _text_of(df, name) if is_category else number_of(df, name)
    figures = {"present": F.count(value), "distinct": F.approx_count_distinct(value)}
    if is_category:
        looks_numeric = is_number(value) | is_number(value, ",")
        figures |= {
            "numeric": F.count_if(looks_numeric),
            "fractional": F.count_if(looks_numeric & value.rlike(r"\d[.,]\d")),
            "word": F.min(F.when(~looks_numeric, value)),
            "dates": F.count_if(value.rlike(rf"{ISO_DATE}|^\d{{1,4}}([./-])\d\d?\2\d{{2,4}}$")),
        }
    else:
        finite = F.when(F.abs(value) < float("inf"), value)
        figures |= {
            "mean": F.avg(finite),
            "span": F.max(finite) - F.min(finite) + 1,
            "fractional": F.count_if(finite != F.rint(finite)),
        }
    return F.struct(*(figure.alias(key) for key, figure in figures.items()))


def _check_text(name: str, profile: Row) -> None:
    if profile.dates > profile.present / 2:
        raise _not_a_feature(name, "it holds dates", "name it as --date-col, or --derive a number from it")
    # One-hot coding an amount because of one stray cell would train a poor model without a word.
    # A few whole numbers beside a common word, as in 0, 1, 2 and "3+", are a category.
    words = profile.present - profile.numeric
    is_amount = profile.fractional or profile.distinct > _FEWEST_TO_JUDGE or words < _FEWEST_OF_A_LEVEL
    if profile.word is not None and profile.numeric > profile.present / 2 and is_amount:
        raise InvalidInputError(
            f"The feature '{name}' holds numbers, but also {words:,} value(s) "
            f"such as '{profile.word}'. Mend them, name them with --missing-value, or give --categorical "
            f"{name}."
        )
    if profile.word is None and profile.fractional:
        raise InvalidInputError(
            f"The feature '{name}' holds numbers as text, or mixes decimal points and commas. Write them "
            f"one way, --derive a number from it and --exclude it, or give --categorical {name}."
        )
    if profile.present >= _FEWEST_TO_JUDGE and profile.distinct > profile.present / 2:
        raise _identifier(name, "most of its values are different", "--categorical")


def _check_numbers(name: str, profile: Row) -> None:
    if profile.fractional or profile.present < _FEWEST_TO_JUDGE or profile.distinct <= profile.present / 2:
        return
    if _ID_NAME.search(name_key(name)) or _ID_NAME.search(name):
        raise _identifier(name, "it is named like one, and most of its values are different", "--feature")
    # Amounts drawn from so narrow a range would repeat far more. The count of distinct values is ±5%.
    if profile.distinct >= 0.88 * profile.present and profile.span <= 1.6 * profile.present:
        raise _identifier(name, "it numbers the rows", "--feature")


def _identifier(name: str, evidence: str, override: str) -> InvalidInputError:
    return InvalidInputError(
        f"Column '{name}' looks like an identifier: {evidence}. Give --id {name} or --exclude {name}; "
        f"or, if it is a feature, name it with {override}."
    )


def _not_a_feature(name: str, reason: str, fix: str) -> InvalidInputError:
    return InvalidInputError(
        f"Column '{name}' cannot be a feature: {reason}. Give --exclude {name}, or {fix}."
    )


def _level_counts(df: DataFrame, names: list[str], most: int) -> dict[str, dict[str, int]]:
    """The rows of each column's commonest spellings. The driver never gets more than a bounded number."""
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    if names:
        levels = df.select(
            F.posexplode(F.array(*(_text_of(df, name) for name in names))).alias("index", "level")
        )
        rank = F.row_number().over(Window.partitionBy("index").orderBy(F.desc("count"), "level"))
        ranked = levels.dropna().groupBy("index", "level").count().withColumn("rank", rank)
        for row in ranked.where(F.col("rank") <= most + _REMEMBERED_RARE_LEVELS).collect():
            counts[names[row["index"]]][row.level] = row["count"]
    return counts


def _category(
    name: str, counts: dict[str, int], present: int, rows: int, min_level_count: int, max_levels: int
) -> Category:
    merged = merge_spellings(counts)
    common = [level for level, spellings in merged.items() if spellings.total() >= min_level_count]
    levels = sorted(common[:max_levels])
    slots = {level: slot for slot, level in enumerate(levels)}
    pooled = present - sum(merged[level].total() for level in levels)
    if pooled > present / 2:
        log.warning(
            "Most rows of the feature '%s' have a level too rare for a slot of its own. See "
            "--min-level-count and --max-levels.",
            name,
        )
    return Category(
        name=name,
        levels=levels,
        # Spark cannot normalise accents, so both of their forms are listed.
        slot_of_spelling={
            re.sub(IDLE_ENDING, r"\1\2", form.lower()): slots.get(level, len(levels))
            for level, spellings in merged.items()
            for spelling in spellings
            for form in (
                spelling,
                unicodedata.normalize("NFC", spelling),
                unicodedata.normalize("NFD", spelling),
            )
        },
        has_other=pooled > 0,
        missing_share=1 - present / rows,
    )
