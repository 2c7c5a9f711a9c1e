"""`demo`: the real jobs, one after another, on generated loan applications."""

import importlib
import importlib.resources
import json
import os
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from spark_fair.additive.definition import Card
from spark_fair.additive.table import points_table
from spark_fair.batch.examples.loans import loan_applications
from spark_fair.batch.runtime.result import ExitStatus, Result
from spark_fair.batch.runtime.session import job_session
from spark_fair.batch.settings.jobs import DemoSettings
from spark_fair.batch.settings.parsing import parse
from spark_fair.errors import InvalidInputError, SparkFairError
from spark_fair.report import formats
from spark_fair.report.tables import TextTable

_NEW_APPLICATIONS = 1_000
_ATTRIBUTES = ("sex", "ethnicity")


def run(settings: DemoSettings) -> Result:
    folder = Path(settings.output)
    with job_session("demo", settings):
        _generate(folder, settings.rows)
        before = _audit_the_past(folder)
        trained = _train(folder, before)
        page = _compare_goals(folder)
        _score(folder)
    places = {
        "Audit of past decisions": (folder / "audit" / "report.html").absolute(),
        "Trade-off": page,
        "The new model's report": trained["report"],
    }
    return Result({}, text="\nOpen in a browser:\n" + "\n".join(f"  {k}: {v}" for k, v in places.items()))


def _generate(folder: Path, rows: int) -> None:
    example = importlib.resources.files("spark_fair.batch.examples") / "loans.toml"
    unknown_yet = [*_ATTRIBUTES, "past_decision", "outcome"]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "loans.toml").write_bytes(example.read_bytes())
        loan_applications(rows, seed=1).to_csv(folder / "history.csv", index=False)
        new = loan_applications(_NEW_APPLICATIONS, seed=2).drop(columns=unknown_yet)
        new.to_csv(folder / "applications.csv", index=False)
    except OSError as error:
        raise InvalidInputError(f"--output {folder} cannot be written: {error.strerror}.") from None
    _say(
        f"A lender has {rows:,} past loan applications (invented, in {folder / 'history.csv'}).\n"
        "It never looked at sex or ethnicity, but it leaned on income, part-time work and credit history."
    )


def _audit_the_past(folder: Path) -> dict[str, Any]:
    report = _job("1. Audit its past decisions", "audit", folder, input="history.csv", output="audit")
    _show(
        {
            "attribute": group["attribute"],
            "group": group["group"],
            "applicants": formats.count(group["count"]),
            "approved": formats.percent(group["rate"]),
            "impact ratio": formats.decimal(group["impact_ratio"]),
            "finding": group["finding"],
        }
        for group in report["groups"]
    )
    _say(report["headline"])
    return report


def _train(folder: Path, before: dict[str, Any]) -> dict[str, Any]:
    heading = "2. Train a fair scorecard that approves as many, and check it on held-out rows"
    trained = _job(heading, "train", folder, input="history.csv", store="store")
    after = json.loads(Path(trained["report"]).with_suffix(".json").read_text(encoding="utf-8"))
    now = {(group["attribute"], group["group"]): group for group in after["groups"]}
    _show(
        {
            "attribute": old["attribute"],
            "group": old["group"],
            "approved before": formats.percent(old["rate"]),
            "approved after": formats.percent(now[old["attribute"], old["group"]]["rate"]),
            "ratio before": formats.decimal(old["impact_ratio"]),
            "ratio after": formats.decimal(now[old["attribute"], old["group"]]["impact_ratio"]),
        }
        for old in before["groups"]
    )
    _say(f"The gate's verdict is {trained['verdict']}, so version {trained['in_service']} is in service.")
    _show_the_card(Path(trained["report"]).with_name("manifest.json"))
    return trained


def _show_the_card(manifest: Path) -> None:
    card = Card.from_json(json.loads(manifest.read_text(encoding="utf-8"))["card"])
    _say(
        f"\nEveryone starts at {card.base_points:.2f} points, and needs {card.cutoff_points:.2f}. "
        "The goal gave income less weight, but may not reverse it:\n"
    )
    _show(
        {
            "income": row.bin,
            "points": f"{row.points:+.2f}",
            "without the goal": f"{row.unconstrained_points:+.2f}",
        }
        for row in points_table(card).query("column == 'income' and count > 0").itertuples()
    )


def _compare_goals(folder: Path) -> str:
    search = _job("3. See what each goal costs", "tradeoff", folder, input="history.csv", output="tradeoff")
    _show(
        {
            "ratio asked for": point["min_impact_ratio"],
            "ratio on held-out rows": formats.decimal(point["validation_impact_ratio"]),
            "accuracy": formats.percent(point["validation_accuracy"]),
            "AUC": formats.decimal(point["validation_auc"]),
        }
        for point in search["points"]
    )
    _say("These are the lowest ratios of any group. They drift on new people, so aim above the gate's 0.8.")
    return search["report"]


def _score(folder: Path) -> None:
    heading = "4. Score new applications, which hold neither sex nor ethnicity"
    scored = _job(heading, "score", folder, input="applications.csv", store="store", output="decisions")
    decisions = pd.read_parquet(folder / "decisions").sort_values("application_id")
    _show(
        {
            "application": row.application_id,
            "predicted outcome": row.decision,
            "points": formats.decimal(row.points, 2),
            "reasons for declining": "" if row.reasons is None else "; ".join(row.reasons),
        }
        for row in decisions.groupby("decision").head(3).itertuples()
    )
    _say(f"{scored['favorable']:,} of {scored['rows']:,} are approved. All are in {folder / 'decisions'}.")


def _job(heading: str, command: str, folder: Path, **places: str) -> dict[str, Any]:
    """Show a command as a user would type it, and run it."""
    arguments = [command]
    for flag, name in {"config": "loans.toml", **places}.items():
        arguments += [f"--{flag}", os.fspath(folder / name)]
    _say(f"\n{heading}\n$ spark-fair {shlex.join(arguments)}\n")
    result: Result = importlib.import_module(f"{__package__}.{command}").run(parse(arguments)[1])
    if result.status != ExitStatus.DONE:
        raise SparkFairError(f"The demo's {command} job did not pass. Try more --rows, or a new --output.")
    return result.facts


def _show(rows: Iterable[dict[str, Any]]) -> None:
    _say(f"{TextTable.from_pandas(pd.DataFrame(rows))}\n")


def _say(text: str) -> None:
    print(text, flush=True)
