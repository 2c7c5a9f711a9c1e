"""UCI Adult (Becker and Kohavi) as matrices: complete rows, 96 one-hot features."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

DEFAULT_FOLDER = Path(os.environ.get("SPARK_FAIR_SHARED", "../shared")) / "data"

_COLUMNS = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex "
    "capital_gain capital_loss hours_per_week native_country income"
)


@dataclass(frozen=True)
class Split:
    x: np.ndarray
    y: np.ndarray
    sensitive: pd.DataFrame


def load(folder: Path) -> tuple[Split, Split]:
    """The training and test files."""
    files = [folder / "adult.data", folder / "adult.test"]
    if not all(file.exists() for file in files):
        raise SystemExit(f"{folder} lacks adult.data or adult.test. Name their folder with --data.")
    options = {"names": _COLUMNS.split(), "skipinitialspace": True, "na_values": "?", "comment": "|"}
    train, test = (pd.read_csv(file, **options).dropna() for file in files)
    table = pd.concat([train, test], ignore_index=True)
    x = pd.get_dummies(table.drop(columns=["fnlwgt", "race", "sex", "income"])).to_numpy(float)
    y = table.income.str.startswith(">50K").to_numpy(float)
    first, second = slice(len(train)), slice(len(train), None)
    return tuple(Split(x[rows], y[rows], table[["sex", "race"]].iloc[rows]) for rows in (first, second))
