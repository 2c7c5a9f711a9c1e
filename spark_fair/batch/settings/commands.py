"""The commands, with the text of their `--help`."""

from dataclasses import dataclass

from spark_fair.batch.settings import jobs
from spark_fair.batch.settings.audit import AuditSettings
from spark_fair.batch.settings.groups import Settings
from spark_fair.batch.settings.monitoring import MonitorSettings


@dataclass(frozen=True)
class Command:
    settings: type[Settings]
    summary: str
    examples: str


COMMANDS = {
    "demo": Command(
        jobs.DemoSettings,
        "Audit, train, compare and score generated loan applications on local Spark.",
        "spark-fair demo --output demo-output",
    ),
    "train": Command(
        jobs.TrainSettings,
        "Train a fair model, check it on held-out rows and add it to a model store.",
        """\
spark-fair train --input loans.csv --label outcome --favorable-label repaid \\
    --sensitive sex --band age=25,60 --id application_id --store models --promote
spark-submit jobs/train.py --config conf/loans.toml --run-date 2026-03-01 --run-id 2026-03-01""",
    ),
    "score": Command(
        jobs.ScoreSettings,
        "Add a decision and a score to every row, with the model in service.",
        """\
spark-fair score --store models --input applications.csv --output decisions --reasons 4
spark-fair score --store models --input table:lending.pending --output 'jdbc:postgresql://db/lending' \\
    --output-option dbtable=decisions --output-option 'password=${DB_PASSWORD}'""",
    ),
    "monitor": Command(
        MonitorSettings,
        "Watch the model in service on recent rows: its ratios, and shifts from training.",
        """\
spark-fair monitor --store models --input applications.csv --output monitoring
spark-fair monitor --store models --input table:lending.applications --output monitoring \\
    --date-col applied_on --window 12w --period week""",
    ),
    "audit": Command(
        AuditSettings,
        "Compare any model's decisions, scores or amounts across groups, and write a report.",
        """\
spark-fair audit --input hires.csv --sensitive sex --sensitive race \\
    --decision outcome --favorable-decision hired --output report
spark-fair audit --input scores.parquet --band age=25,60 \\
    --score risk --favorable-score low --cutoff 4 --output report
spark-fair audit --input pay.xlsx --sensitive sex --within grade \\
    --amount salary --favorable-amount high --output report""",
    ),
    "tradeoff": Command(
        jobs.TradeoffSettings,
        "Search for a fairer model: fit a path of goals, and record each beside the champion.",
        """\
spark-fair tradeoff --input loans.csv --label outcome --favorable-label repaid \\
    --sensitive sex --id application_id --ratios 0.7,0.8,0.9 --output search""",
    ),
    "models": Command(
        jobs.ModelsSettings,
        "List, show, export, promote or roll back the versions in a model store, or hold it as it is.",
        """\
spark-fair models list --store models
spark-fair models export --store models --format sql --dialect postgres --table lending.applications
spark-fair models promote --store models --version 20260301T020000Z-3fa9c1 --reason "reviewed"
spark-fair models rollback --store models --reason "scores look wrong"
spark-fair models release --store models --reason "the income feed is mended\"""",
    ),
}
