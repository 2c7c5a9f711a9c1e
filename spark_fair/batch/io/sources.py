"""What an address names (files, a catalog table or a database), and reading those that have types."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import unquote, unquote_plus

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from spark_fair.batch.io import locations, swap
from spark_fair.batch.io.locations import Location
from spark_fair.batch.runtime import secrets
from spark_fair.batch.settings.groups import InputSettings
from spark_fair.errors import InvalidInputError

_SIGNATURES = {b"PAR1": "parquet", b"ORC": "orc", b"{": "json"}
_FETCHED_ROWS = 2_000
PARTITIONS = "# Partition Information"
"""The heading, in a table's `description`, of the columns that it is partitioned by."""


_IS_ROOT: dict[str, Callable[[Location], bool]] = {
    "delta": lambda folder: (folder / "_delta_log").exists(),
    "hudi": lambda folder: (folder / ".hoodie").exists(),
    "iceberg": lambda folder: any(name.endswith(".metadata.json") for name in (folder / "metadata").names()),
}
FILE_FORMATS = ("parquet", "orc", "csv", "json", "avro")

_FORMAT_OF_SUFFIX = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".csv", ".tsv", ".tab"], "csv"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    ".orc": "orc",
    ".avro": "avro",
}
_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4", ".snappy", ".deflate")
# These drivers write a URL's parameters as the web does, and take each of them as an option too.
_URL_WITH_PASSWORD = re.compile(r"(jdbc:(?:postgresql|mysql):[^?]*\?(?:.*&)?)password=([^&]*)&?(.*)")


@dataclass(frozen=True)
class Address:
    """`format` is None where only the files themselves can tell. `path` is None for a database."""

    format: str | None
    path: str | None = field(repr=False)
    options: dict[str, str] = field(repr=False)

    def option(self, key: str) -> str | None:
        """Spark reads the keys of options in any letter case."""
        return next((value for name, value in self.options.items() if name.lower() == key.lower()), None)

    def is_on(self, key: str) -> bool:
        return (self.option(key) or "").lower() == "true"


def resolve(text: str, format: str | None, options: dict[str, str], setting: str) -> Address:
    """The options hold real secrets from here on, so an Address is never printed or recorded."""
    path, options = secrets.expand(text), secrets.expand_options(options)
    format = format and _FORMAT_OF_SUFFIX.get(f".{format.lower()}", format.lower())
    if path.startswith("table:") or format == "table":
        return Address("table", path.removeprefix("table:"), options)
    if path.startswith("jdbc:") or format == "jdbc":
        options = {"url" if path.startswith("jdbc:") else "dbtable": path, **options}
        given = {key.lower() for key in options}
        if "url" not in given or not given & {"dbtable", "query"}:
            missing = "dbtable=TABLE" if "url" in given else "url=jdbc:..."
            raise InvalidInputError(f"{setting} is a JDBC database, which needs {setting}-option {missing}.")
        return Address("jdbc", None, _with_password_apart(options))
    return Address(format, path, options)


def _with_password_apart(options: dict[str, str]) -> dict[str, str]:
    """A driver may log its URL, and under spark-submit the JVM's log cannot be scrubbed."""
    for key, value in options.items():
        if key.lower() == "url" and (parts := _URL_WITH_PASSWORD.fullmatch(value)):
            return options | {key: (parts[1] + parts[3]).rstrip("?&"), "password": unquote_plus(parts[2])}
    return options


def format_of_name(path: str) -> str | None:
    name = PurePosixPath(path.lower())
    return _FORMAT_OF_SUFFIX.get((name.with_suffix("") if name.suffix in _COMPRESSED else name).suffix)


def input_addresses(settings: InputSettings, sources: Sequence[str] | None = None) -> list[Address]:
    return [
        resolve(source, settings.input_format, settings.input_option, "--input")
        for source in sources or settings.input
    ]


def format_of(spark: SparkSession, address: Address, setting: str) -> str:
    if address.format and address.format not in FILE_FORMATS:
        return address.format
    assert address.path is not None
    location = locations.locate(spark, address.path)
    if of_table := format_of_root(location):  # first, since Databricks refuses to list a table's files
        return of_table
    found = locations.data_files(spark, address.path)
    first = min(found, default=None)
    if first is None:
        state = "holds no data files" if location.exists() else "does not exist"
        raise InvalidInputError(
            f"{setting} {address.path} {state}. Check the path; a catalog table is written table:NAME."
        )
    file = locations.locate(spark, first)
    format = address.format or format_of_name(first)
    if format != "csv":
        refuse_part_of_table(location, file, setting)
    _check_is_finished(location, file.parent, found, setting)
    return format or _format_of_content(locations.first_bytes(spark, first, 4))


def _check_is_finished(given: Location, folder: Location, found: list[str], setting: str) -> None:
    """A wildcard matches hidden folders too, where writers keep rows that may stand elsewhere as well."""
    matched = {name for file in found for name in file.split("/")[:-1]} - set(given.uri.split("/"))
    if hidden := sorted(name for name in matched if name.startswith((".", "_")) and "=" not in name):
        raise InvalidInputError(
            f"{setting} {given} matches files in the hidden folder {hidden[0]}, which is a writer's own. "
            "Give the folder without a wildcard, or narrow the pattern."
        )
    check_is_still(folder)


def check_is_still(folder: Location) -> None:
    with suppress(*locations.STORAGE_ERRORS):  # score swaps no folder that it cannot list
        if swap.is_changing(folder):
            raise InvalidInputError(
                f"{folder} is being written by score, or was when that run died, so it may lack rows or hold "
                "some rows twice. Wait for score, or run it again."
            )


def description(spark: SparkSession, table: str) -> list[tuple[str, str]]:
    """Unlike a schema, it has a varchar's length. Unlike `listColumns`, it takes Iceberg's partitions."""
    return [row[:2] for row in spark.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()]


def swapped_folder(spark: SparkSession, table: str) -> Location | None:
    """Of a catalog table whose files an overwrite replaces all together. Hive replaces single partitions."""
    described = dict(description(spark, table))
    plain = FILE_FORMATS if PARTITIONS in described else (*FILE_FORMATS, "hive")
    is_swapped = described.get("Provider", "").lower() in plain and "Location" in described
    return locations.locate(spark, unquote(described["Location"])) if is_swapped else None


def reachable_folder(spark: SparkSession, table: str) -> Location | None:
    """For reads and appends, which also work where only the catalog can reach the files, or describe them."""
    with suppress(AnalysisException, InvalidInputError):
        return swapped_folder(spark, table)
    return None


def _format_of_content(start: bytes) -> str:
    return next((format for mark, format in _SIGNATURES.items() if start.startswith(mark)), "csv")


def read_typed(spark: SparkSession, address: Address, format: str) -> DataFrame:
    reader = spark.read.options(**_default_options(address, format)).options(**address.options)
    path = address.path
    if format == "table":
        rows = reader.table(str(path))
        if folder := reachable_folder(spark, str(path)):
            check_is_still(folder)
        return rows
    if not (path and format in FILE_FORMATS):
        return reader.format(format).load(path)
    found = locations.data_files(spark, path)
    if address.option("recursiveFileLookup") is None:
        # Spark looks either for name=value folders, which become columns, or in every folder.
        root = locations.locate(spark, path).uri
        below = (file.removeprefix(root).rpartition("/")[0] for file in found)
        reader = reader.option("recursiveFileLookup", not any("=" in folders for folders in below))
    df = reader.format(format).load(locations.as_glob(spark, path))
    is_chosen = any(map(address.option, ("pathGlobFilter", "modifiedBefore", "modifiedAfter")))
    if (missed := len(found) - len(df.inputFiles())) > 0 and not is_chosen:
        raise InvalidInputError(
            f"Spark would pass over {missed:,} of the {len(found):,} files in {path}, which are not all in "
            "name=value folders. Move them, or give each part as an --input."
        )
    return df


def _default_options(address: Address, format: str) -> dict[str, str]:
    if format == "jdbc":
        # Without a fetch size, some drivers hold the whole table in memory. MySQL's heeds it only by cursor.
        is_mysql = (address.option("url") or "").startswith("jdbc:mysql:")
        return {"fetchsize": str(_FETCHED_ROWS), **({"useCursorFetch": "true"} if is_mysql else {})}
    if format == "json":
        return {"mode": "FAILFAST"}
    return {"mergeSchema": "true"} if format in FILE_FORMATS else {}


def refuse_part_of_table(given: Location, file: Location, setting: str) -> None:
    """Such a table keeps the files of rows that it has deleted. `file` is one of those at `given`."""
    folder = file
    while folder.uri != folder.parent.uri:
        folder = folder.parent
        if format := format_of_root(folder):
            raise InvalidInputError(
                f"{setting} {given} takes files from the {format.title()} table {folder}, which may "
                "hold rows that were deleted or changed. Give table:NAME or, if it is in no catalog, the "
                "table's own folder. Choose rows with --where."
            )


def format_of_root(folder: Location) -> str | None:
    with suppress(OSError, Py4JJavaError):  # a user may have no right to the folders above the data
        return next((format for format, is_root in _IS_ROOT.items() if is_root(folder)), None)
    return None
