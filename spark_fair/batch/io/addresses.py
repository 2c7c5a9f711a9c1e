"""What a source or destination names: files in some format, a catalog table, or a database."""

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import unquote_plus

from spark_fair.batch.runtime import secrets
from spark_fair.errors import InvalidInputError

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
