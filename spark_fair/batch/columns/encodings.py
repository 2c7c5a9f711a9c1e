"""What a model keeps of each feature column. The fields of `Number` and `Category` are file format."""

import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from spark_fair.additive.binning import MISSING as MISSING_LABEL
from spark_fair.additive.binning import OTHER, Levels, number_text
from spark_fair.batch.io.spelling import commonest
from spark_fair.core.binning.spelling import folded_text
from spark_fair.engine.arrow_survey import NumberSummary, TextSummary

MISSING, UNSEEN, UNREADABLE = -1, -2, -3
"""The codes of values that have no slot or bin."""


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

    @property
    def slot_of_bin(self) -> list[int | None]:
        """For each of `binning.labels`. None where it sets no slot, since training met no such value."""
        other = len(self.levels) if self.has_other else None
        return [*range(len(self.levels)), other, len(self.slots) - 1 if self.has_missing else self.blank]


Feature = Number | Category
