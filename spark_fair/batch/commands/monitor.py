"""`monitor`: the model in service on recent rows, by period, against what it saw in training."""

from typing import Any

from pyspark.sql import SparkSession

from spark_fair.audit.report import stamp
from spark_fair.batch.dataset.loading import account_for, provenance
from spark_fair.batch.dataset.selection import date_range
from spark_fair.batch.io import locations
from spark_fair.batch.io.outputs import report_folder, write_files
from spark_fair.batch.monitoring.counting import count_periods
from spark_fair.batch.monitoring.page import MonitoringReport
from spark_fair.batch.monitoring.report import group_notes, monitoring_figures, summary_of
from spark_fair.batch.monitoring.review import Baseline, review, silence_alerts
from spark_fair.batch.monitoring.rows import WatchedVersion, monitored_rows
from spark_fair.batch.runtime import logs, secrets
from spark_fair.batch.runtime.result import ExitStatus, Result
from spark_fair.batch.runtime.session import job_session
from spark_fair.batch.settings.jobs import AlertSettings, MonitorSettings
from spark_fair.batch.store import tracking
from spark_fair.batch.store.versions import ModelStore, version_to_use
from spark_fair.batch.training.report.opening import cutoff_text
from spark_fair.errors import InvalidInputError
from spark_fair.report import formats

_NO_PROFILE = (
    "This version has no training profile, which release 1.0.0 did not save. So the shifts of the inputs, "
    "the score and the share selected are skipped. Train a new version to watch them."
)


def run(settings: MonitorSettings) -> Result:
    if settings.mlflow_experiment:
        tracking.require_mlflow()
    with job_session("monitor", settings) as spark, logs.collected_warnings() as warnings:
        store = ModelStore(locations.locate_setting(spark, settings.store))
        version = WatchedVersion.from_store(store, version_to_use(store, settings.version))
        folder = report_folder(spark, settings)
        facts = _monitor(spark, version, settings)
        report = MonitoringReport(formats.json_safe(facts | {"notes": [*facts["notes"], *warnings]}))
        pages = {"report.json": report.to_json(), "report.html": report.to_html()}
        write_files(folder, pages)
        place = f"Report: {folder / 'report.html'} (and report.json)"
    if settings.mlflow_experiment:
        recorded = secrets.masked(settings.model_dump(mode="json"))
        logged = tracking.log_monitoring(
            settings.mlflow_experiment, settings.mlflow_tracking_uri, report.facts, recorded, pages
        )
        place += f"\nMLflow run: {logged}" * bool(logged)
    if facts["verdict"] == "unchecked":
        # Exit 0 would tell a scheduler that all is well.
        raise InvalidInputError(f"{report}\n{place}".replace("\n", " "))
    status = ExitStatus.NOT_PASSED if facts["alerts"] else ExitStatus.DONE
    return Result(report.facts, status, f"{report}\n\n{place}")


def _monitor(spark: SparkSession, version: WatchedVersion, settings: MonitorSettings) -> dict[str, Any]:
    rows, profile = monitored_rows(spark, settings, version), version.profile
    counted = count_periods(rows, version)
    least = counted.grouped.request.min_impact_ratio
    baseline = Baseline(profile, version.groups, counted.grouped.gated, version.auc, least * version.prices)
    found = review(counted.periods, baseline, settings)
    found.alerts.extend(silence_alerts(counted.days, date_range(settings)))
    notes = [*counted.grouped.notes, *group_notes(found)]
    if counted.days and not date_range(settings)[1]:
        notes.append(f"The last row is of {counted.days[-1]}. To be alerted if rows stop, give --window.")
    not_checked = [
        *[_NO_PROFILE] * (profile is None),
        *rows.not_checked,
        *counted.calendar.statements,
        *found.not_checked,
    ]
    limits = {name: getattr(settings, name) for name in AlertSettings.__annotations__}
    return {
        "version": version.manifest["version"],
        **summary_of(found, not_checked),
        "not_checked": not_checked,
        "notes": notes,
        "prices": version.prices,
        "cutoff": cutoff_text(version.manifest),
        **monitoring_figures(counted.periods, counted.calendar, found, profile, least, version.prices),
        "limits": limits | {"alert_ratio": least},
        "provenance": {
            **stamp(),
            "store": secrets.masked(settings.store),
            **provenance(settings, account_for(rows.table, settings, counted.rows)),
            "spark_version": spark.version,
        },
    }
