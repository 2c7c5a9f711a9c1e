"""`train`: fit, save, load back, examine on held-out rows, commit, and perhaps promote."""

import logging
from contextlib import ExitStack
from typing import Any

from pyspark.sql import DataFrame

from spark_fair.batch.columns.learning import ColumnNote, notes_table
from spark_fair.batch.dataset.loading import provenance
from spark_fair.batch.dataset.splits import Dataset, open_dataset
from spark_fair.batch.features import FeaturePreparationModel
from spark_fair.batch.io import locations
from spark_fair.batch.io.outputs import write_report
from spark_fair.batch.monitoring.profile import TrainingProfile
from spark_fair.batch.names import matching_names
from spark_fair.batch.prices.examination import PriceExamination
from spark_fair.batch.runtime import failures, logs, secrets
from spark_fair.batch.runtime.result import ExitStatus, Result
from spark_fair.batch.runtime.session import job_session
from spark_fair.batch.settings.jobs import TrainSettings, default_goal
from spark_fair.batch.store import tracking
from spark_fair.batch.store.scorer import Scorer
from spark_fair.batch.store.versions import ModelStore
from spark_fair.batch.training import promotion
from spark_fair.batch.training.decisions import DecisionExamination
from spark_fair.batch.training.pipeline import make_estimator, preparation_of
from spark_fair.batch.training.promotion import build_manifest
from spark_fair.errors import InvalidInputError, SparkFairError, UnmetGoalError
from spark_fair.kinds import kind_of
from spark_fair.models.shared.stages import fit_together
from spark_fair.models.shared.summary import FairTrainingSummary

log = logging.getLogger(__name__)

_SMALL_GROUP = 1_000  # training rows


def run(settings: TrainSettings) -> Result:
    if settings.mlflow_experiment:
        tracking.require_mlflow()
    if settings.dry_run:
        return _dry_run(settings)
    with job_session("train", settings) as spark, logs.collected_warnings() as warnings:
        store = ModelStore.open_or_create(locations.writable_folder(spark, settings.store, "--store"))
        if settings.run_id and (earlier := store.version_of_run(settings.run_id)):
            return promotion.repeat(store, earlier, settings)
        baseline = store.in_service()
        # Other versions are scored on tonight's held-out rows, so their columns must be kept too. The newest
        # is the likeliest to be promoted while this run lasts.
        versions = dict.fromkeys([baseline, store.approved(), store.newest()])
        manifests = list(filter(None, map(store.readable_manifest, versions)))
        for kind in (kind for kind in map(kind_of, manifests) if kind.prices != settings.kind.prices):
            raise InvalidInputError(
                f"--store holds a {kind.title}, and prices cannot replace decisions or the reverse. Give "
                "another --store."
            )
        needed = [name for manifest in manifests for name in manifest["input"]["needed"]]
        with open_dataset(spark, settings, also_keep=needed) as data:
            try:
                fitted, small_groups = _fit(data, settings)
            except UnmetGoalError as error:
                log.error("No version was made. %s", error)
                facts = {"version": None, "verdict": "fail", "report": None, "promoted": False}
                return Result(
                    {**facts, "in_service": baseline, "best_ratio": error.best_ratio}, ExitStatus.NOT_PASSED
                )
            version = store.new_version()
            try:
                notes = {"warnings": warnings, "small_groups": small_groups}
                manifest, recheck = _write_version(store, version, fitted, data, settings, notes)
            except BaseException:
                store.folder(version).delete()
                raise
            committed = store.commit(version, manifest, settings.run_id)
            if committed != version:
                return promotion.repeat(store, committed, settings)
            log.info("Stored version %s.", version)
            result = promotion.conclude(store, version, settings, recheck)
    if settings.mlflow_experiment:
        result.facts["mlflow_run"] = tracking.log_version(
            settings.mlflow_experiment,
            settings.mlflow_tracking_uri,
            store.folder(version),
            manifest,
            result.facts["promoted"],
        )
    return result


def _dry_run(settings: TrainSettings) -> Result:
    """Every check of the input that a real run makes. The store is neither read nor made."""
    columns: list[ColumnNote] = []
    refusal = None
    with job_session("train", settings) as spark, logs.collected_warnings() as warnings, ExitStack() as rows:
        try:
            with failures.gathered():
                data = rows.enter_context(open_dataset(spark, settings))
                columns = data.columns
                estimator = make_estimator(data, settings, _goal(data, settings))
            # Some errors show only to the estimator, so it is given the rows, but takes no step.
            fit_together([estimator.setMaxIter(0)], _for_fit(data, preparation_of(data, settings)))
        except InvalidInputError as error:
            refusal = secrets.scrub(str(error))
    parts = [
        *[str(notes_table(columns))] * bool(columns),
        *(f"Warning: {warning}" for warning in warnings),
        refusal or f"No errors. {_sizes(data)}",
    ]
    return Result({}, ExitStatus.BAD_INPUT if refusal else ExitStatus.DONE, "\n\n".join(parts))


def _sizes(data: Dataset) -> str:
    return f"There are {data.counts['train']:,} rows to train on, and {data.counts['held_out']:,} held out."


def _goal(data: Dataset, settings: TrainSettings) -> dict[str, Any]:
    goal = settings.goal
    if not settings.has_goal:
        ratio = goal["minImpactRatio"] = default_goal(settings.required_ratio)
        log.info(
            "No goal was given, so the fit aims at an impact ratio of %g, above the gate's %g.",
            ratio,
            settings.required_ratio,
        )
    if isinstance(bound := goal["covarianceBound"], dict):
        goal["covarianceBound"] = {
            next(iter(matching_names(name, data.train.columns)), name): value for name, value in bound.items()
        }
    return goal


def _for_fit(data: Dataset, preparation: FeaturePreparationModel) -> DataFrame:
    return data.with_groups(preparation.for_fit(data.train))


def _fit(data: Dataset, settings: TrainSettings) -> tuple[Scorer, dict[str, Any] | None]:
    estimator = make_estimator(data, settings, _goal(data, settings))
    preparation = preparation_of(data, settings)
    log.info("%s", _sizes(data))
    rows = _for_fit(data, preparation)
    model = estimator.fit(rows)
    log.info("The fit, on the training rows:\n%s", model.summary)
    small_groups = None if settings.regressor else _without_small_groups(estimator, model.summary, rows)
    return Scorer.of_fit(preparation, model, data.derivations), small_groups


def _without_small_groups(
    estimator: Any, summary: FairTrainingSummary, rows: DataFrame
) -> dict[str, Any] | None:
    """What they cost, by a second fit. None unless some bind, and two larger groups are left to compare."""
    sizes, groups = summary.bindingGroups["count"], summary.groups.dropna(subset="group")
    if not (sizes < _SMALL_GROUP).any():
        return None
    least = int(sizes[sizes < _SMALL_GROUP].max()) + 1
    if not groups.attribute[groups["count"] >= least].duplicated().any():
        return None
    [(model, _)] = fit_together([estimator.copy().setMinGroupSize(least)], rows)
    return {"min_group_size": least, "auc": model.summary.areaUnderROC}


def _write_version(
    store: ModelStore,
    version: str,
    fitted: Scorer,
    data: Dataset,
    settings: TrainSettings,
    notes: dict[str, Any],
) -> tuple[dict[str, Any], promotion.Recheck]:
    """Everything but the commit. The copy that is examined is loaded back, as `score` will load it."""
    folder = store.folder(version)
    fitted.save(folder)
    candidate = Scorer.load(folder, derivations={})  # the held-out rows have their derived columns already
    if candidate.learnt != fitted.learnt:
        raise SparkFairError(f"The pipeline saved in {folder} loads back changed, so it was not committed.")
    TrainingProfile.of_training_rows(data.train.sparkSession, candidate, data.sample).save(folder)
    found = (PriceExamination if settings.regressor else DecisionExamination)(candidate, data, settings)
    serving, checks = found.compare(store, store.in_service())
    manifest = build_manifest(version, found, serving, checks, notes)
    name, given = settings.model_name, manifest["settings"].items()
    report = found.report(
        manifest, store.readable_manifest(serving.version if serving else None)
    ).with_provenance(
        version=version,
        run_id=settings.run_id,
        features=data.features,
        training_settings={name: value for name, value in given if value not in (None, [], {})},
        **provenance(settings, data.account),
    )
    write_report(
        report.with_title(f"{name}, version {version}" if name else f"Model version {version}"), folder
    )
    return manifest, lambda other: found.compare(store, other)[1]
