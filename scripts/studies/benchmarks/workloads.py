"""Seeded workloads, written once as Parquet with the columns features, label and group."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T
from scipy import sparse

from benchmarks import adult

_SCHEMA = T.StructType().add("features", VectorUDT()).add("label", "double").add("group", "string")
_ROWS_PER_FILE = 125_000
_HASHED_WIDTH, _HASHED_PER_ROW = 262_144, 40


class Workloads:
    def __init__(self, spark: SparkSession, folder: Path, adult_folder: Path, scale: float) -> None:
        self.spark, self._folder, self.scale = spark, folder, scale
        self.adult_folder, self.maryland_file = adult_folder, adult_folder / "hmda-md-2017.csv.gz"

    def dense(self, rows: int, width: int, correlated: bool, counts: bool = False) -> DataFrame:
        """Gaussian features, some of whose variation follows the group."""
        rng = np.random.default_rng(0)
        mixing = np.eye(width)
        if correlated:
            # Neighbours correlate at 0.9, and units differ, as in a warehouse's engineered columns.
            lags = np.abs(np.subtract.outer(np.arange(width), np.arange(width)))
            mixing = np.linalg.cholesky(0.9**lags).T * rng.uniform(0.5, 5, width)
        truth, lean = rng.normal(size=(2, width)) / np.sqrt(width)

        def part(rng: np.random.Generator, count: int) -> pa.Table:
            is_first = rng.random(count) < 0.6
            latent = rng.normal(size=(count, width)) + np.outer(is_first - 0.6, 0.6 * truth + lean)
            label = 2.5 * latent @ truth + rng.logistic(size=count) > 0.7
            label = rng.poisson(np.exp(0.5 * latent @ truth - 1)) if counts else label
            return _table(latent @ mixing, label, np.where(is_first, "first", "second"))

        return self._generated(
            f"{'counts' if counts else 'dense'}-{width}-{'correlated' if correlated else 'independent'}",
            rows,
            part,
        )

    def hashed(self, rows: int) -> DataFrame:
        """Tokens with a long-tailed frequency, as from FeatureHasher."""
        truth, lean = np.random.default_rng(0).normal(size=(2, _HASHED_WIDTH)) / np.sqrt(_HASHED_PER_ROW)

        def part(rng: np.random.Generator, count: int) -> pa.Table:
            ranks = (_HASHED_WIDTH // _HASHED_PER_ROW * rng.random((count, _HASHED_PER_ROW)) ** 3).astype(
                np.int32
            )
            tokens = ranks + np.arange(_HASHED_PER_ROW) * (_HASHED_WIDTH // _HASHED_PER_ROW)
            starts = np.arange(count + 1) * _HASHED_PER_ROW
            x = sparse.csr_matrix((np.ones(tokens.size), tokens.ravel(), starts), (count, _HASHED_WIDTH))
            is_first = x @ (0.6 * truth + lean) + rng.logistic(size=count) > 0
            return _table(
                x, 2 * x @ truth + rng.logistic(size=count) > 0, np.where(is_first, "first", "second")
            )

        return self._generated("hashed", rows, part)

    def adult(self, copies: int) -> DataFrame:
        """All 45,222 complete rows as sparse vectors, with sex as the group."""
        splits = adult.load(self.adult_folder)
        x = sparse.csr_matrix(np.vstack([split.x for split in splits]))
        y = np.concatenate([split.y for split in splits])
        sex = np.concatenate([split.sensitive.sex.to_numpy(str) for split in splits])
        copies = max(round(copies * self.scale), 1)

        def part(rng: np.random.Generator, count: int) -> pa.Table:
            rows = rng.permutation(count) % len(y)
            return _table(x[rows], y[rows], sex[rows])

        return self._written(
            f"adult-{copies}", [len(y) * min(4, copies - i) for i in range(0, copies, 4)], part
        )

    def maryland(self, copies: int) -> Path:
        """The mortgage applications with their own columns. Each copy is shuffled, and has its own ids."""
        table, copies = pd.read_csv(self.maryland_file), max(round(copies * self.scale), 1)

        def part(rng: np.random.Generator, count: int) -> pa.Table:
            ids = rng.integers(2**40) * count + np.arange(count)
            return pa.Table.from_pandas(
                table.iloc[rng.permutation(count)].assign(id=ids), preserve_index=False
            )

        self._written(f"maryland-{copies}", [len(table)] * copies, part)
        return self._folder / f"maryland-{copies}"

    def decisions(self, rows: int) -> DataFrame:
        def part(rng: np.random.Generator, count: int) -> pa.Table:
            sex, race = rng.integers(2, size=count), rng.choice(5, count, p=[0.45, 0.25, 0.15, 0.1, 0.05])
            prediction = (rng.random(count) < 0.5 - 0.1 * sex - 0.03 * race).astype(float)
            names = pa.array([f"group {index}" for index in range(5)])
            return pa.table({"sex": names.take(sex), "race": names.take(race), "prediction": prediction})

        return self._generated("decisions", rows, part, schema="sex string, race string, prediction double")

    def staff(self, rows: int) -> DataFrame:
        def part(rng: np.random.Generator, count: int) -> pa.Table:
            is_woman, controls = rng.random(count) < 0.5, rng.normal(size=(10, count))
            pay = np.exp(10 + controls.sum(axis=0) / 10 - 0.05 * is_woman + rng.normal(0, 0.2, count))
            columns = {"sex": np.where(is_woman, "F", "M"), "job": rng.integers(100_000, size=count)}
            columns |= {"hired": (rng.random(count) < 0.3 - 0.03 * is_woman).astype(float), "pay": pay}
            return pa.table(columns | {f"x{index}": values for index, values in enumerate(controls)})

        numbers = ", ".join(f"{name} double" for name in ["hired", "pay", *(f"x{n}" for n in range(10))])
        return self._generated("staff", rows, part, schema=f"sex string, job long, {numbers}")

    def _generated(
        self, name: str, rows: int, part: Callable, schema: T.StructType | str = _SCHEMA
    ) -> DataFrame:
        rows = round(rows * self.scale)
        counts = [min(_ROWS_PER_FILE, rows - start) for start in range(0, rows, _ROWS_PER_FILE)]
        return self._written(f"{name}-{rows}", counts, part, schema)

    def _written(
        self, name: str, counts: list[int], part: Callable, schema: T.StructType | str = _SCHEMA
    ) -> DataFrame:
        folder = self._folder / name
        if not (folder / "_SUCCESS").exists():
            folder.mkdir(parents=True, exist_ok=True)
            for index, count in enumerate(counts):
                pq.write_table(
                    part(np.random.default_rng([1, index]), count), folder / f"part-{index}.parquet"
                )
            (folder / "_SUCCESS").touch()
        return self.spark.read.schema(schema).parquet(str(folder))


def _table(x: np.ndarray | sparse.csr_matrix, label: np.ndarray, group: np.ndarray) -> pa.Table:
    """With the features laid out as Spark stores a vector."""
    rows, width = x.shape
    if sparse.issparse(x):
        size, indices = (
            pa.array(np.full(rows, width, np.int32)),
            pa.ListArray.from_arrays(x.indptr, x.indices),
        )
        values = pa.ListArray.from_arrays(x.indptr, x.data)
    else:
        size, indices = pa.nulls(rows, pa.int32()), pa.nulls(rows, pa.list_(pa.int32()))
        values = pa.ListArray.from_arrays(np.arange(rows + 1) * width, x.ravel())
    kind = pa.array(np.full(rows, not sparse.issparse(x), np.int8))
    vector = pa.StructArray.from_arrays([kind, size, indices, values], ["type", "size", "indices", "values"])
    return pa.table({"features": vector, "label": label.astype(float), "group": group})
