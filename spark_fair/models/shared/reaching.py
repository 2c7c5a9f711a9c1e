"""How a goal was reached: through which columns, for which people, and held up by which groups."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from spark_fair.additive.definition import TICKS_PER_POINT
from spark_fair.core.data.blocks import Array
from spark_fair.core.data.moments import Moments
from spark_fair.core.data.subgroups import Section
from spark_fair.core.diagnostics.evidence import column_of, judge_counts
from spark_fair.core.fit import Fit
from spark_fair.core.fit.rounding import RoundedModel, Ticks
from spark_fair.core.problem.coordinates import Linear

GAP_COLUMNS = ["attribute", "group", "column", "unconstrained", "constrained", "turned"]
SWAP_COLUMNS = ["swap", "rows", "favorable_labels"]
BINDING_COLUMNS = ["attribute", "group", "count"]
OTHER_COLUMNS = "(other columns)"
# A summary is saved with its model, and hashed features run to millions.
_MOST_COLUMNS = 200
# Of the sum of a group's parts' sizes. A smaller part has no direction to speak of.
_SLIGHT = 0.01


def gap_table(fit: Fit, names: Sequence[str] | None) -> pd.DataFrame:
    """Each column's part of each group's gap in mean score from the reference. Higher is more favorable."""
    references = {
        section: judged.reference
        for section, judged in judge_counts(fit.decisions.counts, fit.goal, (None,)).items()
        if judged.reference is not None
    }
    scores = [_per_unit(fit, model) for model in (fit.unconstrained, fit.rule.model)]
    return gaps_by_column(
        fit.moments, references, scores, names, fit.champion_part, is_binned=bool(fit.learner.grid)
    )


def gaps_by_column(
    moments: Moments,
    references: Mapping[Section, int],
    scores: Sequence[Array],
    names: Sequence[str] | None,
    champion_part: Array | None = None,
    is_binned: bool = False,
) -> pd.DataFrame:
    """`scores` are what a unit of each feature is worth to a person, without the goal and with it."""
    sums, rows = moments.subgroup_moments[(None,)], []
    owners, columns = _columns(
        names if is_binned or not names else [*map(column_of, names)],
        np.abs(scores).max(axis=0) * moments.deviations,
    )
    for section, reference in references.items():
        weights, features = sums.sizes.weights[section.members], sums.features[section.members]
        for group in np.flatnonzero((weights > 0) & (np.arange(len(weights)) != reference)):
            gaps = features[group] / weights[group] - features[reference] / weights[reference]
            before, after = (owners @ _parts(per_unit, gaps, champion_part) for per_unit in scores)
            turned = (before <= 0) & (after > _SLIGHT * np.abs(after).sum())
            named = section.attribute.name, section.attribute.groups[group]
            rows += [(*named, *part) for part in zip(columns, before, after, turned, strict=True)]
    return pd.DataFrame(rows, columns=GAP_COLUMNS)


def _per_unit(fit: Fit, model: Linear) -> Array:
    """What each feature adds to a scorecard's points, or to a margin for the favorable label."""
    if (grid := fit.learner.grid) is None:
        return model.coefficients * (1 if fit.goal.favorable_label else -1)
    if not isinstance(model, RoundedModel):
        model = RoundedModel.of(Ticks.of(model, grid, fit.moments.means), grid)
    return model.coefficients / grid.margin_per_tick / TICKS_PER_POINT


def _parts(per_unit: Array, gaps: Array, champion_part: Array | None) -> Array:
    """In a repair, a column has its part in the champion's score too, and the champion has the rest."""
    parts = per_unit * gaps
    if champion_part is not None:
        in_champion = per_unit[-1] * champion_part * gaps
        parts += in_champion
        parts[-1] -= in_champion.sum()
    return parts


def _columns(names: Sequence[str] | None, sizes: Array) -> tuple[sparse.csr_array, list[str]]:
    """(columns, features), which adds up each column's features, and the columns' names."""
    features = np.arange(len(sizes))
    owners, found = (features, None) if names is None else pd.factorize(np.array(names, object))
    listed = np.sort(np.argsort(-np.bincount(owners, sizes), kind="stable")[:_MOST_COLUMNS])
    places = np.full(owners.max() + 1, len(listed))
    places[listed] = np.arange(len(listed))
    columns = [f"feature {each}" if found is None else found[each] for each in listed]
    columns += [OTHER_COLUMNS] * (len(places) > len(listed))
    return sparse.csr_array((np.ones(len(sizes)), (places[owners], features))), columns


def swaps(fit: Fit) -> pd.DataFrame:
    """The training rows that the goal brings in and puts out, and how many have the favorable label."""
    counts = fit.decisions.counts
    gained = counts.rows["gained"]
    lost = counts.rows["favorable_before"] + gained - counts.rows["favorable"]
    favorable = counts.subgroups.total_of(fit.goal.favorable_label)
    rows = [(name, round(each[-1]), round(each[favorable])) for name, each in (("in", gained), ("out", lost))]
    return pd.DataFrame(rows, columns=SWAP_COLUMNS)


def binding_groups(fit: Fit) -> pd.DataFrame:
    rows = []
    for subgroup in fit.binding:
        section, group = fit.ratio.places[subgroup]
        rows.append((section.attribute.name, group, round(fit.ratio.sizes.rows[subgroup])))
    return pd.DataFrame(rows, columns=BINDING_COLUMNS)
