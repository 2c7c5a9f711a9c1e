"""Setting every candidate beside the champion or, where there is none, the unconstrained model."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from spark_fair.core.comparison import BinnedRule, Comparison
from spark_fair.core.data.passes import Data, run, together
from spark_fair.core.decisions import Rule
from spark_fair.core.fit import Fit
from spark_fair.core.ratio.cutoff import find_cut
from spark_fair.core.tradeoff.champion_score import read_champion
from spark_fair.core.tradeoff.differences import QUALITIES, Differences, Influence
from spark_fair.tradeoff.measures import Measures

FIGURES = ("impact_ratio", *QUALITIES)


@dataclass(frozen=True)
class ChampionRow:
    column: str
    figures: pd.Series
    """As a row of `Measures.overall`, with its `threshold` in the units of its own score."""
    groups: pd.DataFrame
    missed_share: float
    """The most by which tied scores kept it from a candidate's share."""


@dataclass(frozen=True)
class JudgedRows:
    """The rows that models are judged on, which are cached, and the candidates' figures there."""

    data: Data
    comparison: Comparison
    measures: Measures
    fit: Fit
    unconstrained: int
    """That candidate's position."""

    def beside_unconstrained(self) -> pd.DataFrame:
        places = np.full(len(self.comparison.entries), self.unconstrained)
        return self._differences(self.comparison, self.measures, places)

    def beside_champion(self, column: str) -> tuple[pd.DataFrame, ChampionRow]:
        """A ratio depends on how many are favored, so the champion is cut at each candidate's share."""
        goal, own_shares = self.fit.goal, self.measures.overall.selection_rate
        model, bins = run(self.data, read_champion(column, goal.favorable_label))
        shown_share = goal.selection_rate or own_shares[self.unconstrained]
        shares, places = np.unique([*own_shares, shown_share], return_inverse=True)
        searches = [find_cut(model, s, goal.favorable_label == 1, bins.centre, bins.spread) for s in shares]
        cuts = run(self.data, together(searches))
        entries = [BinnedRule(Rule(model, cut, on_probability=False), bins) for cut in cuts]
        comparison = replace(self.comparison, entries=entries)
        measures = Measures(self.measures.name, self.data.total(comparison.request()), self.fit, 0)
        measures.overall["threshold"] = [model.score_at(cut) for cut in cuts]
        if not model.is_probability:
            measures.overall["log_loss"] = np.nan
        shown, groups = places[-1], measures.groups
        missed_share = float(np.abs(measures.overall.selection_rate - shares).max())
        row = ChampionRow(column, measures.overall.loc[shown], groups[groups.point == shown], missed_share)
        return self._differences(comparison, measures, places[:-1]), row

    def _differences(self, baselines: Comparison, measures: Measures, places: np.ndarray) -> pd.DataFrame:
        """A row for each candidate, whose baseline is the one at its place."""
        own, others = _influences(self.comparison, self.measures), _influences(baselines, measures)
        pairs = [(model, others[place]) for model, place in zip(own, places, strict=True)]
        ends = run(self.data, Differences(pairs, measures.subgroups, measures.compared).intervals())
        columns: dict[str, np.ndarray] = {}
        for index, name in enumerate(FIGURES):
            difference = self.measures.overall[name].to_numpy() - measures.overall[name].to_numpy()[places]
            low, high = np.where(np.isnan(difference), np.nan, ends[:, index].T)
            columns |= {f"{name}_difference": difference, f"{name}_low": low, f"{name}_high": high}
        return pd.DataFrame(columns)


def _influences(comparison: Comparison, measures: Measures) -> list[Influence]:
    figures = measures.overall[list(QUALITIES)].to_numpy()
    return [
        Influence.of(entry, comparison.favorable_label, figures[index], measures.sums, index)
        for index, entry in enumerate(comparison.entries)
    ]
