"""Everything that a search tried and measured, as tables with a row for each candidate."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from spark_fair.core.ratio.cutoff import SHARE_TOLERANCE
from spark_fair.evaluation import is_larger_better
from spark_fair.models.shared.model import FairModel
from spark_fair.report import formats
from spark_fair.tradeoff.baseline import FIGURES, ChampionRow
from spark_fair.tradeoff.candidates import CHAMPION, UNCONSTRAINED, SearchEntry
from spark_fair.tradeoff.measures import METRIC_COLUMNS, ROWS_TITLES, Measures

ALTERNATIVE, POSSIBLE = "fairer and as good", "possibly both"

_LEAST_GAIN = 0.0005  # less is shown as 0.000
_DIFFERENCES = [f"{figure}_{part}" for figure in FIGURES for part in ("difference", "low", "high")]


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
        faults = {
            "The model is degenerate": rows.degenerate,
            "The goal is not met": ~rows.goal_met & ~rows.degenerate,
            "The fit has not converged": ~rows.converged,
        }
        for fault, is_faulty in faults.items():
            values = ", ".join(f"{value:g}" for value in rows[self.setting][is_faulty].dropna())
            places = [f"at {self.setting} {values}"] * bool(values)
            places += [f"for '{name}'" for name in rows.candidate[is_faulty & (rows.kind != "goal")]]
            if places:
                yield f"{fault} {formats.listed(places)}. Each model's summary says why."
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
        yield "The candidates are compared with the champion on their own training rows, which flatters them."
