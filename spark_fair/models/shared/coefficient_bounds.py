"""Bounds on the coefficients, as users give them: one for each feature, or for some features by name."""

import difflib
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from pyspark.ml.linalg import DenseMatrix, Matrix, Vector

from spark_fair.errors import InvalidInputError
from spark_fair.models.shared.param_checks import ValueCheck, is_number

GivenBounds: TypeAlias = DenseMatrix | dict[str, float]


def bounds_check(none: float) -> ValueCheck[Any]:
    """`none` is the infinity that means no bound."""
    wanted = f"a 1 × d Matrix or a list with a number for each feature ({none} for none), or a dict by name"
    return ValueCheck(partial(_checked, none), wanted, dict[str, float], "FEATURE=X")


def _checked(none: float, value: Any) -> GivenBounds | None:
    def are_bounds(values: Any) -> bool:
        return all(is_number(bound) and bound != -none for bound in values)

    if isinstance(value, Mapping):
        is_valid = all(isinstance(name, str) for name in value) and are_bounds(value.values())
        return {name: float(bound) for name, bound in value.items()} if is_valid else None
    row = np.array(value.toArray() if isinstance(value, Matrix | Vector) else value, dtype=object)
    is_valid = row.size > 0 and row.shape in ((row.size,), (1, row.size)) and are_bounds(row.flat)
    return DenseMatrix(1, row.size, row.ravel().astype(float)) if is_valid else None


def by_position(
    lower: GivenBounds | None, upper: GivenBounds | None, names: Sequence[str] | None
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """As `Learner` takes them."""
    lows = _listed("lowerBoundsOnCoefficients", lower, names, -math.inf)
    highs = _listed("upperBoundsOnCoefficients", upper, names, math.inf)
    for index, (low, high) in enumerate(zip(lows, highs, strict=False)):
        if low > high:
            name = f"'{names[index]}'" if names and index < len(names) else f"feature {index}"
            raise InvalidInputError(
                f"The lower bound on the coefficient of {name} is {low:g}, above its upper bound of "
                f"{high:g}. Check lowerBoundsOnCoefficients and upperBoundsOnCoefficients."
            )
    return lows, highs


def _listed(
    setting: str, given: GivenBounds | None, names: Sequence[str] | None, none: float
) -> tuple[float, ...]:
    if isinstance(given, DenseMatrix):
        return tuple(given.values.tolist())
    if not given:
        return ()
    if names is None:
        raise InvalidInputError(
            f"{setting} names features, but the features column records no names. Assemble it with "
            "VectorAssembler, or give a list with a bound for each feature."
        )
    for name in sorted(set(given) - set(names)):
        nearest = difflib.get_close_matches(name, names, cutoff=0.4)
        hint = (
            f"The nearest are: {', '.join(nearest)}." if nearest else f"They begin: {', '.join(names[:5])}."
        )
        raise InvalidInputError(f"{setting} names '{name}', which is not a feature. {hint}")
    return tuple(given.get(name, none) for name in names)
