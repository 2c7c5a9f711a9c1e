"""The settings of each job."""

import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from spark_fair.batch.settings import fields as kinds
from spark_fair.batch.settings.fields import setting
from spark_fair.batch.settings.groups import (
    PERCENT_HELP,
    AttributeSettings,
    InputSettings,
    PercentScale,
    PeriodSettings,
    QualityMetric,
    Settings,
    TrackingSettings,
)
from spark_fair.batch.settings.model import GoalSettings, ModelSettings
from spark_fair.core.comparison import DEFAULT_TOLERANCE
from spark_fair.core.fairness.ratios import FOUR_FIFTHS
from spark_fair.models.regression.params import DEFAULT_RATIO

_Prefix = Annotated[str, Field(pattern=r"^\w*$")]
_GOAL_ABOVE_GATE = 0.05
_HIGHEST_GOAL = 0.99  # counted rates are hardly ever exactly equal


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("give a value, or drop the flag. A scheduler's variable may be unset")
    return text


_Identifier = Annotated[kinds.Text, AfterValidator(_not_blank)]


def default_gate(goal: float | None) -> float:
    """A model that is fitted to exactly the gate's ratio is under it every other night."""
    return max(round(goal - _GOAL_ABOVE_GATE, 12), min(goal, FOUR_FIFTHS)) if goal else FOUR_FIFTHS


def default_goal(gate: float) -> float:
    return max(gate, min(round(gate + _GOAL_ABOVE_GATE, 12), _HIGHEST_GOAL))


class TrainSettings(TrackingSettings, GoalSettings):
    """Store and gate"""

    store: kinds.Name = setting(..., "DIR", "the model store; made if it does not exist")
    promote: bool = setting(False, "", "put the new version in service if it passes the gate")
    run_id: _Identifier | None = setting(None, "ID", "a run repeated with this id makes no second version")
    watch: kinds.Names = setting(
        [], "COL", "an attribute that is reported, gated and monitored, but not fitted to"
    )
    gate_ratio: kinds.Ratio | None = setting(
        None, "RATIO", "the impact ratio to pass (default: 0.05 under the goal, or 0.8 if that lies between)"
    )
    gate_metric: QualityMetric = setting(
        "areaUnderROC",
        "",
        "compared with the versions in service and approved; of prices, the deviance explained is",
    )
    gate_max_drop: kinds.NonNegative = setting(0.02, "X", "how much worse that metric may be")
    gate_max_change: Annotated[float, Field(ge=0, le=1)] = setting(
        0.25, "SHARE", "the share of held-out decisions or prices that may differ from those in service"
    )
    gate_price_change: kinds.Positive = setting(0.2, "SHARE", "a price differs if it moves by more than this")
    by: kinds.Name | None = setting(None, "NAME", "who is recorded as promoting (default: the login name)")
    model_name: kinds.Name | None = setting(None, "TEXT", "the model's name, for its report")
    model_owner: kinds.Name | None = setting(None, "TEXT", "who answers for the model, for its report")
    model_purpose: kinds.Name | None = setting(None, "TEXT", "what the model decides, for its report")

    dry_run: bool = setting(False, "", "list the columns, with every error and warning, and store nothing")

    @property
    def required_ratio(self) -> float:
        by_default = DEFAULT_RATIO if self.regressor and not self.has_goal else None
        return self.gate_ratio or default_gate(self.goal["minImpactRatio"] or by_default)

    @property
    def gates_ratio(self) -> bool:
        """Whoever asks only for the gap after controls has accepted the part that goes with them."""
        return not self.control or bool(self._given("gate_ratio", "min_impact_ratio"))

    @model_validator(mode="before")
    @classmethod
    def _dry_run_needs_no_store(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"store": "(none)", **given} if given.get("dry_run") else given

    @model_validator(mode="after")
    def _gate_is_whole(self) -> Self:
        self._check_metric("gate_metric")
        return self


class TradeoffSettings(ModelSettings):
    """Trade-off"""

    output: kinds.Name = setting(..., "DIR", "the folder for tradeoff.html, tradeoff.json and tradeoff.csv")
    ratios: kinds.NumberList = setting([], "R,R,...", "the impact ratios to fit")
    factors: kinds.NumberList = setting(
        [], "F,F,...", "or the covariance factors to fit (default: 1 down to 0, in tenths)"
    )
    min_impact_ratio: kinds.Ratio | None = setting(
        None, "RATIO", "the best model must meet this on held-out rows (default: 0.8, or of prices 0.95)"
    )
    metric: QualityMetric = setting(
        "accuracy", "", "what makes a model the best, and as good as the champion"
    )
    tolerance: kinds.NonNegative = setting(
        DEFAULT_TOLERANCE, "X", "how much worse that metric may be in a model that is as good"
    )
    without_each_column: bool = setting(
        False, "", "also fit the unconstrained model without each column in turn"
    )

    @property
    def required_ratio(self) -> float:
        return self.min_impact_ratio or (DEFAULT_RATIO if self.regressor else FOUR_FIFTHS)

    @property
    def only_compares_champion(self) -> bool:
        """A scorecard corrects the champion. Any classifier can be compared with it."""
        return self.champion is not None and not (self.regressor or self.kind.has("championCol"))

    @property
    def params(self) -> dict[str, Any]:
        dropped = "championCol" if self.only_compares_champion else None
        return {name: value for name, value in super().params.items() if name != dropped}

    @model_validator(mode="after")
    def _one_path(self) -> Self:
        self._check_metric("metric")
        self._at_most_one("ratios", "factors")
        if self.regressor and self.without_each_column:
            self._refuse_if_set("without_each_column")
        if not all(0 < ratio <= 1 for ratio in self.ratios):
            raise ValueError(f"--ratios is {self.ratios}, but each must be above 0 and at most 1.")
        if any(factor < 0 for factor in self.factors):
            raise ValueError(f"--factors is {self.factors}, but none may be negative.")
        return self


class ScoreSettings(InputSettings):
    """Model and output"""

    store: kinds.Name = setting(..., "DIR", "the model store")
    output: kinds.Name = setting(..., "DEST", "a folder, table:NAME, or a jdbc: URL")
    version: _Identifier | None = setting(None, "V", "score with this version (default: the one in service)")
    output_format: kinds.Name | None = setting(
        None, "FORMAT", "as --input-format (default: from the name, else parquet)"
    )
    output_option: kinds.Pairs = setting({}, "KEY=VALUE", "an option for Spark's writer")
    output_mode: Literal["overwrite", "append", "error"] | None = setting(
        None, "", "what to do with earlier output (default: overwrite files, append to anything else)"
    )
    prefix: _Prefix = setting("", "TEXT", "put before each new column's name")
    scored_at: bool | None = setting(
        None, "", "add the column scored_at (default: unless the input has it, or earlier output lacks it)"
    )
    reasons: kinds.Count | None = setting(None, "N", "give each unfavorable decision its top N factors")
    handle_invalid: Literal["error", "skip"] = setting(
        "error", "", "refuse rows with an unreadable number, or keep them with no decision"
    )
    max_misfit: Annotated[float, Field(ge=0, le=1)] = setting(
        0.1, "SHARE", "refuse the input if more of its rows have an unseen level or no number in one column"
    )


class ModelsSettings(Settings):
    """Store"""

    action: Literal["list", "show", "promote", "rollback", "hold", "release", "export"] = setting(
        ..., "", "what to do"
    )
    store: kinds.Name = setting(..., "DIR", "the model store")
    version: _Identifier | None = setting(
        None, "V", "the version to promote, show or export (default: the one in service, else the newest)"
    )
    at: datetime.datetime | None = setting(
        None, "TIME", "show the version that was in service then, such as 2026-03-01T02:00 (UTC)"
    )
    reason: kinds.Name | None = setting(None, "TEXT", "why; recorded in the store's history")
    override: bool = setting(False, "", "promote despite the gate or a hold; needs --reason")
    by: kinds.Name | None = setting(None, "NAME", "who is recorded (default: the login name)")
    format: Literal["table", "json", "sql", "pmml", "csv"] = setting(
        "table", "", "how `list` prints (table or json), or what `export` prints (sql, pmml or csv)"
    )
    dialect: kinds.Name = setting(
        "spark", "NAME", "of exported SQL: bigquery, databricks, duckdb, postgres, snowflake or spark"
    )
    table: kinds.Name = setting("applications", "NAME", "the table that exported SQL reads")
    reasons: Annotated[int, Field(ge=0, le=100)] = setting(
        4, "N", "the reasons that an export gives a denial"
    )
    prefix: _Prefix = setting("", "TEXT", "put before the name of each of an export's outputs")
    percent_as: PercentScale | None = setting(None, "", f"in the table that an export reads, {PERCENT_HELP}")

    @model_validator(mode="after")
    def _action_is_whole(self) -> Self:
        if (self.action == "export") == (self.format in ("table", "json")):
            raise ValueError("export takes --format sql, pmml or csv, and list takes --format table or json.")
        if self.action == "promote" and not self.version:
            raise ValueError("promote needs --version. `models list` shows the versions.")
        if self.action == "rollback" and self.version:
            raise ValueError("rollback returns to the previous model. To choose one, use promote --version.")
        if self.at and (self.action != "show" or self.version):
            raise ValueError("--at is for `models show`, in place of --version.")
        if self.action in ("hold", "release") and self.version:
            raise ValueError(f"{self.action} is of the whole store, so it takes no --version.")
        if self.action in ("hold", "release") and not (self.reason or "").strip():
            raise ValueError(f"{self.action} needs --reason, which is recorded in the store.")
        if self.override and not (self.reason or "").strip():
            raise ValueError("--override needs --reason, which is recorded in the store.")
        return self


class DemoSettings(Settings):
    """Demo"""

    output: kinds.Name = setting("demo-output", "DIR", "the local folder for the data, store and reports")
    rows: Annotated[int, Field(ge=5_000, le=1_000_000)] = setting(20_000, "N", "applications to generate")


class AlertSettings(Settings):
    """Alerts (each needs a change of this size, and evidence that it is not chance)"""

    alert_ratio: kinds.Ratio | None = setting(
        None, "RATIO", "the lowest impact ratio that raises none (default: the version's --gate-ratio)"
    )
    max_rate_change: kinds.NonNegative = setting(0.05, "SHARE", "the most that the share selected may move")
    max_psi: kinds.NonNegative = setting(0.25, "X", "the highest stability index of the score or an input")
    max_share_change: kinds.NonNegative = setting(
        0.05, "SHARE", "the most that an input's share of missing, unseen or outlandish values may move"
    )
    max_auc_loss: kinds.NonNegative = setting(
        0.5, "SHARE", "the most that may be lost of the AUC's lead over 0.5, where outcomes have arrived"
    )
    false_alarm_rate: Annotated[float, Field(ge=1e-6, le=0.5)] = setting(
        0.05, "SHARE", "the most runs that may alert when nothing has changed"
    )
    min_period_rows: kinds.Count = setting(50, "ROWS", "a smaller period is counted, but not judged")


class MonitorSettings(TrackingSettings, AlertSettings, PeriodSettings, AttributeSettings):
    """Model and report (attributes, label and weight are the version's own unless given)"""

    store: kinds.Name = setting(..., "DIR", "the model store")
    output: kinds.Name = setting(..., "DIR", "the folder for report.html and report.json")
    version: kinds.Text | None = setting(None, "V", "watch this version (default: the one in service)")
    label: kinds.Name | None = setting(None, "COL", "outcomes, empty where they have not arrived")
    favorable_label: kinds.Texts = setting([], "VALUE", "a label that people want")
    unfavorable_label: kinds.Texts = setting([], "VALUE", "any other label is taken as not yet known")

    @model_validator(mode="after")
    def _has_groups(self) -> Self:
        """The version has them, so the flags need not."""
        return self
