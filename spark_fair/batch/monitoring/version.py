"""The version that `monitor` watches, and what it recorded in training."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd

from spark_fair.batch.monitoring.profile import TrainingProfile
from spark_fair.batch.monitoring.review import Comparison
from spark_fair.batch.store.scorer import Scorer
from spark_fair.batch.store.versions import ModelStore
from spark_fair.core.fairness.quality import auc_variance
from spark_fair.core.fairness.ratios import GroupCounts
from spark_fair.kinds import kind_of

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
