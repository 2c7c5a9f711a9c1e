"""Whether a version's scores can be read as chances, in each group of the held-out rows."""

from spark_fair.audit import Audit
from spark_fair.audit.charts import calibration, calibration_chart
from spark_fair.batch.training.report.figures import Manifest, by_attribute, has_probability
from spark_fair.report import formats
from spark_fair.report.page import ReportSection

_TITLE = "Calibration by group"
_MEANING = (
    "A goal moves scores to change decisions, so a score need not be the chance of the favorable outcome, "
    "and can stand for different chances in different groups. Use it to decide, and check it here before "
    "using it to set prices or reserves. A group is marked if its mean score is further from its observed "
    "rate than chance explains, allowing for the number of groups."
)


def calibration_section(audit: Audit, manifest: Manifest) -> ReportSection:
    if not has_probability(manifest):
        return ReportSection(_TITLE, summary="The score is a margin, not a chance, so it has no calibration.")
    table = calibration(audit.groups[audit.groups.attribute != audit.crossing], audit.settings["confidence"])
    if table.empty:
        return ReportSection(_TITLE, summary="No held-out row has a known group.", tone="inconclusive")
    off = table[table.is_off]
    summary = "No group's mean score is further from its observed rate than chance explains."
    if len(off):
        worst = off.loc[off.gap.abs().idxmax()]
        summary = (
            f"The score is not a calibrated chance in {len(off)} of {formats.counted(len(table), 'group')}. "
            f"Where {worst.attribute} is '{worst.group}', its mean is {formats.percent(worst.mean_score)}, "
            f"against {formats.percent(worst.observed_rate)} observed."
        )
    charts = [calibration_chart(groups, f"Held-out rows by {name}") for name, groups in by_attribute(table)]
    return ReportSection(
        _TITLE, [_MEANING], table, charts, summary=summary, tone="inconclusive" if len(off) else "none"
    )
