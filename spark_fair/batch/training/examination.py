"""What `train` learns of a candidate on the held-out rows, and how it stands against stored versions."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic.alias_generators import to_snake
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_fair.audit.report import Report
from spark_fair.batch.dataset.splits import Dataset
from spark_fair.batch.io.missing_values import MissingValues, saved_missing
from spark_fair.batch.io.numbers import PERCENT
from spark_fair.batch.io.profile import trimmed
from spark_fair.batch.io.readings import Reading, saved_readings
from spark_fair.batch.io.spelling import matching_names
from spark_fair.batch.runtime.causes import data_errors_explained
from spark_fair.batch.settings.groups import CsvSettings
from spark_fair.batch.settings.jobs import TrainSettings
from spark_fair.batch.store.scorer import Scorer
from spark_fair.batch.store.versions import ModelStore
from spark_fair.batch.training import gate
from spark_fair.engine.columns import quoted
from spark_fair.errors import InvalidInputError

log = logging.getLogger(__name__)


_OR_PROMOTE = "or review the new version and promote it with `spark-fair models promote`."


@dataclass(frozen=True)
class InService:
    """`changed`, `gained` and `lost` are shares of the rows. With a `reason`, nothing could be measured."""

    version: str
    reason: str | None = None
    impact_ratio: float | None = None
    auc: float | None = None
    accuracy: float | None = None
    precision: float | None = None
    log_loss: float | None = None
    deviance_explained: float | None = None
    selection_rate: float | None = None
    changed: float | None = None
    gained: float | None = None
    lost: float | None = None
    checks: list[gate.Check] = field(default_factory=list)
    groups: list[dict[str, Any]] = field(default_factory=list)

    def metric(self, name: str) -> float | None:
        return getattr(self, "auc" if name == "areaUnderROC" else to_snake(name))


class Examination(ABC):
    """`checks` lacks the comparisons with other versions, which may have to be redone."""

    checks: list[gate.Check]
    judged_groups: list[gate.JudgedGroup]
    estimates: tuple[dict[str, Any], ...] = ()
    metrics: dict[str, Any]
    facts: dict[str, Any]
    """For the manifest."""
    changing: str

    def __init__(self, candidate: Scorer, data: Dataset, settings: TrainSettings, metric: str) -> None:
        """`metric` is the one that versions are compared by."""
        self.candidate, self.data, self.settings, self.metric = candidate, data, settings, metric

    @abstractmethod
    def measure(self, version: str, stored: Scorer) -> InService:
        """Another version, on the same rows."""

    @abstractmethod
    def report(self, manifest: dict[str, Any], previous: dict[str, Any] | None) -> Report:
        """`previous` is the manifest of the version in service."""

    def compare(self, store: ModelStore, version: str | None) -> tuple[InService | None, list[gate.Check]]:
        """How `version`, the one in service, stands, and the gate's checks of the candidate against it."""
        metric, value, max_drop = self.metric, self.metrics[self.metric], self.settings.gate_max_drop
        if version is None:
            return None, [gate.check_quality(metric, value, None, None, max_drop)]
        serving, name = self._stored(store, version), f"{version} (in service)"
        for check in serving.checks:
            if check.verdict == "fail":
                log.warning("The model in service, %s, would not pass now. %s", version, check.detail)
        checks = [gate.check_quality(metric, value, name, serving.metric(metric), max_drop)]
        # Or each night could lose a little against the last, without end.
        if (approved := store.approved()) and approved != version:
            before = self._stored(store, approved).metric(metric)
            check = gate.check_quality(metric, value, f"{approved} (last approved)", before, max_drop)
            checks.append(replace(check, name=f"{metric} since approval"))
        if manifest := store.readable_manifest(version):
            checks.append(gate.check_groups(self.judged_groups, manifest["gate"]["judged_groups"], name))
        most = self.settings.gate_max_change
        return serving, [*checks, gate.check_changes(self.changing, serving.changed, name, most)]

    def _stored(self, store: ModelStore, version: str) -> InService:
        try:
            with data_errors_explained():
                stored = Scorer.from_store(store, version)
                check_readings(store.manifest(version), self.data, self.settings)
                return self.measure(version, stored)
        except InvalidInputError as error:
            log.warning("Version %s cannot be measured on the held-out rows. %s", version, error)
            return InService(version, reason=str(error))


def check_readings(manifest: dict[str, Any], data: Dataset, settings: CsvSettings) -> None:
    readings, dropped = saved_readings(manifest), {}
    named = saved_missing(manifest, CsvSettings())["missing_value"]
    for name in sorted(readings.keys() & manifest["input"]["needed"]):
        for match in matching_names(name, list(data.readings)):
            then, now = readings[name], data.readings[match]
            if _is_on_another_scale(then, now, settings):
                raise InvalidInputError(
                    f"It read '{name}' as {then.describe()}, and these rows have it as {now.describe()}. "
                    f"Write the column as before, {_OR_PROMOTE}"
                )
            if match in data.held_out.columns:
                words = {*named, *then.missing} - {*settings.missing_value, *now.missing}
                dropped[match] = MissingValues.of(words)
    _refuse_placeholders(data.held_out, dropped)


def _is_on_another_scale(then: Reading, now: Reading, settings: CsvSettings) -> bool:
    if not (then.is_numeric and now.is_numeric):
        return now.is_numeric and now.unit is not None
    return (then.unit == PERCENT) != (now.unit == PERCENT) and settings.percent_as != "points"


def _refuse_placeholders(rows: DataFrame, placeholders: Mapping[str, MissingValues]) -> None:
    examples = {}
    for name, missing in placeholders.items():
        value, type = quoted(name), rows.schema[name].dataType
        if isinstance(type, T.StringType) and missing.words:
            examples[name] = f"max(IF({missing.is_missing_text(trimmed(value))}, {value}, NULL))"
        elif isinstance(type, T.NumericType) and missing.codes:
            examples[name] = f"string(max(IF({missing.code_in_number(value)} IS NULL, NULL, {value})))"
    found = rows.selectExpr(*examples.values()).collect()[0] if examples else ()
    for name, text in zip(examples, found, strict=True):
        if text:
            raise InvalidInputError(
                f"It read '{text}' in '{name}' as no value, and these rows have it as a value. "
                f"Name it with --missing-value, {_OR_PROMOTE}"
            )
