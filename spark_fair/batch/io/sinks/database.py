"""A database table as a destination, over JDBC. Its rows change in one transaction; it is never dropped."""

import re
import uuid
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_fair.batch.io.sinks.sink import SAME_AS_INPUT, Sink, converted, flattened, named_as_in
from spark_fair.batch.io.sources import Address
from spark_fair.batch.runtime.failures import cause, refused_as_input
from spark_fair.errors import InvalidInputError

_LAST_NAME = re.compile(r'(?:"[^"]*"|`[^`]*`|\[[^]]*]|[^."`\]]+)$')
_WITHOUT_STAGING = "--output-option truncate=true empties the table first instead, at the risk of its rows."


class DatabaseTable(Sink):
    def check(self, inputs: Sequence[Address]) -> None:
        if self.address.option("dbtable") is None:
            raise InvalidInputError("--output is a JDBC database, which needs --output-option dbtable=TABLE.")
        if _identity(self.address) in map(_identity, inputs):
            raise InvalidInputError(SAME_AS_INPUT)
        with refused_as_input("--output cannot be written as jdbc"):
            self._connect().close()

    def _write(self, rows: DataFrame) -> None:
        schema = self._kept_schema()
        rows = flattened(rows) if schema is None else self._fitted(rows, schema)
        if self.mode == "append" or schema is None:
            # Spark commits each partition on its own. Who asks for several takes speed over that safety.
            rows = rows if self.address.option("numPartitions") else rows.coalesce(1)
            self._save(rows, self.name, "append" if self.mode == "append" else "error")
        elif self.address.is_on("truncate"):
            # Spark's own overwrite would drop the table of a database that it has no dialect for.
            with closing(self._connect()) as connection:
                connection.createStatement().execute(self._dialect().getTruncateQuery(self.name))
            self._save(rows, self.name)
        else:
            self._replace_rows(rows)

    def _fitted(self, rows: DataFrame, schema: T.StructType) -> DataFrame:
        """A database turns one kind of number into another, but may not take text for a number or a date."""
        lists = [field.name for field in schema if isinstance(field.dataType, T.ArrayType)]
        rows = flattened(named_as_in(self.name, schema.names, rows), but=lists)
        texts = {name for name, kind in rows.dtypes if kind == "string"}
        strict = [f for f in schema if f.name in texts or isinstance(f.dataType, T.IntegralType)]
        return converted(self.name, {field.name: field.dataType.simpleString() for field in strict}, rows)

    def _replace_rows(self, rows: DataFrame) -> None:
        """Spark cannot delete and insert in one transaction, so the rows wait in a table of their own."""
        staging = _LAST_NAME.sub(f"spark_fair_{uuid.uuid4().hex[:12]}", self.name.strip())
        columns = ", ".join(map(self._dialect().quoteIdentifier, rows.columns))
        try:
            with suppress(Py4JJavaError):  # where this is not understood, Spark makes it with its own types
                self._execute(f"CREATE TABLE {staging} AS SELECT {columns} FROM {self.name} WHERE 1 = 0")
            try:
                self._save(rows, staging)
            except Py4JJavaError as error:
                raise InvalidInputError(
                    f"--output {self.name} is as it was, since the new rows could not be written to a table "
                    f"beside it: {cause(error)} If this user may not make tables, {_WITHOUT_STAGING}"
                ) from None
            self._execute(
                f"DELETE FROM {self.name} WHERE 1 = 1",
                f"INSERT INTO {self.name} ({columns}) SELECT {columns} FROM {staging}",
            )
        finally:
            with suppress(Py4JJavaError):  # it may never have been made
                self._execute(f"DROP TABLE {staging}")

    def _save(self, rows: DataFrame, table: str, mode: str = "append") -> None:
        rows.write.format("jdbc").options(**self.address.options).option("dbtable", table).mode(mode).save()

    def _execute(self, *statements: str) -> None:
        """All of them, or none."""
        with closing(self._connect()) as connection:
            if not connection.getMetaData().supportsTransactions():
                raise InvalidInputError(f"The database of --output has no transactions. {_WITHOUT_STAGING}")
            connection.setAutoCommit(False)
            try:
                for sql in statements:
                    connection.createStatement().execute(sql)
                connection.commit()
            except BaseException:
                with suppress(Py4JJavaError):
                    connection.rollback()
                raise

    def _dialect(self) -> Any:
        java: Any = self.spark._jvm
        return java.org.apache.spark.sql.jdbc.JdbcDialects.get(self.address.option("url"))

    def _connect(self) -> Any:
        """As Spark does, so that every option means the same: the driver's class, Kerberos, properties."""
        java: Any = self.spark._jvm
        options = java.org.apache.spark.sql.execution.datasources.jdbc.JDBCOptions(
            java.PythonUtils.toScalaMap(self.address.options)
        )
        return self._dialect().createConnectionFactory(options).apply(-1)


def _identity(address: Address) -> tuple[str, str]:
    """The database and the table, whoever signs in to them."""
    url = re.sub(r"(?i)[?&;](user|password)=[^&;]*", "", address.option("url") or "")
    return url.replace("&", "?"), (address.option("dbtable") or "").lower()
