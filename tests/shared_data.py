"""Public data sets and reference results, which are kept outside the repository."""

import os
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = (ROOT / os.environ.get("SPARK_FAIR_SHARED", "../shared")).resolve()

ADULT_COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education_num", "marital_status", "occupation"),
    *("relationship", "race", "sex", "capital_gain", "capital_loss", "hours_per_week", "native_country"),
    "income",
]


def missing(reason):
    """Skip for want of something that CI must have."""
    if os.environ.get("CI"):
        pytest.fail(f"required in CI: {reason}")
    pytest.skip(reason)


def shared_file(name):
    path = SHARED / name
    if not path.exists():
        missing(f"{name} is not in {SHARED}; set SPARK_FAIR_SHARED")
    return path


def read_adult(*names):
    """The complete rows of Adult's files, with a 0/1 `label`."""
    options = {"names": ADULT_COLUMNS, "skipinitialspace": True, "na_values": "?", "comment": "|"}
    files = [shared_file(f"data/{name}") for name in names or ("adult.data", "adult.test")]
    table = pd.concat([pd.read_csv(file, **options) for file in files]).dropna().reset_index(drop=True)
    return table.assign(label=table.income.str.startswith(">50K").astype(float))
