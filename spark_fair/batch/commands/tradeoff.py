"""`tradeoff`: fit a path of goals, and keep its table and page as the record of the search."""

import logging

from spark_fair.batch.dataset.provenance import provenance
from spark_fair.batch.dataset.splits import open_dataset
from spark_fair.batch.io import files
from spark_fair.batch.io.reports import write_files
from spark_fair.batch.runtime import logs
from spark_fair.batch.runtime.result import Result
from spark_fair.batch.runtime.session import job_session
from spark_fair.batch.settings.jobs import TradeoffSettings
from spark_fair.batch.training.pipeline import fit_preparation, make_classifier, prepared
from spark_fair.errors import UnmetGoalError
from spark_fair.report.formats import json_safe
from spark_fair.tradeoff import tradeoff

log = logging.getLogger(__name__)

_PRINTED = ("validation_impact_ratio", "validation_accuracy", "validation_auc", "goal_met")


def run(settings: TradeoffSettings) -> Result:
    with job_session("tradeoff", settings) as spark, logs.collected_warnings() as warnings:
        folder = files.writable_folder(spark, settings.output, "--output")
        with open_dataset(spark, settings) as data:
            preparation = fit_preparation(data, settings)
            preparation.surprises(data.held_out).warn("held-out rows")
            facts = {
                **provenance(settings),
                "label": f"{data.outcomes.column}, favorable if {' or '.join(data.outcomes.favorable)}",
                "features": data.features,
                "warnings_about_the_input": " ".join(warnings),
            }
            path = tradeoff(
                make_classifier(data, settings, goal={}),
                prepared(data.train, data, preparation),
                prepared(data.held_out, data, preparation),
                factors=settings.factors or None,
                ratios=settings.ratios or None,
            )
        page = path.to_html(facts, min_impact_ratio=settings.min_impact_ratio, metric=settings.metric)
        write_files(folder, {"tradeoff.csv": path.to_csv(), "tradeoff.html": page})
    log.info("The path:\n%s", path)
    points = json_safe(path.table[[path.setting, *_PRINTED]])
    try:
        best = points[path.best_index(settings.min_impact_ratio, settings.metric)]
    except UnmetGoalError as error:
        log.warning("%s", error)  # a search that finds nothing is still a finished search
        best = None
    return Result(
        {
            "report": str(folder / "tradeoff.html"),
            "table": str(folder / "tradeoff.csv"),
            "best": best,
            "points": points,
        }
    )
