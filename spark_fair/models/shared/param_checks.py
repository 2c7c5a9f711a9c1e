"""Checks that refuse a bad Param value when it is set, and turn a good one into plain JSON types."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import numpy as np
from pyspark.ml.linalg import DenseMatrix, Matrix, Vector

from spark_fair.engine.columns import group_name
from spark_fair.errors import InvalidInputError, check_among

T = TypeVar("T")
GivenBounds: TypeAlias = DenseMatrix | dict[str, float]


@dataclass(frozen=True)
class ValueCheck(Generic[T]):
    convert: Callable[[Any], T | None]
    """The plain value, or None to refuse it. No lambda, since stages are pickled."""
    wanted: str
    """Ends the sentence "Set it to ..."."""
    written_as: Any
    """The type that a flag's text, or a TOML value, is parsed to before it is checked."""
    metavar: str

    def __call__(self, setting: str, value: Any) -> T:
        plain = self.convert(value)
        if plain is None:
            raise InvalidInputError(f"{setting} is {value!r:.200}. Set it to {self.wanted}.")
        return plain

    def named(self, setting: str) -> Callable[[Any], T]:
        return partial(self, setting)


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and not math.isnan(value)


def number(
    low: float = -math.inf,
    high: float = math.inf,
    *,
    open_below: bool = False,
    open_above: bool = False,
    may_be_infinite: bool = False,
) -> ValueCheck[float]:
    limits = [f"{'above' if open_below else 'at least'} {low:g}"] if math.isfinite(low) else []
    limits += [f"{'below' if open_above else 'at most'} {high:g}"] if math.isfinite(high) else []
    refused = (-math.inf, *[math.inf] * (not may_be_infinite), *[low] * open_below, *[high] * open_above)
    kind = "number" if may_be_infinite else "finite number"
    wanted = f"a {kind}{', ' if limits else ''}{' and '.join(limits)}{', or inf' * may_be_infinite}"
    return ValueCheck(partial(_number, low, high, refused), wanted, float, "X")


def _number(low: float, high: float, refused: tuple[float, ...], value: Any) -> float | None:
    return float(value) if is_number(value) and low <= value <= high and value not in refused else None


def whole(low: float, high: float = math.inf) -> ValueCheck[int]:
    limits = f"from {low} to {high}" if math.isfinite(high) else f"{low} or more"
    return ValueCheck(partial(_whole, low, high), f"a whole number, {limits}", int, "N")


def _whole(low: float, high: float, value: Any) -> int | None:
    return int(value) if is_number(value) and low <= value <= high and float(value).is_integer() else None


def choice(*options: str) -> ValueCheck[str]:
    wanted = " or ".join(map(repr, options))
    return ValueCheck(partial(_choice, options), wanted, Literal[options], "|".join(options))


def _choice(options: tuple[str, ...], value: Any) -> str | None:
    return str(value) if value in options else None


def by_name(each: ValueCheck[T], wanted: str, metavar: str) -> ValueCheck[dict[str, T]]:
    """A dict by column or attribute. Its flag repeats, as NAME=VALUE."""
    written_as: Any = dict
    return ValueCheck(partial(_by_name, each), wanted, written_as[str, each.written_as], metavar)


def _by_name(each: ValueCheck[T], value: Any) -> dict[str, Any] | None:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        return None
    plain = {key: each.convert(item) for key, item in value.items()}
    return None if None in plain.values() else plain


def _flag(value: Any) -> bool | None:
    return bool(value) if isinstance(value, bool | np.bool_) else None


def _text(shortest: int, value: Any) -> str | None:
    return str(value) if isinstance(value, str) and len(value) >= shortest else None


def _names(fewest: int, value: Any) -> list[str] | None:
    listed = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    is_valid = all(_text(1, item) for item in listed) and len(set(listed)) == len(listed) >= fewest
    return [str(item) for item in listed] if is_valid else None


def _group(value: Any) -> Any:
    return group_name(value.item() if isinstance(value, np.generic) else value)


def _bound(value: Any) -> float | None:
    return float(value) if is_number(value) and value >= 0 else None


def _bounds(value: Any) -> float | dict[str, float] | None:
    return _by_name(ValueCheck(_bound, "", float, ""), value) or _bound(value)


flag = ValueCheck(_flag, "True or False", bool, "")
text = ValueCheck(partial(_text, 0), "a column name", str, "COL")
name = ValueCheck(partial(_text, 1), "a column name", str, "COL")
names = ValueCheck(partial(_names, 0), "a list of column names, each given once", list[str], "COL")
probability_columns = by_name(
    ValueCheck(partial(_names, 2), "", list[str], ""),
    'at least two columns for each attribute, as in {"race": ["p_black", "p_white"]}',
    "NAME=COL,...",
)
groups_by_attribute: ValueCheck[dict[str, Any]] = by_name(
    ValueCheck(_group, "", str, ""), 'a dict such as {"race": "White"}', "ATTRIBUTE=GROUP"
)
bounds: ValueCheck[float | dict[str, float]] = ValueCheck(
    _bounds,
    'a number from 0 to inf, or to one for each column, as in {"sex": 0.1}',
    float | dict[str, float],
    "[COL=]X",
)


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
    bounds: tuple[GivenBounds | None, GivenBounds | None], names: Sequence[str] | None
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """As `Learner` takes them."""
    lower, upper = bounds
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
    check_among(setting, given, dict.fromkeys(names), "a feature")
    return tuple(given.get(name, none) for name in names)
