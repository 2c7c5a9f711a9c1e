"""What a finished fit holds."""

from dataclasses import dataclass

from spark_fair.core.convex.covariance import Covariances
from spark_fair.core.data.blocks import Array
from spark_fair.core.data.moments import Moments
from spark_fair.core.decisions import Decisions, Rule
from spark_fair.core.problem.coordinates import Linear
from spark_fair.core.ratio.goal import RatioGoal
from spark_fair.core.ratio.new_people import Expectation
from spark_fair.core.ratio.search import Ending
from spark_fair.core.settings import Goal, Learner


@dataclass(frozen=True)
class Fit:
    learner: Learner
    goal: Goal
    moments: Moments
    rule: Rule
    objective: float
    history: tuple[float, ...]
    converged: bool
    solver: str
    decisions: Decisions
    ratio: RatioGoal
    covariances: Covariances
    covariance_values: Array
    covariance_limits: Array
    covariance_factor: float | None
    unconstrained_covariances: Array
    unconstrained_objective: float
    unconstrained: Linear
    """The model without the goal. It keeps the learner's bounds and directions."""
    held_features: Array
    """Those whose coefficient, or step, is on a bound."""
    bounds_contradict_goal: bool
    share_without_ratio: float | None
    """Of favorable decisions, if a ratio was searched for."""
    search_ending: Ending | None
    """None if there was no search for a ratio."""
    binding: tuple[int, ...]
    """The compared subgroups whose low rates the search had to hold up."""
    expectation: Expectation
    is_constant: bool
    """The hinge's optimum gives every row the same margin, so there is nothing to rank rows by."""
    champion_part: Array | None = None
    """In a repair, what each feature adds to the champion's score, by least squares."""
    passes: int = 0

    @property
    def directions(self) -> tuple[int, ...]:
        """Of each run, as named or as the data showed."""
        return tuple(run.direction or 0 for run in self.learner.runs)
