"""The kinds of value that settings take. Each accepts both its flag form and its TOML form."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints


def setting(default: Any, metavar: str, text: str, *, also: str = "") -> Any:
    """A field with its help. `...` as the default makes it required; `also` lists its other names."""
    extra: dict[str, Any] = {"metavar": metavar, "also": also.split()}
    return Field(default, description=text, json_schema_extra=extra)


def _as_text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _split_commas(value: Any) -> list[Any]:
    parts: list[Any] = []
    for item in _as_list(value):
        parts += [part.strip() for part in item.split(",")] if isinstance(item, str) else [item]
    return parts


def _as_pairs(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    pairs: dict[str, str] = {}
    for item in _as_list(value):
        name, equals, text = str(item).partition("=")
        if not equals or not name.strip():
            raise ValueError("write it as NAME=VALUE")
        if name.strip() in pairs:
            raise ValueError(f"'{name.strip()}' is given twice")
        pairs[name.strip()] = text
    return pairs


def _as_bounds(value: Any) -> Any:
    items = _as_list(value)
    if len(items) == 1 and not isinstance(items[0], dict) and "=" not in str(items[0]):
        return items[0]
    return _as_pairs(value)


Name = Annotated[str, StringConstraints(min_length=1)]
Text = Annotated[str, BeforeValidator(_as_text)]
Names = Annotated[list[Name], BeforeValidator(_as_list)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]
NameList = Annotated[list[Name], BeforeValidator(_split_commas)]
Number = Annotated[float, Field(allow_inf_nan=False)]
NumberList = Annotated[list[Number], BeforeValidator(_split_commas)]
NonNegative = Annotated[Number, Field(ge=0)]
Positive = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(gt=0, lt=1)]
Ratio = Annotated[Number, Field(gt=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Pairs = Annotated[dict[str, Text], BeforeValidator(_as_pairs)]
NameLists = Annotated[dict[str, NameList], BeforeValidator(_as_pairs)]
NumberLists = Annotated[dict[str, NumberList], BeforeValidator(_as_pairs)]
Bound = Annotated[float, Field(ge=0)]
Bounds = Annotated[Bound | dict[str, Bound] | None, BeforeValidator(_as_bounds)]
