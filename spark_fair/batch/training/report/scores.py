"""Whether a version's scores can be read as chances, in each group of the held-out rows."""

from spark_fair.audit import Audit
from spark_fair.audit.charts import calibration, calibration_chart
from spark_fair.batch.training.report.figures import Manifest, by_attribute, has_probability
from spark_fair.report.page import ReportSection, prose

_TITLE = "Calibration by group"


def calibration_section(audit: Audit, manifest: Manifest) -> ReportSection:
    if not has_probability(manifest):
        return ReportSection(_TITLE, summary="The score is a margin, not a chance, so it has no calibration.")
    table = calibration(audit.groups[audit.groups.attribute != audit.crossing], audit.settings["confidence"])
    if table.empty:
        return ReportSection(_TITLE, summary="No held-out row has a known group.", tone="inconclusive")
    off = table[table.is_off]
    summary, *notes = prose("calibration", table, off)
    charts = [calibration_chart(groups, f"Held-out rows by {name}") for name, groups in by_attribute(table)]
    return ReportSection(
        _TITLE, notes, table, charts, summary=summary, tone="inconclusive" if len(off) else "none"
    )
