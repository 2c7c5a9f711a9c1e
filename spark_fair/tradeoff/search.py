"""Everything that a search tried and measured, as tables with a row for each candidate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from spark_fair.core.champion import read_champion
from spark_fair.core.comparison import QUALITIES, BinnedRule, Comparison, Differences, Influence
from spark_fair.core.data.passes import Data, run, together
from spark_fair.core.decisions import Rule
from spark_fair.core.fit import Fit
from spark_fair.core.ratio.rates import SHARE_TOLERANCE, find_cut
from spark_fair.evaluation import is_larger_better
from spark_fair.models.shared.stages import FairModel
from spark_fair.report import formats
from spark_fair.tradeoff.candidates import CHAMPION, UNCONSTRAINED, SearchEntry
from spark_fair.tradeoff.measures import METRIC_COLUMNS, ROWS_TITLES, Measures

ALTERNATIVE, POSSIBLE = "fairer and as good", "possibly both"

_LEAST_GAIN = 0.0005  # less is shown as 0.000
FIGURES = ("impact_ratio", *QUALITIES)
_DIFFERENCES = [f"{figure}_{part}" for figure in FIGURES for part in ("difference", "low", "high")]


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


@dataclass(frozen=True)
class Search:
    """Candidates, models and measures are in one order, which starts with the path's points."""

    setting: str
    candidates: list[SearchEntry]
    models: list[FairModel]
    measures: list[Measures]
    """The last is of the rows that are judged."""
    differences: pd.DataFrame | None
    champion: ChampionRow | None

    @property
    def baseline(self) -> str:
        """The name of the row that differences are from."""
        return CHAMPION if self.champion else UNCONSTRAINED

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The champion, the unconstrained model, and then the others. The index is a model's position."""
        summaries = [model.summary for model in self.models]
        rows = pd.DataFrame(
            {
                "candidate": [candidate.name for candidate in self.candidates],
                "kind": [candidate.kind for candidate in self.candidates],
                self.setting: [candidate.value for candidate in self.candidates],
                "left_out": [candidate.left_out for candidate in self.candidates],
                "goal_met": [summary.goalMet for summary in summaries],
                "degenerate": [summary.degenerate for summary in summaries],
                "converged": [summary.converged for summary in summaries],
                "threshold": [summary.threshold for summary in summaries],
                "expected_impact_ratio": np.array([each.expectedImpactRatio for each in summaries], float),
            }
        )
        differences = (
            pd.DataFrame(np.nan, rows.index, _DIFFERENCES) if self.differences is None else self.differences
        )
        rows = pd.concat([rows, self.measures[-1].overall, differences], axis=1)
        if self.champion:
            marks = {"left_out": None, "goal_met": True, "degenerate": False, "converged": True}
            champion = {"candidate": CHAMPION, "kind": CHAMPION, **marks, **self.champion.figures}
            rows = pd.DataFrame([*rows.to_dict("records"), champion], [*rows.index, -1])
        rows.loc[rows.kind == self.baseline, _DIFFERENCES] = np.nan
        return rows.sort_values(
            "kind", key=lambda kind: kind.map({CHAMPION: 0, UNCONSTRAINED: 1}), kind="stable"
        )

    @cached_property
    def groups(self) -> pd.DataFrame:
        """On the rows that are judged. `point` is the index of `rows`."""
        groups = self.measures[-1].groups.to_dict("records")
        groups += self.champion.groups.assign(point=-1).to_dict("records") if self.champion else []
        table = pd.DataFrame(groups, columns=self.measures[-1].groups.columns)
        return table.assign(candidate=table.point.map(self.rows.candidate))

    def judged(self, metric: str, tolerance: float) -> pd.DataFrame:
        """`rows`, with whether each is shown to be `fairer` and `as_good`, and that `result` in words."""
        rows, name = self.rows, METRIC_COLUMNS[metric]
        sign, worst_end = (1, "low") if is_larger_better(metric) else (-1, "high")
        gain, least_gain = sign * rows[f"{name}_difference"], sign * rows[f"{name}_{worst_end}"]
        fairer = (
            (rows.impact_ratio_low > 0) & (rows.impact_ratio_difference >= _LEAST_GAIN) & ~rows.degenerate
        )
        as_good = (least_gain >= -tolerance) & ~rows.degenerate
        results = {
            "": (rows.kind == self.baseline) | (self.differences is None),
            "degenerate": rows.degenerate,
            "undefined": rows.impact_ratio_difference.isna() | gain.isna(),
            ALTERNATIVE: fairer & as_good,
            "no fairer": rows.impact_ratio_difference < _LEAST_GAIN,
            "not as good": gain < -tolerance,
        }
        return rows.assign(
            fairer=fairer, as_good=as_good, result=np.select([*results.values()], [*results], POSSIBLE)
        )

    def warnings(self) -> Iterator[str]:
        rows = self.rows
        failures = {
            "The model is degenerate": rows.degenerate,
            "The goal is not met": ~rows.goal_met & ~rows.degenerate,
            "The fit has not converged": ~rows.converged,
        }
        for failure, has_failed in failures.items():
            values = ", ".join(f"{value:g}" for value in rows[self.setting][has_failed].dropna())
            places = [f"at {self.setting} {values}"] * bool(values)
            places += [f"for '{name}'" for name in rows.candidate[has_failed & (rows.kind != "goal")]]
            if places:
                yield f"{failure} {formats.listed(places)}. Each model's summary says why."
        for measured in self.measures:
            title = ROWS_TITLES[measured.name]
            if measured.left_out:
                yield (
                    f"The {title} have too few of {'; '.join(measured.left_out[:8])} to "
                    "compare, so their impact ratio does not cover every group. Hold out more rows."
                )
            if measured.skipped_rows:
                yield f"{measured.skipped_rows:,} of the {title} are invalid and were skipped."
        if self.champion:
            yield from _champion_warnings(self.champion, self.measures[-1].name)


def _champion_warnings(champion: ChampionRow, judged_on: str) -> Iterator[str]:
    figures = champion.figures
    if figures.auc < 0.5:
        yield (
            f"The champion's score, '{champion.column}', runs the wrong way: its AUC is {figures.auc:.3f}. A "
            "higher score must be more favorable, so reverse it if it is a risk."
        )
    if champion.missed_share > SHARE_TOLERANCE:
        yield (
            f"Tied scores keep the champion up to {champion.missed_share:.1%} of the rows from a candidate's "
            "share, so the comparison is not quite at the same share."
        )
    if judged_on == "train":
        yield "The candidates are compared with the champion on their own training rows, which is optimistic."
