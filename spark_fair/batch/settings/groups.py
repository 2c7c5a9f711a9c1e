"""Groups of settings that jobs share. A field `reg_param` is the flag `--reg-param` and the same TOML key.

The first line of each class's docstring is its heading in `--help`.
"""

import codecs
import datetime
import re
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from spark_fair.batch.settings import fields as kinds
from spark_fair.batch.settings.fields import like, setting
from spark_fair.models.shared.params import GroupParams

QualityMetric = Literal["accuracy", "areaUnderROC", "logLoss", "precision"]
PercentScale = Literal["fraction", "points"]
PERCENT_HELP = "how 36% is written where it has no sign: as the fraction 0.36, or as 36 points"

MISSING_VALUES = ["?", "NA", "N/A", "#N/A", "NaN", "null"]
MIN_LEVEL_COUNT, MAX_LEVELS = 10, 100
WINDOW = re.compile(r"([1-9]\d{0,4}) ?(d|w|m|y|days?|weeks?|months?|years?|)")


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")


class Settings(BaseModel):
    """Logging"""

    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="strings")

    spark_log_level: Literal["OFF", "ERROR", "WARN", "INFO", "DEBUG"] | None = setting(
        None, "", "how much of Spark's own log to show (default: spark.log.level if set, else OFF)"
    )

    result_file: kinds.Name | None = setting(
        None, "FILE", "also write the exit status and the result here, as JSON, for a scheduler to read"
    )

    def _given(self, *fields: str) -> list[str]:
        return [field for field in fields if getattr(self, field, None) not in (None, [], {})]

    def _at_most_one(self, *fields: str) -> None:
        given = self._given(*fields)
        if len(given) > 1:
            raise ValueError(f"{' and '.join(map(flag, given))} cannot be used together. Keep one.")

    def _needs(self, field: str, other: str) -> None:
        if self._given(field) and not self._given(other):
            raise ValueError(f"{flag(field)} needs {flag(other)}.")


class CsvSettings(Settings):
    """CSV files and workbooks (detected unless set)"""

    columns: kinds.NameList = setting([], "A,B,...", "column names for files with no header row")
    header: bool | None = setting(None, "", "whether the table's first row holds column names")
    separator: kinds.Name | None = setting(None, "CHAR", "the character between fields, or 'tab'")
    decimal: Literal[".", ","] | None = setting(None, "MARK", "the decimal mark, '.' or ','")
    encoding: kinds.Name | None = setting(None, "NAME", "such as utf-8, utf-16 or windows-1252")
    sheet: kinds.Text | None = setting(None, "NAME", "the sheet to read, of a workbook that has several")
    missing_value: kinds.Texts = setting(
        [], "TEXT", f"a word or code that means no value, besides a blank and {' '.join(MISSING_VALUES)}"
    )
    not_missing: kinds.Texts = setting([], "TEXT", "one of those words, or a far number, that is a value")
    percent_as: PercentScale | None = setting(None, "", PERCENT_HELP)

    @field_validator("separator")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        if value in ("tab", "\\t"):
            return "\t"
        if value is not None and len(value) != 1:
            raise ValueError("give one character, or 'tab'")
        return value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            return value and codecs.lookup(value).name
        except LookupError:
            raise ValueError("no encoding has this name; try utf-8, utf-16 or windows-1252") from None


class InputSettings(CsvSettings):
    """Input"""

    input: kinds.Names = setting(..., "SRC", "a file, folder or glob, table:NAME, or a jdbc: URL")
    input_format: kinds.Name | None = setting(
        None, "FORMAT", "parquet, orc, csv, json, table or any Spark format (default: from the name)"
    )
    input_option: kinds.Pairs = setting(
        {}, "KEY=VALUE", "an option for Spark's reader; ${NAME} is taken from the environment"
    )
    where: kinds.Name | None = setting(None, "SQL", "use only the rows that meet this condition")
    date_col: kinds.Name | None = setting(None, "COL", "the column that dates each row")
    date_format: kinds.Name | None = setting(
        None, "PATTERN", "Spark's pattern for dates held as text, such as dd/MM/yyyy, if they do not show it"
    )
    run_date: datetime.date | None = setting(
        None, "YYYY-MM-DD", "the last day to use (default with --window or --start-date: today, in UTC)"
    )
    start_date: datetime.date | None = setting(
        None, "YYYY-MM-DD", "the first day to use, in place of --window"
    )
    window: kinds.Text | None = setting(
        None, "LENGTH", "how far back from the run date to go: 90d, 12w, 6m or 2y"
    )

    @field_validator("window")
    @classmethod
    def _window_has_a_length(cls, value: str | None) -> str | None:
        if value is not None and not WINDOW.fullmatch(value):
            raise ValueError("give a number of days, weeks, months or years, such as 90d, 12w, 6m or 2y")
        return value

    @model_validator(mode="after")
    def _input_is_whole(self) -> Self:
        if not self.input:
            raise ValueError("--input is required.")
        for field in ("run_date", "start_date", "window", "date_format"):
            self._needs(field, "date_col")
        self._at_most_one("start_date", "window")
        if self.start_date and self.run_date and self.start_date > self.run_date:
            raise ValueError(f"--start-date {self.start_date} is after --run-date {self.run_date}.")
        return self


class PeriodSettings(InputSettings):
    """Input"""

    period: Literal["day", "week", "month", "quarter"] | None = setting(
        None, "", "give the figures for each calendar period of --date-col (`monitor`'s default: month)"
    )

    @model_validator(mode="after")
    def _periods_have_dates(self) -> Self:
        self._needs("period", "date_col")
        return self


class TrackingSettings(Settings):
    """MLflow"""

    mlflow_experiment: kinds.Name | None = setting(None, "NAME", "log the run to this MLflow experiment")
    mlflow_tracking_uri: kinds.Name | None = setting(None, "URI", "where (default: MLFLOW_TRACKING_URI)")

    @model_validator(mode="after")
    def _tracking_is_whole(self) -> Self:
        self._needs("mlflow_tracking_uri", "mlflow_experiment")
        return self


class AttributeSettings(InputSettings):
    """Sensitive attributes"""

    sensitive: kinds.Names = setting([], "COL", "a categorical attribute, such as sex")
    band: kinds.NumberLists = setting(
        {}, "COL=EDGE,...", "a numeric attribute cut into bands, such as age=25,60"
    )
    group_probability: kinds.NameLists = setting(
        {},
        "NAME=COL,...",
        "an attribute known as a probability for each group",
    )
    derive: kinds.Pairs = setting({}, "NAME=SQL", "add a column computed by a Spark SQL expression")
    id: kinds.Name | None = setting(None, "COL", "the column that identifies a row or a person")
    sensitive_input: kinds.Name | None = setting(
        None, "SRC", "a restricted table of attributes, joined on --id"
    )
    sensitive_input_format: kinds.Name | None = setting(None, "FORMAT", "as --input-format, for that table")
    sensitive_input_option: kinds.Pairs = setting({}, "KEY=VALUE", "as --input-option, for that table")
    reference_groups: kinds.Pairs = like(GroupParams.referenceGroups)
    min_group_size: int = like(GroupParams.minGroupSize)
    weight: kinds.Name | None = setting(None, "COL", "a column of row weights")

    @model_validator(mode="after")
    def _has_groups(self) -> Self:
        if not self._given("sensitive", "band", "group_probability"):
            raise ValueError("No groups to compare. Give --sensitive COL, --band or --group-probability.")
        return self

    @model_validator(mode="after")
    def _attributes_are_whole(self) -> Self:
        self._needs("sensitive_input", "id")
        self._needs("sensitive_input_format", "sensitive_input")
        self._needs("sensitive_input_option", "sensitive_input")
        for name, edges in self.band.items():
            if not edges or sorted(set(edges)) != edges:
                raise ValueError(
                    f"--band {name} has the edges {edges}. Give them in rising order, once each."
                )
        return self
