"""An attribute's values that may be misread: a group taken for no value, or a code taken for an age."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence

from spark_fair.batch.dataset.values import Values
from spark_fair.batch.runtime import faults
from spark_fair.engine import sql
from spark_fair.engine.columns import quoted

log = logging.getLogger(__name__)

# Of the default words for no value, the only one that also abbreviates names, such as Native American.
_ALSO_A_CODE = "NA"
_TIMES_THE_EDGE = 5
_LOOKS_LIKE_A_CODE = r"^(-[0-9]{1,2}|-?([0-9])\2+[0-9]?)(\.0+)?$"
_OTHER_LOW, _OTHER_HIGH = "-other", "other"


def check_missing_words(name: str, groups: Collection[str], words: Mapping[str, int]) -> None:
    """`words` are those that the defaults took for no value in the attribute, with their rows."""
    for word, rows in words.items():
        if word.upper() != _ALSO_A_CODE:
            continue
        fix = f"If it means no value, give --missing-value {word}. If it is a group, --not-missing {word}."
        if codes := _codes_like(word, groups):
            faults.report(
                f"'{name}' is '{word}' in {rows:,} rows, which could mean no value, or be a group like "
                f"'{codes[0]}'. {fix}"
            )
        else:
            log.warning("'%s' is '%s' in %s rows, which count as unknown. %s", name, word, f"{rows:,}", fix)


def _codes_like(word: str, groups: Collection[str]) -> list[str]:
    """The groups that are written as `word` is. Beside whole words, it is how R writes a missing value."""
    alike = [
        group
        for group in groups
        if re.fullmatch("[a-z]{1,3}", group.lower()) and group.lower() not in ("yes", "no")
        if (group.isupper(), group.islower()) == (word.isupper(), word.islower())
    ]
    initials = {group.upper() for group in alike if len(group) == 1}
    if len(initials) < 3 or initials >= {"F", "M"}:  # the initials of the sexes, or of yes and no
        alike = [group for group in alike if len(group) > 1]
    return alike if 2 * len(alike) > len(groups) or any(len(group) == len(word) for group in alike) else []


def far_values_sql(name: str, edges: Sequence[float]) -> str:
    """Of a banded column: a value far outside the edges, as text, and otherwise null.

    Those that look like no code share one text on each side, so that there are few to count.
    """
    value, reach = f"double({quoted(name)})", _TIMES_THE_EDGE * max(map(abs, edges))
    is_low = f"{value} < {sql.double(0 if min(edges) > 0 else -reach)}"
    is_high = f"{value} > {sql.double(reach)} AND NOT isnan({value})"
    written = f"string(try_cast({value} AS decimal(20, 3)))"
    code = f"nullif(regexp_extract({written}, {sql.text(_LOOKS_LIKE_A_CODE)}, 1), '')"
    return (
        f"CASE WHEN {is_low} THEN coalesce({code}, '{_OTHER_LOW}') "
        f"WHEN {is_high} THEN coalesce({code}, '{_OTHER_HIGH}') END"
    )


def check_codes(name: str, far_values: Values, not_missing: Collection[str]) -> None:
    """A long tail, as of incomes, passes through 999 too, so a code must outnumber the rest of its side."""
    rows = {value: spellings.total() for value, spellings in far_values.items()}
    for value, count in rows.items():
        is_low = value.startswith("-")
        if count > rows.get(_OTHER_LOW if is_low else _OTHER_HIGH, 0) and value not in not_missing:
            faults.report(
                f"'{name}' is {value} in {count:,} row(s), far outside its bands. If that means no value, "
                f"give --missing-value={value}. If it is a value, --not-missing={value}."
            )
