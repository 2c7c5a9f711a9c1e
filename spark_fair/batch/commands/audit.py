"""`audit`: compare any table's decisions, scores or amounts across groups."""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from spark_fair.audit import Audit, audit, audit_amounts
from spark_fair.audit.periods import PERIOD_COLUMNS, period_section
from spark_fair.audit.report import Report
from spark_fair.audit.result import local_law_144_summary
from spark_fair.batch.dataset.attributes import Attributes
from spark_fair.batch.dataset.loading import Loaded, account_for, count_unmatched, load, provenance
from spark_fair.batch.dataset.outcomes import split_outcomes
from spark_fair.batch.dataset.selection import calendar_of, date_range, no_rows, period_key
from spark_fair.batch.io.outputs import REPORT_FILES, report_folder, write_report
from spark_fair.batch.io.values import Values, count_values, numbers, respelled
from spark_fair.batch.names import find_column
from spark_fair.batch.runtime import logs
from spark_fair.batch.runtime.result import ExitStatus, Result
from spark_fair.batch.runtime.session import job_session
from spark_fair.batch.settings.audit import AuditSettings
from spark_fair.batch.settings.groups import flag
from spark_fair.errors import InvalidInputError
from spark_fair.explain import explain
from spark_fair.report import formats

log = logging.getLogger(__name__)

_PERIOD = "period of --date-col"
_SHARED = {"min_group_size", "intersectional", "confidence"}
_OF_DECISIONS = {"favorable_score", "cutoff", "top", "min_impact_ratio", "exclude_below"}
_OF_AMOUNTS = {"favorable_amount", "max_gap", "logarithm"}
_NUMBERS = ("score", "weight", "count", "amount", "exposure", "loss")
_SUMMARY = "summary.html"


def run(settings: AuditSettings) -> Result:
    with job_session("audit", settings) as spark, logs.collected_warnings() as warnings:
        folder = report_folder(spark, settings, (*REPORT_FILES, _SUMMARY))
        loaded = load(
            spark, settings, {name: "number" for role in _NUMBERS if (name := getattr(settings, role))}
        )
        facts = {"unmatched_ids": count_unmatched(loaded.rows)} if loaded.restricted else {}
        report = _audit(loaded, settings)
        report = report.with_provenance(provenance(settings, _account(loaded, report, settings)) | facts)
        if settings.period:
            report = (
                _on_calendar(report, settings) if isinstance(report, Audit) else _labelled(report, settings)
            )
        if notes := [warning for warning in warnings if warning not in report.warnings]:
            report = report.with_section("About the input", notes)
        summary = (
            {_SUMMARY: _published(report, settings)} if isinstance(report, Audit) and settings.preset else {}
        )
        write_report(report, folder, summary)
    # Were the weights counts, a gap that could be chance would be none.
    failing = {"adverse", "undefined", *["inconclusive"] * report.overall.get("weights_may_be_counts", False)}
    is_refused = settings.fail_on_adverse and not failing.isdisjoint(report.attributes.finding)
    return Result(
        report.to_dict(),
        ExitStatus.NOT_PASSED if is_refused else ExitStatus.DONE,
        f"{report}\n\nReport: {folder / 'report.html'} (and {' and '.join(['report.json', *summary])})",
    )


def _account(loaded: Loaded, report: Report, settings: AuditSettings) -> dict[str, Any]:
    if settings.count:  # the report counts people
        return account_for(loaded.table, settings, loaded.rows.count())
    left_out = {f"with no {'amount' if settings.amount else 'decision'}": round(report.overall["undecided"])}
    return account_for(loaded.table, settings, round(report.overall["count"]), left_out)


def _audit(loaded: Loaded, settings: AuditSettings) -> Report:
    df = loaded.rows
    attributes = Attributes.find(df, settings, continuous=[], readings=loaded.all_readings)
    arguments: dict[str, Any] = {
        role: find_column(df, name, f"--{role}")
        for role in ("decision", "label", *_NUMBERS)
        if (name := getattr(settings, role))
    }
    outcomes: dict[str, str] = {role: arguments[role] for role in ("decision", "label") if role in arguments}
    controls, codes, within = (
        [find_column(df, name, flag(field)) for name in getattr(settings, field)]
        for field in ("control", "categorical_control", "within")
    )
    is_text = {name: kind == "string" for name, kind in df.dtypes}
    worded = [name for name in controls + codes if is_text[name]]
    roles = {name: f"--{role}" for role, name in outcomes.items()}
    values = attributes.count_and_check(df, dict.fromkeys(worded, "--control") | roles)
    if not any(values.values()) and df.isEmpty():
        raise no_rows(settings)
    tidy = attributes.for_audit(attributes.tidied(df, values))
    for name in filter(is_text.get, within):
        with suppress(InvalidInputError):  # thousands of requisitions are ids, which a machine spelt
            values |= count_values(df, {name: "--within"})
            tidy[name] = respelled(df, name, values[name])
    for name in worded:
        tidy.setdefault(name, respelled(df, name, values[name]))
        if name not in codes:
            _warn_if_numbers(name, values[name])
    for role, name in outcomes.items():
        wanted = getattr(settings, f"favorable_{role}")
        sides = split_outcomes(name, values[name], wanted, getattr(settings, f"unfavorable_{role}"), role)
        arguments[f"favorable_{role}"] = sides.favorable or wanted
        tidy[name] = respelled(df, name, values[name])
    for role in _NUMBERS:
        if is_text.get(arguments.get(role, "")):
            tidy[arguments[role]] = numbers(df, arguments[role], f"--{role}")
    if settings.period and settings.date_col:
        tidy[_PERIOD] = period_key(df, settings.date_col, settings.period)
        arguments["period"] = _PERIOD
    if controls or codes:
        arguments |= {"controls": controls, "categorical_controls": codes}
    arguments |= settings.model_dump(include=_SHARED | (_OF_AMOUNTS if settings.amount else _OF_DECISIONS))
    measure: Any = audit_amounts if settings.amount else explain if controls or codes else audit
    return measure(
        df.withColumns(tidy),
        sensitive=attributes.categorical,
        bands=attributes.bands,
        group_probabilities=attributes.probabilities,
        reference_groups=attributes.reference_groups(settings.reference_groups, values),
        within=within,
        **({} if settings.amount else {"decision": None}) | arguments,
    )


def _published(report: Audit, settings: AuditSettings) -> str:
    """It names no path, query or setting of the employer's."""
    if not (settings.auditor and settings.data_source):
        log.warning("The law asks the summary to say who audited what. Give --auditor and --data-source.")
    facts = {
        "Independent auditor": settings.auditor or "not stated",
        "Source of the data": settings.data_source or "not stated",
        "Date of the audit": str(settings.audit_date or report.provenance["created"][:10]),
        "Tool in use since": str(settings.distribution_date or "not stated"),
    }
    return local_law_144_summary(report, facts)


def _labelled(report: Report, settings: AuditSettings) -> Report:
    periods = report.tables.get("periods", pd.DataFrame(columns=["attribute", "period"]))
    calendar = calendar_of(dict.fromkeys(periods.period, 1), str(settings.period), str(settings.date_col))
    labels = {period.key: period.label for period in calendar.periods}
    dated = periods.assign(period=periods.period.map(labels)).dropna(subset="period")
    undated = (
        f"Rows whose '{settings.date_col}' is missing or unreadable are in no period. See --date-format."
    )
    warnings = report.warnings + [undated] * (len(dated) < len(periods))
    return replace(report, tables=report.tables | {"periods": dated}, warnings=warnings)


def _on_calendar(report: Audit, settings: AuditSettings) -> Audit:
    """Periods get their labels, empty ones get a row, and rows with no usable date leave these tables."""
    unit = str(settings.period)
    counted = report.tables["periods"].drop_duplicates("period").set_index("period")
    sizes = (counted["count"] + counted.unknown).round().to_dict()
    calendar = calendar_of(sizes, unit, str(settings.date_col), date_range(settings))
    labels = {period.key: period.label for period in calendar.periods}
    periods, groups = (
        table.assign(period=table.period.map(labels)).dropna(subset="period").reset_index(drop=True)
        for table in (report.tables["periods"], report.tables["period_groups"])
    )
    found = {(row["period"], row["attribute"]): row for row in periods.to_dict("records")}
    empty = {"count": 0, "unknown": 0, "finding": "undefined", "left_out": [], "reason": "no rows"}
    rows = [
        found.get((label, name), {"period": label, "attribute": name, **empty})
        for label in labels.values()
        for name in report.attributes.attribute
    ]
    periods = pd.DataFrame(rows, columns=PERIOD_COLUMNS)
    report = replace(report, tables={**report.tables, "periods": periods, "period_groups": groups})
    if dated := [period for period in calendar.periods if period.rows]:
        span = f"{formats.period(dated[0].label, dated[-1].label)}, by {unit}"
        report = report.with_facts({"Period": str(report.provenance.get("dates") or span)})
    others = (section for section in report.sections if section.title != "Ratios by period")
    return replace(report, sections=(period_section(report, unit, calendar.statements), *others))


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
