"""A version's scores on the held-out rows: the lowest ratio at every cut-off, and their calibration."""

import pandas as pd

from spark_fair.audit import Audit
from spark_fair.audit.page import calibration, calibration_chart
from spark_fair.batch.training.report.figures import Manifest, by_attribute, has_probability
from spark_fair.report.charts import LineChart, Series
from spark_fair.report.page import ReportSection, paragraph, prose

_SAME_SHARE = 0.02
_TITLE = "Calibration by group"


def _at_share_of_labels(manifest: Manifest) -> dict[str, float]:
    shares = manifest["shares"]
    return min(shares["points"], key=lambda point: abs(point["share"] - shares["of_labels"]))


def reliance(audit: Audit, manifest: Manifest) -> str:
    """A sentence, if the ratio is met only by selecting more people than have the favorable label."""
    point, own = _at_share_of_labels(manifest), audit.overall["rate"]
    least = min(manifest["settings"]["gate_ratio"], manifest["metrics"]["impactRatio"] or 0)
    if own < manifest["shares"]["of_labels"] + _SAME_SHARE or (point["impact_ratio"] or 0) >= least:
        return ""
    return paragraph("reliance", manifest, own, point)


def shares_section(audit: Audit, manifest: Manifest) -> ReportSection:
    table, point = pd.DataFrame(manifest["shares"]["points"], dtype=float), _at_share_of_labels(manifest)
    own, ratio = audit.overall["rate"], manifest["metrics"]["impactRatio"]
    chart = LineChart(
        "Lowest impact ratio on the held-out rows",
        [Series("this model", list(100 * table.share), list(table.impact_ratio))],
        x_title="Percent selected",
        x_threshold=(100 * manifest["shares"]["of_labels"], "favorable labels"),
        y_threshold=(manifest["settings"]["gate_ratio"], "required"),
        marked=[] if ratio is None else [(100 * own, ratio)],
        marked_name="its cut-off",
    )
    summary, *notes = prose("every_share", manifest, own, point)
    tone = "inconclusive" if reliance(audit, manifest) else ""
    return ReportSection("The ratio at every share", notes, table, [chart], summary=summary, tone=tone)


def calibration_section(audit: Audit, manifest: Manifest) -> ReportSection:
    if not has_probability(manifest):
        return ReportSection(_TITLE, summary="The score is a margin, not a chance, so it has no calibration.")
    table = calibration(
        audit.groups[audit.groups.attribute != audit.intersection], audit.settings["confidence"]
    )
    if table.empty:
        return ReportSection(_TITLE, summary="No held-out row has a known group.", tone="inconclusive")
    off = table[table.is_off]
    summary, *notes = prose("calibration", table, off)
    charts = [calibration_chart(groups, f"Held-out rows by {name}") for name, groups in by_attribute(table)]
    return ReportSection(
        _TITLE, notes, table, charts, summary=summary, tone="inconclusive" if len(off) else "none"
    )
