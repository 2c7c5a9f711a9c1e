"""Messages that name the cause: of a failure in Spark or the storage, and of all an input's errors."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from spark_fair.batch.runtime import secrets
from spark_fair.errors import InvalidInputError, SparkFairError

_LONGEST = 400
_ADVICE = {
    "No suitable driver": "Put the driver's jar on the class path, and name its class in the option driver.",
    "DATA_SOURCE_NOT_FOUND": "Give Spark this format's connector, with --packages or --jars.",
}


# Java and Hadoop pass on the operating system's words, but not its error numbers.
_NO_ROOM = re.compile(r"No space left on device|Disk quota exceeded|File too large|QuotaExceededException")
_NO_RIGHT = re.compile(r"Read-only file system|Permission denied")


_BUCKET_REFUSES = re.compile(r"(?:UnknownStore|AccessDenied|NoAuthWithAWS)Exception: (.*)")
_IN_SQL = "Check --where and --derive; try_cast and try_divide give null where cast and / fail."
_IN_FILE = "Mend or remove the file, or check --input-format."
_OF_DATA = {
    "CAST_INVALID_INPUT": _IN_SQL,
    "CAST_OVERFLOW": _IN_SQL,
    "DIVIDE_BY_ZERO": _IN_SQL,
    "ARITHMETIC_OVERFLOW": _IN_SQL,
    "INVALID_ARRAY_INDEX": _IN_SQL,
    "CANNOT_PARSE_TIMESTAMP": _IN_SQL,
    "INVALID_PARAMETER_VALUE.PATTERN": _IN_SQL,
    "MALFORMED_RECORD_IN_PARSING": "Mend the record; JSON must have one object on each line.",
    "MALFORMED_CSV_RECORD": _IN_FILE,
    "CANNOT_READ_FILE_FOOTER": _IN_FILE,
    "FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER": _IN_FILE,
    "FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH": _IN_FILE,
}
_MOST_LISTED = 50
_found: ContextVar[list[str] | None] = ContextVar("errors", default=None)


@contextmanager
def refused_as_input(what: str) -> Iterator[None]:
    """Report Spark's refusal of a user's source, destination or SQL in a line, without the JVM's trace."""
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        advice = [text for sign, text in _ADVICE.items() if sign in str(error)]
        raise InvalidInputError(" ".join([f"{what}: {cause(error)}", *advice])) from None


def cause(error: BaseException) -> str:
    if isinstance(error, Py4JJavaError):
        text = _java_cause(error.java_exception)
    else:
        text = getattr(error, "strerror", None) or str(error)
    # Scrubbed before it is cut, since half a secret would no longer be known for one.
    first = next(iter(secrets.scrub(text).strip().splitlines()), type(error).__name__)
    return first.split(" SQLSTATE")[0][:_LONGEST].rstrip(".; ") + "."


def _java_cause(error: Any) -> str:
    """The innermost error, or a database's own."""
    while error.getCause() is not None and not error.getClass().getName().startswith("java.sql."):
        error = error.getCause()
    if error.getClass().getName() == "java.sql.BatchUpdateException":
        error = error.getNextException() or error  # the batch's message quotes a person's whole row
    return error.getMessage() or error.toString()


def is_out_of_room(error: OSError) -> bool:
    return bool(_NO_ROOM.search(str(error)))


@contextmanager
def storage_errors_explained() -> Iterator[None]:
    try:
        yield
    except (OSError, PySparkException, Py4JJavaError) as error:
        file = getattr(error, "filename2", None) or getattr(error, "filename", None)
        if found := _NO_ROOM.search(str(error)):
            place = f"for {file}" if file else "where Spark writes: the store, the output or spark.local.dir"
            raise SparkFairError(
                f"There is no room {place} ({found[0]}). Free some space, and run the command again."
            ) from None
        if found := _NO_RIGHT.search(str(error)):
            line = next(line for line in str(error).splitlines() if found[0] in line)
            denial = f"{file}: {found[0]}" if file else secrets.scrub(line).strip()[-300:]
            raise InvalidInputError(
                f"A file cannot be used ({denial}). Give this user access to it, or mount it for writing."
            ) from None
        if found := _BUCKET_REFUSES.search(secrets.scrub(str(error))):
            raise InvalidInputError(
                f"The storage refused a request ({found[1][:_LONGEST]}). Check the path, the endpoint and "
                "the credentials that Spark is given."
            ) from None
        raise


@contextmanager
def data_errors_explained() -> Iterator[None]:
    """Spark is lazy, so a bad cell can fail any later step. Name it in a line, whichever step that is."""
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        trace = f"{error}\n{getattr(error, '_stackTrace', None) or getattr(error, 'stackTrace', '')}"
        trace = secrets.scrub(trace)  # before it is cut, perhaps in the middle of a secret
        for condition, advice in _OF_DATA.items():
            if found := re.search(
                rf"\[{re.escape(condition)}[\w.]*\] (.*?)(?:\. |\.?$)", trace, re.MULTILINE
            ):
                raise InvalidInputError(f"The data cannot be used: {found[1][:300]}. {advice}") from None
        raise


def report(error: str) -> None:
    """Refuse the input: now, or when the enclosing `gathered` ends. The caller must be able to go on."""
    found = _found.get()
    if found is None:
        raise InvalidInputError(error)
    if error not in found:
        found.append(error)


@contextmanager
def noted() -> Iterator[None]:
    """`report` a refusal of this block, and go on after it."""
    try:
        yield
    except InvalidInputError as error:
        report(str(error))


@contextmanager
def gathered() -> Iterator[None]:
    """Raise one error for all that is reported inside, and for any refusal that cuts the block short."""
    if _found.get() is not None:
        yield
        return
    found: list[str] = []
    token = _found.set(found)
    try:
        with noted():
            yield
    finally:
        _found.reset(token)
    if len(found) == 1:
        raise InvalidInputError(found[0])
    if found:
        more = [f"And {len(found) - _MOST_LISTED:,} more."] * (len(found) > _MOST_LISTED)
        lines = [f"{number}. {error}" for number, error in enumerate(found[:_MOST_LISTED], 1)]
        raise InvalidInputError("\n".join([f"The input has {len(found):,} errors.", *lines, *more]))


def each(find: Callable[[str], str], names: Iterable[str | None]) -> list[str]:
    """What is found of the names that are given. The others are reported."""
    found = []
    for name in filter(None, names):
        with noted():
            found.append(find(name))
    return found
