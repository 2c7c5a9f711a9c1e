"""Where a job may write, and the writing of its reports."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any

from pyspark.sql import SparkSession

from spark_fair.batch.io import locations, swap
from spark_fair.batch.io.locations import Location
from spark_fair.batch.io.sources import FILE_FORMATS, Address
from spark_fair.batch.runtime.session import job_session, sources_of
from spark_fair.batch.settings.groups import Settings
from spark_fair.errors import InvalidInputError

REPORT_FILES = ("report.json", "report.html")


def real_uri(uri: str) -> str:
    """With its links followed, which only a local path has."""
    return f"file:{os.path.realpath(uri.removeprefix('file:'))}" if uri.startswith("file:") else uri


def refuse_overlap(spark: SparkSession, targets: Sequence[Location], inputs: Iterable[Address]) -> None:
    """No target may be, hold or lie in an input, or be among a store's records, whatever links lead there."""
    for records in re.finditer(r"/(versions|service|runs)(?=/|$)", uri := real_uri(targets[0].uri)):
        if (store := locations.locate(spark, uri[: records.start()] + "/store.json")).exists():
            raise InvalidInputError(f"--output lies among the records of {store.parent}. Write it elsewhere.")
    for path in (each.path for each in inputs if each.path and each.format in (None, "delta", *FILE_FORMATS)):
        # A wildcard, or a link among an input's files, can only lead to a target that exists.
        found = locations.data_files(spark, path) if any(target.exists() for target in targets) else []
        for source, target in product([locations.locate(spark, path).uri, *found], targets):
            shorter, longer = sorted(
                (real_uri(uri).rstrip("/") + "/" for uri in (source, target.uri)), key=len
            )
            if longer.startswith(shorter):
                raise InvalidInputError(f"--output {target} overlaps --input {path}. Write it elsewhere.")


def report_folder(spark: SparkSession, settings: Any, names: Sequence[str] = REPORT_FILES) -> Location:
    """A job's --output, checked before any work is done for it."""
    folder = locations.locate_setting(spark, settings.output)
    paths = [path for path in sources_of(settings) if not path.startswith(("table:", "jdbc:"))]
    inputs = [Address(settings.input_format if path in settings.input else None, path, {}) for path in paths]
    refuse_overlap(spark, [folder / name for name in names], inputs)
    return locations.writable_folder(spark, settings.output, "--output")


def write_report(report: Any, folder: Location, others: dict[str, str] | None = None) -> None:
    write_files(
        folder, dict(zip(REPORT_FILES, (report.to_json(), report.to_html()), strict=True)) | (others or {})
    )


def write_files(folder: Location, texts: Mapping[str, str]) -> None:
    """Replace these files together: an old one and a new one never stand side by side."""
    with swap.changing(folder) as staged:
        for name, text in texts.items():
            (staged / name).write_text(text)
            if (folder / name).exists():
                (staged / name).take_permissions_of(folder / name)


@contextmanager
def result_file(command: str, settings: Settings) -> Iterator[Location]:
    """Until the job ends, it says that the job has not. A job that is killed leaves it so."""
    with job_session(command, settings) as spark:
        file = locations.locate_setting(spark, str(settings.result_file))
        if file.exists() and (
            file.is_folder() or locations.first_bytes(spark, file.uri, 14) != b'{"exit_status"'
        ):
            raise InvalidInputError(f"--result-file {file} is no earlier run's result. Name another file.")
        file.write_text('{"exit_status": null}')
        yield file
