"""What `score` checks before it writes: whether the rows are like those that the model was trained on."""

import logging
from typing import Any

from pyspark.sql import DataFrame

from spark_fair.batch.dataset.feature_codes import Codes
from spark_fair.batch.dataset.feature_columns import MISSING, Category
from spark_fair.batch.dataset.surprises import Surprises
from spark_fair.batch.monitoring.profile import TrainingProfile, count_decision_codes
from spark_fair.batch.monitoring.shifts import Observed, shift_alerts
from spark_fair.batch.runtime import faults
from spark_fair.batch.settings.jobs import ScoreSettings
from spark_fair.batch.settings.monitoring import AlertSettings
from spark_fair.batch.store.scorer import DECISION, Scorer
from spark_fair.report import formats

log = logging.getLogger(__name__)

_FEWEST_MISFITS_REFUSED = 10  # or one new level would stop a batch of five applicants


def check_rows(
    df: DataFrame, scorer: Scorer, profile: TrainingProfile | None, settings: ScoreSettings
) -> dict[str, Any]:
    """The run's counts, from one scan. Raises if the rows do not fit the model."""
    checked = scorer.decide(df)
    codes = count_decision_codes(checked, scorer, profile)[None]
    surprises = scorer.preparation.surprises(checked, codes)
    surprises.warn("rows")
    shifts = _warn_of_shifts(codes, profile)
    favorable, undecided = codes[DECISION][1], codes[DECISION][MISSING]
    _refuse_misfits(surprises, undecided, scorer, settings)
    return {
        "rows": surprises.rows,
        "favorable": favorable,
        "undecided": undecided,
        "unseen": surprises.unseen,
        "missing": surprises.missing,
        "shifted": shifts,
    }


def _why_undecided(scorer: Scorer) -> str:
    if not (scorer.card and (champion := scorer.card.champion)):
        return "numbers too large to score"
    wanted = "probability from 0 to 1" if champion.kind == "probability" else "number"
    return f"no {wanted} as the champion's score, '{champion.column}'"


def _refuse_misfits(surprises: Surprises, undecided: int, scorer: Scorer, settings: ScoreSettings) -> None:
    rows, is_strict = surprises.rows, settings.handle_invalid == "error"

    def is_too_many(count: int, expected_share: float = 0.0) -> bool:
        return count >= _FEWEST_MISFITS_REFUSED and count > (settings.max_misfit + expected_share) * rows

    past_limit = f"That is more than --max-misfit {settings.max_misfit:g} allows, so nothing was written."
    with faults.gathered():
        for name, count in surprises.unreadable.items():
            fault = (
                f"{count:,} of {rows:,} rows have no finite number in the feature '{name}'"
                f"{surprises.such_as(name)}."
            )
            mend = "Mend the values, name them with --missing-value, or"
            if is_strict:
                skip = "give --handle-invalid skip to keep those rows with no decision"
                faults.report(f"{fault} Nothing was written. {mend} {skip}.")
            elif is_too_many(count):
                faults.report(f"{fault} {past_limit} {mend} raise the limit.")
            else:
                log.warning("%s They are kept, with no decision.", fault)
        for feature in scorer.preparation.features:
            count = surprises.unseen.get(feature.name, 0)
            if isinstance(feature, Category) and is_too_many(count, feature.unseen_share or 0.0):
                faults.report(
                    f"{count:,} of {rows:,} rows have a level of '{feature.name}' unseen in training"
                    f"{surprises.such_as(feature.name)}. {past_limit} Write the levels as in training "
                    f"({formats.listed(feature.levels)}), train again, or raise the limit."
                )
        if undecided and is_strict and not surprises.unreadable:
            faults.report(
                f"{undecided:,} rows have {_why_undecided(scorer)}, so nothing was written. Mend them, or "
                "give --handle-invalid skip to keep them with no decision."
            )
    if not rows:
        log.warning("There are no rows to score, so the output has none.")


def _warn_of_shifts(codes: Codes, profile: TrainingProfile | None) -> list[str]:
    """As `monitor` alerts by default. The rows are scored all the same, since the change may be real."""
    if profile is None:
        return []
    limits = AlertSettings.model_validate({"min_period_rows": 1})  # ten rows in other units are proof enough
    alerts = list(shift_alerts("", Observed.of(codes, profile), profile, limits, limits.false_alarm_rate))
    for alert in alerts:
        log.warning("The input is far from the training profile. %s", alert.detail)
    return [alert.subject for alert in alerts]
