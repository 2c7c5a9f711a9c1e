"""The lowest ratio at every share of favorable decisions. Selecting more people narrows any gap."""

import pandas as pd

from spark_fair.audit import Audit
from spark_fair.batch.training.report.figures import Manifest, gate_ratio
from spark_fair.report import formats
from spark_fair.report.charts import LineChart, Series
from spark_fair.report.page import ReportSection

_SAME_SHARE = 0.02


def _at_share_of_labels(manifest: Manifest) -> dict[str, float]:
    shares = manifest["shares"]
    return min(shares["points"], key=lambda point: abs(point["share"] - shares["of_labels"]))


def reliance(audit: Audit, manifest: Manifest) -> str:
    """A sentence, if the ratio is met only by selecting more people than have the favorable label."""
    point, own, of_labels = (
        _at_share_of_labels(manifest),
        audit.overall["rate"],
        manifest["shares"]["of_labels"],
    )
    least = min(manifest["settings"]["gate_ratio"], manifest["metrics"]["impactRatio"] or 0)
    if own < of_labels + _SAME_SHARE or (point["impact_ratio"] or 0) >= least:
        return ""
    return (
        f"That rests on selecting {formats.percent(own)}, where {formats.percent(of_labels)} of the labels "
        f"are favorable: at {formats.percent(point['share'])} its ratio is "
        f"{gate_ratio(manifest, point['impact_ratio'])}."
    )


def section(audit: Audit, manifest: Manifest) -> ReportSection:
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
    summary = (
        f"On the held-out rows the lowest ratio is {gate_ratio(manifest, ratio)} with {formats.percent(own)} "
        f"selected, and {gate_ratio(manifest, point['impact_ratio'])} with "
        f"{formats.percent(point['share'])}, the nearest to the share of favorable labels."
    )
    note = (
        "The goal and the gate hold at this model's cut-off only. If you will select another share, train "
        "for it with --selection-rate."
    )
    tone = "inconclusive" if reliance(audit, manifest) else ""
    return ReportSection("The ratio at every share", [note], table, [chart], summary=summary, tone=tone)
