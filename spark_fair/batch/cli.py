"""The command line: `spark-fair COMMAND ...`, and the scripts in jobs/."""

import importlib
import logging
import signal
import sys
import traceback
from collections.abc import Sequence

from spark_fair.batch.runtime import logs, secrets
from spark_fair.batch.runtime.interrupts import interruptible
from spark_fair.batch.runtime.result import ExitStatus, Result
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
    try:
        with interruptible():
            # Imported late, so that a missing dependency is explained.
            from spark_fair.batch.settings.parsing import parse

            command, settings = parse(sys.argv[1:] if arguments is None else arguments)
            job = importlib.import_module(f"spark_fair.batch.commands.{command}")
            with logs.job_log(logging.WARNING if command == "demo" else logging.INFO):
                result: Result = job.run(settings)
    except KeyboardInterrupt:
        return _fail("interrupted", 128 + signal.SIGINT)
    except ModuleNotFoundError as error:
        fix = "Install spark-fair with it, or point PYSPARK_PYTHON at a Python that has spark-fair."
        return _fail(f"{sys.executable} lacks the package {error.name}. {fix}", ExitStatus.FAILED)
    except UnmetGoalError as error:
        return _fail(str(error), ExitStatus.NOT_PASSED)
    except InvalidInputError as error:
        return _fail(str(error), ExitStatus.BAD_INPUT)
    except SparkFairError as error:
        return _fail(str(error), ExitStatus.FAILED)
    except Exception:
        return _fail(f"unexpected failure\n{traceback.format_exc()}", ExitStatus.FAILED)
    print(result, flush=True)
    return int(result.status)


def _fail(message: str, status: int) -> int:
    print(f"spark-fair: error: {secrets.scrub(message)}", file=sys.stderr, flush=True)
    return int(status)
