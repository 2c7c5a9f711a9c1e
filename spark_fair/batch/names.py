"""When two spellings mean the same column or the same value."""

import functools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from pyspark.sql import DataFrame

from spark_fair.core.binning.bins import value_key
from spark_fair.engine.columns import column_type
from spark_fair.errors import InvalidInputError


@functools.lru_cache(maxsize=1 << 16)
def name_key(name: str) -> str:
    """Equal for "Debt Ratio", "debt_ratio" and "debt-ratio "."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).casefold().strip())


def check_name(name: str) -> str:
    if re.search(r"\$\{.*\}", name):
        raise InvalidInputError(
            f"The column '{name}' has ${{...}} in its name, which Spark takes for a variable. Rename it."
        )
    return name


def words_of(name: str) -> list[str]:
    """ "applicantRace_1" is applicant, race and 1."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def matching_names(name: str, names: Iterable[str]) -> list[str]:
    names = list(names)
    return [n for n in names if n == name] or [n for n in names if name_key(n) == name_key(name)]


def find_column(df: DataFrame, name: str, setting: str) -> str:
    """The data's own spelling of a column that `setting` names."""
    matches = matching_names(name, df.columns)
    if len(matches) > 1:
        raise InvalidInputError(
            f"{setting} names '{name}', which could be any of {matches}. Rename or drop one."
        )
    if not matches:
        column_type(df, name, setting)  # raises, with the nearest name
    return matches[0]


def merge_spellings(counts: dict[str, int]) -> dict[str, Counter[str]]:
    """Each value, named by its commonest spelling, with the rows of each spelling. Commonest first."""
    by_key: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for spelling, count in sorted(counts.items()):
        by_key[value_key(spelling)][spelling] += count
    merged = sorted(by_key.values(), key=lambda spellings: -spellings.total())
    return {unicodedata.normalize("NFC", commonest(spellings).strip()): spellings for spellings in merged}


def commonest(spellings: Counter[str]) -> str:
    """A full stop that only some rows have is a slip, however many they are."""
    return min(spellings, key=lambda spelling: (spelling.strip().endswith("."), -spellings[spelling]))
