"""A folder of files as a destination. It keeps its format and permissions, and under appends its columns."""

import json
from collections.abc import Sequence
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.batch.io import locations, swap
from spark_fair.batch.io.outputs import real_uri, refuse_overlap
from spark_fair.batch.io.sinks.sink import (
    CSV_OPTIONS,
    EXACT_TIMES,
    Sink,
    as_csv_cells,
    converted,
    flattened,
    named_as_in,
)
from spark_fair.batch.io.sources import Address, format_of_name
from spark_fair.batch.runtime import scratch
from spark_fair.engine.columns import column
from spark_fair.errors import InvalidInputError

MARK = "_SPARK_FAIR"
"""Shows that a job wrote the folder, and lists its columns. Spark's readers pass over such a name."""
_OF_A_RUN = ("part-", "_SUCCESS", "_committed", "_started", MARK)


class OutputFolder(Sink):
    def __init__(self, spark: SparkSession, address: Address, mode: str | None) -> None:
        super().__init__(spark, address, mode or "overwrite")
        self._is_mode_given = bool(mode)
        self._folder = locations.locate(spark, real_uri(locations.locate(spark, self.name).uri))

    def check(self, inputs: Sequence[Address]) -> None:
        folder = self._folder
        refuse_overlap(self.spark, [folder], inputs)
        locations.writable_folder(self.spark, folder.parent.uri, "The folder above --output,")
        swap.recover(folder)
        names = [name for name in folder.names() if not (name.endswith(".crc") or scratch.made_for(name))]
        foreign = [f"holds '{name}'" for name in names if not name.startswith(_OF_A_RUN)]
        if errors := foreign or ["is a file"] * (folder.exists() and not folder.is_folder()):
            raise InvalidInputError(
                f"--output {folder} {errors[0]}, which no run wrote. Choose another place."
            )
        if names and MARK not in names and not self._is_mode_given:
            raise InvalidInputError(
                f"score did not write --output {folder}. Go elsewhere, or give --output-mode."
            )
        self._parts = [folder / name for name in names if name.startswith("part-")]
        held = sorted({format_of_name(part.name) or "unknown" for part in self._parts})
        self.format = self.address.format or format_of_name(self.name) or [*held, "parquet"][0]
        if self.format == "unknown" or (self.mode == "append" and set(held) - {self.format}):
            raise InvalidInputError(f"--output {folder} holds {' and '.join(held)} files. Write elsewhere.")
        defaults = {"csv": CSV_OPTIONS | EXACT_TIMES, "json": EXACT_TIMES}.get(self.format, {})
        self._options = defaults | self.address.options

    def exists(self) -> bool:
        return self._folder.exists()

    def check_is_not_read_by(self, rows: DataFrame) -> None:
        if any(real_uri(unquote(uri)).startswith(f"{self._folder.uri}/") for uri in rows.inputFiles()):
            raise InvalidInputError(
                f"--output {self._folder} holds the files of --input. Write it elsewhere."
            )

    def _kept_schema(self) -> T.StructType | None:
        if self.mode != "append" or not self._parts:
            return None
        reader, mark = self.spark.read.format(self.format).options(**self._options), self._folder / MARK
        schema = reader.load(locations.literal_path(self._parts[-1].uri)).schema
        # JSON leaves out a column of nulls, and has only the types that each value shows.
        is_nameless = self.format == "json" or (self.format == "csv" and schema.names[:1] == ["_c0"])
        names = json.loads(mark.read_text()) if is_nameless and mark.exists() else None
        return T.StructType([T.StructField(name, T.StringType()) for name in names]) if names else schema

    def write(self, rows: DataFrame) -> None:
        rows = as_csv_cells(flattened(rows)) if self.format == "csv" else rows
        if (schema := self._kept_schema()) is not None:
            rows = named_as_in(self.name, schema.names, rows)
            if self.format not in ("csv", "json"):
                types = {field.name: field.dataType.simpleString() for field in schema}
                rows = converted(self.name, types, rows, exactly=True)
            absent = {f.name: F.lit(None).cast(f.dataType) for f in schema if f.name not in rows.columns}
            rows = rows.select(*(absent.get(name, column(name)).alias(name) for name in schema.names))
        with swap.changing(self._folder, replace_all=self.mode != "append") as staged:
            rows.write.format(self.format).options(**self._options).mode("append").save(staged.uri)
            if schema is None:
                (staged / MARK).write_text(json.dumps(rows.columns))
            for name in staged.names() if self._parts and self._parts[0].exists() else []:
                (staged / name).take_permissions_of(self._parts[0])
