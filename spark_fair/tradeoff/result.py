"""A fitted path: its table, its models, the choice among them, and its reports."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from spark_fair import __version__
from spark_fair.core.comparison import AUC_BINS
from spark_fair.errors import InvalidInputError, UnmetGoalError
from spark_fair.evaluation import QUALITY_METRICS, is_larger_better
from spark_fair.report import formats
from spark_fair.report.page import PageTop, notebook_frame, render_page
from spark_fair.report.tables import printable
from spark_fair.stages import param_checks as check
from spark_fair.stages.model import FairModel
from spark_fair.tradeoff.measures import METRIC_COLUMNS, Measures
from spark_fair.tradeoff.page import choice_top, group_tables, overview, shared_params
from spark_fair.tradeoff.panels import ROWS_TITLES, panels_of
from spark_fair.tradeoff.plotting import draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Tradeoff:
    """What `tradeoff` found. An undefined figure is NaN.

    Attributes:
        models: every point's model, in the order asked.
        table: a row for each model: its goal, whether that is met, and its figures as `train_…` and
            `validation_…` columns.
        groups: the groups' figures again, with a row for each point, set of rows and group.
        setting: the column of `table` that the path varies, "covariance_factor" or "min_impact_ratio".
        judged_on: "validation" if such rows were given, else "train".
        row_counts: how many rows of each set were measured.
        warnings: what to know before choosing.
    """

    def __init__(
        self, setting: str, values: Sequence[float], models: Sequence[FairModel], measures: Sequence[Measures]
    ) -> None:
        self.setting, self.models, self.judged_on = setting, list(models), measures[-1].name
        self.row_counts = {measured.name: measured.rows for measured in measures}
        summaries = [model.summary for model in models]
        goals = pd.DataFrame(
            {
                setting: values,
                "goal": [summary.goal for summary in summaries],
                "goal_met": [summary.goalMet for summary in summaries],
                "degenerate": [summary.degenerate for summary in summaries],
                "converged": [summary.converged for summary in summaries],
                "threshold": [summary.threshold for summary in summaries],
                "objective": [summary.objective for summary in summaries],
            }
        )
        self.table = pd.concat([goals, *(measured.by_point() for measured in measures)], axis=1)
        self.table["warnings"] = [" ".join(summary.warnings) for summary in summaries]
        self.groups = pd.concat([measured.groups for measured in measures], ignore_index=True)
        self.warnings = list(self._warnings(measures))
        # The choice reads its own copy, so that sorting or filtering `table` cannot change it.
        self._table = self.table.copy()

    def best(self, min_impact_ratio: float | None = 0.8, metric: str = "accuracy") -> FairModel:
        """The model with the best `metric` among those that meet the ratio, on validation rows if given.

        A degenerate model never qualifies, nor one whose ratio or metric is undefined. None asks for no
        ratio. Raises `UnmetGoalError` if no model qualifies.
        """
        return self.models[self.best_index(min_impact_ratio, metric)]

    def best_index(self, min_impact_ratio: float | None = 0.8, metric: str = "accuracy") -> int:
        """The position of `best` in `models` and in `table`. Of equally good models, the fairest."""
        quality, ratios = self._table[self._column(metric)], self._table[f"{self.judged_on}_impact_ratio"]
        usable = ~self._table.degenerate & quality.notna()
        qualified = usable
        if min_impact_ratio is not None:
            check.number(0, 1)("min_impact_ratio", min_impact_ratio)
            qualified = usable & (ratios >= min_impact_ratio)
        if not qualified.any():
            raise self._none_qualifies(ratios[usable].dropna(), min_impact_ratio, metric)
        ranking = pd.DataFrame(
            {"quality": quality if is_larger_better(metric) else -quality, "ratio": ratios}
        )
        return int(ranking[qualified].sort_values(["quality", "ratio"], ascending=False).index[0])

    def plot(self, min_impact_ratio: float | None = 0.8, metric: str = "accuracy") -> "Figure":
        """`metric` against the impact ratio, and each group's rate along the path. Needs matplotlib."""
        chosen, _ = self._choice(min_impact_ratio, metric)
        return draw(panels_of(self._table, self.groups, min_impact_ratio, metric, chosen))

    def to_csv(self) -> str:
        """`table` as CSV, in which no text can run as a spreadsheet formula."""
        return formats.spreadsheet_csv(self.table)

    def to_html(
        self,
        provenance: Mapping[str, Any] | None = None,
        *,
        min_impact_ratio: float | None = 0.8,
        metric: str = "accuracy",
    ) -> str:
        """The record of the search, as one page that needs no other file. Write it as UTF-8.

        `provenance` adds facts such as the input's name. The other arguments are those of `best`.
        """
        chosen, refusal = self._choice(min_impact_ratio, metric)
        table, judged, required = self._table, self.judged_on, min_impact_ratio
        warned = pd.Series([model.summary.warnings for model in self.models], table[self.setting]).explode()
        created = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        return render_page(
            "tradeoff.html.j2",
            title="Search for a less discriminatory model",
            provenance={"created": created, "spark_fair_version": __version__, **(provenance or {})},
            path=self,
            model_warnings=warned.groupby(warned, sort=False).groups,
            top=PageTop(refusal, "adverse")
            if chosen is None
            else choice_top(table, judged, chosen, metric, required),
            charts=panels_of(table, self.groups, required, metric, chosen),
            overviews=[overview(table, rows, required, chosen) for rows in reversed(self.row_counts)],
            group_tables=group_tables(table, self.groups[self.groups.rows == judged], required),
            settings=shared_params(self.models),
            auc_bins=AUC_BINS,
        )

    def _repr_html_(self) -> str:
        return notebook_frame(self.to_html())

    def __str__(self) -> str:
        blocks = [f"On the {ROWS_TITLES[rows]}:\n{overview(self._table, rows)}" for rows in self.row_counts]
        return "\n\n".join([*blocks, *(f"Warning: {printable(warning)}" for warning in self.warnings)])

    __repr__ = __str__

    def _column(self, metric: str) -> str:
        check.choice(*QUALITY_METRICS)("metric", metric)
        if metric == "logLoss" and not self.models[0].hasParam("probabilityCol"):
            raise InvalidInputError(
                "logLoss needs probabilities, which only FairLogisticRegression gives. Choose another metric."
            )
        return f"{self.judged_on}_{METRIC_COLUMNS[metric]}"

    def _choice(self, min_impact_ratio: float | None, metric: str) -> tuple[int | None, str]:
        try:
            return self.best_index(min_impact_ratio, metric), ""
        except UnmetGoalError as error:
            return None, str(error)

    def _none_qualifies(self, ratios: pd.Series, required: float | None, metric: str) -> UnmetGoalError:
        rows = ROWS_TITLES[self.judged_on]
        if required is None or ratios.empty:
            return UnmetGoalError(
                f"No model can be chosen: each is degenerate, or its impact ratio or {metric} is undefined "
                f"on the {rows}. A ratio needs two large enough groups, and someone favored."
            )
        nearest, groups = ratios.idxmax(), self.groups
        short = groups[
            (groups.point == nearest)
            & (groups.rows == self.judged_on)
            & groups.compared
            & (groups.impact_ratio < required)
        ].sort_values("impact_ratio")
        places = list(dict.fromkeys(zip(short.attribute, short.group, strict=True)))
        fix = "Fit higher ratios, or set ratioConfidence."
        if self.setting == "covariance_factor":
            fix = "A covariance bound does not promise a ratio: fit a path of ratios."
        return UnmetGoalError(
            f"No model has an impact ratio of at least {required:g} on the {rows}. The nearest reaches "
            f"{formats.ratio(ratios.max(), required)}. In the way: "
            f"{', '.join(f'{attribute}={group}' for attribute, group in places[:5])}. {fix}",
            float(ratios.max()),
            places,
        )

    def _warnings(self, measures: Sequence[Measures]) -> Iterator[str]:
        table = self.table
        faults = {
            "The model is degenerate": table.degenerate,
            "The goal is not met": ~table.goal_met & ~table.degenerate,
            "The fit has not converged": ~table.converged,
        }
        for fault, points in faults.items():
            if points.any():
                values = ", ".join(f"{value:g}" for value in table[self.setting][points])
                yield f"{fault} at {self.setting} {values}. Each model's summary says why."
        for measured in measures:
            rows = ROWS_TITLES[measured.name]
            if measured.left_out:
                yield (
                    f"The {rows} have too few of {'; '.join(measured.left_out[:8])} to "
                    "compare, so their impact ratio does not cover every group. Hold out more rows."
                )
            if measured.skipped_rows:
                yield f"{measured.skipped_rows:,} of the {rows} are invalid and were skipped."
