"""The engines that run an export. Each gives (points, prediction, reasons) for every row, in order of id."""

import glob
import importlib
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from spark_fair.additive.reasons import with_reasons
from spark_fair.additive.scoring import OutputNames, score
from tests.deployment.processes import SMALL_JVM
from tests.shared_data import missing

_POSTGRES_TYPES = {"double": "float8", "float": "float4", "int64": "int8", "int32": "int4", "string": "text"}


def required(module):
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        missing(f"{module} is not installed; it comes with the extra 'references'")


def outcome(row, prefix=""):
    reasons = [row[name] for name in row if name.startswith(f"{prefix}reason_") and "code" not in name]
    return row[f"{prefix}points"], row[f"{prefix}prediction"], [text for text in reasons if text is not None]


def frame(spark, rows, folder):
    """Through Parquet, which keeps NaN apart from null."""
    pq.write_table(rows, folder / "rows.parquet")
    return spark.read.parquet(str(folder / "rows.parquet"))


def transformed(card, df):
    scored = score(card, df, OutputNames(), skip_invalid=True)
    explained = with_reasons(card, scored, scored.prediction != card.favorable_label, top=4, output="reasons")
    rows = sorted(explained.select("id", "points", "prediction", "reasons").collect())
    return [(row.points, row.prediction, row.reasons or []) for row in rows]


def _outcomes(names, records, given, prefix=""):
    assert names[: len(given)] == given
    assert names[len(given) :] == [
        prefix + name for name in ("points", "prediction", *(f"reason_{n}" for n in "1234"))
    ]
    return [
        outcome(dict(zip(names, record, strict=True)), prefix)
        for record in sorted(records, key=lambda r: r[0])
    ]


def in_spark(sql, df, table="applications"):
    df.createOrReplaceTempView(f"`{table}`")
    result = df.sparkSession.sql(sql)
    return _outcomes(result.columns, result.collect(), df.columns)


def in_duckdb(sql, rows, table="applications", prefix=""):
    with required("duckdb").connect(config={"threads": 1}) as connection:
        connection.register(table, rows)
        result = connection.execute(sql)
        return _outcomes(
            [column[0] for column in result.description], result.fetchall(), rows.column_names, prefix
        )


def in_postgres(sql, rows, connection):
    from psycopg.sql import SQL, Identifier

    types = [_POSTGRES_TYPES.get(str(kind), str(kind).replace("128", "")) for kind in rows.schema.types]
    columns = [
        SQL("{} {}").format(Identifier(name), SQL(kind))
        for name, kind in zip(rows.column_names, types, strict=True)
    ]
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(SQL("CREATE TABLE applications ({})").format(SQL(", ").join(columns)))
        with cursor.copy("COPY applications FROM STDIN") as copy:
            for row in rows.to_pylist():
                copy.write_row(list(row.values()))
        cursor.execute(sql)
        return _outcomes([column.name for column in cursor.description], cursor.fetchall(), rows.column_names)


def in_jpmml(pmml, rows, backend):
    evaluator = required("jpmml_evaluator").make_evaluator(pmml.encode(), backend=backend)
    names = [field.name for field in evaluator.getInputFields()]
    records = rows.sort_by("id").select(names).to_pylist()
    given = pd.DataFrame(
        [[_plain(value) for value in row.values()] for row in records], columns=names, dtype=object
    )
    results = evaluator.evaluateAll(given, nan_as_missing=False, parallelism=1)
    # A row with no usable champion has no score, which PMML calls an undefined result.
    assert all("UndefinedResult" in error for error in results.get("errors", pd.Series()).dropna())
    return [outcome(row) for row in results.astype(object).where(results.notna(), None).to_dict("records")]


def _plain(value):
    return float(value) if type(value).__name__ == "Decimal" else value


@contextmanager
def jpmml_backend():
    """jpmml-evaluator in a JVM of its own."""
    from py4j.java_gateway import JavaGateway

    folder = Path(required("jpmml_evaluator").__file__).parent
    jars = os.pathsep.join(map(str, folder.glob("*/*.jar")))
    gateway = JavaGateway.launch_gateway(classpath=jars, javaopts=SMALL_JVM.split(), die_on_exit=True)
    try:
        yield required("jpmml_evaluator.py4j").Py4JBackend(gateway)
    finally:
        gateway.shutdown()


@contextmanager
def postgres_connection():
    """To a new server on 127.0.0.1. Its collation is C, under which LOWER knows the fewest letters."""
    psycopg = required("psycopg")
    programs = glob.glob("/usr/lib/postgresql/*/bin/pg_ctl") or list(filter(None, [shutil.which("pg_ctl")]))
    if not programs:
        missing("PostgreSQL's server is not installed")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # PostgreSQL refuses to run as root, and no other user can enter pytest's folders.
    user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user is not None:
            shutil.chown(folder, user)

        def control(*words):
            subprocess.run(
                [programs[0], "--pgdata=data", "--silent", *words], cwd=folder, user=user, check=True
            )

        control("initdb", "-o", "--username=tests --auth=trust --encoding=UTF8 --locale=C --no-sync")
        control("start", "--log=log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            with psycopg.connect(host="127.0.0.1", port=port, user="tests", dbname="postgres") as connection:
                yield connection
        finally:
            control("stop", "--mode=immediate")


def probability_of(points):
    """On the default scale: odds of 50 at 600 points, doubling every 20."""
    return [1 / (1 + 2 ** ((600 - each) / 20) / 50) for each in points]
