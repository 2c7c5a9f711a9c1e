"""The input of a fit, loaded, with every column that a setting names found and given its role."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from spark_fair.batch.columns.learning import FeatureRules
from spark_fair.batch.dataset.attributes import Attributes
from spark_fair.batch.dataset.holdout import with_hold_out
from spark_fair.batch.dataset.loading import Loaded, load
from spark_fair.batch.dataset.restricted import MATCHED
from spark_fair.batch.dataset.roles import Roles, assign_roles, found_columns
from spark_fair.batch.dataset.selection import sources_of
from spark_fair.batch.io.missing_values import code_of
from spark_fair.batch.io.readings import ColumnKind, code_column
from spark_fair.batch.io.spelling import find_column, matching_names, name_key
from spark_fair.batch.runtime import faults
from spark_fair.batch.settings.model import ModelSettings
from spark_fair.errors import InvalidInputError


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
    if not (matches := matching_names(name, features)):
        raise InvalidInputError(
            f"{flag} names '{name}', which is not a feature. Choose from: {', '.join(features[:30])}."
        )
    return matches[0]


def _features(names: list[str], features: list[str], flag: str) -> set[str]:
    found = set()
    for name in names:
        with faults.noted():
            found.add(feature_named(name, features, flag))
    return found


def _far_values(settings: ModelSettings, features: list[str]) -> dict[str, list[float | None]]:
    special = {name_key(name): codes for name, codes in settings.params.get("specialValues", {}).items()}
    return {
        name: [*map(code_of, settings.not_missing), *special.get(name_key(name), [])]
        for name in features
        if not matching_names(name, settings.keep)
    }


def _report_absent(df: DataFrame, settings: ModelSettings) -> None:
    """The first that is absent ends the run, so all are looked for before it."""
    named: dict[str, Sequence[str | None]] = {
        "--label": [settings.label],
        "--sensitive": settings.sensitive,
        "--band": list(settings.band),
        "--id": [settings.id],
        "--weight": [settings.weight],
        "--feature": settings.feature,
        "--exclude": settings.exclude,
    }
    for flag, names in named.items():
        found_columns(df, list(filter(None, names)), flag)
