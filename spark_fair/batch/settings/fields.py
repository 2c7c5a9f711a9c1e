"""The kinds of value that settings take. Each accepts both its flag form and its TOML form."""

from collections.abc import Callable, Iterable
from functools import partial
from types import UnionType
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StringConstraints, create_model
from pydantic.alias_generators import to_snake

from spark_fair.models.shared.declaration import Declaration
from spark_fair.models.shared.param_checks import ValueCheck

M = TypeVar("M", bound=BaseModel)


def setting(default: Any, metavar: str, text: str) -> Any:
    """A field with its help. `...` as the default makes it required."""
    return Field(default, description=text, json_schema_extra={"metavar": metavar})


def like(declared: Declaration, **job_default: Any) -> Any:
    """A field with a Param's help, check and, unless `default` is given, its default."""
    default = job_default.get("default", declared.default)
    field = setting(default, declared.check.metavar, declared.doc)
    field.metadata.append(AfterValidator(partial(_checked, declared.check)))
    return field


def field_name(declared: Declaration) -> str:
    return declared.flag if isinstance(declared.flag, str) else to_snake(declared.name)


def with_flags_for(params: Iterable[Declaration]) -> Callable[[type[M]], type[M]]:
    """Add a field, unset by default, for each Param that is a flag and that the class does not list."""

    def extended(model: type[M]) -> type[M]:
        fields: dict[str, Any] = {
            field_name(each): (
                _parser(each.check.written_as) | None,
                like(each, default=None),
            )
            for each in params
            if each.flag and field_name(each) not in model.model_fields
        }
        return create_model(model.__name__, __base__=model, __doc__=model.__doc__, **fields)

    return extended


def _checked(check: ValueCheck[Any], value: Any) -> Any:
    if value is not None and check.convert(value) is None:
        raise ValueError(f"set it to {check.wanted}")
    return value


def _parser(kind: Any, is_nested: bool = False) -> Any:
    """`kind`, made to accept the text of its flags."""
    parts = get_args(kind)
    if get_origin(kind) is UnionType:
        return Annotated[kind, BeforeValidator(_as_one_or_pairs)]
    if get_origin(kind) is dict:
        return Annotated[get_origin(kind)[str, _parser(parts[1], True)], BeforeValidator(_as_pairs)]
    if get_origin(kind) is list:
        return Annotated[kind, BeforeValidator(_split_commas if is_nested else _as_list)]
    return Text if kind is str else kind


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


def _as_one_or_pairs(value: Any) -> Any:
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
