"""The version that `monitor` watches, and the rows that it counts: read as in training, and decided.

What the version was trained with and the input lacks is skipped, with a statement. What a flag names must be
there.
"""

import contextlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_fair.audit.settings import Comparison
from spark_fair.batch.dataset.attributes import Attributes, group_kinds
from spark_fair.batch.dataset.loading import (
    MATCHED,
    RestrictedTable,
    named_in,
    trained_readings,
    with_trainings_missing,
)
from spark_fair.batch.dataset.selection import DAY, add_derived, period_key, select_rows
from spark_fair.batch.io.readings import Reading, ReadRequest, Table
from spark_fair.batch.io.tables import read_input
from spark_fair.batch.monitoring.profile import TrainingProfile
from spark_fair.batch.monitoring.review import ALL_PERIODS
from spark_fair.batch.names import find_column, matching_names
from spark_fair.batch.settings.jobs import MonitorSettings
from spark_fair.batch.store.scorer import DECISION, SCORE, Scorer
from spark_fair.batch.store.versions import ModelStore
from spark_fair.core.fairness.quality import auc_variance
from spark_fair.core.fairness.ratios import GroupCounts
from spark_fair.engine.columns import column
from spark_fair.errors import InvalidInputError
from spark_fair.kinds import kind_of

PERIOD = "_fair_period"

_ATTRIBUTES = ("sensitive", "band", "group_probability")
_INHERITED = ("min_group_size", "weight", "label")
_ANY_LABEL = -1


@dataclass(frozen=True)
class WatchedVersion:
    manifest: dict[str, Any]
    scorer: Scorer
    profile: TrainingProfile | None

    @classmethod
    def from_store(cls, store: ModelStore, version: str) -> Self:
        scorer = Scorer.from_store(store, version)
        return cls(store.manifest(version), scorer, TrainingProfile.load(store.folder(version)))

    @cached_property
    def groups(self) -> dict[Comparison, GroupCounts]:
        """Each group's rate on the training and held-out rows together, at their effective size.

        The fit was tuned on the training rows, so they count at the rate expected on new people, if known.
        """
        if self.prices:
            return {}
        summary = self.scorer.model.summary
        tables = (summary.groups, summary.parityGroups, pd.DataFrame(self.manifest["groups"]))
        columns = ["attribute", "group", "label", "count", "effective_count", "rate", "expected_rate"]
        rows = pd.DataFrame([row for table in tables for row in table.to_dict("records")], columns=columns)
        figures = rows[columns[2:]].astype(float)
        size = figures.effective_count.fillna(figures["count"])
        sums = pd.DataFrame({"size": size, "hits": size * figures.expected_rate.fillna(figures.rate)})
        sums = sums.groupby([rows.attribute, figures.label.fillna(_ANY_LABEL), rows.group]).sum()
        return {
            (attribute, None if label == _ANY_LABEL else int(label)): GroupCounts.unweighted(
                groups.index.get_level_values(2), groups["size"], groups.hits
            )
            for (attribute, label), groups in sums.groupby(level=[0, 1])
        }

    @property
    def prices(self) -> bool:
        return kind_of(self.manifest).prices

    @property
    def held_groups(self) -> list[Any]:
        return [] if self.prices else self.scorer.model.summary.heldGroups

    @property
    def watch(self) -> list[str]:
        return self.manifest["settings"]["watch"]

    @property
    def auc(self) -> tuple[float, float] | None:
        """On the held-out rows, and its variance."""
        if (auc := self.manifest["metrics"].get("areaUnderROC")) is None:
            return None
        favorable = self.manifest["shares"]["of_labels"]
        return auc, auc_variance(auc, self.manifest["rows"]["held_out"], favorable)

    @property
    def attributes(self) -> list[str]:
        return list(dict.fromkeys(attribute for attribute, _ in self._named_groups))

    def group_names(self, attribute: str) -> list[str]:
        return [group for name, group in self._named_groups if name == attribute]

    @property
    def _named_groups(self) -> list[tuple[str, str]]:
        rows = [
            *self.scorer.model.summary.groups.dropna(subset="group").to_dict("records"),
            *self.manifest["groups"],
        ]
        return list(dict.fromkeys((row["attribute"], row["group"]) for row in rows))


@dataclass(frozen=True)
class MonitoredRows:
    """`df` has PERIOD, DECISION, SCORE, the columns named here and, given a profile, the features."""

    table: Table
    df: DataFrame
    settings: MonitorSettings
    attributes: Attributes
    label: str | None
    weight: str | None
    exposure: str | None
    not_checked: list[str]


def monitored_rows(spark: SparkSession, given: MonitorSettings, version: WatchedVersion) -> MonitoredRows:
    settings = _as_in_training(with_trainings_missing(given, version.manifest), version.manifest)
    table = read_input(spark, settings, _request(settings, version))
    df, readings = _completed(table, settings, version.manifest)
    df = select_rows(df, settings, keep_undated=True)
    for name in version.attributes:
        if len(matches := matching_names(name, df.columns)) == 1:
            df = df.withColumnRenamed(matches[0], name)  # so that "Sex" is compared with training's "sex"
    settings, not_checked = _without_absent(settings, given, df)
    watch = [name for name in version.watch if not matching_names(name, settings.sensitive)]
    present = [name for name in watch if matching_names(name, [*df.columns, *settings.group_probability])]
    attributes = Attributes.find(df, settings, continuous=[], readings=readings, watch=present)
    trained = version.manifest["settings"]
    watched = [*attributes.categorical, *attributes.probabilities]
    fix = "Name it too." if _names_attributes(given) else "Add it, or give --sensitive-input and --id."
    not_checked += [
        f"The ratio by {name} is not checked: the version has that attribute, and this run does not. {fix}"
        for name in dict.fromkeys([*(name for kind in _ATTRIBUTES for name in trained[kind]), *watch])
        if not matching_names(name, watched)
    ]
    label = settings.label and find_column(df, settings.label, "--label")
    weight = settings.weight and find_column(df, settings.weight, "--weight")
    exposure = next(iter(matching_names(trained["exposure"] or "", df.columns)), None)
    if trained["exposure"] and not exposure:
        label = None
        not_checked.append(
            f"The input has no '{trained['exposure']}', so rows count alike and losses not at all."
        )
    period = F.lit(ALL_PERIODS)
    if settings.date_col:
        period = period_key(df, settings.date_col, settings.period or "month")
    df = version.scorer.decide(df.withColumn(PERIOD, period), rederive=True)
    kept = [PERIOD, DECISION, SCORE, *attributes.columns, label, weight, exposure]
    if version.profile:
        kept += [find_column(df, each.name, "The model") for each in version.scorer.preparation.features]
    kept += [name for name in (MATCHED, DAY) if name in df.columns]
    df = df.select(*(column(name) for name in dict.fromkeys(kept) if name))
    return MonitoredRows(table, df, settings, attributes, label, weight, exposure, not_checked)


def _names_attributes(given: MonitorSettings) -> bool:
    return any(getattr(given, kind) for kind in _ATTRIBUTES)


def _as_in_training(given: MonitorSettings, manifest: dict[str, Any]) -> MonitorSettings:
    """Sources are never inherited: the restricted table of last year's applicants is not this month's."""
    trained = manifest["settings"]
    values = {name: trained[name] for name in _INHERITED if name not in given.model_fields_set}
    if _names_attributes(given):
        named = {
            name: edges for name, edges in trained["band"].items() if matching_names(name, given.sensitive)
        }
        values["band"] = named | given.band
    else:
        values |= {name: trained[name] for name in _ATTRIBUTES}
    if not given.favorable_label:
        values["favorable_label"] = manifest["label"]["favorable"]
        values["unfavorable_label"] = given.unfavorable_label or manifest["label"]["unfavorable"]
    if given.date_col and matching_names(given.date_col, [trained["date_col"] or ""]):
        values["date_format"] = given.date_format or trained["date_format"]
    return given.model_copy(update=values)


def _request(settings: MonitorSettings, version: WatchedVersion) -> ReadRequest:
    manifest = version.manifest
    deriving = settings.model_copy(update={"derive": manifest["settings"]["derive"] | settings.derive})
    return ReadRequest(
        kinds=group_kinds(settings),
        trained=trained_readings(manifest, version.scorer.preparation.features),
        needed=named_in(
            deriving,
            [*manifest["input"]["needed"], *version.watch, manifest["settings"]["exposure"] or ""],
        ),
        codes=True,
    )


def _completed(
    table: Table, settings: MonitorSettings, manifest: dict[str, Any]
) -> tuple[DataFrame, dict[str, Reading]]:
    df, readings = table.rows, table.readings
    if settings.sensitive_input:
        restricted = RestrictedTable(df, settings)
        df, readings = restricted.join(df), restricted.readings | readings
    for name, sql in (manifest["settings"]["derive"] | settings.derive).items():
        if name in settings.derive:
            df = add_derived(df, {name: sql})
        else:
            # One that the input already has, or lacks the columns for. Whatever needs it will say so.
            with contextlib.suppress(InvalidInputError):
                df = add_derived(df, {name: sql})
    return df, readings


def _without_absent(
    settings: MonitorSettings, given: MonitorSettings, df: DataFrame
) -> tuple[MonitorSettings, list[str]]:
    def has(*names: str) -> bool:
        return all(matching_names(name, df.columns) for name in names)

    values: dict[str, Any] = {}
    statements = []
    if not _names_attributes(given):
        values = {
            "sensitive": [name for name in settings.sensitive if has(name)],
            "band": {name: edges for name, edges in settings.band.items() if has(name)},
            "group_probability": {name: of for name, of in settings.group_probability.items() if has(*of)},
        }
    if settings.weight and not given.weight and not has(settings.weight):
        values["weight"] = None
        statements.append(f"The input has no '{settings.weight}', so rows are not weighted as in training.")
    if settings.label and not given.label and not has(settings.label):
        values["label"] = None
    return settings.model_copy(update=values), statements
