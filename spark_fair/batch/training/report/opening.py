"""What a version's report opens with: the gate's verdict, the key facts and the ratios that it judged."""

import pandas as pd

from spark_fair.audit import Audit
from spark_fair.audit.charts import ratio_charts
from spark_fair.batch.training.report.figures import Manifest, gate_ratio, has_probability
from spark_fair.batch.training.report.scorecard import points_text
from spark_fair.report import formats
from spark_fair.report.page import PageTop, ReportSection
from spark_fair.report.tables import TextTable

_TONES = {"pass": "none", "inconclusive": "inconclusive", "fail": "adverse"}
_MODELS = {
    "logistic": "logistic regression",
    "svm": "linear SVM",
    "hinge": "hinge classifier",
    "scorecard": "scorecard",
}


def top(audit: Audit, manifest: Manifest) -> PageTop:
    gate, metrics = manifest["gate"], manifest["metrics"]
    model = _MODELS[manifest["settings"]["classifier"]] if not manifest.get("champion") else "repaired model"
    verdict = f"This {model} passes the gate."
    if gate["verdict"] != "pass":
        check = next(check for check in gate["checks"] if check["verdict"] == gate["verdict"])
        standing = "fails the gate" if gate["verdict"] == "fail" else "does not clearly pass the gate"
        verdict = f"This {model} {standing} on {_check_name(check['name'])}: {check['detail']}"
    facts = {
        "Period": formats.period(manifest["dates"]["first"], manifest["dates"]["last"]),
        "Cut-off": cutoff_text(manifest),
        "Lowest impact ratio": gate_ratio(manifest, metrics["impactRatio"]),
        "Required ratio": f"at least {manifest['settings']['gate_ratio']:g}",
    }
    if (live := manifest.get("in_service")) and live.get("changed") is not None:
        facts["Ratio of the model in service"] = gate_ratio(manifest, live["impact_ratio"])
        facts["Decisions that change"] = formats.percent(live["changed"])
    facts |= {
        "AUC": formats.decimal(metrics["areaUnderROC"]),
        "Selected": formats.percent(audit.overall["rate"]),
        "Held-out rows": formats.count(audit.overall["count"]),
    }
    return PageTop(verdict, _TONES[gate["verdict"]], facts, ratio_charts(audit.compared()))


def cutoff_text(manifest: Manifest) -> str:
    if card := manifest.get("card"):
        return f"{points_text(card['cutoff_points'])} points or more"
    return (
        f"{'score' if has_probability(manifest) else 'margin'} above {manifest['training']['threshold']:.6g}"
    )


def _check_name(name: str) -> str:
    return {"areaUnderROC": "AUC", "logLoss": "log loss"}.get(name, name)


def gate_section(manifest: Manifest) -> ReportSection:
    verdict = manifest["gate"]["verdict"]
    checks = pd.DataFrame(manifest["gate"]["checks"]).rename(columns={"name": "check"})
    missed = [_check_name(name) for name in checks.check[checks.verdict != "pass"]]
    summary = f"All {len(checks)} checks pass, so it may be promoted unattended."
    if missed:
        summary = f"Not passed: {formats.listed(missed)}. It is promoted only if a person overrides the gate."
    cells = {
        "Check": lambda row: _check_name(row.check),
        "Verdict": lambda row: row.verdict,
        "On the held-out rows": lambda row: row.detail,
    }
    return ReportSection(
        f"Gate: {verdict}",
        ["The gate judges only what is listed here; the rest of this report may show more."],
        checks[["check", "verdict", "detail"]],
        [TextTable.of(checks.itertuples(), cells, words=cells)],
        summary=summary,
        tone=_TONES[verdict],
    )


def warnings_section(manifest: Manifest) -> ReportSection | None:
    if not (warnings := manifest["warnings"]):
        return None
    summary = f"{formats.counted(len(warnings), 'warning')} to read before signing."
    return ReportSection("Warnings of this run", warnings, summary=summary, tone="inconclusive", as_list=True)
