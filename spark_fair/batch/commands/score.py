"""`score`: add a decision and a score, or a price, to every row."""

import datetime
import logging
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.batch.commands.score_checks import check_rows
from spark_fair.batch.dataset.as_trained import trained_readings, with_trainings_missing
from spark_fair.batch.dataset.keeping import kept
from spark_fair.batch.dataset.loading import named_in
from spark_fair.batch.dataset.provenance import account_for
from spark_fair.batch.dataset.selection import add_derived, select_rows, sources_of
from spark_fair.batch.io import files
from spark_fair.batch.io.addresses import resolve
from spark_fair.batch.io.inference import example
from spark_fair.batch.io.readings import ReadRequest, saved_readings
from spark_fair.batch.io.sinks import Sink, open_sink
from spark_fair.batch.io.sources import input_addresses
from spark_fair.batch.io.spelling import matching_names
from spark_fair.batch.io.tables import read_input
from spark_fair.batch.monitoring.profile import TrainingProfile
from spark_fair.batch.runtime import secrets
from spark_fair.batch.runtime.result import Result
from spark_fair.batch.runtime.session import job_session
from spark_fair.batch.settings.jobs import ScoreSettings
from spark_fair.batch.store import records
from spark_fair.batch.store.scorer import DECISION, POINTS, REASONS, SCORE, Scorer
from spark_fair.batch.store.versions import ModelStore, version_to_use
from spark_fair.engine.columns import quoted
from spark_fair.errors import InvalidInputError
from spark_fair.kinds import kind_of

log = logging.getLogger(__name__)

_TIME = "scored_at"


def run(settings: ScoreSettings) -> Result:
    with job_session("score", settings) as spark:
        store = ModelStore(files.locate_setting(spark, settings.store))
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
            counts = check_rows(df, scorer, profile, settings)
            account = account_for(table, settings, counts["rows"])
            sink.write(scorer.decide(df, settings.reasons).select(*map(F.expr, table.copied), *added))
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
