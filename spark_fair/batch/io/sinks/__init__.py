"""Writing a table so that a failed run leaves earlier output as it was."""

from collections.abc import Sequence

from pyspark.sql import SparkSession

from spark_fair.batch.io.sinks.catalog import CatalogTable
from spark_fair.batch.io.sinks.database import DatabaseTable
from spark_fair.batch.io.sinks.folder import OutputFolder
from spark_fair.batch.io.sinks.sink import Sink
from spark_fair.batch.io.sources import FILE_FORMATS, Address
from spark_fair.errors import InvalidInputError

_KINDS = {"table": CatalogTable, "jdbc": DatabaseTable, **dict.fromkeys([None, *FILE_FORMATS], OutputFolder)}


def open_sink(spark: SparkSession, address: Address, mode: str | None, inputs: Sequence[Address]) -> Sink:
    sink = _KINDS.get(address.format, Sink)(spark, address, mode)
    sink.check(inputs)
    if mode == "error" and sink.exists():
        raise InvalidInputError(f"--output {sink.name} exists, and --output-mode is error. Choose another.")
    return sink
