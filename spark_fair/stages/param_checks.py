"""Checks that refuse a bad Param value when it is set, and turn a good one into plain JSON types."""

import difflib
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from pyspark.ml.param import Param, Params

from spark_fair.engine.columns import group_name
from spark_fair.errors import InvalidInputError

Check = Callable[[str, Any], Any]


def param(name: str, check: Check, doc: str) -> Param:
    return Param(Params._dummy(), name, doc, typeConverter=partial(check, name))


class NamedParams(Params):
    def setParams(self, **params: Any) -> Self:
        """Set Params by name. None returns one to its default, or unsets it."""
        for name, value in params.items():
            if not self.hasParam(name):
                nearest = difflib.get_close_matches(name, [known.name for known in self.params], n=1)
                hint = f"Did you mean {nearest[0]}?" if nearest else "explainParams() lists those it has."
                raise InvalidInputError(f"{type(self).__name__} has no Param {name}. {hint}")
            if value is None:
                self.clear(self.getParam(name))
            else:
                self._set(**{name: value})
        return self

    def _value(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None


def _refusal(setting: str, value: Any, wanted: str) -> InvalidInputError:
    return InvalidInputError(f"{setting} is {value!r}. Set it to {wanted}.")


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and not math.isnan(value)


def number(
    low: float = -math.inf, high: float = math.inf, *, open_below: bool = False, open_above: bool = False
) -> Check:
    return partial(_number, low, high, open_below, open_above)


def _number(low: float, high: float, open_below: bool, open_above: bool, setting: str, value: Any) -> float:
    is_within = _is_number(value) and math.isfinite(value) and low <= value <= high
    if not is_within or (open_below and value == low) or (open_above and value == high):
        limits = [f"{'above' if open_below else 'at least'} {low:g}"] if math.isfinite(low) else []
        limits += [f"{'below' if open_above else 'at most'} {high:g}"] if math.isfinite(high) else []
        raise _refusal(setting, value, f"a finite number{', ' if limits else ''}{' and '.join(limits)}")
    return float(value)


def whole(low: float, high: float = math.inf) -> Check:
    return partial(_whole, low, high)


def _whole(low: float, high: float, setting: str, value: Any) -> int:
    if not (_is_number(value) and low <= value <= high and float(value).is_integer()):
        limits = f"from {low} to {high}" if math.isfinite(high) else f"{low} or more"
        raise _refusal(setting, value, f"a whole number, {limits}")
    return int(value)


def choice(*options: str) -> Check:
    return partial(_choice, options)


def _choice(options: tuple[str, ...], setting: str, value: Any) -> str:
    if value not in options:
        raise _refusal(setting, value, " or ".join(map(repr, options)))
    return str(value)


def flag(setting: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise _refusal(setting, value, "True or False")
    return bool(value)


def text(setting: str, value: Any) -> str:
    if not isinstance(value, str):
        raise _refusal(setting, value, "a column name")
    return str(value)


def name(setting: str, value: Any) -> str:
    return text(setting, value or None)


def names(setting: str, value: Any) -> list[str]:
    listed = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if not all(isinstance(item, str) and item for item in listed) or len(set(listed)) < len(listed):
        raise _refusal(setting, value, "a list of column names, each given once")
    return [str(item) for item in listed]


def _by_attribute(setting: str, value: Any, example: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise _refusal(setting, value, f"a dict such as {example}")
    return value


def probability_columns(setting: str, value: Any) -> dict[str, list[str]]:
    example = '{"race": ["p_black", "p_white"]}'
    columns = {key: names(setting, item) for key, item in _by_attribute(setting, value, example).items()}
    if any(len(item) < 2 for item in columns.values()):
        raise _refusal(setting, value, f"at least two columns for each attribute, as in {example}")
    return columns


def groups_by_attribute(setting: str, value: Any) -> dict[str, str]:
    groups = _by_attribute(setting, value, '{"race": "White"}')
    return {
        key: group_name(item.item() if isinstance(item, np.generic) else item) for key, item in groups.items()
    }


def bounds(setting: str, value: Any) -> float | dict[str, float]:
    is_by_column = isinstance(value, Mapping)
    given = _by_attribute(setting, value, '{"sex": 0.1}') if is_by_column else {"": value}
    if not given or not all(_is_number(bound) and bound >= 0 for bound in given.values()):
        raise _refusal(
            setting, value, 'a number from 0 to inf, or to one for each column, as in {"sex": 0.1}'
        )
    return {key: float(bound) for key, bound in given.items()} if is_by_column else float(value)
