"""The sensitive attributes of a job: which columns hold them, and their groups with one spelling each."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_fair.audit import band_column
from spark_fair.batch.dataset.selection import sources_of
from spark_fair.batch.io.readings import ColumnKind, Reading
from spark_fair.batch.io.values import Values, count_values, numbers, respelled
from spark_fair.batch.names import find_column, matching_names
from spark_fair.batch.runtime import failures
from spark_fair.batch.settings.groups import AttributeSettings
from spark_fair.core.binning.bins import value_key
from spark_fair.engine import sql
from spark_fair.engine.columns import intersections, quoted
from spark_fair.errors import InvalidInputError, check_among

log = logging.getLogger(__name__)

# Of the default words for no value, the only one that also abbreviates names, such as Native American.
_ALSO_A_CODE = "NA"
_TIMES_THE_EDGE = 5
_LOOKS_LIKE_A_CODE = r"^(-[0-9]{1,2}|-?([0-9])\2+[0-9]?)(\.0+)?$"
_OTHER_LOW, _OTHER_HIGH = "-other", "other"


@dataclass(frozen=True)
class Attributes:
    """All names are spelt as in the data. `bands` is a part of `categorical`."""

    categorical: list[str]
    bands: dict[str, list[float]]
    probabilities: dict[str, list[str]]
    continuous: list[str]
    missing_words: dict[str, Counter[str]] = field(default_factory=dict)
    """Of each attribute of groups: the words that were read as no value by default, with their rows."""
    watched: list[str] = field(default_factory=list)
    """Those of `categorical` and `probabilities` that no fit sees."""
    not_missing: Sequence[str] = ()

    @classmethod
    def find(
        cls,
        df: DataFrame,
        settings: AttributeSettings,
        continuous: list[str],
        readings: Mapping[str, Reading],
        watch: Sequence[str] = (),
    ) -> "Attributes":
        bands = {find_column(df, name, "--band"): edges for name, edges in settings.band.items()}
        named = [find_column(df, name, "--sensitive") for name in settings.sensitive]
        watched = [name for name in settings.group_probability if matching_names(name, watch)]
        columns = [find_column(df, name, "--watch") for name in watch if not matching_names(name, watched)]
        if twice := set(named) & set(columns):
            raise InvalidInputError(f"'{min(twice)}' is both --sensitive and --watch. Keep one.")
        named += columns
        attributes = cls(
            categorical=list(dict.fromkeys([*named, *bands])),
            bands=bands,
            probabilities={
                attribute: [find_column(df, name, "--group-probability") for name in names]
                for attribute, names in settings.group_probability.items()
            },
            continuous=[find_column(df, name, "--continuous-sensitive") for name in continuous],
            missing_words={
                name: _missing_words(name, df, settings, readings) for name in named if name not in bands
            },
            watched=list(dict.fromkeys([*columns, *watched])),
            not_missing=settings.not_missing,
        )
        if twice := set(attributes.categorical) & set(attributes.continuous):
            raise InvalidInputError(f"'{min(twice)}' is named both as groups and as continuous. Keep one.")
        return attributes

    @property
    def columns(self) -> list[str]:
        shares = [name for names in self.probabilities.values() for name in names]
        return [*self.categorical, *shares, *self.continuous]

    @property
    def to_count(self) -> dict[str, str]:
        """The columns whose spellings `tidied` needs, as `count_values` takes them."""
        return {name: "--sensitive" for name in self.categorical if name not in self.bands}

    def far_values(self, df: DataFrame) -> dict[str, Column]:
        """Hidden columns of text that `check` needs counted: a banded one's values that may be codes."""
        return {
            _far_column(name): F.expr(far_values_sql(name, edges))
            for name, edges in self.bands.items()
            if edges and isinstance(df.schema[name].dataType, T.NumericType)
        }

    def check(self, values: dict[str, Values]) -> None:
        """`values` are those of `to_count` and of `far_values`."""
        for name, words in self.missing_words.items():
            check_missing_words(name, values[name], words)
        for name in self.bands:
            check_codes(name, values.get(_far_column(name), {}), self.not_missing)

    def count_and_check(self, df: DataFrame, also: dict[str, str]) -> dict[str, Values]:
        """The values of `to_count` and of the columns `also`, in one scan."""
        far = self.far_values(df)
        values = count_values(df.withColumns(far), self.to_count | also | dict.fromkeys(far, "--band"))
        self.check(values)
        return {name: each for name, each in values.items() if name not in far}

    def compared(self, intersectional: bool) -> list[str]:
        """The tables of an audit that the gate judges."""
        fitted = self.fitted
        return [*intersections(fitted.categorical, intersectional), *fitted.probabilities, *self.watched]

    @property
    def fitted(self) -> "Attributes":
        categorical = [name for name in self.categorical if name not in self.watched]
        shares = {name: each for name, each in self.probabilities.items() if name not in self.watched}
        return replace(self, categorical=categorical, probabilities=shares, watched=[])

    def tidied(self, df: DataFrame, values: dict[str, Values]) -> dict[str, Column]:
        """What replaces each of `columns`: bands, groups with one spelling, and numbers."""
        return {name: respelled(df, name, values[name]) for name in self.to_count} | self.uncounted(df)

    def uncounted(self, df: DataFrame) -> dict[str, Column]:
        """The part of `tidied` that needs no counts."""
        tidy = {}
        for name, edges in self.bands.items():
            numbers(df, name, "--band")  # names the cell, where text makes the column unusable
            tidy[name] = band_column(df, name, edges)
        return tidy | {
            name: numbers(df, name, "A sensitive attribute")
            for name in self.columns
            if name not in self.categorical
        }

    def for_audit(self, tidied: dict[str, Column]) -> dict[str, Column]:
        """An audit cuts the bands itself, so that it can show them in order."""
        return {name: value for name, value in tidied.items() if name not in self.bands}

    def reference_groups(self, given: dict[str, str], values: dict[str, Values]) -> dict[str, str]:
        """`--reference-groups` in the data's spelling. A group that is not there is left to be refused."""
        known = list(dict.fromkeys([*self.compared(False), *self.compared(True)]))
        references = {}
        for attribute, group in given.items():
            name = next(iter(matching_names(attribute, known)), attribute)
            check_among("--reference-groups", [name], known, "an attribute")
            spellings = {value_key(each): each for each in values.get(name, {})}
            references[name] = spellings.get(value_key(group), group)
        return references


def group_kinds(settings: AttributeSettings) -> dict[str, ColumnKind]:
    """What the settings say of how the id and the attributes are read."""
    groups = [*settings.sensitive, *getattr(settings, "watch", [])]
    kinds: dict[str, ColumnKind] = dict.fromkeys(groups, "group")
    kinds.update(dict.fromkeys(settings.band, "integer"))
    if settings.id:
        kinds[settings.id] = "id"
    return kinds


def _far_column(name: str) -> str:
    return f"_fair_far_{name}"


def _missing_words(
    name: str, df: DataFrame, settings: AttributeSettings, readings: Mapping[str, Reading]
) -> Counter[str]:
    """Words that the user named are not in doubt. A derived attribute has those of the columns it reads."""
    words: Counter[str] = Counter()
    for source in sources_of([name], settings.derive, df) if name in settings.derive else [name]:
        for match in matching_names(source, readings):
            words.update({} if readings[match].is_numeric else readings[match].missing)
    named = {word.lower() for word in settings.missing_value}
    return Counter({word: rows for word, rows in words.items() if word.lower() not in named})


def check_missing_words(name: str, groups: Collection[str], words: Mapping[str, int]) -> None:
    """`words` are those that the defaults took for no value in the attribute, with their rows."""
    for word, rows in words.items():
        if word.upper() != _ALSO_A_CODE:
            continue
        fix = f"If it means no value, give --missing-value {word}. If it is a group, --not-missing {word}."
        if codes := _codes_like(word, groups):
            failures.report(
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
            failures.report(
                f"'{name}' is {value} in {count:,} row(s), far outside its bands. If that means no value, "
                f"give --missing-value={value}. If it is a value, --not-missing={value}."
            )
