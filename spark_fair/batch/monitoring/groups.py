"""The monitored rows as an audit takes them, with groups and labels spelt and judged as in training."""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_fair.audit import counting
from spark_fair.audit.settings import AuditRequest, Comparison, compared_labels
from spark_fair.batch.dataset.outcomes import Outcomes
from spark_fair.batch.io.values import Values, numbers
from spark_fair.batch.monitoring.rows import PERIOD, MonitoredRows, WatchedVersion
from spark_fair.batch.names import matching_names
from spark_fair.batch.store.scorer import DECISION, SCORE
from spark_fair.core.binning.bins import value_key
from spark_fair.report import formats

_LABEL, _WEIGHT = "_fair_label", "_fair_weight"


@dataclass(frozen=True)
class GroupedRows:
    """`df` is as `counting.select_rows` gives it, by period. Decision and label are 1, 0 or null."""

    df: DataFrame
    request: AuditRequest
    attributes: list[str]
    gated: list[Comparison]
    has_probabilities: bool
    notes: list[str]


def grouped_rows(rows: MonitoredRows, version: WatchedVersion) -> GroupedRows:
    df, attributes, trained = rows.df, rows.attributes, version.manifest["settings"]
    values = attributes.count_and_check(
        df, {rows.label: "--label"} if rows.label and not version.prices else {}
    )
    for name in attributes.to_count:
        known = {value_key(group): group for group in version.group_names(name)}
        values[name] = {known.get(value_key(group), group): each for group, each in values[name].items()}
    tidy = attributes.for_audit(attributes.tidied(df, values))
    weight, exposure = (
        numbers(df, name, flag) if name else F.lit(1.0)
        for name, flag in ((rows.weight, "--weight"), (rows.exposure, "--exposure"))
    )
    tidy[_WEIGHT], also = weight * exposure, {"period": F.col(PERIOD)}
    notes: list[str] = []
    if version.prices:
        # A cell's label then says whether its losses have arrived.
        losses = numbers(df, rows.label, "--label") if rows.label else F.lit(None).cast("double")
        tidy[_LABEL], also["loss"] = F.when(losses.isNotNull(), 1.0), F.try_divide(losses, exposure)
    else:
        tidy[_LABEL], notes = _coded_label(rows, values.get(rows.label or "", {}))
    request = _request(rows, version, values)
    gated = [
        (name, label)
        for label in compared_labels(trained["parity"], _LABEL)
        for name in attributes.compared(trained["intersectional"])
        if any(check["name"].startswith("ratio") for check in version.manifest["gate"]["checks"])
    ]
    shown = [name for name in request.attributes if name != PERIOD]
    if ungated := [name for name in shown if (name, None) not in gated]:
        notes.append(
            f"The ratio among all rows by {formats.listed(ungated)} is shown, but raises no alert: this "
            "version's gate judges others."
        )
    return GroupedRows(
        counting.select_rows(df.withColumns(tidy), request, also),
        request,
        shown,
        gated,
        version.scorer.model.hasParam("probabilityCol"),
        notes,
    )


def _request(rows: MonitoredRows, version: WatchedVersion, values: dict[str, Values]) -> AuditRequest:
    settings, attributes = rows.settings, rows.attributes
    trained = version.manifest["settings"]
    is_crossed = trained["intersectional"]
    names = [*attributes.compared(False), *attributes.compared(is_crossed)]
    inherited = {
        name: group for name, group in trained["reference_groups"].items() if matching_names(name, names)
    }
    references = attributes.reference_groups(settings.reference_groups or inherited, values)
    return AuditRequest(
        # An audit needs an attribute. Without one, the period stands in, and its figures are not shown.
        sensitive=attributes.categorical if attributes.columns else [PERIOD],
        decision=DECISION,
        label=_LABEL,
        score=SCORE,
        favorable_score="high",
        weight=(rows.weight or rows.exposure) and _WEIGHT,
        min_impact_ratio=settings.alert_ratio or trained["gate_ratio"],
        reference_groups=references,
        min_group_size=settings.min_group_size,
        intersectional=is_crossed,
        group_probabilities=attributes.probabilities,
        bands=dict(attributes.bands),
        # So that a period without the reference group is an undefined ratio, not a bad setting.
        expected_groups={name: [group] for name, group in references.items()},
        held_in_training=version.held_groups,
        uncrossed=attributes.watched,
    )


def _coded_label(rows: MonitoredRows, values: Values) -> tuple[Column, list[str]]:
    """Recent rows hold words such as "pending", so a value on neither side is no outcome, and no error."""
    wanted = set(map(value_key, rows.settings.favorable_label))
    unwanted = set(map(value_key, rows.settings.unfavorable_label or values)) - wanted
    sides = [[value for value in values if value_key(value) in keys] for keys in (wanted, unwanted)]
    notes = []
    if others := [f"'{value}'" for value in values if value_key(value) not in wanted | unwanted]:
        notes.append(
            f"Rows whose '{rows.label}' is {formats.listed(others, 'or')} are taken to have no outcome yet. "
            "If they have one, give it with --favorable-label or --unfavorable-label."
        )
    if not rows.label or not any(sides):
        notes.append("No outcomes have arrived, so there is no AUC or calibration.")
        return F.lit(None).cast("double"), notes
    is_favorable, is_unfavorable = (Outcomes(rows.label, side, [], values).coded(rows.df) for side in sides)
    return F.when(is_favorable + is_unfavorable == 1, is_favorable), notes
