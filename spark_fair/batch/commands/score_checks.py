"""What `score` checks before it writes: whether the rows are like those that the model was trained on."""

import logging
from collections import Counter
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from spark_fair.batch.columns.encodings import MISSING, UNREADABLE, UNSEEN, Category, Feature
from spark_fair.batch.columns.reader import Codes, FeatureReader, is_unreadable
from spark_fair.batch.dataset.selection import no_rows
from spark_fair.batch.monitoring.profile import (
    ColumnProfile,
    NumberBins,
    TrainingProfile,
    count_decision_codes,
    histogram,
)
from spark_fair.batch.monitoring.shifts import Observed, shift_alerts
from spark_fair.batch.runtime import faults
from spark_fair.batch.settings.jobs import ScoreSettings
from spark_fair.batch.settings.monitoring import AlertSettings
from spark_fair.batch.store.scorer import DECISION, Scorer
from spark_fair.errors import InvalidInputError
from spark_fair.report import formats

log = logging.getLogger(__name__)

_FEWEST_MISFITS_REFUSED = 10  # or one new level would stop a batch of five applicants
_MOSTLY = 0.5
_MOST_EXAMPLES = 10  # each is a query


def check_rows(
    df: DataFrame, scorer: Scorer, profile: TrainingProfile | None, settings: ScoreSettings
) -> dict[str, Any]:
    """The run's counts, from one scan. Raises if the rows do not fit the model."""
    checked = scorer.decide(df)
    codes = count_decision_codes(checked, scorer, profile)[None]
    rows, undecided = codes[DECISION].total(), codes[DECISION][MISSING]
    if not rows:
        raise InvalidInputError(f"{no_rows(settings)} The earlier output is left as it was.")
    features = scorer.preparation.features
    misfits = Counter(
        {each.name: codes[each.name][UNSEEN] + codes[each.name][UNREADABLE] for each in features}
    )
    worst = dict((+misfits).most_common(_MOST_EXAMPLES))
    columns = [
        _Column(each, codes[each.name], _example(df, each) if each.name in worst else "", settings)
        for each in features
    ]
    shifts = _warn_of_shifts(codes, profile)
    with faults.gathered():
        for column in columns:
            column.check(profile.inputs.get(column.feature.name) if profile else None)
        is_explained = any(column.codes[UNREADABLE] for column in columns)
        if undecided and settings.handle_invalid == "error" and not is_explained:
            faults.report(
                f"{undecided:,} rows have {_why_undecided(scorer)}, so nothing was written. Mend them, or "
                "give --handle-invalid skip to keep them with no decision."
            )
    return {
        "rows": rows,
        **({} if scorer.model.hasParam("family") else {"favorable": codes[DECISION][1]}),
        "undecided": undecided,
        "unseen": {each.feature.name: each.codes[UNSEEN] for each in columns if each.codes[UNSEEN]},
        "missing": {each.feature.name: each.codes[MISSING] for each in columns if each.lacks_many},
        "shifted": shifts,
    }


@dataclass(frozen=True)
class _Column:
    """One feature's rows, by their codes."""

    feature: Feature
    codes: Counter[int]
    such_as: str
    settings: ScoreSettings

    @property
    def lacks_many(self) -> bool:
        """More than twice training's odds, with room for chance."""
        rows, share = self.codes.total(), self.feature.missing_share
        return self.codes[MISSING] > rows * 2 * share / (1 + share) + 3 * (rows * share * (1 - share)) ** 0.5

    def check(self, profile: ColumnProfile | None) -> None:
        feature, name, limit = self.feature, self.feature.name, self.settings.max_misfit
        if count := self.codes[UNREADABLE]:
            what = f"have no finite number in the feature '{name}'{self.such_as}."
            mend = "Mend the values, name them with --missing-value"
            if self.settings.handle_invalid == "error":
                skip = "give --handle-invalid skip to keep those rows with no decision"
                faults.report(f"{self._of_all(count)} {what} Nothing was written. {mend}, or {skip}.")
            else:
                self._judge(count, limit, what, mend, " They are kept, with no decision.")
        if isinstance(feature, Category) and (count := self.codes[UNSEEN]):
            what = f"have a level of '{name}' unseen in training{self.such_as}."
            mend = f"Write the levels as in training ({formats.listed(feature.levels)}), train again"
            self._judge(count, limit + (feature.unseen_share or 0.0), what, mend)
        if self.lacks_many:
            what = f"lack '{name}', far more than in training."
            self._judge(self.codes[MISSING], self._mostly(feature.missing_share), what, "Fill the column")
        if profile and isinstance(profile.bins, NumberBins) and profile.bins.usual:
            count = histogram(profile.bins, self.codes).novel
            outside = "outside {:,.10g} to {:,.10g}".format(*profile.bins.usual)
            what = f"have '{name}' {outside}, unlike the training rows."
            # Of the rows with a value, since blanks must not hide a change of units.
            most = self._mostly(profile.training.novel / max(sum(profile.training.counts), 1))
            most *= 1 - self.codes[MISSING] / max(self.codes.total(), 1)
            if self._is_too_many(count, most):  # fewer are among the shifts
                self._judge(count, most, what, "Use training's units, name a code with --missing-value")

    def _mostly(self, in_training: float) -> float:
        """The share at which most of the rows that training would have had in order are not."""
        return in_training + (1 - in_training) * max(_MOSTLY, self.settings.max_misfit)

    def _is_too_many(self, count: int, most: float) -> bool:
        return count >= _FEWEST_MISFITS_REFUSED and round(count - most * self.codes.total(), 6) > 0

    def _judge(self, count: int, most: float, what: str, mend: str, otherwise: str = "") -> None:
        if self._is_too_many(count, most):
            faults.report(
                f"{self._of_all(count)} {what} That is more than --max-misfit {self.settings.max_misfit:g} "
                f"allows, so nothing was written. {mend}, or raise the limit (1 allows all)."
            )
        else:
            log.warning("%s %s%s", self._of_all(count), what, otherwise)

    def _of_all(self, count: int) -> str:
        return f"{count:,} of {self.codes.total():,} rows"


def _example(df: DataFrame, feature: Feature) -> str:
    reader = FeatureReader(df)
    if isinstance(feature, Category):
        is_misfit = f"{reader.level_code(feature)} = {UNSEEN}"
    else:
        is_misfit = is_unreadable(reader.number(feature.name))
    found = df.where(is_misfit).selectExpr(f"left({reader.text(feature.name)}, 100)").head(1)
    return f", such as '{found[0][0]}'" if found else ""


def _why_undecided(scorer: Scorer) -> str:
    if not (scorer.card and (champion := scorer.card.champion)):
        return "numbers too large to score"
    wanted = "probability from 0 to 1" if champion.kind == "probability" else "number"
    return f"no {wanted} as the champion's score, '{champion.column}'"


def _warn_of_shifts(codes: Codes, profile: TrainingProfile | None) -> list[str]:
    """As `monitor` alerts by default. The rows are scored all the same, since the change may be real."""
    if profile is None:
        return []
    limits = AlertSettings.model_validate({"min_period_rows": 1})  # ten rows in other units are proof enough
    alerts = list(shift_alerts("", Observed.of(codes, profile), profile, limits, limits.false_alarm_rate))
    for alert in alerts:
        log.warning("The input is far from the training profile. %s", alert.detail)
    return [alert.subject for alert in alerts]
