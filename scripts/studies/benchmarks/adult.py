"""UCI Adult (Becker and Kohavi) as matrices: complete rows, 96 one-hot features."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from paper import adult

from spark_fair.errors import InvalidInputError

DEFAULT_FOLDER = Path(os.environ.get("SPARK_FAIR_SHARED", "../shared")) / "data"


@dataclass(frozen=True)
class Split:
    x: np.ndarray
    y: np.ndarray
    sensitive: pd.DataFrame


def load(folder: Path) -> tuple[Split, ...]:
    """The training and test files."""
    try:
        people = adult.read(folder)
    except InvalidInputError as error:
        raise SystemExit(str(error)) from None
    x = pd.get_dummies(people[[*adult.NUMBERS, *adult.CATEGORIES]]).to_numpy(float)
    parts = (people.rows == part for part in ("train", "test"))
    return tuple(
        Split(x[rows], people.label[rows].to_numpy(), people[rows][["sex", "race"]]) for rows in parts
    )
