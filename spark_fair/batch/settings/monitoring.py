"""The settings of `monitor`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from spark_fair.batch.settings import fields as kinds
from spark_fair.batch.settings.fields import setting
from spark_fair.batch.settings.groups import AttributeSettings, PeriodSettings, Settings, TrackingSettings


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
