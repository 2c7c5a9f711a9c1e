"""`tradeoff`: search for a fairer model, and keep a table, a page and a JSON file as the record."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Any

from spark_fair.batch.columns.encodings import number_of
from spark_fair.batch.dataset.loading import provenance
from spark_fair.batch.dataset.selection import date_range
from spark_fair.batch.dataset.splits import Dataset, open_dataset
from spark_fair.batch.features import FeaturePreparationModel
from spark_fair.batch.io.outputs import report_folder, write_files
from spark_fair.batch.names import matching_names
from spark_fair.batch.prices.tradeoff import search as price_search
from spark_fair.batch.runtime import logs, secrets
from spark_fair.batch.runtime.result import Result
from spark_fair.batch.runtime.session import job_session
from spark_fair.batch.settings.jobs import TradeoffSettings
from spark_fair.batch.settings.model import ModelSettings
from spark_fair.batch.settings.parsing import command_line
from spark_fair.batch.training.pipeline import make_estimator, preparation_of, prepared
from spark_fair.report.formats import json_safe
from spark_fair.tradeoff import Tradeoff, tradeoff
from spark_fair.tradeoff.candidates import SearchEntry
from spark_fair.tradeoff.page import render

log = logging.getLogger(__name__)

_FILES = ("tradeoff.csv", "tradeoff.html", "tradeoff.json")
_PRINTED = ("validation_impact_ratio", "validation_accuracy", "validation_auc", "goal_met")
_NAMING_COLUMNS = ("categorical", "exact_levels", "fixed_cols", "monotone", "special_values", "reason_text")
_NAMING_SLOTS = ("lower_bounds_on_coefficients", "upper_bounds_on_coefficients")


def run(settings: TradeoffSettings) -> Result:
    with job_session("tradeoff", settings) as spark, logs.collected_warnings() as warnings:
        folder = report_folder(spark, settings, _FILES)
        places = {
            key: str(folder / name) for key, name in zip(("table", "report", "record"), _FILES, strict=True)
        }
        with open_dataset(spark, settings) as data:
            champion = data.champion
            data = _only_compared(data) if settings.only_compares_champion else data
            preparation = preparation_of(data, settings)
            _warn_if_commands_split_otherwise(settings)
            facts = {
                **provenance(settings, data.account),
                "label": ", favorable if ".join(
                    filter(None, [data.outcomes.column, " or ".join(data.outcomes.favorable)])
                ),
                "features": data.features,
                "warnings_about_the_input": " ".join(warnings),
            }
            if settings.regressor:
                texts, found = price_search(data, settings, facts)
                write_files(folder, dict(zip(_FILES, texts, strict=True)))
                return Result(places | {"input_rows": data.account} | found)
            path = tradeoff(
                make_estimator(data, settings, goal={}),
                prepared(data.train, data, preparation),
                prepared(data.held_out, data, preparation),
                factors=settings.factors or None,
                ratios=settings.ratios or None,
                champion=champion,
                without_each_column=settings.without_each_column and _slots_by_column(preparation),
            )
        record = path.record(
            facts,
            min_impact_ratio=settings.required_ratio,
            metric=settings.metric,
            tolerance=settings.tolerance,
            command=_TrainCommand(settings, preparation, data.champion, path),
        )
        write_files(folder, dict(zip(_FILES, (path.to_csv(), render(record), record.to_json()), strict=True)))
    log.info("The search:\n%s", path)
    if record.refusal:
        log.warning("%s", record.refusal)  # a search that finds nothing is still a finished search
    points = json_safe(path.table[[path.setting, *_PRINTED]])
    return Result(
        {
            **places,
            "input_rows": data.account,
            "best": None if record.chosen is None else points[record.chosen],
            "alternatives": list(record.alternatives.candidate),
            "points": points,
        }
    )


def _only_compared(data: Dataset) -> Dataset:
    """With the champion's score as a number beside the features, and not among them."""
    champion = data.features[-1]
    held_out = data.held_out.withColumn(champion, number_of(data.held_out, champion))
    return replace(data, learnt=data.learnt[:-1], champion=None, held_out=held_out)


def _slots_by_column(preparation: FeaturePreparationModel) -> dict[str, list[int]]:
    slots: dict[str, list[int]] = {}
    for slot, name in enumerate(preparation.slotInputs):
        slots.setdefault(name, []).append(slot)
    return slots


def _warn_if_commands_split_otherwise(settings: TradeoffSettings) -> None:
    is_by_content = not (settings.id or settings.validation or settings.validation_where)
    if is_by_content and (settings.without_each_column or settings.only_compares_champion):
        log.warning(
            "Without --id, rows are held out by a hash of their columns. A recorded command that uses fewer "
            "columns will hold out other rows, and so train a slightly different model."
        )


@dataclass(frozen=True)
class _TrainCommand:
    """Writes the `train` command that makes a candidate, from the same rows."""

    settings: TradeoffSettings
    preparation: FeaturePreparationModel
    corrected_champion: str | None
    path: Tradeoff

    def __call__(self, candidate: SearchEntry) -> str:
        values = self.settings.model_dump(include=set(ModelSettings.model_fields), exclude_unset=True)
        values |= {"run_date": date_range(self.settings)[1], "champion": self.corrected_champion}
        if candidate.left_out:
            values["champion"] = None
        if candidate.left_out or self.settings.only_compares_champion:
            values |= self._without(candidate.left_out, values)
        if candidate.kind == "goal":
            values[self.path.setting] = candidate.value
        else:
            values |= {"covariance_bound": math.inf, "ratio_confidence": None}
        if not self.path.candidate_models[candidate.name].summary.goalMet:
            values["on_unmet_goal"] = "warn"
        values["store"] = f"{self.settings.output.rstrip('/')}/models"
        return command_line("train", secrets.masked(values))

    def _without(self, column: str | None, values: dict[str, Any]) -> dict[str, Any]:
        """`train` refuses a setting that names what is no feature."""
        gone = (column, self.corrected_champion) if column else ()
        kept = [feature for feature in self.preparation.features if feature.name not in gone]
        names = [feature.name for feature in kept]
        slots = {slot for feature in kept for slot in feature.slots}
        changed: dict[str, Any] = {"feature": [name for name in names if name != self.corrected_champion]}
        for field in (*_NAMING_COLUMNS, *_NAMING_SLOTS):
            given = values.get(field) or []
            keys = [
                key
                for key in given
                if (key in slots if field in _NAMING_SLOTS else matching_names(key, names))
            ]
            changed[field] = {key: given[key] for key in keys} if isinstance(given, dict) else keys
        return changed
