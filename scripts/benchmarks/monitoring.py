"""`monitor` against `score`, as whole jobs on the same Parquet file of loans."""

import atexit
import contextlib
import io
import shutil
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.timing import Contender
from benchmarks.workloads import Workloads
from spark_fair.batch.cli import main
from spark_fair.batch.examples.loans import loan_applications

_FEW_ROWS = 20_000


def _job(*arguments: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as log:
        if main(list(map(str, arguments))):
            raise RuntimeError(log.getvalue())


def monitor_against_score(work: Workloads) -> list[Contender]:
    """Every row has an outcome, which is the most work for `monitor`."""
    folder = Path(mkdtemp(prefix="spark-fair-monitor-"))
    atexit.register(shutil.rmtree, folder)
    for seed, (name, rows) in enumerate({"few": _FEW_ROWS, "all": int(2_000_000 * work.scale)}.items()):
        loans = loan_applications(rows, seed).assign(applied_on=lambda table: table.applied_on.dt.date)
        loans.to_parquet(folder / f"{name}.parquet", row_group_size=100_000)
    store, dates = ("--store", folder / "store"), ("--date-col", "applied_on")
    _job(
        *("train", *store, *dates, "--input", folder / "few.parquet", "--promote", "--id", "application_id"),
        *("--label", "outcome", "--favorable-label", "repaid", "--exclude", "past_decision"),
        *(
            "--sensitive",
            "sex",
            "--sensitive",
            "ethnicity",
            "--selection-rate",
            0.6,
            "--min-impact-ratio",
            0.9,
        ),
    )

    def contender(command: str, peer: str | None, *flags: object) -> Contender:
        run = partial(_job, command, *store, *flags, "--output", folder / command, "--input")
        return Contender(
            command,
            partial(run, folder / "all.parquet"),
            peer=peer,
            warm_up=partial(run, folder / "few.parquet"),
        )

    return [contender("score", None), contender("monitor", "score", *dates)]
