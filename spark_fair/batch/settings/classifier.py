"""The settings of a fit: its rows, its classifier and its goal. Each Param is a flag, listed here or not."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from spark_fair.batch.settings import fields as kinds
from spark_fair.batch.settings.fields import field_name, like, setting, with_flags_for
from spark_fair.batch.settings.groups import MAX_LEVELS, MIN_LEVEL_COUNT, AttributeSettings, flag
from spark_fair.stages.declaration import NamedParams
from spark_fair.stages.params import (
    DecisionParams,
    FitParams,
    GoalParams,
    GroupParams,
    LogisticParams,
    ScoringParams,
    SvmParams,
)
from spark_fair.stages.scorecard.params import ScorecardParams

PARAMS_OF: dict[str, type[NamedParams]] = {
    "logistic": LogisticParams,
    "svm": SvmParams,
    "hinge": FitParams,
    "scorecard": ScorecardParams,
}

_DECLARED = {name: each for params in PARAMS_OF.values() for name, each in params.declarations().items()}
# The flag takes any margin. Each classifier's own check of it follows, once the classifier is known.
_DECLARED["threshold"] = ScoringParams.threshold
_GOAL = GoalParams.declarations()


class TrainingDataSettings(AttributeSettings):
    """Label, features and held-out rows"""

    label: kinds.Name = setting(..., "COL", "the outcome to predict")
    favorable_label: kinds.Texts = setting(..., "VALUE", "a label that people want, such as repaid")
    unfavorable_label: kinds.Texts = setting([], "VALUE", "needed if the label has more than two values")
    feature: kinds.Names = setting([], "COL", "use only these, not every other column")
    exclude: kinds.Names = setting([], "COL", "a column that is no feature")
    keep: kinds.Names = setting(
        [], "COL", "a feature, though it looks protected, like an identifier, leaky or coded"
    )
    categorical: kinds.Names = setting([], "COL", "a feature whose numbers are codes, not amounts")
    exact_levels: kinds.Names = setting(
        [], "COL", "a category whose levels stay apart if they differ in case or in a final . or .0"
    )
    min_level_count: kinds.Count = setting(MIN_LEVEL_COUNT, "ROWS", "rarer levels of a category are pooled")
    max_levels: Annotated[int, Field(ge=1, le=10_000)] = setting(
        MAX_LEVELS, "N", "levels of a category beyond the most frequent N are pooled"
    )
    handle_invalid: Literal["error", "skip"] = setting(
        "error", "", "refuse, or skip and count, rows with no label, a bad weight or an infinite feature"
    )
    validation: kinds.Names = setting([], "SRC", "held-out rows, read like --input")
    validation_where: kinds.Name | None = setting(None, "SQL", "hold out the selected rows that meet this")
    validation_fraction: kinds.Share = setting(
        0.2, "SHARE", "otherwise hold out this share, by a hash of --id or else of the row"
    )

    @model_validator(mode="after")
    def _one_hold_out(self) -> Self:
        if not self.favorable_label:
            raise ValueError("--favorable-label is required.")
        self._at_most_one("validation", "validation_where")
        return self


@with_flags_for(each for name, each in _DECLARED.items() if name not in _GOAL)
class ClassifierSettings(TrainingDataSettings):
    """Classifier (Params of the same names; unset ones keep the classifier's defaults)"""

    classifier: Literal[*PARAMS_OF] = setting("logistic", "", "the kind of model")  # type: ignore[valid-type]
    continuous_sensitive: kinds.Names = like(
        DecisionParams.continuousSensitiveCols, also="continuous_sensitive_cols"
    )
    champion: kinds.Name | None = like(ScorecardParams.championCol, also="champion_col")
    intersectional: bool = like(GroupParams.intersectional)
    parity: str = like(GroupParams.parity)

    @property
    def params(self) -> dict[str, Any]:
        """The Params that flags have set, but for the goal's, which each command settles."""
        flags = {
            name: field_name(each) for name, each in _DECLARED.items() if each.flag and name not in _GOAL
        }
        return {name: getattr(self, field) for name, field in flags.items() if self._given(field)}

    @property
    def columns_spoken_of(self) -> list[str]:
        """Those that a flag says something about as features. A slot "job=clerk" speaks of "job"."""
        by_name = [value for value in self.params.values() if isinstance(value, dict)]
        return [
            *self.categorical,
            *self.exact_levels,
            *(part for each in by_name for name in each for part in (name, name.split("=")[0])),
        ]

    @property
    def has_probability(self) -> bool:
        return "probabilityCol" in self._declared

    def _check_metric(self, field: str) -> None:
        if getattr(self, field) == "logLoss" and not self.has_probability:
            raise ValueError(
                f"{flag(field)} logLoss needs probabilities. Use --classifier logistic or scorecard."
            )

    @property
    def _declared(self) -> dict[str, Any]:
        return PARAMS_OF[self.classifier].declarations()

    @model_validator(mode="after")
    def _classifier_takes_these(self) -> Self:
        self._at_most_one("selection_rate", "threshold")
        for name, value in self.params.items():
            given = flag(field_name(_DECLARED[name]))
            if name not in self._declared:
                others = " or ".join(kind for kind, params in PARAMS_OF.items() if hasattr(params, name))
                raise ValueError(
                    f"--classifier {self.classifier} has no {given}. Drop it, or use --classifier {others}."
                )
            self._declared[name].check(given, value)
        threshold = self.params.get("threshold")
        if self.has_probability and threshold in (0, 1):
            raise ValueError(f"--threshold is {threshold}, but a probability lies between 0 and 1.")
        return self


@with_flags_for(_GOAL.values())
class GoalSettings(ClassifierSettings):
    """Fairness goal (default: an impact ratio 0.05 above --gate-ratio)"""

    on_unmet_goal: str = like(GoalParams.onUnmetGoal)

    @property
    def goal(self) -> dict[str, Any]:
        """The goal's Params, with None for those that are not set."""
        return {name: getattr(self, field_name(each)) for name, each in _GOAL.items()}

    @model_validator(mode="after")
    def _goals_combine(self) -> Self:
        self._at_most_one("covariance_bound", "covariance_factor", "max_loss_increase")
        self._at_most_one("min_impact_ratio", "max_loss_increase")
        if self.has_goal:
            self._needs("ratio_confidence", "min_impact_ratio")
        return self

    @property
    def has_goal(self) -> bool:
        return bool(
            self._given("min_impact_ratio", "covariance_bound", "covariance_factor", "max_loss_increase")
        )
