"""What a fit did and what it cost, on the training rows."""

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from spark_fair.audit.figures import group_table
from spark_fair.core.data.subgroups import Section, Subgroups
from spark_fair.core.diagnostics import Diagnostics
from spark_fair.core.diagnostics.evidence import goal_sentence, judge_counts
from spark_fair.core.fairness.quality import share
from spark_fair.core.fairness.ratios import GroupRatios, lowest_ratio
from spark_fair.core.fit import Fit
from spark_fair.models.shared import reaching
from spark_fair.report.formats import listed
from spark_fair.report.tables import from_record, printable, to_record

_TABLES = ("constraints", "groups", "parityGroups", "coefficientTable", "gapTable", "swaps", "bindingGroups")
COEFFICIENT_COLUMNS = ["feature", "coefficient", "unconstrained", "reversed", "deviation"]
_ADDED_SINCE_1_0 = {
    "ratioScope": "training",
    "expectedImpactRatio": None,
    "expectedImpactRatioReason": "The model was fitted by release 1.0.0, which made no such estimate.",
    "confidenceReached": None,
    "searchEnd": None,
    "areaUnderROC": None,
    "unconstrainedAreaUnderROC": None,
    "coefficientTable": {"columns": COEFFICIENT_COLUMNS, "rows": []},
    "numReversed": None,
    "gapTable": {"columns": reaching.GAP_COLUMNS, "rows": []},
    "swaps": {"columns": reaching.SWAP_COLUMNS, "rows": []},
    "bindingGroups": {"columns": reaching.BINDING_COLUMNS, "rows": []},
}
_RATES = ["count", "rate", "expected_rate", "impact_ratio", "finding", "unconstrained_rate"]
_SHOWN = {
    "constraints": ["attribute", "group", "label", "covariance", "bound", "unconstrained_covariance"],
    "groups": ["attribute", "group", *_RATES, "gained", "lost"],
    "parityGroups": ["attribute", "group", "label", *_RATES],
}


MOST_FEATURES_LISTED = 10_000
"""A summary is saved with its model, and hashed features run to millions."""


class FairTrainingSummary:
    """Rates are weighted by `weightCol`; counts are of rows. "Selected" means favored."""

    goal: str
    goalMet: bool
    degenerate: bool
    warnings: list[str]
    impactRatio: float | None
    """The lowest over the attributes, among the rows and groups that the goal compares."""
    ratioScope: str
    """As in force: "population" if the ratio was to hold on new people too."""
    expectedImpactRatio: float | None
    """The same ratio, of the rates to expect on new people."""
    expectedImpactRatioReason: str | None
    """Why it is None, if so."""
    confidenceReached: float | None
    """With `ratioConfidence`, the chance that the ratio holds in the population."""
    threshold: float
    accuracy: float
    selectionRate: float
    objective: float
    objectiveHistory: list[float]
    unconstrainedImpactRatio: float | None
    unconstrainedAccuracy: float
    unconstrainedSelectionRate: float
    unconstrainedObjective: float
    areaUnderROC: float | None
    unconstrainedAreaUnderROC: float | None
    coefficientTable: pd.DataFrame
    """Each feature's coefficient, with and without the goal. Empty for a scorecard."""
    numReversed: int | None
    """Coefficients whose sign the goal reverses."""
    gapTable: pd.DataFrame
    """Each column's part of each group's gap in mean score from the reference, without and with the goal."""
    swaps: pd.DataFrame
    """The rows that the goal swaps in and out, and how many of them have the favorable label."""
    bindingGroups: pd.DataFrame
    """The groups whose rates the ratio had to hold up."""
    covarianceFactor: float | None
    """As set, or as found by `maxLossIncrease`."""
    converged: bool
    """Of the solver and, if a ratio was searched for, of that search too."""
    searchEnd: str | None
    """Why the search for a ratio ended. None if none was needed."""
    solver: str
    numPasses: int
    numRows: int
    numSkippedRows: int
    numUnknown: dict[str, int]
    """For each attribute, the rows in which it is unknown."""
    constraints: pd.DataFrame
    groups: pd.DataFrame
    """An attribute's last row, with no `group`, is of the rows in which it is unknown, if there are any."""
    parityGroups: pd.DataFrame
    """As `groups`, within each label that `parity` compares. Empty for "selection"."""

    def __init__(self, record: dict[str, Any]) -> None:
        """From the result of `to_dict`."""
        self._record = record
        vars(self).update(_ADDED_SINCE_1_0 | _copied(record))
        for name in _TABLES:
            setattr(self, name, from_record(getattr(self, name)))

    @property
    def heldGroups(self) -> list[tuple[str, str, int | None]]:
        """The attribute, group and label (None: all rows) of each rate that was not exempt."""
        rows = [*self.groups.to_dict("records"), *self.parityGroups.to_dict("records")]
        return [
            (row["attribute"], row["group"], row.get("label"))
            for row in rows
            # Release 1.0.0 saved only `small`.
            if isinstance(row["group"], str) and not row.get("exempt", row["small"])
        ]

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values. A table is its `columns` and `rows`; None is undefined, or no bound."""
        return _copied(self._record)

    def __str__(self) -> str:
        verdict = (
            "met" if self.goalMet else "NOT MET, the model is degenerate" if self.degenerate else "NOT MET"
        )
        figures = pd.DataFrame.from_dict(
            {
                "impact ratio": (self.impactRatio, self.unconstrainedImpactRatio),
                "  expected on new people": (self.expectedImpactRatio, None),
                "accuracy": (self.accuracy, self.unconstrainedAccuracy),
                "AUC": (self.areaUnderROC, self.unconstrainedAreaUnderROC),
                "favored": (self.selectionRate, self.unconstrainedSelectionRate),
                "objective": (self.objective, self.unconstrainedObjective),
            },
            orient="index",
            columns=["this model", "unconstrained"],
            dtype=float,
        )
        notes = [
            f"{self.numRows:,} training rows",
            f"threshold {self.threshold:.4g}",
            f"{self.numPasses} passes",
        ]
        notes += ["converged" if self.converged else "NOT CONVERGED"]
        notes += [f"{self.numSkippedRows:,} invalid rows skipped"] if self.numSkippedRows else []
        notes += [f"{name} unknown in {rows:,}" for name, rows in self.numUnknown.items() if rows]
        parts = [f"Goal: {self.goal} ({verdict})\n{', '.join(notes)}", _text(figures, index=True)]
        for name in ("groups", "parityGroups", "constraints"):
            table = getattr(self, name)
            if len(table):
                table = table if name == "constraints" else table.fillna({"group": "(unknown)"})
                shown = [column for column in _SHOWN[name] if column in table and table[column].notna().any()]
                parts.append(_text(table[shown], index=False))
        if self.numReversed:
            table = self.coefficientTable[self.coefficientTable.reversed]
            changes = (
                f"{printable(row.feature)} ({row.unconstrained:+.3g} to {row.coefficient:+.3g})"
                for row in table.itertuples()
            )
            parts.append(
                f"The goal reverses the sign of {listed(changes, limit=20)}. keepSigns forbids that."
            )
        return "\n\n".join([*parts, *(f"Warning: {warning}" for warning in self.warnings)])

    __repr__ = __str__


def _copied(record: dict[str, Any]) -> dict[str, Any]:
    # `deepcopy` is many times slower over the 10,000 rows of a wide model's coefficient table.
    return pickle.loads(pickle.dumps(record))


def _text(table: pd.DataFrame, index: bool) -> str:
    # Group names are users' text, which must not reach a terminal as control codes.
    table = table.replace(r"[\x00-\x1f\x7f-\x9f]", "?", regex=True) if "group" in table else table
    return str(table.to_string(index=index, na_rep="-", float_format=lambda value: f"{value:z.4f}"))


def summarize(
    fit: Fit,
    diagnostics: Diagnostics,
    skipped_rows: int,
    threshold: float,
    feature_names: list[str] | None = None,
) -> dict[str, Any]:
    """The record of a `FairTrainingSummary`."""
    coefficients, reversed_signs = coefficient_table(fit, feature_names)
    counts, labels, favorable = fit.decisions.counts, fit.goal.compared_labels, fit.goal.favorable_label
    rows = counts.merged(counts.sizes.rows, (None,))
    sections = Subgroups(counts.subgroups.attributes, (None,)).sections()
    return {
        "goal": goal_sentence(diagnostics),
        "goalMet": diagnostics.goal_met,
        "degenerate": diagnostics.degenerate,
        "warnings": diagnostics.warnings(),
        "impactRatio": diagnostics.ratio,
        "ratioScope": "population" if fit.goal.is_for_population else "training",
        "expectedImpactRatio": diagnostics.out_of_sample.ratio,
        "expectedImpactRatioReason": diagnostics.out_of_sample.reason,
        "confidenceReached": diagnostics.out_of_sample.confidence,
        "threshold": threshold,
        "accuracy": counts.quality(favorable)["accuracy"],
        "selectionRate": counts.share(),
        "objective": float(fit.objective),
        "objectiveHistory": [*map(float, fit.history), float(fit.objective)],
        "unconstrainedImpactRatio": lowest_ratio(
            judge_counts(fit.decisions.counts, fit.goal, labels, "favorable_before").values()
        ),
        "unconstrainedAccuracy": counts.quality(favorable, "favorable_before")["accuracy"],
        "unconstrainedSelectionRate": counts.share("favorable_before"),
        "unconstrainedObjective": float(fit.unconstrained_objective),
        "areaUnderROC": fit.decisions.aucs[0],
        "unconstrainedAreaUnderROC": fit.decisions.aucs[1],
        "coefficientTable": to_record(coefficients),
        "numReversed": reversed_signs,
        "gapTable": to_record(reaching.gap_table(fit, feature_names)),
        "swaps": to_record(reaching.swaps(fit)),
        "bindingGroups": to_record(reaching.binding_groups(fit)),
        "covarianceFactor": fit.covariance_factor,
        "converged": bool(fit.converged),
        "searchEnd": fit.search_ending and fit.search_ending.value,
        "solver": fit.solver,
        "numPasses": fit.passes,
        "numRows": fit.moments.counts.rows,
        "numSkippedRows": skipped_rows,
        "numUnknown": {section.attribute.name: round(rows[section.unknown]) for section in sections},
        "constraints": to_record(_constraints(fit)),
        "groups": to_record(_groups(fit, diagnostics, (None,)).drop(columns="label")),
        "parityGroups": to_record(_groups(fit, diagnostics, () if labels == (None,) else labels)),
    }


def _constraints(fit: Fit) -> pd.DataFrame:
    places = fit.covariances.places
    return pd.DataFrame(
        {
            "attribute": [section.attribute.name for section, _ in places],
            "group": [group for _, group in places],
            "covariance": fit.covariance_values,
            "bound": fit.covariance_limits,
            "unconstrained_covariance": fit.unconstrained_covariances,
            "label": [section.label for section, _ in places],
        }
    )


def _groups(fit: Fit, diagnostics: Diagnostics, labels: tuple[int | None, ...]) -> pd.DataFrame:
    tables = [
        _section_rows(fit, section, judged, labels, diagnostics.out_of_sample.rates(labels))
        for section, judged in judge_counts(fit.decisions.counts, fit.goal, labels).items()
    ]
    if not tables:
        return pd.DataFrame(
            columns=list(dict.fromkeys([*_SHOWN["parityGroups"], *_SHOWN["groups"], "selected"]))
        )
    return pd.DataFrame([row for rows in tables for row in rows])


def _section_rows(
    fit: Fit, section: Section, judged: GroupRatios, labels: tuple[int | None, ...], expected: np.ndarray
) -> list[dict[str, Any]]:
    counts, attribute = fit.decisions.counts, section.attribute
    subgroups, kind = [*section.members, section.unknown], int if attribute.kind == "groups" else float

    def of_subgroups(values: np.ndarray) -> np.ndarray:
        return np.maximum(counts.merged(values, labels)[subgroups], 0.0)

    rows, weights = of_subgroups(counts.sizes.rows), of_subgroups(counts.sizes.weights)
    selected, before, gained = (
        of_subgroups(counts.rows[key]) for key in ("favorable", "favorable_before", "gained")
    )
    records = group_table(attribute.name, judged, judged.counts.rows, selected[:-1]).to_dict("records")
    if rows[-1] and labels == (None,):
        rate = float(of_subgroups(counts.weights["favorable"])[-1] / weights[-1])
        unknown = {"attribute": attribute.name, "count": int(rows[-1]), "selected": int(selected[-1])}
        flags = dict.fromkeys(("reference", "small", "exempt", "excluded"), False)
        reason = "the group of these rows is unknown"
        records.append(dict.fromkeys(records[0]) | flags | unknown | {"rate": rate, "reason": reason})
    changes = pd.DataFrame(
        {
            "unconstrained_rate": share(of_subgroups(counts.weights["favorable_before"]), weights),
            "gained": gained.astype(kind),
            "lost": (before + gained - selected).astype(kind),
            "expected_rate": np.where(weights > 0, expected[subgroups], np.nan),
            "label": section.label,
        }
    )
    return [record | more for record, more in zip(records, changes.to_dict("records"), strict=False)]


def coefficient_table(fit: Fit, names: Sequence[str] | None) -> tuple[pd.DataFrame, int]:
    """The table, and how many signs are reversed. A scorecard's bins have no signs, so it has no rows."""
    if fit.learner.grid is not None:
        return pd.DataFrame(columns=COEFFICIENT_COLUMNS), 0
    own = fit.rule.model.coefficients
    free = fit.unconstrained.coefficients
    deviations = fit.moments.deviations
    is_reversed = np.sign(own) * np.sign(free) < 0
    sizes = np.maximum(np.abs(own), np.abs(free)) * deviations
    listed = np.sort(np.lexsort([-sizes, ~is_reversed])[:MOST_FEATURES_LISTED])
    features = [names[index] if names else f"feature {index}" for index in listed]
    columns = [features, *(values[listed] for values in (own, free, is_reversed, deviations))]
    return pd.DataFrame(dict(zip(COEFFICIENT_COLUMNS, columns, strict=True))), int(is_reversed.sum())
