"""Judging a finished fit by its counted decisions: whether the goal is met, and what its user must know."""

from collections.abc import Sequence

from spark_fair.core.diagnostics import cautions
from spark_fair.core.diagnostics.evidence import Evidence, goal_sentence
from spark_fair.core.diagnostics.failure import find_collapse, find_failure
from spark_fair.core.fit import Fit


class Diagnostics:
    def __init__(self, fit: Fit, feature_names: Sequence[str] | None = None) -> None:
        self._evidence = evidence = Evidence(fit, feature_names)
        self.ratio, self.outlook = evidence.ratio, evidence.outlook
        self._collapse = find_collapse(evidence)
        self.degenerate = self._collapse is not None
        self.failure = find_failure(evidence, self._collapse)
        is_undefined = fit.goal.min_impact_ratio is not None and self.ratio is None
        self.goal_met = self.failure is None and not self.degenerate and not is_undefined

    def goal_sentence(self) -> str:
        return goal_sentence(self._evidence)

    def warnings(self) -> list[str]:
        """Everything but the failure."""
        outcome = [] if self.failure or not self._collapse else [f"The model is degenerate: {self._collapse}"]
        if not self.failure and not self._collapse:
            outcome = list(cautions.outcome_warnings(self._evidence))
        return [*outcome, *cautions.group_warnings(self._evidence), *cautions.solver_warnings(self._evidence)]
