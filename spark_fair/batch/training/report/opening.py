"""What every version's report has: the verdict, the key facts, the gate, the warnings and the columns."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import pandas as pd

from spark_fair.audit import Audit
from spark_fair.audit.page import MOST_GROUPS_DRAWN
from spark_fair.batch.columns.learning import ColumnNote, notes_table
from spark_fair.batch.training.gate import ratio_name
from spark_fair.batch.training.report import scores
from spark_fair.batch.training.report.figures import Manifest, gate_ratio, has_probability
from spark_fair.batch.training.report.model import points_text
from spark_fair.kinds import kind_of
from spark_fair.report import formats
from spark_fair.report.charts import ChartRow, RowChart
from spark_fair.report.page import PageTop, ReportSection, prose
from spark_fair.report.tables import TextTable

_TONES = {"pass": "none", "inconclusive": "inconclusive", "fail": "adverse"}


def page_top(manifest: Manifest, remark: str, facts: dict[str, str], charts: Iterable[RowChart]) -> PageTop:
    """The one verdict, with a `remark` if it is a pass, and what the user said of the model."""
    gate, settings = manifest["gate"], manifest["settings"]
    model = "repaired model" if manifest.get("champion") else kind_of(manifest).title
    verdict = f"This {model} passes the gate. {remark}".strip()
    if gate["verdict"] != "pass":
        check = next(check for check in gate["checks"] if check["verdict"] == gate["verdict"])
        standing = "fails the gate" if gate["verdict"] == "fail" else "does not clearly pass the gate"
        verdict = f"This {model} {standing} on {_check_name(check['name'])}: {check['detail']}"
    about = [
        f"{name.capitalize()}: {text}"
        for name in ("purpose", "owner")
        if (text := settings.get(f"model_{name}"))
    ]
    period = formats.period(manifest["dates"]["first"], manifest["dates"]["last"])
    return PageTop(verdict, _TONES[gate["verdict"]], {"Period": period, **facts}, [*about, *charts])


def top(audit: Audit, manifest: Manifest) -> PageTop:
    gate, metrics, settings = manifest["gate"], manifest["metrics"], manifest["settings"]
    ratios = [each["ratio"] for each in gate["estimates"] if each["judged"] and not each["reference"]]
    facts = {
        "Cut-off": cutoff_text(manifest),
        "Lowest impact ratio": gate_ratio(manifest, None if None in ratios else min(ratios, default=None)),
        "Required ratio": f"{settings['gate_ratio']:g}",
        "On the held-out rows alone": gate_ratio(manifest, metrics["impactRatio"]),
    }
    if (live := manifest.get("in_service")) and live.get("changed") is not None:
        facts["Ratio of the model in service"] = gate_ratio(manifest, live["impact_ratio"])
        facts["Decisions that change"] = formats.percent(live["changed"])
    facts |= {
        "AUC": formats.decimal(metrics["areaUnderROC"]),
        "Selected": formats.percent(audit.overall["rate"]),
        "Held-out rows": formats.count(audit.overall["count"]),
    }
    return page_top(manifest, scores.reliance(audit, manifest) or "", facts, _ratio_charts(manifest))


def _ratio_charts(manifest: Manifest) -> Iterator[RowChart]:
    """What the gate judged. A group under the required ratio has the colour of its attribute's verdict."""
    gate, required = manifest["gate"], manifest["settings"]["gate_ratio"]
    verdicts = {check["name"]: check["verdict"] for check in gate["checks"]}
    limits = (0, min(max([1.1, *(each["ratio"] or 0 for each in gate["estimates"] if each["judged"])]), 2))
    by_name = [(name, list(groups)) for name, groups in groupby(gate["estimates"], _name_of)]
    for name, groups in by_name:
        lowest_first = sorted(groups, key=lambda g: (not g["reference"], not g["judged"], g["ratio"] or 0))
        rows = []
        for group in lowest_first[:MOST_GROUPS_DRAWN]:
            word, tone = "", _TONES[verdicts[name]] if (group["low"] or 0) < required else "none"
            if group["reference"]:
                word = tone = "reference"
            elif not group["judged"]:
                word, tone = "not judged", ""
            text = f"{gate_ratio(manifest, group['ratio'])} {word}"
            rows.append(
                ChartRow(group["group"], group["ratio"], text, group["low"], group["high"], tone=tone)
            )
        notes = [f"These are the lowest {len(rows)} of {len(groups):,}."] * (len(rows) < len(groups))
        note = " ".join(notes + prose("gate_chart_key") * (name == by_name[-1][0]))
        yield RowChart(f"Impact {name}", rows, baseline=1, threshold=required, limits=limits, note=note)


def _name_of(estimate: dict[str, Any]) -> str:
    return ratio_name(estimate["attribute"], estimate["label"])


def cutoff_text(manifest: Manifest) -> str:
    if kind_of(manifest).prices:
        return "none: it gives prices"
    if card := manifest.get("card"):
        return f"{points_text(card['cutoff_points'])} points or more"
    return (
        f"{'score' if has_probability(manifest) else 'margin'} above {manifest['training']['threshold']:.6g}"
    )


def _check_name(name: str) -> str:
    return (
        name.replace("areaUnderROC", "AUC")
        .replace("logLoss", "log loss")
        .replace("eExplained", "e explained")
    )


def gate_section(manifest: Manifest) -> ReportSection:
    verdict = manifest["gate"]["verdict"]
    checks = pd.DataFrame(manifest["gate"]["checks"]).rename(columns={"name": "check"})
    missed = [_check_name(name) for name in checks.check[checks.verdict != "pass"]]
    summary, *notes = prose("gate", len(checks), missed)
    cells = {
        "Check": lambda row: _check_name(row.check),
        "Verdict": lambda row: row.verdict,
        "Why": lambda row: row.detail,
    }
    return ReportSection(
        f"Gate: {verdict}",
        notes,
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


def columns_section(manifest: Manifest) -> ReportSection | None:
    if not (notes := [ColumnNote(**note) for note in manifest.get("columns", [])]):
        return None
    summary = f"Of {formats.counted(len(notes), 'column')}, the model reads {len(manifest['features']):,}."
    if left_out := [note.column for note in notes if note.use == "left out"]:
        summary += f" Left out: {formats.listed(left_out)}."
    return ReportSection("Columns", table=pd.DataFrame(notes), parts=[notes_table(notes)], summary=summary)
