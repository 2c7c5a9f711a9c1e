"""What every destination does, done plainly for a format that only its connector knows, such as Delta."""

from collections.abc import Sequence
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from spark_fair.batch.io import files
from spark_fair.batch.io.addresses import Address
from spark_fair.batch.io.outputs import refuse_overlap
from spark_fair.batch.io.sources import read_typed
from spark_fair.batch.io.spelling import matching_names
from spark_fair.batch.runtime.causes import refused_as_input
from spark_fair.errors import InvalidInputError

SAME_AS_INPUT = "--output is the same table as --input. Write the decisions elsewhere."


class Sink:
    def __init__(self, spark: SparkSession, address: Address, mode: str | None) -> None:
        self.spark, self.address, self.mode = spark, address, mode or "append"
        self.name, self.format = str(address.path or address.option("dbtable")), str(address.format)

    def check(self, inputs: Sequence[Address]) -> None:
        """Refuse now what would fail or do harm after the rows are computed."""
        if self.address in inputs:
            raise InvalidInputError(SAME_AS_INPUT)
        if ":" not in self.name.partition(":/")[0]:  # BigQuery's project:dataset.table is no path
            refuse_overlap(self.spark, [files.locate(self.spark, self.name)], inputs)

    def check_is_not_read_by(self, rows: DataFrame) -> None:
        """As through a view. Call it before `rows` are cached, since a cache hides their files."""
        earlier = self._earlier() if self.mode == "overwrite" else None
        if earlier is not None and set(earlier.inputFiles()) & set(rows.inputFiles()):
            raise InvalidInputError(SAME_AS_INPUT)

    def exists(self) -> bool:
        return self._earlier() is not None

    def has_room_for(self, name: str) -> bool:
        schema = self._kept_schema()
        return schema is None or bool(matching_names(name, schema.names))

    def write(self, rows: DataFrame) -> None:
        """All the rows are computed before earlier output is touched."""
        # A cache would compute a lost part again, and might then write rows that were never checked.
        held: Any = rows.localCheckpoint(eager=True)
        try:
            with refused_as_input(f"--output {self.name} cannot be written as {self.format}"):
                self._write(held)
        finally:
            held._jdf.queryExecution().analyzed().rdd().unpersist(False)

    def _write(self, rows: DataFrame) -> None:
        rows.write.format(self.format).options(**self.address.options).mode(self.mode).save(self.name)

    def _earlier(self) -> DataFrame | None:
        try:
            return read_typed(self.spark, self.address, self.format)
        except (PySparkException, Py4JJavaError):
            return None

    def _kept_schema(self) -> T.StructType | None:
        """The columns that new rows are limited to. None if they may have any."""
        if (earlier := self._earlier()) is not None:
            return earlier.schema
        # These make a table that is not there. Of any other format, nothing is known.
        return None if self.format in ("delta", "jdbc", "table") else T.StructType()
