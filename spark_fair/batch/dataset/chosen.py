"""The input of a fit, loaded, with every column that a setting names found and given its role."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from spark_fair.audit.settings import as_list
from spark_fair.batch.columns.learning import FeatureRules
from spark_fair.batch.dataset.attributes import Attributes
from spark_fair.batch.dataset.holdout import with_hold_out
from spark_fair.batch.dataset.loading import MATCHED, Loaded, load
from spark_fair.batch.dataset.selection import sources_of
from spark_fair.batch.io.readings import ColumnKind, code_column, code_of, is_hidden
from spark_fair.batch.names import find_column, matching_names, name_key, words_of
from spark_fair.batch.runtime import failures
from spark_fair.batch.settings.model import ModelSettings
from spark_fair.errors import InvalidInputError, check_among

log = logging.getLogger(__name__)

_PANDAS_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0")
_SCORE_OUTPUTS = ("decision", "prediction", "score", "points", "reasons", "model_version", "scored_at")


_PLACE = "(country|state|province|region|county|city|town|place)"
_ANYWHERE = {
    "race": "race|racial",
    "ethnicity": "ethnicity|ethnic|hispanic|latino",
    "sex": "sex|gender|male|female|pregnant|pregnancy|sexual orientation",
    "religion": "religion|religious",
    "national origin": "national origin|nationality|citizenship|native country|birthplace"
    f"|country of origin|{_PLACE} (of )?birth|birth {_PLACE}|(?<!senior )citizen|foreign worker",
    "marital status": "marital|maritalstatus|married|marriage|(family|familial) status",
    "disability": "disability|disabled|handicap",
    "veteran status": "veteran",
    "age": "dob|birth|birth(date|year|day)|senior citizen",
}
# An age is a person's unless the name says what else it is of.
_THINGS = (
    "account|acct|loan|credit|trade|tradeline|line|file|debt|card|policy|claim|contract|car|vehicle|veh|auto"
    "|property|home|house|housing|building|roof|collateral|asset|business|company|firm|device|email|domain"
)


@dataclass(frozen=True)
class Roles:
    features: list[str]
    """Those of `--feature`, or else every column that has no other role; and last any champion's score."""
    asked: set[str]
    """The features that a flag names."""
    others: dict[str, str]
    """Each other column, with the end of a sentence that begins "it"."""
    set_aside: list[str]
    """Those of `others` that no setting keeps from being features."""


def assign_roles(
    df: DataFrame, settings: ModelSettings, label: str, sensitive: list[str], restricted: list[str]
) -> Roles:
    barred = _barred(df, settings, label, sensitive, restricted)
    only = found_columns(df, settings.feature, "--feature")
    champion = [find_column(df, settings.champion, "--champion")] if settings.champion else []
    named = dict.fromkeys(found_columns(df, settings.keep, "--keep"), "--keep") | dict.fromkeys(
        only, "--feature"
    )
    named |= dict.fromkeys(champion, "--champion")
    for name in named.keys() & barred.keys():
        failures.report(f"{named[name]} '{name}' cannot be a feature: it {barred[name]}. Drop the flag.")
    columns = [name for name in df.columns if not is_hidden(name)]
    others = {name: "is not a --feature" for name in columns if only and name not in named}
    others |= dict.fromkeys(_added_by_score(columns) - set(named), "is what score added")
    # A score derived from one column, such as a risk that it reverses, is that column over again.
    if len(behind := sources_of(champion, settings.derive, df) - set(champion)) == 1:
        others |= dict.fromkeys(behind - set(named), "is what the champion's score is derived from")
    others |= (
        dict.fromkeys(found_columns(df, settings.exclude, "--exclude"), "is named by --exclude") | barred
    )
    candidates = [name for name in dict.fromkeys([*only, *columns]) if name not in others]
    spoken_of = {name_key(name) for name in [*named, *settings.derive, *settings.columns_spoken_of]}
    set_aside = {
        name: reason
        for name in candidates
        if name_key(name) not in spoken_of and (reason := _unasked(name, columns))
    }
    features = [name for name in candidates if name not in set_aside and name not in champion]
    if not features:
        raise InvalidInputError("No column is left to be a feature. Check --feature, --exclude and --keep.")
    others = {name: reason for name, reason in (others | set_aside).items() if name not in champion}
    return Roles([*features, *champion], set(named), others, list(set_aside))


def found_columns(df: DataFrame, names: Iterable[str | None], flag: str) -> list[str]:
    return failures.each(lambda name: find_column(df, name, flag), names)


def _added_by_score(columns: list[str]) -> set[str]:
    """Its output comes back as training rows. One column called "score" may well be a bureau's, though."""
    keys = {name_key(name): name for name in columns}
    prefixes = {
        key.removesuffix(first)
        for first, *rest in (["model_version"], ["points", "decision", "score"])
        for key in keys
        if key.endswith(first) and all(key.removesuffix(first) + other in keys for other in rest)
    }
    return {keys[prefix + name] for prefix in prefixes for name in _SCORE_OUTPUTS if prefix + name in keys}


def _unasked(name: str, columns: list[str]) -> str | None:
    """Why a column is a feature only if it is asked for by name."""
    if _PANDAS_INDEX.fullmatch(name) or (name == "_c0" and "_c1" not in columns):
        return "is the index of the table that was saved"
    if not (attribute := protected_attribute(name)):
        return None
    log.warning(
        "Column '%s' is named like a protected attribute (%s), so it is no feature. Give --sensitive to "
        "compare its groups, --exclude to leave it out in silence, or --keep if the model may use it.",
        name,
        attribute,
    )
    return f"is named like a protected attribute ({attribute})"


def _barred(
    df: DataFrame, settings: ModelSettings, label: str, sensitive: list[str], restricted: list[str]
) -> dict[str, str]:
    """The columns that are never features, each with the reason."""

    def sources(names: list[str]) -> set[str]:
        return sources_of(names, settings.derive, df)

    if label in sensitive:
        raise InvalidInputError(f"'{label}' is both the label and a sensitive attribute. Name two columns.")
    barred = {
        **dict.fromkeys(restricted, "comes from --sensitive-input"),
        **dict.fromkeys(sources(sensitive), "is what a sensitive attribute is derived from"),
        **dict.fromkeys(sources([label]), "is what the label is derived from"),
        **dict.fromkeys(sensitive, "is a sensitive attribute"),
        label: "is the label",
    }
    for name in settings.derive:
        if name not in barred and (tainted := sources([name]) & set(barred)):
            barred[name] = f"is derived from '{min(tainted)}', which {barred[min(tainted)]}"
    for flag, given in [
        ("--id", settings.id),
        ("--date-col", settings.date_col),
        ("--weight", settings.weight),
        ("--exposure", settings.exposure),
    ]:
        if given:
            barred[find_column(df, given, flag)] = f"is the {flag}"
    return barred


def protected_attribute(name: str) -> str | None:
    """The attribute that a column of this name holds, if any."""
    words = " ".join(words_of(name))
    if re.search(r"\bage\b", words) and not re.search(
        rf"\b({_THINGS})s? age\b|\bage (of )?(\w+est )?({_THINGS})s?$", words
    ):
        return "age"
    return next((kind for kind, names in _ANYWHERE.items() if re.search(rf"\b({names})\b", words)), None)


@dataclass(frozen=True)
class ChosenColumns:
    """All names are spelt as in the data. `rows` has only the columns that are needed, and HELD_OUT."""

    loaded: Loaded
    rows: DataFrame
    label: str
    weight: str | None
    exposure: str | None
    controls: list[str]
    attributes: Attributes
    roles: Roles
    rules: FeatureRules

    def sources(self, features: Sequence[str], settings: ModelSettings) -> set[str]:
        return sources_of(features, settings.derive, self.loaded.rows)


def choose_columns(
    spark: SparkSession, settings: ModelSettings, also_keep: Sequence[str], amounts: Sequence[str] = ()
) -> ChosenColumns:
    """`amounts` are text columns to read as numbers."""
    kinds: dict[str, ColumnKind] = dict.fromkeys([*settings.categorical, *settings.exact_levels], "text")
    loaded = load(spark, settings, kinds | dict.fromkeys(amounts, "number"), also_keep, codes=True)
    df = loaded.rows
    _report_absent(df, settings)
    label = find_column(df, settings.label, "--label")
    weight = settings.weight and find_column(df, settings.weight, "--weight")
    exposure = settings.exposure and find_column(df, settings.exposure, "--exposure")
    controls = [find_column(df, name, "--control") for name in settings.control]
    watch = getattr(settings, "watch", ())
    attributes = Attributes.find(df, settings, settings.continuous_sensitive, loaded.all_readings, watch)
    restricted = loaded.restricted.columns if loaded.restricted else []
    roles = assign_roles(df, settings, label, attributes.columns, restricted)
    used = list(
        dict.fromkeys(
            filter(None, [*roles.features, *attributes.columns, label, weight, exposure, *controls])
        )
    )
    present = set(df.columns)
    rivals = [match for name in set(also_keep).difference(used) for match in matching_names(name, df.columns)]
    hidden = [MATCHED, *map(code_column, [*used, *rivals])]
    extra = sorted(present.intersection([*rivals, *hidden]).difference(used))
    # The hash takes in the columns set aside, so that setting one aside moves no row across the split.
    rows = with_hold_out(loaded, settings, content=[*used, *roles.set_aside], used=used, extra=extra)
    rules = FeatureRules(
        names=roles.features,
        categorical=_features(settings.categorical, roles.features, "--categorical"),
        exact=_features(settings.exact_levels, roles.features, "--exact-levels"),
        far_values=_far_values(settings, roles.features),
        trusted=roles.asked,
        min_level_count=settings.min_level_count,
        max_levels=settings.max_levels,
        why_text={name: reading.why_text for name, reading in loaded.readings.items()},
    )
    return ChosenColumns(loaded, rows, label, weight, exposure, controls, attributes, roles, rules)


def feature_named(name: str, features: Sequence[str], flag: str) -> str:
    """The feature that a flag names, however it spells it."""
    match = next(iter(matching_names(name, features)), name)
    check_among(flag, [match], features, "a feature")
    return match


def _features(names: list[str], features: list[str], flag: str) -> list[str]:
    return failures.each(lambda name: feature_named(name, features, flag), names)


def _far_values(settings: ModelSettings, features: list[str]) -> dict[str, list[float | None]]:
    checked = (name for name in features if not matching_names(name, settings.keep))
    return {
        name: [*map(code_of, settings.not_missing), *settings.special_values_of(name)] for name in checked
    }


def _report_absent(df: DataFrame, settings: ModelSettings) -> None:
    """The first that is absent ends the run, so all are looked for before it."""
    for field in ("label", "sensitive", "band", "id", "weight", "feature", "exclude"):
        found_columns(df, as_list(getattr(settings, field)), f"--{field}")
