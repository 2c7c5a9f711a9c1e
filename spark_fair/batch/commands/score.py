"""`score`: check that the rows are like those of training, then add a decision or a price to each."""

import datetime
import logging
from collections import Counter
from dataclasses import dataclass
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.batch.columns.encodings import (
    MISSING,
    UNREADABLE,
    UNSEEN,
    Category,
    Codes,
    Feature,
    FeatureReader,
    is_unreadable,
)
from spark_fair.batch.dataset.keeping import kept
from spark_fair.batch.dataset.loading import account_for, named_in, trained_readings, with_trainings_missing
from spark_fair.batch.dataset.selection import add_derived, no_rows, select_rows, sources_of
from spark_fair.batch.io import locations
from spark_fair.batch.io.inference import example
from spark_fair.batch.io.readings import ReadRequest, saved_readings
from spark_fair.batch.io.sinks import Sink, open_sink
from spark_fair.batch.io.sources import input_addresses, resolve
from spark_fair.batch.io.tables import read_input
from spark_fair.batch.monitoring.drift_alerts import Observed, drift_alerts
from spark_fair.batch.monitoring.profile import (
    ColumnProfile,
    NumberBins,
    TrainingProfile,
    count_decision_codes,
    histogram,
)
from spark_fair.batch.names import matching_names
from spark_fair.batch.runtime import failures, secrets
from spark_fair.batch.runtime.result import Result
from spark_fair.batch.runtime.session import job_session
from spark_fair.batch.settings.jobs import AlertSettings, ScoreSettings
from spark_fair.batch.store import records
from spark_fair.batch.store.scorer import DECISION, POINTS, REASONS, SCORE, Scorer
from spark_fair.batch.store.versions import ModelStore, version_to_use
from spark_fair.engine.columns import quoted
from spark_fair.errors import InvalidInputError
from spark_fair.kinds import kind_of
from spark_fair.report import formats

log = logging.getLogger(__name__)

_TIME = "scored_at"
_FEWEST_VIOLATIONS_REFUSED = 10  # or one new level would stop a batch of five applicants
_MOSTLY = 0.5
_MOST_EXAMPLES = 10  # each is a query


def check_rows(
    decided: DataFrame, scorer: Scorer, profile: TrainingProfile | None, settings: ScoreSettings
) -> dict[str, Any]:
    """The run's counts, from one scan. Raises if the rows do not fit the model."""
    codes = count_decision_codes(decided, scorer, profile)[None]
    rows, undecided = codes[DECISION].total(), codes[DECISION][MISSING]
    if not rows:
        raise InvalidInputError(f"{no_rows(settings)} The earlier output is left as it was.")
    features = scorer.preparation.features
    violations = Counter(
        {each.name: codes[each.name][UNSEEN] + codes[each.name][UNREADABLE] for each in features}
    )
    worst = dict((+violations).most_common(_MOST_EXAMPLES))
    columns = [
        _Column(each, codes[each.name], _example(decided, each) if each.name in worst else "", settings)
        for each in features
    ]
    shifts = _warn_of_drift(codes, profile)
    with failures.gathered():
        for column in columns:
            column.check(profile.inputs.get(column.feature.name) if profile else None)
        is_explained = any(column.codes[UNREADABLE] for column in columns)
        if undecided and settings.handle_invalid == "error" and not is_explained:
            failures.report(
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
                failures.report(f"{self._of_all(count)} {what} Nothing was written. {mend}, or {skip}.")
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
        return count >= _FEWEST_VIOLATIONS_REFUSED and round(count - most * self.codes.total(), 6) > 0

    def _judge(self, count: int, most: float, what: str, mend: str, otherwise: str = "") -> None:
        if self._is_too_many(count, most):
            failures.report(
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
        is_violation = f"{reader.level_code(feature)} = {UNSEEN}"
    else:
        is_violation = is_unreadable(reader.number(feature.name))
    found = df.where(is_violation).selectExpr(f"left({reader.text(feature.name)}, 100)").head(1)
    return f", such as '{found[0][0]}'" if found else ""


def _why_undecided(scorer: Scorer) -> str:
    if not (scorer.card and (champion := scorer.card.champion)):
        return "numbers too large to score"
    wanted = "probability from 0 to 1" if champion.kind == "probability" else "number"
    return f"no {wanted} as the champion's score, '{champion.column}'"


def _warn_of_drift(codes: Codes, profile: TrainingProfile | None) -> list[str]:
    """As `monitor` alerts by default. The rows are scored all the same, since the change may be real."""
    if profile is None:
        return []
    limits = AlertSettings.model_validate({"min_period_rows": 1})  # ten rows in other units are proof enough
    alerts = list(drift_alerts("", Observed.of(codes, profile), profile, limits, limits.false_alarm_rate))
    for alert in alerts:
        log.warning("The input is far from the training profile. %s", alert.detail)
    return [alert.subject for alert in alerts]


def run(settings: ScoreSettings) -> Result:
    with job_session("score", settings) as spark:
        store = ModelStore(locations.locate_setting(spark, settings.store))
        version = version_to_use(store, settings.version)
        # Taken with the version and as finely as the history's times, so that `models show --at` finds it.
        now = datetime.datetime.fromisoformat(records.now())
        manifest = store.manifest(version)
        settings = with_trainings_missing(settings, manifest)
        address = resolve(settings.output, settings.output_format, settings.output_option, "--output")
        sink = open_sink(spark, address, settings.output_mode, input_addresses(settings))
        scorer = Scorer.load(store.folder(version), derivations={})
        table = read_input(spark, settings, _request(manifest, scorer, settings, sink))
        df = select_rows(table.rows, settings)
        added = _added_columns(df, manifest, settings, now if _adds_time(df, sink, settings) else None)
        sink.check_is_not_read_by(df)
        # Derived before the rows are kept, or a formula that reads the clock could change between the scans.
        df = add_derived(_with_numbers_to_derive_from(df, manifest), manifest["input"]["derivations"])
        profile = TrainingProfile.load(store.folder(version))
        with kept(df):
            # Every row is scored and checked before any is written. Scoring again is faster than caching.
            decided = scorer.decide(df, settings.reasons)
            counts = check_rows(decided, scorer, profile, settings)
            account = account_for(table, settings, counts["rows"])
            sink.write(decided.select(*map(F.expr, table.copied), *added))
    log.info("Scored %s rows with version %s.", f"{counts['rows']:,}", version)
    return Result(
        {
            "version": version,
            "scored_at": now.isoformat(),
            "output": secrets.masked(settings.output),
            **counts,
            "input_rows": account,
        }
    )


def _request(manifest: dict[str, Any], scorer: Scorer, settings: ScoreSettings, sink: Sink) -> ReadRequest:
    readings, needed = trained_readings(manifest, scorer.preparation.features), manifest["input"]["needed"]
    return ReadRequest(
        kinds={name: "text" for name, reading in readings.items() if not reading.is_numeric},
        trained={name: readings[name] for name in needed if name in readings},
        needed=named_in(settings, needed),
        codes=True,
        copy="text" if sink.format == "csv" else "typed",
    )


def _with_numbers_to_derive_from(df: DataFrame, manifest: dict[str, Any]) -> DataFrame:
    """A column that has cells unlike training's is still text, and Spark's error would not name it."""
    derivations, readings = manifest["input"]["derivations"], saved_readings(manifest)
    texts = [name for name, kind in df.dtypes if kind == "string"]
    for name, reading in readings.items() if derivations else ():
        for own in matching_names(name, texts) if reading.is_numeric else ():
            if own in sources_of(list(derivations), derivations, df):
                cell = f"if(try_cast({quoted(own)} AS DOUBLE) IS NULL, {quoted(own)}, NULL)"
                raise InvalidInputError(
                    f"The model derives a feature from '{own}', which holds '{example(df, cell)}'. Write it "
                    f"as in training ({reading.describe()}), or name that value with --missing-value."
                )
    return df


def _adds_time(df: DataFrame, sink: Sink, settings: ScoreSettings) -> bool:
    if settings.scored_at is not None:
        return settings.scored_at
    name = settings.prefix + _TIME
    if matching_names(name, df.columns):
        log.warning("--input has a column '%s', which is kept. Give --prefix to add this run's time.", name)
        return False
    if not sink.has_room_for(name):
        log.warning("--output has no column '%s' to hold the time. Add one, or give --no-scored-at.", name)
        return False
    return True


def _added_columns(
    df: DataFrame, manifest: dict[str, Any], settings: ScoreSettings, time: datetime.datetime | None
) -> list[Column]:
    if kind_of(manifest).prices:
        if settings.reasons:
            raise InvalidInputError("--reasons explains denials, but this version gives prices. Drop it.")
        added = {"prediction": F.col(SCORE)}
    else:
        label, decision = manifest["label"], F.col(DECISION)
        words = F.when(decision == 1, label["favorable"][0]).when(decision == 0, label["unfavorable"][0])
        added = {"decision": words.cast(label["type"]), "score": F.col(SCORE)}
    added["model_version"] = F.lit(manifest["version"])
    if manifest["card"]:
        added["points"] = F.col(POINTS)
    if settings.reasons:
        added["reasons"] = F.col(REASONS)
    if time:
        added[_TIME] = F.lit(time)
    for name in added:
        if taken := matching_names(settings.prefix + name, df.columns):
            raise InvalidInputError(
                f"--input already has a column '{taken[0]}', and score replaces none. "
                "Give --prefix, such as --prefix new_, to name the added columns otherwise."
            )
    return [value.alias(settings.prefix + name) for name, value in added.items()]
