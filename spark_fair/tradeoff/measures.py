"""From the sums of one pass to every model's figures on one set of rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from spark_fair.audit.figures import group_table
from spark_fair.core.comparison import Totals, covariances
from spark_fair.core.data.passes import Sums
from spark_fair.core.data.subgroups import Subgroups
from spark_fair.core.fairness.quality import Confusion, auc
from spark_fair.core.fairness.ratios import GroupCounts, GroupRatios, in_force, lowest_ratio
from spark_fair.core.fit import Fit
from spark_fair.core.ratio.goal import judge
from spark_fair.core.settings import Attribute

ROWS_TITLES = {"train": "training rows", "validation": "validation rows"}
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
        self.name, self.sums, self.skipped_rows = name, sums, skipped_rows
        everyone = Totals.of(sums["everyone"])
        self.rows = round(everyone.rows.sum())
        self.overall = _quality(sums, everyone, fit)
        places = [fit.ratio.places[subgroup] for subgroup in fit.ratio.held]
        held = {place_name(section.attribute.name, group, section.label) for section, group in places}
        attributes = tuple(_with_new_groups(attribute, sums) for attribute in fit.moments.counts.attributes)
        self.subgroups = Subgroups(attributes, fit.goal.compared_labels)
        tables, judged = [], defaultdict(list)
        for attribute, label in product(attributes, fit.goal.compared_labels):
            for point, table, ratios in _by_point(attribute, label, sums["attributes"][attribute.name], fit):
                tables.append(table.assign(point=point, rows=name, attribute=attribute.name, label=label))
                if ratios is not None:
                    judged[point].append(ratios)
                    present = ratios.names(ratios.has_rate)
                    held -= {place_name(attribute.name, group, label) for group in present}
        self.left_out = sorted(held)
        """Groups that the fit compared, but that have too few of these rows."""
        records = [record for table in tables for record in table.to_dict("records")]
        self.groups = pd.DataFrame(records, columns=_GROUP_COLUMNS)
        self.groups = self.groups.sort_values("point", kind="stable", ignore_index=True)
        lowest = [lowest_ratio(judged[point]) for point in self.overall.index]
        self.overall.insert(0, "impact_ratio", np.array(lowest, dtype=float))
        self.compared = _compared(self.subgroups, judged[0])
        """(2, m): the subgroups of each pair whose rates the impact ratio divides."""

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


def _with_new_groups(attribute: Attribute, sums: Sums) -> Attribute:
    """The groups that training had, even if these rows lack them, and then any new ones."""
    if not attribute.is_categorical:
        return attribute
    new = set(sums["attributes"][attribute.name]["members"]) - set(attribute.groups)
    return replace(attribute, groups=(*attribute.groups, *sorted(new)))


def _compared(subgroups: Subgroups, judged: list[GroupRatios]) -> np.ndarray:
    sections = (section for section in subgroups.sections() if section.attribute.is_categorical)
    first = {
        id(ratios.counts): section.members.start for ratios, section in zip(judged, sections, strict=True)
    }
    pairs = [np.add(pair, first[id(ratios.counts)]) for ratios in in_force(judged) for pair in ratios.pairs]
    return np.array(pairs, dtype=int).reshape(-1, 2).T


def _quality(sums: Sums, everyone: Totals, fit: Fit) -> pd.DataFrame:
    favorable = fit.goal.favorable_label
    wanted, other, both = (everyone.within(label) for label in (favorable, 1 - favorable, None))
    figures = Confusion(wanted.weight, wanted.favored_weight, other.weight, other.favored_weight).figures()
    return pd.DataFrame(
        {
            "accuracy": figures["accuracy"],
            "auc": auc(sums["histograms"][:, 0], sums["histograms"][:, 1]),
            "log_loss": sums["log_loss"] / both.weight if fit.learner.loss == "logistic" else np.nan,
            "precision": figures["precision"],
            "selection_rate": both.favored_weight / both.weight,
        }
    )


def _by_point(
    attribute: Attribute, label: int | None, sums: Sums, fit: Fit
) -> Iterator[tuple[int, pd.DataFrame, GroupRatios | None]]:
    names: list[Any] = [*attribute.groups] if attribute.is_categorical else [None]
    known, nothing = Totals.of(sums["known"]).within(label), np.zeros_like(sums["known"])
    totals = [Totals.of(sums["members"].get(name, nothing)) for name in names]
    members = [group.within(label) for group in totals]
    rows, weight, squares = np.array(
        [(group.rows, group.weight, group.squared_weight) for group in members]
    ).T
    any_label = np.array([group.rows.sum() for group in totals])
    for point, covariance in enumerate(np.array([covariances(group, known) for group in members]).T):
        table, ratios = pd.DataFrame({"group": names, "compared": False}), None
        if attribute.is_categorical:
            selected, favored = np.array(
                [(g.favored_rows[point], g.favored_weight[point]) for g in members]
            ).T
            counts = GroupCounts(names, rows, weight, favored, squares, any_label)
            ratios = judge(fit.goal, attribute.name, counts, fit.ratio.held_groups(attribute.name, label))
            table = group_table(attribute.name, ratios, rows, selected)
            table["compared"] = ratios.deciding & (not ratios.is_exempt)
        yield point, table.assign(covariance=covariance), ratios
