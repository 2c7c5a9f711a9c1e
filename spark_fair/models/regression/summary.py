"""What a regression's fit did and what it cost, on the training rows."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from spark_fair.core.data.subgroups import divide
from spark_fair.core.fairness.quality import share
from spark_fair.core.regression.fit import RegressionFit
from spark_fair.errors import InvalidInputError, UnmetGoalError
from spark_fair.models.shared import reaching
from spark_fair.models.shared.request import Fitted
from spark_fair.report import formats
from spark_fair.report.tables import TextTable, from_record, printable, to_record

_ROUNDING = 1e-8
_TABLES = ("groups", "constraints", "gapTable")
_GROUP_COLUMNS = [
    *("attribute", "group", "count", "exposure", "observed", "mean", "unconstrained_mean"),
    *("actual_to_expected", "unconstrained_actual_to_expected", "pay_more", "pay_less", "exempt"),
]


class FairRegressionSummary:
    """Means are weighted by `weightCol` × `exposureCol`; counts are of rows."""

    goalMet: bool
    warnings: list[str]
    impactRatio: float | None
    """The lowest group's mean prediction ÷ the highest's."""
    unconstrainedImpactRatio: float | None
    adjustedGap: float | None
    """With `controlCols`, the widest gap between two groups after them."""
    devianceExplained: float
    unconstrainedDevianceExplained: float
    actualToExpected: float
    """The total of the labels ÷ that of the predictions."""
    objective: float
    unconstrainedObjective: float
    objectiveHistory: list[float]
    converged: bool
    numPasses: int
    numRows: int
    numSkippedRows: int
    groups: pd.DataFrame
    """Mean predictions and actual ÷ expected, with and without the goal; and who pays more and less."""
    constraints: pd.DataFrame
    gapTable: pd.DataFrame
    """Each column's part of each group's gap in mean margin from the cheapest, without and with the goal."""

    def __init__(self, record: dict[str, Any]) -> None:
        self._record = record
        vars(self).update(record | {name: from_record(record[name]) for name in _TABLES})

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values. A table is its `columns` and `rows`."""
        return copy.deepcopy(self._record)

    def __str__(self) -> str:
        figures = {
            "": ["ratio of means", "deviance explained"],
            "this model": [self.impactRatio, self.devianceExplained],
            "unconstrained": [self.unconstrainedImpactRatio, self.unconstrainedDevianceExplained],
        }
        opening = (
            f"The goal is {'met' if self.goalMet else 'NOT MET'}. {self.numRows:,} training rows, "
            f"{self.numPasses} passes, actual ÷ expected {self.actualToExpected:.4f}"
        )
        tables = (pd.DataFrame(figures), self.groups.drop(columns=["exempt", "exposure"]))
        warnings = (f"Warning: {printable(warning)}" for warning in self.warnings)
        return "\n\n".join([opening, *(str(TextTable.from_pandas(table)) for table in tables), *warnings])

    __repr__ = __str__


def summarize(fitted: Fitted[RegressionFit]) -> tuple[dict[str, Any], UnmetGoalError | None]:
    fit, totals = fitted.fit, fitted.fit.totals
    means = divide(totals["predicted"], fit.ratio.sizes.weights)
    if fit.goal.min_impact_ratio and means[:, fit.ratio.held].min() <= 0:
        raise InvalidInputError(
            "minImpactRatio divides groups' mean predictions, but one is not positive. Shift the label, or "
            "use covarianceBound."
        )
    ratios = [_ratio(fit, each) for each in means]
    gap = _adjusted_gap(fit, means[0])
    failure = _failure(fitted, ratios[0], gap, means[0])
    explained = 1 - share(fit.deviances[:2], fit.deviances[2])
    cheapest = {
        section: int(
            np.where(np.isin(section.members, fit.ratio.held), means[1, section.members], np.inf).argmin()
        )
        for section in fit.ratio.subgroups.sections()
        if section.attribute.is_categorical
    }
    # A column is marked where the goal made it lower a group's price, so margins are turned round for that.
    scores = [-model.coefficients for model in fit.models[::-1]]
    gaps = reaching.gaps_by_column(fit.moments, cheapest, scores, fitted.feature_names)
    record = {
        "goalMet": failure is None,
        "warnings": [*([str(failure)] if failure else []), *_warnings(fitted), *fitted.warnings],
        "impactRatio": ratios[0],
        "unconstrainedImpactRatio": ratios[1],
        "adjustedGap": gap,
        "devianceExplained": explained[0],
        "unconstrainedDevianceExplained": explained[1],
        "actualToExpected": share(totals["actual"][-1], totals["predicted"][0, -1]).item(),
        "objective": fit.objectives[0],
        "unconstrainedObjective": fit.objectives[1],
        "objectiveHistory": fit.history,
        "converged": bool(fit.converged),
        "numPasses": fit.passes,
        "numRows": fit.moments.counts.rows,
        "numSkippedRows": fitted.skipped_rows,
        "groups": to_record(_groups(fit, means)),
        "constraints": to_record(_constraints(fit)),
        "gapTable": to_record(gaps.assign(unconstrained=-gaps.unconstrained, constrained=-gaps.constrained)),
    }
    return formats.json_safe(record), failure


def _ratio(fit: RegressionFit, means: np.ndarray) -> float | None:
    low, high = means[fit.ratio.low], means[fit.ratio.high]
    return float(np.minimum(low / high, high / low).min()) if len(low) and min(*low, *high) > 0 else None


def _adjusted_gap(fit: RegressionFit, means: np.ndarray) -> float | None:
    assert fit.learner.family is not None
    gaps = np.array([gap.by_feature @ fit.models[0].coefficients + gap.constant for gap in fit.gaps])
    relative = (
        np.expm1(gaps) if fit.learner.family.link == "log" else gaps / means[[gap.other for gap in fit.gaps]]
    )
    return float(relative.max()) if len(gaps) else None


def _failure(
    fitted: Fitted[RegressionFit], ratio: float | None, gap: float | None, means: np.ndarray
) -> UnmetGoalError | None:
    fit, goal = fitted.fit, fitted.fit.goal
    misses = ["the covariance bounds"] * (not fit.is_feasible)
    if goal.min_impact_ratio and (ratio or 0) < goal.min_impact_ratio - _ROUNDING:
        misses.append(
            f"minImpactRatio={goal.min_impact_ratio:g} (the best ratio reached is {ratio or 0:.4f})"
        )
    if gap is not None and gap > (goal.max_adjusted_gap or 0) + _ROUNDING:
        misses.append(f"maxAdjustedGap={goal.max_adjusted_gap:g} (the narrowest gap reached is {gap:.4f})")
    if not misses:
        return None
    names = (fitted.feature_names[i] if fitted.feature_names else f"feature {i}" for i in fit.held_features)
    held = f" Held by a bound or a limit: {formats.listed(dict.fromkeys(names))}." * bool(
        len(fit.held_features)
    )
    places = [fit.ratio.places[each] for each in sorted(fit.ratio.held, key=lambda each: -means[each])[:1]]
    return UnmetGoalError(
        f"No model was found that meets {' and '.join(misses)}.{held} Loosen the goal, the bounds or "
        "fixedCols, set keepSigns=False, or set onUnmetGoal='warn' to inspect the nearest model.",
        ratio,
        [(section.attribute.name, group) for section, group in places],
    )


def _warnings(fitted: Fitted[RegressionFit]) -> Iterator[str]:
    fit = fitted.fit
    if not fit.converged:
        yield f"The fit has not converged to tol={fit.learner.tol:g}. Raise maxIter, tol or regParam."
    without_claims = [i for i in fit.moments.counts.one_sided_features if not fit.observed[i]]
    if without_claims and not fitted.state and fit.learner.family and fit.learner.family.link == "log":
        names = (fitted.feature_names[i] if fitted.feature_names else f"feature {i}" for i in without_claims)
        yield (
            f"Every row with {formats.listed(names, 'or')} has the label 0, so its prediction is next to "
            "nothing. Merge those levels, set regParam, or use FairRatingTable."
        )
    if fit.totals["more"][-1] and fit.deviances[0] > fit.deviances[2] * (1 - 1e-9):
        yield "The goal leaves a model no better than one price for everyone. Loosen it, or add features."


def _groups(fit: RegressionFit, means: np.ndarray) -> pd.DataFrame:
    sizes, totals = fit.ratio.sizes, fit.totals
    rows = [
        (
            *(section.attribute.name, group, round(sizes.rows[each], 6), sizes.weights[each]),
            *(divide(totals["actual"], sizes.weights)[each], *means[:, each]),
            *share(totals["actual"][each], totals["predicted"][:, each]),
            *(round(totals["more"][each]), round(totals["less"][each]), each not in fit.ratio.held),
        )
        for each, (section, group) in fit.ratio.places.items()
    ]
    return pd.DataFrame(rows, columns=_GROUP_COLUMNS)


def _constraints(fit: RegressionFit) -> pd.DataFrame:
    after, before = (fit.covariances.by_feature @ model.coefficients for model in fit.models)
    rows = [(section.attribute.name, group) for section, group in fit.covariances.places]
    table = pd.DataFrame(rows, columns=["attribute", "group"])
    return table.assign(covariance=after, bound=fit.covariance_limits, unconstrained_covariance=before)
