"""The settings of a fit: its rows, its classifier and its goal. Each Param is a flag, listed here or not."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from spark_fair.batch.names import matching_names
from spark_fair.batch.settings import fields as kinds
from spark_fair.batch.settings.fields import field_name, like, setting, with_flags_for
from spark_fair.batch.settings.groups import MAX_LEVELS, MIN_LEVEL_COUNT, AttributeSettings, flag
from spark_fair.core.settings import Family
from spark_fair.kinds import KINDS, Kind
from spark_fair.models.binned.params import ScorecardParams
from spark_fair.models.regression.params import RegressionParams
from spark_fair.models.regression.request import family_of
from spark_fair.models.shared.params import DecisionParams, GoalParams, GroupParams, ScoringParams

_CLASSIFIERS, _REGRESSORS = ([name for name in KINDS if KINDS[name].prices == each] for each in (False, True))
_DECLARED = {
    name: each for kind in reversed(KINDS.values()) for name, each in kind.estimator.declarations().items()
}
# The flag takes any margin. Each classifier's own check of it follows, once the classifier is known.
_DECLARED["threshold"] = ScoringParams.threshold
_FAMILY = ("family", "link", "variancePower")
_GOAL = GoalParams.declarations()


class TrainingDataSettings(AttributeSettings):
    """Label, features and held-out rows"""

    label: kinds.Name = setting(..., "COL", "the outcome to predict")
    favorable_label: kinds.Texts = setting(
        [], "VALUE", "for a classifier, a label that people want, such as repaid"
    )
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
        self._at_most_one("validation", "validation_where")
        return self


@with_flags_for(each for name, each in _DECLARED.items() if name not in _GOAL)
class ModelSettings(TrainingDataSettings):
    """Model (Params of the same names; unset ones keep the model's defaults)"""

    classifier: Literal[*_CLASSIFIERS] | None = setting("logistic", "", "a model of decisions")  # type: ignore[valid-type]
    regressor: Literal[*_REGRESSORS] | None = setting(None, "", "or one of prices")  # type: ignore[valid-type]
    exposure: kinds.Name | None = like(RegressionParams.exposureCol)
    control: kinds.Names = like(RegressionParams.controlCols)
    continuous_sensitive: kinds.Names = like(DecisionParams.continuousSensitiveCols)
    champion: kinds.Name | None = like(ScorecardParams.championCol)
    intersectional: bool = like(GroupParams.intersectional)
    parity: str = like(GroupParams.parity)

    @model_validator(mode="before")
    @classmethod
    def _one_kind(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"classifier": None, **given} if given.get("regressor") else given

    @property
    def kind(self) -> Kind:
        return KINDS[str(self.regressor or self.classifier)]

    @property
    def regression_family(self) -> Family:
        return family_of(self.kind.estimator(**{name: self.params.get(name) for name in _FAMILY}))

    @property
    def params(self) -> dict[str, Any]:
        """The Params that flags have set, but for the goal's, which each command settles."""
        flags = {
            name: field_name(each) for name, each in _DECLARED.items() if each.flag and name not in _GOAL
        }
        given = self.model_fields_set & {*self._given(*flags.values())}
        return {name: getattr(self, field) for name, field in flags.items() if field in given}

    @property
    def columns_spoken_of(self) -> list[str]:
        """Those that a flag says something about as features. A slot "job=clerk" speaks of "job"."""
        by_name = [value for value in self.params.values() if isinstance(value, dict)]
        return [
            *self.categorical,
            *self.exact_levels,
            *(part for each in by_name for name in each for part in (name, name.split("=")[0])),
        ]

    def special_values_of(self, column: str) -> list[float]:
        given = self.params.get("specialValues", {})
        return [code for name in matching_names(column, given) for code in given[name]]

    def _check_metric(self, field: str) -> None:
        if self.regressor:
            self._refuse_if_set(field)
        elif getattr(self, field) == "logLoss" and not self.kind.has("probabilityCol"):
            raise ValueError(
                f"{flag(field)} logLoss needs probabilities. Use --classifier logistic or scorecard."
            )

    def _refuse_if_set(self, *fields: str) -> None:
        for field in self.model_fields_set & {*self._given(*fields)}:
            raise ValueError(f"{self.kind.flag} has no {flag(field)}. Drop it, or train a classifier.")

    @model_validator(mode="after")
    def _model_takes_these(self) -> Self:
        self._at_most_one("selection_rate", "threshold")
        self._at_most_one("classifier", "regressor")
        for name, value in self.params.items():
            given = flag(field_name(_DECLARED[name]))
            if name == "reasonText" and not self.regressor:  # a linear version's first stage keeps the words
                continue
            if not self.kind.has(name):
                others = " or ".join(kind.flag for kind in KINDS.values() if kind.has(name))
                raise ValueError(f"{self.kind.flag} has no {given}. Drop it, or use {others}.")
            getattr(self.kind.estimator, name).check(given, value)
        if self.regressor:
            self._needs("regressor", "family")
            self._refuse_if_set("favorable_label", "unfavorable_label", "max_loss_increase")
        elif not self.favorable_label:
            raise ValueError("--favorable-label is required, or for a count or an amount, --regressor.")
        threshold = self.params.get("threshold")
        if self.kind.has("probabilityCol") and threshold in (0, 1):
            raise ValueError(f"--threshold is {threshold}, but a probability lies between 0 and 1.")
        return self


@with_flags_for(_GOAL.values())
class GoalSettings(ModelSettings):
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
        goals = ("min_impact_ratio", "covariance_bound", "covariance_factor", "max_loss_increase")
        return bool(self._given(*goals, "max_adjusted_gap"))
