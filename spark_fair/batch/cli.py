"""The command line: `spark-fair COMMAND ...`, and the scripts in jobs/."""

import importlib
import json
import logging
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import ExitStack

from spark_fair.batch.runtime import logs, secrets
from spark_fair.batch.runtime.result import ExitStatus, Result
from spark_fair.batch.runtime.session import interruptible
from spark_fair.errors import InvalidInputError, SparkFairError, UnmetGoalError


def start(*command: str) -> None:
    """The entry point of a process or a platform's task, which exits only if the command did not succeed.

    Databricks fails a task on any SystemExit, even with status 0, and ignores what an entry point returns.
    """
    if status := main([*command, *sys.argv[1:]]):
        sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Its result goes to standard output, and its log to standard error."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a group's name must not crash an ASCII terminal
    with ExitStack() as session:
        record = None
        try:
            with interruptible():
                # Imported late, so that a missing dependency is explained.
                from spark_fair.batch.io.outputs import result_file
                from spark_fair.batch.settings.parsing import parse

                command, settings = parse(sys.argv[1:] if arguments is None else arguments)
                record = settings.result_file and session.enter_context(result_file(command, settings))
                job = importlib.import_module(f"spark_fair.batch.commands.{command}")
                with logs.job_log(logging.WARNING if command == "demo" else logging.INFO):
                    result: Result = job.run(settings)
            print(result, flush=True)
            status, facts = int(result.status), result.facts
        except (Exception, KeyboardInterrupt) as error:
            message, status = _explained(error)
            facts = {"error": secrets.scrub(message)}
            print(f"spark-fair: error: {facts['error']}", file=sys.stderr, flush=True)
        if record:
            record.write_text(json.dumps({"exit_status": int(status), **facts}))
    return int(status)


def _explained(error: BaseException) -> tuple[str, int]:
    match error:
        case KeyboardInterrupt():
            return "interrupted", 128 + signal.SIGINT
        case ModuleNotFoundError():
            fix = "Install spark-fair with it, or point PYSPARK_PYTHON at a Python that has spark-fair."
            return f"{sys.executable} lacks the package {error.name}. {fix}", ExitStatus.FAILED
        case UnmetGoalError():
            return str(error), ExitStatus.NOT_PASSED
        case InvalidInputError():
            return str(error), ExitStatus.BAD_INPUT
        case SparkFairError():
            return str(error), ExitStatus.FAILED
    return f"unexpected failure\n{traceback.format_exc()}", ExitStatus.FAILED
