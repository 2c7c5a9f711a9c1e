"""Which levels of a category get a bin of their own."""

from collections.abc import Mapping

from spark_fair.errors import InvalidInputError

MAX_LEVELS = 50_000
"""Distinct values of one category, since each task returns a count for every one."""
POOLED = "(other)"
"""The label of the bin that rare and unseen levels share. A level of that name joins them."""


def choose_levels(rows: Mapping[str, int], max_bins: int, min_rows: int) -> tuple[str, ...]:
    """The commonest levels, in reading order. If any is left over, its pool is one of the `max_bins`."""
    common = [level for level, count in rows.items() if count >= min_rows and level != POOLED]
    common.sort(key=lambda level: (-rows[level], level))
    all_fit = len(common) == len(rows) <= max_bins
    return tuple(sorted(common if all_fit else common[: max_bins - 1], key=_reading_order))


def _reading_order(level: str) -> tuple[int, str]:
    """2 before 10, and numbers before words."""
    return (len(level) if level.isdecimal() else MAX_LEVELS), level


def too_many_levels(name: str) -> InvalidInputError:
    return InvalidInputError(
        f"'{name}' has over {MAX_LEVELS:,} distinct values, which is the limit for a category. Leave it out "
        "if it is an identifier, cast it if it holds numbers, or merge its values."
    )
