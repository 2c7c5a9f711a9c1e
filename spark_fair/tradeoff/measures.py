"""From the sums of one pass to every model's figures on one set of rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from spark_fair.audit.findings import group_table
from spark_fair.core.comparison import Totals, binned_auc, covariances
from spark_fair.core.data.passes import Sums
from spark_fair.core.fit import Fit
from spark_fair.core.settings import Attribute
from spark_fair.stages.request import DEFAULT_IMPACT_RATIO

METRIC_COLUMNS = {
    "accuracy": "accuracy",
    "areaUnderROC": "auc",
    "logLoss": "log_loss",
    "precision": "precision",
}
METRIC_TITLES = {
    "accuracy": "Accuracy",
    "areaUnderROC": "AUC",
    "logLoss": "Log loss",
    "precision": "Precision",
}

_RATE_COLUMNS = ["count", "selected", "rate", "impact_ratio", "ratio_low", "ratio_high"]
_GROUP_COLUMNS = ["point", "rows", "attribute", "group", "label", *_RATE_COLUMNS, "compared", "covariance"]


class Measures:
    """`overall` has a row for each point; `groups` has one for each point and group."""

    def __init__(self, name: str, sums: Sums, fit: Fit, skipped_rows: int) -> None:
        self.name, self.skipped_rows = name, skipped_rows
        everyone = Totals.of(sums["everyone"])
        self.rows = round(everyone.rows.sum())
        places = [fit.ratio.places[subgroup] for subgroup in fit.ratio.held]
        held = {(section.attribute.name, section.label, group) for section, group in places}
        records = [
            record
            for attribute in fit.moments.counts.attributes
            for label in fit.goal.compared_labels
            for record in _group_records(attribute, label, sums["attributes"][attribute.name], fit)
        ]
        self.left_out = [
            place_name(record["attribute"], record["group"], record["label"])
            for record in records
            if record["point"] == 0
            and (record["attribute"], record["label"], record["group"]) in held
            and not (record["count"] > 0 and (record["compared"] or _is_reference(record, fit)))
        ]
        """Groups that the fit compared, but that have too few of these rows."""
        self.groups = pd.DataFrame(records, columns=_GROUP_COLUMNS).assign(rows=name)
        self.groups = self.groups.sort_values("point", kind="stable", ignore_index=True)
        self.overall = _quality(sums, everyone, fit)
        sections = {(attribute, label) for attribute, label, _ in held}
        ratios = [_lowest_ratio(records, point, sections) for point in self.overall.index]
        self.overall.insert(0, "impact_ratio", ratios)

    def by_point(self) -> pd.DataFrame:
        """Every figure as a column, such as `train_accuracy` and `train_rate[sex=Female]`."""
        columns = {f"{self.name}_{name}": values.to_numpy() for name, values in self.overall.items()}
        places = self.groups.groupby(["attribute", "group", "label"], dropna=False, sort=False)
        for short, name in (("rate", "rate"), ("ratio", "impact_ratio"), ("covariance", "covariance")):
            for (attribute, group, label), rows in places:
                if name == "covariance" or pd.notna(group):
                    place = place_name(attribute, group, label)
                    columns[f"{self.name}_{short}[{place}]"] = rows[name].to_numpy(float)
        return pd.DataFrame(columns)


def place_name(attribute: str, group: Any, label: Any) -> str:
    """Such as "sex=Female"; "age" for a continuous attribute; "sex=Female, label=1" within a label."""
    name = attribute if pd.isna(group) else f"{attribute}={group}"
    return name if pd.isna(label) else f"{name}, label={label:.0f}"


def _quality(sums: Sums, everyone: Totals, fit: Fit) -> pd.DataFrame:
    favorable = fit.goal.favorable_label
    wanted, other, both = (everyone.within(label) for label in (favorable, 1 - favorable, None))
    return pd.DataFrame(
        {
            "accuracy": (wanted.favored_weight + other.weight - other.favored_weight) / both.weight,
            "auc": binned_auc(sums["histograms"]),
            "log_loss": sums["log_loss"] / both.weight if fit.learner.loss == "logistic" else np.nan,
            "precision": wanted.favored_weight / np.where(both.favored_rows > 0, both.favored_weight, np.nan),
            "selection_rate": both.favored_weight / both.weight,
        }
    )


def _group_records(attribute: Attribute, label: int | None, sums: Sums, fit: Fit) -> Iterator[dict[str, Any]]:
    """Of the groups that training had, even if these rows lack them, and then of any new ones."""
    names = [*attribute.groups, *sorted(set(sums["members"]) - set(attribute.groups))]
    known, nothing = Totals.of(sums["known"]).within(label), np.zeros_like(sums["known"])
    members = [Totals.of(sums["members"].get(name, nothing)).within(label) for name in names]
    by_point = np.array([covariances(group, known) for group in members]).T
    for point, values in enumerate(by_point):
        rates = _rates(attribute, names, members, point, fit) if attribute.is_categorical else [{}]
        for name, figures, covariance in zip(names, rates, values, strict=True):
            place = {"point": point, "attribute": attribute.name, "group": name, "label": label}
            yield {"compared": False} | figures | place | {"covariance": covariance}


def _rates(
    attribute: Attribute, names: list[str], members: list[Totals], point: int, fit: Fit
) -> list[dict[str, Any]]:
    goal = fit.goal
    table = group_table(
        attribute.name,
        names,
        [float(group.rows) for group in members],
        [group.favored_rows[point] for group in members],
        weights=[float(group.weight) for group in members],
        selected_weights=[group.favored_weight[point] for group in members],
        squared_weights=[float(group.squared_weight) for group in members],
        min_impact_ratio=goal.min_impact_ratio or DEFAULT_IMPACT_RATIO,
        reference=goal.reference_groups.get(attribute.name),
        min_group_size=goal.min_group_size,
    )
    # As in the fit: small groups are not held, and a named reference is only divided by.
    reference = goal.reference_groups.get(attribute.name)
    compared = (table["count"] >= goal.min_group_size) & (table["count"] > 0) & (table.group != reference)
    if reference is None and compared.sum() < 2:
        compared[:] = False
    return list(table[_RATE_COLUMNS].assign(compared=compared).to_dict("records"))


def _is_reference(record: dict[str, Any], fit: Fit) -> bool:
    return bool(fit.goal.reference_groups.get(record["attribute"]) == record["group"])


def _lowest_ratio(records: list[dict[str, Any]], point: int, sections: set[tuple[str, int | None]]) -> float:
    """NaN if any attribute that the fit compared has no ratio here."""
    compared = [record for record in records if record["point"] == point and record["compared"]]
    if not compared or not sections <= {(record["attribute"], record["label"]) for record in compared}:
        return np.nan
    return float(np.min([record["impact_ratio"] for record in compared]))
