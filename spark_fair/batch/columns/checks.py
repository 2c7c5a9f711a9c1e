"""Whether a column is fit to be a feature: by its type, name and values."""

import re
from collections.abc import Callable, Collection

import numpy as np
from pyspark.sql import types as T

from spark_fair.batch.io.notation import spelling_of
from spark_fair.batch.names import words_of
from spark_fair.batch.runtime import failures
from spark_fair.core.binning.bins import number_text
from spark_fair.engine.arrow_profile import NumberSummary, TextSummary

CATEGORY_TYPES = (T.StringType, T.VarcharType, T.CharType, T.BooleanType)
FEATURE_TYPES = (*CATEGORY_TYPES, T.NumericType, T.NullType)

_FEWEST_TO_JUDGE = 20
_FEWEST_OF_A_LEVEL = 10
_MOST_CODES, _FEWEST_OF_A_CODE = 4, 3
_FAR = 5  # times the range of the other values
_ID_WORDS = {"id", "key", "uuid", "guid", "index", "ssn"}
_SERIAL_WORDS = {"number", "no", "num", "nr", "nbr", "ref", "reference", "serial", "seq", "code"}

_MONTH = (
    "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?[.]?"
)
_YEAR = r"(?:19|20)\d\d"
_MONTH_NUMBER = "(?:0?[1-9]|1[0-2])"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_GAP = "[-/., ']*"
_DATE = re.compile(
    "(?:"
    + "|".join(
        [
            r"\d{1,4}([./-])\d\d?\1\d{1,4}",
            rf"(?:\w{{3,9}},? )?(?:{_DAY}{_GAP})?{_MONTH}{_GAP}(?:{_DAY}{_GAP})?\d\d(?:\d\d)?",
            rf"\d{{1,4}}{_GAP}{_MONTH}(?:{_GAP}{_DAY})?",
            rf"{_YEAR}(?:[-/m]{_MONTH_NUMBER}|[- ]?q[1-4]|-?w\d\d)",
            rf"(?:{_MONTH_NUMBER}[-/]|q[1-4][-/ ]?){_YEAR}",
        ]
    )
    + r")(?:[t :,]+\d\d?:\d\d.*)?",
    re.IGNORECASE,
)


def holds_dates(summary: TextSummary) -> bool:
    return _rows_where(summary, _DATE.fullmatch) > sum(summary.counts.values()) / 2


def holds_amounts(summary: TextSummary) -> bool:
    """Whether text is all numbers, of which some have a unit or a fraction. Whole numbers may be codes."""
    spellings = [spelling_of(text.strip()) for text in summary.counts]
    return all(spellings) and any(each and (each.unit or each.has_fraction) for each in spellings)


def not_a_feature(name: str, reason: str) -> str:
    return (
        f"Column '{name}' cannot be a feature: {reason}. Give --exclude {name}, or --derive a number or a "
        "category from it."
    )


def check_text(name: str, summary: TextSummary, why_text: str | None) -> bool:
    """Whether it is a category. `why_text` is the reader's reason for not taking its numbers as numbers."""
    counted = sum(summary.counts.values())
    distinct = len(summary.counts) if summary.is_complete else summary.distinct.count
    spellings = {text: spelling_of(text.strip()) for text in summary.counts}
    words = [text for text, spelling in spellings.items() if spelling is None]
    worded = sum(summary.counts[word] for word in words)
    has_amounts = any(each and (each.unit or each.has_fraction) for each in spellings.values())
    # One-hot coding an amount because of one stray cell would train a poor model without a word.
    # A few whole numbers beside a common word, as in 0, 1, 2 and "3+", are a category.
    is_amount = has_amounts or distinct > _FEWEST_TO_JUDGE or worded < _FEWEST_OF_A_LEVEL
    if words and worded < counted / 2 and is_amount:
        failures.report(
            f"The feature '{name}' holds numbers, but also {worded:,} value(s) such as '{min(words)}'. Mend "
            f"them, name them with --missing-value, or give --categorical {name}."
        )
    elif has_amounts and not words:
        failures.report(
            f"The feature '{name}' holds numbers as text{f': {why_text}' if why_text else ''}. Write them "
            f"one way, --derive a number from it and --exclude it, or give --categorical {name}."
        )
    elif summary.present >= _FEWEST_TO_JUDGE and distinct > summary.present / 2:
        failures.report(_identifier(name, "most of its values are different", "--categorical"))
    else:
        return True
    return False


def check_numbers(name: str, summary: NumberSummary, sample: np.ndarray) -> None:
    if summary.whole is None or summary.present < _FEWEST_TO_JUDGE:
        return
    sampled = sample[np.isfinite(sample)]
    if summary.whole.count <= summary.present / 2:
        return
    last_word = words_of(name)[-1:]
    if _ID_WORDS.intersection(last_word):
        failures.report(
            _identifier(name, "it is named like one, and most of its values are different", "--keep")
        )
    elif _counts_rows(summary, step=1):
        failures.report(_identifier(name, "it numbers the rows", "--keep"))
    elif _SERIAL_WORDS.intersection(last_word) or _counts_rows(summary, _step(sampled)):
        failures.report(_identifier(name, "it is named or spaced like a serial number", "--keep"))


def check_far_values(name: str, sample: np.ndarray, known: Collection[float | None]) -> None:
    """Codes such as 99999999, or -7 and -8, repeat at one end, across a gap far wider than all the rest."""
    values, rows = np.unique(sample[np.isfinite(sample)], return_counts=True)
    values, rows = (each[~np.isin(values, list(filter(None, known)))] for each in (values, rows))
    if len(values) < 2 * _MOST_CODES + _FEWEST_OF_A_LEVEL:
        return
    gaps = np.diff(values) > _FAR * (values[-_MOST_CODES - 1] - values[_MOST_CODES])
    for at in (at for at in range(-_MOST_CODES, _MOST_CODES) if gaps[at] and rows[at] >= _FEWEST_OF_A_CODE):
        code = number_text(values[at])
        failures.report(
            f"The feature '{name}' is {code} in {rows[at] / len(sample):.1%} of the rows, far from all its "
            f"other values. If that means no value, give --missing-value={code}. If not, give --keep {name}."
        )


def _counts_rows(summary: NumberSummary, step: float) -> bool:
    """Amounts drawn from so narrow a range would repeat far more."""
    assert summary.whole
    span = (summary.high - summary.low) / step + 1
    return summary.whole.count >= 0.88 * summary.present and span <= 1.6 * summary.present


def _step(sampled: np.ndarray) -> float:
    exact = sampled[np.abs(sampled) < 2**53].astype(np.int64)
    return max(float(np.gcd.reduce(np.diff(exact))), 1.0)


def are_dates(summary: NumberSummary, sample: np.ndarray) -> bool:
    """Such as 20240131 and 202401."""
    if summary.whole is None or summary.present < _FEWEST_TO_JUDGE:
        return False
    sampled = sample[np.isfinite(sample)]
    is_day = summary.low >= 1900_01_01 and summary.high <= 2099_12_31
    if not (is_day or (summary.low >= 1900_01 and summary.high <= 2099_12)) or summary.low == summary.high:
        return False
    months, days = (sampled // 100 % 100, sampled % 100) if is_day else (sampled % 100, np.ones(len(sampled)))
    return bool(((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all())


def _identifier(name: str, evidence: str, override: str) -> str:
    return (
        f"Column '{name}' looks like an identifier: {evidence}. Give --id {name} or --exclude {name}; "
        f"or, if it is a feature, name it with {override}."
    )


def _rows_where(summary: TextSummary, test: Callable[[str], object]) -> int:
    return sum(rows for text, rows in summary.counts.items() if test(text.strip()))
