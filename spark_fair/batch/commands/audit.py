"""`audit`: compare any table's decisions or scores across groups."""

import logging
from functools import partial
from typing import Any

from spark_fair.audit import Audit, audit
from spark_fair.batch.commands.audit_periods import on_calendar
from spark_fair.batch.dataset.accounts import account_for
from spark_fair.batch.dataset.attributes import Attributes
from spark_fair.batch.dataset.loading import Loaded, load
from spark_fair.batch.dataset.outcomes import split_outcomes
from spark_fair.batch.dataset.periods import period_key
from spark_fair.batch.dataset.provenance import provenance
from spark_fair.batch.dataset.restricted import count_unmatched
from spark_fair.batch.dataset.selection import no_rows
from spark_fair.batch.dataset.values import Values, numbers, respelled
from spark_fair.batch.io.outputs import report_folder, write_report
from spark_fair.batch.io.spelling import find_column
from spark_fair.batch.runtime import logs
from spark_fair.batch.runtime.result import ExitStatus, Result
from spark_fair.batch.runtime.session import job_session
from spark_fair.batch.settings.jobs import AuditSettings
from spark_fair.explain import explain

log = logging.getLogger(__name__)

_PERIOD = "period of --date-col"


def run(settings: AuditSettings) -> Result:
    with job_session("audit", settings) as spark, logs.collected_warnings() as warnings:
        folder = report_folder(spark, settings)
        loaded = load(spark, settings, {name: "number" for name in (settings.score, settings.weight) if name})
        facts = {"unmatched_ids": count_unmatched(loaded.rows)} if loaded.restricted else {}
        report = _audit(loaded, settings)
        undecided = {"with no decision": round(report.overall["undecided"])}
        account = account_for(loaded.table, settings, round(report.overall["count"]), undecided)
        report = report.with_provenance(provenance(settings, account) | facts)
        if settings.period:
            report = on_calendar(report, settings)
        if notes := [warning for warning in warnings if warning not in report.warnings]:
            report = report.with_section("About the input", notes)
        write_report(report, folder)
    is_refused = settings.fail_on_adverse and not {"adverse", "undefined"}.isdisjoint(
        report.attributes.finding
    )
    return Result(
        report.to_dict(),
        ExitStatus.NOT_PASSED if is_refused else ExitStatus.DONE,
        f"{report}\n\nReport: {folder / 'report.html'} (and report.json)",
    )


def _audit(loaded: Loaded, settings: AuditSettings) -> Audit:
    df = loaded.rows
    attributes = Attributes.find(df, settings, continuous=[], readings=loaded.all_readings)
    columns = {
        role: find_column(df, name, f"--{role}")
        for role in ("decision", "label", "score", "weight")
        if (name := getattr(settings, role))
    }
    outcomes: dict[str, str] = {role: columns[role] for role in ("decision", "label") if role in columns}
    controls = [find_column(df, name, "--control") for name in settings.control]
    codes = [find_column(df, name, "--categorical-control") for name in settings.categorical_control]
    worded = [name for name in controls + codes if df.schema[name].dataType.typeName() == "string"]
    roles = {name: f"--{role}" for role, name in outcomes.items()}
    values = attributes.count_and_check(df, dict.fromkeys(worded, "--control") | roles)
    if not any(values.values()) and df.isEmpty():
        raise no_rows(settings)
    tidy = attributes.for_audit(attributes.tidied(df, values))
    for name in worded:
        tidy.setdefault(name, respelled(df, name, values[name]))
        if name not in codes:
            _warn_if_numbers(name, values[name])
    arguments: dict[str, Any] = {"decision": None, **columns}
    for role, name in outcomes.items():
        wanted = getattr(settings, f"favorable_{role}")
        sides = split_outcomes(name, values[name], wanted, getattr(settings, f"unfavorable_{role}"), role)
        arguments[f"favorable_{role}"] = sides.favorable or wanted
        tidy[name] = respelled(df, name, values[name])
    for role in ("score", "weight"):
        if role in columns and df.schema[columns[role]].dataType.typeName() == "string":
            tidy[columns[role]] = numbers(df, columns[role], f"--{role}")
    if settings.period and settings.date_col:
        tidy[_PERIOD] = period_key(df, settings.date_col, settings.period)
        arguments["period"] = _PERIOD
    measure = partial(explain, controls=controls, categorical_controls=codes) if controls or codes else audit
    return measure(
        df.withColumns(tidy),
        sensitive=attributes.categorical,
        bands=attributes.bands,
        group_probabilities=attributes.probabilities,
        reference_groups=attributes.reference_groups(settings.reference_groups, values),
        favorable_score=settings.favorable_score,
        cutoff=settings.cutoff,
        min_impact_ratio=settings.min_impact_ratio,
        min_group_size=settings.min_group_size,
        intersectional=settings.intersectional,
        exclude_below=settings.exclude_below,
        confidence=settings.confidence,
        **arguments,
    )


def _warn_if_numbers(name: str, values: Values) -> None:
    words = [value for value in values if not value.lstrip("+-").replace(".", "", 1).isdigit()]
    if 2 * len(words) < len(values):
        log.warning(
            "--control '%s' is text%s, so each of its %d values is a level. If it holds amounts, name what "
            "means no value with --missing-value, or cast it with --derive.",
            name,
            f", such as '{words[0]}'" if words else "",
            len(values),
        )
