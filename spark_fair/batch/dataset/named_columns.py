"""Which columns a job's settings may name, before any is read. Too many is harmless; too few is not."""

import re
from collections.abc import Callable, Iterable, Iterator

from spark_fair.batch.io.readings import ColumnKind
from spark_fair.batch.io.spelling import name_key
from spark_fair.batch.settings.groups import AttributeSettings, Settings

_SQL_SETTINGS = {"where", "validation_where", "derive"}
_NAMING_NOTHING_NEEDED = {"exclude", "columns", "missing_value", "not_missing"}


def group_kinds(settings: AttributeSettings) -> dict[str, ColumnKind]:
    """What the settings say of how the id and the attributes are read."""
    groups = [*settings.sensitive, *getattr(settings, "watch", [])]
    kinds: dict[str, ColumnKind] = dict.fromkeys(groups, "group")
    kinds.update(dict.fromkeys(settings.band, "integer"))
    if settings.id:
        kinds[settings.id] = "id"
    return kinds


def named_in(settings: Settings, also: Iterable[str] = ()) -> Callable[[str], bool]:
    """Every setting is searched, so that a new one is never missed."""
    given = settings.model_dump(exclude=_NAMING_NOTHING_NEEDED)
    keys = set(map(name_key, [*also, *_texts(list(given.values()))]))
    sql = "\n".join(_texts([given.get(setting) for setting in _SQL_SETTINGS]))
    in_backticks = (name.replace("``", "`") for name in re.findall("`((?:[^`]|``)+)`", sql))
    keys |= set(map(name_key, [*re.findall(r"\w+", sql), *in_backticks]))
    has_star = bool(re.search(r"[(,]\s*\*", sql))
    return lambda name: has_star or name_key(name) in keys


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([*value, *value.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
