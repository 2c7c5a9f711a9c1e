"""`monitor` against `score`, as whole jobs on the same loans."""

import contextlib
import io
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from benchmarks.timing import Contender
from benchmarks.workloads import Workloads
from spark_fair.batch.cli import main
from spark_fair.batch.examples.loans import loan_applications

_ROWS, _TRAINING_ROWS = 2_000_000, 20_000
_SCHEMA = (
    "application_id string, applied_on date, sex string, ethnicity string, income long, employment string, "
    "housing string, credit_history_years double, debt_to_income double, late_payments long, amount long, "
    "purpose string, past_decision string, outcome string"
)


def _loans(rng: np.random.Generator, count: int) -> pa.Table:
    table = loan_applications(count, seed=int(rng.integers(1_000_000)))
    return pa.Table.from_pandas(table.assign(applied_on=table.applied_on.dt.date))


def contenders(work: Workloads) -> list[Contender]:
    """Every row has an outcome, which is the most work for `monitor`."""
    loans, folder = work._generated("loans", _ROWS, _loans, _SCHEMA), TemporaryDirectory()
    loans.createOrReplaceTempView("loans")
    loans.limit(_TRAINING_ROWS).createOrReplaceTempView("few_loans")

    def job(command: str, table: str, *flags: str) -> None:
        places = ["--store", f"{folder.name}/store", "--input", f"table:{table}", "--date-col", "applied_on"]
        places += ["--output", f"{folder.name}/{command}"] * (command != "train")
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as log:
            if main([command, *places, *flags]):
                raise RuntimeError(log.getvalue())

    job(
        *("train", "few_loans", "--promote", "--id", "application_id", "--exclude", "past_decision"),
        *(
            "--label",
            "outcome",
            "--favorable-label",
            "repaid",
            "--sensitive",
            "sex",
            "--sensitive",
            "ethnicity",
        ),
        *("--selection-rate", "0.6", "--min-impact-ratio", "0.9"),
    )
    return [
        Contender(name, partial(job, name, "loans"), peer=peer, warm_up=partial(job, name, "few_loans"))
        for name, peer in (("score", None), ("monitor", "score"))
    ]
