"""Alerts on how the inputs, the score and the share selected have moved from the training profile."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from spark_fair.batch.columns.encodings import Codes
from spark_fair.batch.monitoring.profile import ColumnProfile, NumberBins, TrainingProfile, histogram
from spark_fair.batch.settings.jobs import AlertSettings
from spark_fair.batch.store.scorer import DECISION, SCORE
from spark_fair.core.drift import Histogram, homogeneity_p_value, share_p_value, stability_index
from spark_fair.report import formats


@dataclass(frozen=True)
class Alert:
    """`subject` is the attribute or the column. `detail` is a sentence that can stand alone."""

    kind: Literal["ratio", "selection_rate", "score", "feature", "quality", "rows"]
    period: str
    subject: str
    detail: str


@dataclass(frozen=True)
class Observed:
    """Some rows, counted as the profile was. `score` is of those that got a decision."""

    selected: int
    score: Histogram
    inputs: dict[str, Histogram]

    @classmethod
    def of(cls, codes: Codes, profile: TrainingProfile) -> Self:
        scored = {code: rows for code, rows in codes[SCORE].items() if code >= 0}
        inputs = {name: histogram(column.bins, codes[name]) for name, column in profile.inputs.items()}
        return cls(codes[DECISION][1], histogram(profile.score.bins, scored), inputs)


def drift_alerts(
    period: str, now: Observed, profile: TrainingProfile, limits: AlertSettings, level: float
) -> Iterator[Alert]:
    """At most one alert for each subject. `level` is shared evenly among all the tests made here."""
    tests = _Tests(limits, level / (1 + _TESTS_OF_A_COLUMN * (1 + len(profile.inputs))))
    if now.score.rows >= limits.min_period_rows:
        shares = (profile.selected, profile.rows), (now.selected, now.score.rows)
        if change := tests.share_change(*shares, limits.max_rate_change, "get the favorable decision"):
            yield Alert("selection_rate", period, "decision", f"The share selected has moved: {change}.")
        if signs := tests.signs(profile.score, now.score):
            yield Alert("score", period, "score", f"The score has shifted: {signs}.")
    for name, column in profile.inputs.items():
        if now.inputs[name].rows >= limits.min_period_rows and (
            signs := tests.signs(column, now.inputs[name])
        ):
            yield Alert("feature", period, name, f"'{name}' has shifted: {signs}.")


_TESTS_OF_A_COLUMN = 4


@dataclass(frozen=True)
class _Tests:
    """Each gives words for a change that is both large and significant at `level`, and otherwise ""."""

    limits: AlertSettings
    level: float

    def signs(self, column: ColumnProfile, now: Histogram) -> str:
        """A named sign explains the stability index, so the bins are described only where there is none."""
        before = column.training
        shares = {
            "missing": "have no value (missing)",
            "unreadable": "hold text or infinity, and get no decision",
            **({"novel": _novelty(column)} if now.novel * before.rows > before.novel * now.rows else {}),
        }
        changes = [
            self.share_change(
                (getattr(before, part), before.rows),
                (getattr(now, part), now.rows),
                self.limits.max_share_change,
                words,
            )
            for part, words in shares.items()
        ]
        index = stability_index(before, now)
        found = "; ".join(filter(None, changes))
        if not found and index > self.limits.max_psi and homogeneity_p_value(before, now) < self.level:
            gained = int(np.argmax(now.counts / now.rows - before.counts / before.rows))
            label = [*column.bins.labels, "missing"][gained]
            found = _compared(
                before.counts[gained] / before.rows, now.counts[gained] / now.rows, f"are {label}"
            )
        return found and f"{found} (PSI {formats.decimal(index, 2)})"

    def share_change(self, before: tuple[int, int], now: tuple[int, int], most: float, words: str) -> str:
        shares = before[0] / before[1], now[0] / now[1]
        is_real = round(abs(shares[1] - shares[0]), 12) > most and share_p_value(before, now) < self.level
        return _compared(*shares, words) if is_real else ""


def _novelty(column: ColumnProfile) -> str:
    if isinstance(column.bins, NumberBins) and column.bins.usual:
        return "are outside {:,.10g} to {:,.10g}, as if in other units or a code".format(*column.bins.usual)
    return "have a level unseen in training"


def _compared(before: float, now: float, words: str) -> str:
    return f"{formats.percent(now)} of the rows {words}, against {formats.percent(before)} in training"
