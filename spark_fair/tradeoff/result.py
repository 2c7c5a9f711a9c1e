"""A fitted path: its table, its models, the choice among them, and its reports."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from spark_fair.audit.report import stamp
from spark_fair.core.comparison import DEFAULT_TOLERANCE
from spark_fair.errors import InvalidInputError, UnmetGoalError
from spark_fair.evaluation import QUALITY_METRICS, is_larger_better
from spark_fair.models.shared import param_checks as check
from spark_fair.models.shared.stages import FairModel
from spark_fair.report import formats
from spark_fair.report.page import notebook_frame
from spark_fair.report.tables import printable
from spark_fair.tradeoff.candidates import SearchEntry
from spark_fair.tradeoff.measures import METRIC_COLUMNS, ROWS_TITLES
from spark_fair.tradeoff.page import overview, render
from spark_fair.tradeoff.panels import draw, panels_of
from spark_fair.tradeoff.record import SearchRecord
from spark_fair.tradeoff.search import Search

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Tradeoff:
    """What `tradeoff` found. An undefined figure is NaN.

    Attributes:
        models: every point's model, in the order asked.
        table: a row for each model: its goal, whether that is met, and its figures as `train_…` and
            `validation_…` columns.
        groups: the groups' figures again, with a row for each point, set of rows and group.
        candidates: a row for the champion, the unconstrained model, each point and each refit without a
            column: its figures on the rows that are judged, and their differences from the first row's.
        candidate_models: their models, by name.
        setting: the column of `table` that the path varies, "covariance_factor" or "min_impact_ratio".
        judged_on: "validation" if such rows were given, else "train".
        row_counts: how many rows of each set were measured.
        warnings: what to know before choosing.
    """

    def __init__(self, search: Search) -> None:
        measures, values = search.measures, [each.value for each in search.candidates if each.kind == "goal"]
        self._search, self.setting, self.judged_on = search, search.setting, measures[-1].name
        self.models = search.models[: len(values)]
        self.candidates = search.rows.reset_index(drop=True)
        self.candidate_models = {
            each.name: model for each, model in zip(search.candidates, search.models, strict=True)
        }
        self.row_counts = {measured.name: measured.rows for measured in measures}
        summaries = [model.summary for model in self.models]
        goals = pd.DataFrame(
            {
                self.setting: values,
                "goal": [summary.goal for summary in summaries],
                "goal_met": [summary.goalMet for summary in summaries],
                "degenerate": [summary.degenerate for summary in summaries],
                "converged": [summary.converged for summary in summaries],
                "threshold": [summary.threshold for summary in summaries],
                "objective": [summary.objective for summary in summaries],
            }
        )
        self.table = pd.concat([goals, *(measured.by_point() for measured in measures)], axis=1, join="inner")
        self.table["expected_impact_ratio"] = search.rows.expected_impact_ratio
        self.table["warnings"] = [" ".join(summary.warnings) for summary in summaries]
        on_path = [measured.groups[measured.groups.point < len(values)] for measured in measures]
        self.groups = pd.concat(on_path, ignore_index=True)
        self.warnings = list(search.warnings())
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

    def alternatives(self, metric: str = "accuracy", tolerance: float = DEFAULT_TOLERANCE) -> pd.DataFrame:
        """The `candidates` shown to be fairer than the first, and as good within `tolerance` of `metric`.

        The fairest comes first, and each has the `command` that trains it.
        """
        if self._search.differences is None:
            raise InvalidInputError(
                "Alternatives are judged on validation rows, or beside a champion. Give either."
            )
        return self.record(metric=metric, tolerance=tolerance).alternatives.reset_index(drop=True)

    def plot(self, min_impact_ratio: float | None = 0.8, metric: str = "accuracy") -> "Figure":
        """`metric` against the impact ratio, and each group's rate along the path. Needs matplotlib."""
        return draw(self.record(min_impact_ratio=min_impact_ratio, metric=metric).panels)

    def to_csv(self) -> str:
        """`table` as CSV, in which no text can run as a spreadsheet formula."""
        return formats.spreadsheet_csv(self.table)

    def to_html(self, provenance: Mapping[str, Any] | None = None, **judging: Any) -> str:
        """The `record`, as one page that needs no other file. Write it as UTF-8."""
        return render(self.record(provenance, **judging))

    def to_json(self, provenance: Mapping[str, Any] | None = None, **judging: Any) -> str:
        """The `record`, with null for an undefined figure."""
        return self.record(provenance, **judging).to_json()

    def record(
        self,
        provenance: Mapping[str, Any] | None = None,
        *,
        min_impact_ratio: float | None = 0.8,
        metric: str = "accuracy",
        tolerance: float = DEFAULT_TOLERANCE,
        command: Callable[[SearchEntry], str] = SearchEntry.as_python,
    ) -> SearchRecord:
        """What was tried, judged as by `best` and by `alternatives`.

        `provenance` adds facts such as the input's name, and its period as "dates". `command` writes out how
        to train a candidate.
        """
        check.number(0)("tolerance", tolerance)
        chosen, refusal = self._choice(min_impact_ratio, metric)
        return SearchRecord(
            search=self._search,
            panels=panels_of(self._table, self.groups, self._search.rows, min_impact_ratio, metric, chosen),
            provenance={**stamp(), **(provenance or {})},
            required=min_impact_ratio,
            metric=metric,
            tolerance=tolerance,
            command=command,
            chosen=chosen,
            refusal=refusal,
        )

    def _repr_html_(self) -> str:
        return notebook_frame(self.to_html())

    def __str__(self) -> str:
        blocks = [
            f"On the {ROWS_TITLES[each.name]}:\n{overview(self._search, each)}"
            for each in self._search.measures
        ]
        return "\n\n".join([*blocks, *(f"Warning: {printable(warning)}" for warning in self.warnings)])

    __repr__ = __str__

    def _column(self, metric: str) -> str:
        check.choice(*QUALITY_METRICS)("metric", metric)
        if metric == "logLoss" and not self.models[0].hasParam("probabilityCol"):
            raise InvalidInputError(
                "logLoss needs probabilities, which the hinge losses do not give. Choose another metric."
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
