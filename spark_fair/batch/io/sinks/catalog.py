"""A catalog table as a destination. One that exists is inserted into, so its definition stays as it is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import dropwhile, takewhile
from urllib.parse import unquote
from uuid import uuid4

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_fair.batch.io import swap
from spark_fair.batch.io.locations import STORAGE_ERRORS
from spark_fair.batch.io.sinks.sink import SAME_AS_INPUT, Sink, converted, flattened, named_as_in
from spark_fair.batch.io.sources import (
    PARTITIONS,
    Address,
    check_is_still,
    description,
    reachable_folder,
    swapped_folder,
)
from spark_fair.batch.runtime.failures import refused_as_input
from spark_fair.batch.runtime.session import spark_settings
from spark_fair.engine.columns import column, quoted
from spark_fair.errors import InvalidInputError

_OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"
_RESERVED = ("owner", "location", "provider", "external")  # Hive takes these properties, and Spark does not


class CatalogTable(Sink):
    def check(self, inputs: Sequence[Address]) -> None:
        with refused_as_input(f"--input or --output {self.name} cannot be used as a table"):
            sources = [self._identity(str(each.path)) for each in inputs if each.format == "table"]
            if (identity := self._identity(self.name)) and identity in sources:
                raise InvalidInputError(SAME_AS_INPUT)
        if identity and (folder := reachable_folder(self.spark, self.name)):
            # An append too must start from a whole table. A catalog may grant one, and not its folders.
            with suppress(*STORAGE_ERRORS):
                if swap.recover(folder):
                    self._register_files()
            check_is_still(folder)

    def _identity(self, name: str) -> tuple[object, ...] | None:
        """The same for every spelling of a table's name. None if there is no such table."""
        table = self.spark.catalog.getTable(name) if self.spark.catalog.tableExists(name) else None
        return table and (table.catalog, table.namespace, table.name.lower())

    def _earlier(self) -> DataFrame | None:
        return self.spark.table(self.name) if self.spark.catalog.tableExists(self.name) else None

    def _described(self) -> list[tuple[str, str]]:
        return description(self.spark, self.name)

    def _kept_schema(self) -> T.StructType | None:
        # Only a write by name heeds these options of Delta's, and it would make any other table anew.
        may_change = self.address.is_on("mergeSchema") or self.address.is_on("overwriteSchema")
        is_left_to_delta = may_change and self.exists() and ("Provider", "delta") in self._described()
        return None if is_left_to_delta else super()._kept_schema()

    def _write(self, rows: DataFrame) -> None:
        options = dict(self.address.options)
        if (schema := self._kept_schema()) is None:
            rows.write.options(**options).saveAsTable(
                self.name, "delta" if self.exists() else None, self.mode
            )
            return
        rows = self._fitted(named_as_in(self.name, schema.names, rows), schema)
        settings = {"hive.exec.dynamic.partition.mode": "nonstrict"}  # the rows name their partitions
        if asked := self.address.option("partitionOverwriteMode"):
            settings[_OVERWRITE_MODE] = asked  # an insert ignores the option
        with spark_settings(self.spark, settings), self._replacing() as table:
            if rows.columns == schema.names:
                rows.write.options(**options).insertInto(table, overwrite=self.mode == "overwrite")
            elif len(options) > bool(asked):
                raise InvalidInputError(f"--output-option needs rows with every column of {self.name}.")
            else:  # a list of columns leaves defaults, identities and generated columns to the table
                how = "OVERWRITE" if self.mode == "overwrite" else "INTO"
                names = ", ".join(map(quoted, rows.columns)).replace("{", "{{").replace("}", "}}")
                self.spark.sql(f"INSERT {how} {table} ({names}) SELECT * FROM {{rows}}", rows=rows)

    @contextmanager
    def _replacing(self) -> Iterator[str]:
        """The table to insert into. Spark would empty one of plain files first, so a twin is filled."""
        folder = swapped_folder(self.spark, self.name) if self.mode == "overwrite" else None
        is_dynamic = str(self.spark.conf.get(_OVERWRITE_MODE)).lower() == "dynamic"
        if not folder or (is_dynamic and PARTITIONS in dict(self._described())):
            yield self.name
            return
        if not all(
            f"{unquote(uri)}/".replace(":///", ":/").startswith(f"{folder.uri}/")
            for uri in self.spark.table(self.name).inputFiles()
        ):
            raise InvalidInputError(
                f"--output {self.name} has partitions outside its folder, so it cannot be replaced safely. "
                "Append, or give --output-option partitionOverwriteMode=dynamic."
            )
        with swap.changing(folder, replace_all=True) as staged:
            twin = self._twin_at(staged.uri)
            try:
                yield twin
            finally:
                self.spark.sql(f"DROP TABLE {twin}")  # it is external, so its files stay
        self._register_files()

    def _register_files(self) -> None:
        self.spark.catalog.refreshTable(self.name)
        repair = f"MSCK REPAIR TABLE {self.name} SYNC PARTITIONS"
        if PARTITIONS in dict(self._described()):
            with refused_as_input(f"--output {self.name} has its files, but needs `{repair}`, which failed"):
                self.spark.sql(repair)

    def _twin_at(self, uri: str) -> str:
        """LIKE copies no properties, though some say how files are written. To purge would delete them."""
        twin = f"{self.name.rpartition('.')[0]}.spark_fair_{uuid4().hex}".lstrip(".")
        listed = self.spark.sql(f"SHOW TBLPROPERTIES {self.name}").collect()
        properties = {
            key: value for key, value in listed if key not in _RESERVED and "(redacted)" not in value
        }
        properties["external.table.purge"] = "false"
        pairs = ", ".join(f"{_literal(key)} = {_literal(value)}" for key, value in properties.items())
        self.spark.sql(
            f"CREATE TABLE {twin} LIKE {self.name} LOCATION {_literal(uri)} TBLPROPERTIES ({pairs})"
        )
        return twin

    def _fitted(self, rows: DataFrame, schema: T.StructType) -> DataFrame:
        """An insert goes by position, and Spark empties a table before it finds a value that does not fit."""
        described = self._described()
        rest = dropwhile(lambda row: row[0] != PARTITIONS, described)
        for name, _ in takewhile(lambda row: row[0], rest):
            if name in schema.names and name not in rows.columns:
                raise InvalidInputError(
                    f"--output {self.name} is partitioned by '{name}'. Add it to --input."
                )
        types = {field.name: field.dataType.simpleString() for field in schema}
        rows = flattened(rows, but=[name for name, kind in types.items() if kind != "string"])
        types |= {name: kind for name, kind in described if types.get(name) == "string" and "char(" in kind}
        kept = [column(name) for name in schema.names if name in rows.columns]
        return converted(self.name, types, rows).select(*kept)


def _literal(text: str) -> str:
    """A table's definition takes no expression, which `sql.text` may give."""
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
