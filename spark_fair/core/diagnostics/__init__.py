"""Judging a finished fit by its counted decisions: whether the goal is met, and what its user must know."""

from collections.abc import Sequence

from spark_fair.core.diagnostics import messages
from spark_fair.core.diagnostics.evidence import Evidence
from spark_fair.core.diagnostics.messages import find_collapse, find_failure
from spark_fair.core.fit.result import Fit


class Diagnostics(Evidence):
    def __init__(self, fit: Fit, feature_names: Sequence[str] | None = None) -> None:
        super().__init__(fit, feature_names)
        self._collapse = find_collapse(self)
        self.degenerate = self._collapse is not None
        self.failure = find_failure(self, self._collapse)
        is_undefined = fit.goal.min_impact_ratio is not None and self.ratio is None
        self.goal_met = self.failure is None and not self.degenerate and not is_undefined

    def warnings(self) -> list[str]:
        """The failure first, if there is one."""
        error = self.failure or (self._collapse and f"The model is degenerate: {self._collapse}")
        outcome = [str(error)] if error else messages.outcome_warnings(self)
        return [*outcome, *messages.group_warnings(self), *messages.solver_warnings(self)]
