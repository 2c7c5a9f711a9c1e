"""The settings of `audit`."""

import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from spark_fair.batch.settings import fields as kinds
from spark_fair.batch.settings.fields import setting
from spark_fair.batch.settings.groups import AttributeSettings, PeriodSettings, Settings, flag

_LOCAL_LAW_144 = {"min_group_size": 0, "exclude_below": 0.02, "intersectional": True}


class AmountSettings(Settings):
    """Amounts, such as pay or prices"""

    amount: kinds.Name | None = setting(None, "COL", "the column of amounts")
    favorable_amount: Literal["high", "low"] | None = setting(None, "", "which amounts people want")
    exposure: kinds.Name | None = setting(None, "COL", "compare the amount for one unit of this")
    loss: kinds.Name | None = setting(None, "COL", "the claims behind a premium, for loss ratios")
    max_gap: kinds.Ratio = setting(0.05, "SHARE", "a gap of this size or more is a finding")
    logarithm: bool = setting(True, "", "adjust the amount's logarithm, and not the amount in its units")


class PresetSettings(Settings):
    """A law's own form"""

    preset: Literal["nyc-ll144"] | None = setting(
        None, "", "New York City's reference, tables and exclusions, and a summary.html to publish"
    )
    auditor: kinds.Name | None = setting(None, "TEXT", "who made the audit, for the summary")
    data_source: kinds.Name | None = setting(None, "TEXT", "where the data came from, in words")
    audit_date: datetime.date | None = setting(None, "YYYY-MM-DD", "of the audit (default: today)")
    distribution_date: datetime.date | None = setting(None, "YYYY-MM-DD", "when the tool was first used")


class AuditSettings(PresetSettings, AmountSettings, PeriodSettings, AttributeSettings):
    """Decisions and report"""

    output: kinds.Name = setting(..., "DIR", "the folder for report.html and report.json")
    decision: kinds.Name | None = setting(None, "COL", "the column of decisions")
    favorable_decision: kinds.Texts = setting([], "VALUE", "a decision that people want, such as approved")
    unfavorable_decision: kinds.Texts = setting([], "VALUE", "needed if there are more than two decisions")
    score: kinds.Name | None = setting(None, "COL", "the column of scores; for pay or prices, see --amount")
    favorable_score: Literal["high", "low"] | None = setting(None, "", "which scores people want")
    cutoff: kinds.Number | None = setting(None, "X", "turns scores into decisions (default: the median)")
    within: kinds.Names = setting([], "COL", "compare groups inside each stratum, such as the job")
    top: kinds.Count | None = setting(None, "K", "select the K best scores of each stratum, and their ties")
    count: kinds.Name | None = setting(None, "COL", "each row stands for this many people")
    label: kinds.Name | None = setting(None, "COL", "true outcomes, for error rates by group")
    favorable_label: kinds.Texts = setting([], "VALUE", "a label that people want")
    unfavorable_label: kinds.Texts = setting([], "VALUE", "needed if the label has more than two values")
    min_impact_ratio: kinds.Ratio = setting(0.8, "RATIO", "the ratio that findings are judged against")
    exclude_below: Annotated[float, Field(ge=0, le=0.5)] | None = setting(
        None, "SHARE", "leave groups under this share of the rows out of the ratios"
    )
    intersectional: bool = setting(True, "", "also show the intersection of the attributes")
    confidence: kinds.Share = setting(0.95, "LEVEL", "of the intervals and tests")
    control: kinds.Names = setting([], "COL", "explain the gaps by this column")
    categorical_control: kinds.Names = setting([], "COL", "a control whose numbers are codes, not amounts")
    fail_on_adverse: bool = setting(False, "", "exit 3 if a finding is adverse or undefined")

    @model_validator(mode="after")
    def _something_to_audit(self) -> Self:
        if not self._given("decision", "score", "amount"):
            raise ValueError(
                "Nothing to audit. Give --decision COL --favorable-decision VALUE, "
                "--score COL --favorable-score high|low, or --amount COL --favorable-amount high|low."
            )
        for column in ("decision", "score", "label", "amount"):
            self._needs(column, f"favorable_{column}")
            self._needs(f"favorable_{column}", column)
        self._needs("cutoff", "score")
        self._at_most_one("decision", "cutoff", "top")
        for field in ("decision", "score", "label", "exclude_below"):
            self._at_most_one("amount", field)
        for field, other in (("exposure", "amount"), ("loss", "amount"), ("top", "score"), ("top", "within")):
            self._needs(field, other)
        return self

    @model_validator(mode="before")
    @classmethod
    def _preset_decides(cls, given: dict[str, Any]) -> dict[str, Any]:
        if not given.get("preset"):
            return given
        for field in given.keys() & {*_LOCAL_LAW_144, "reference_groups", "within", "amount", "weight"}:
            raise ValueError(f"--preset follows the law's own method, so it takes no {flag(field)}.")
        return given | _LOCAL_LAW_144

    @model_validator(mode="after")
    def _preset_is_whole(self) -> Self:
        if self.preset and len(self.sensitive) != 2:
            raise ValueError(
                "--preset nyc-ll144 needs --sensitive twice: for sex, and for race or ethnicity."
            )
        return self
