"""What `train` learns of a candidate on the held-out rows, and how it stands against stored versions."""

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic.alias_generators import to_snake

from spark_fair.audit.report import Report
from spark_fair.batch.dataset.splits import Dataset
from spark_fair.batch.runtime.data_errors import data_errors_explained
from spark_fair.batch.settings.jobs import TrainSettings
from spark_fair.batch.store.scorer import Scorer
from spark_fair.batch.store.versions import ModelStore
from spark_fair.batch.training import gate
from spark_fair.batch.training.misreading import check_readings
from spark_fair.errors import InvalidInputError
from spark_fair.stages.summary import FairTrainingSummary

log = logging.getLogger(__name__)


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

    candidate: Scorer
    data: Dataset
    settings: TrainSettings
    checks: list[gate.Check]
    judged_groups: list[gate.JudgedGroup]
    estimates: tuple[dict[str, Any], ...] = ()
    metrics: dict[str, Any]
    metric: str
    """The one that is compared."""
    facts: dict[str, Any]
    """For the manifest."""
    changing: str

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
            judged = manifest["gate"].get("judged_groups")
            judged = FairTrainingSummary(manifest["training"]).heldGroups if judged is None else judged
            checks.append(gate.check_groups(self.judged_groups, judged, name))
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
