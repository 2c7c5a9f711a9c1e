"""`train`: fit, save, load back, examine on held-out rows, commit, and perhaps promote."""

import logging
from collections.abc import Callable
from typing import Any

from spark_fair.batch.dataset.provenance import provenance
from spark_fair.batch.dataset.splits import Dataset, open_dataset
from spark_fair.batch.io import files, tracking
from spark_fair.batch.io.reports import write_report
from spark_fair.batch.io.spelling import matching_names
from spark_fair.batch.runtime import logs
from spark_fair.batch.runtime.result import ExitStatus, Result
from spark_fair.batch.runtime.session import job_session
from spark_fair.batch.settings.jobs import TrainSettings
from spark_fair.batch.store.scorer import Scorer
from spark_fair.batch.store.versions import ModelStore, ServiceChangedError
from spark_fair.batch.training import gate
from spark_fair.batch.training.holdout_evaluation import HoldoutEvaluation, compare_with, evaluate_holdout
from spark_fair.batch.training.manifest import build_manifest, version_report
from spark_fair.batch.training.pipeline import fit_preparation, make_classifier, prepared
from spark_fair.errors import SparkFairError, UnmetGoalError

log = logging.getLogger(__name__)

Recheck = Callable[[str | None], gate.Check]


def run(settings: TrainSettings) -> Result:
    if settings.mlflow_experiment:
        tracking.require_mlflow()
    with job_session("train", settings) as spark, logs.collected_warnings() as warnings:
        store = ModelStore.open_or_create(files.writable_folder(spark, settings.store, "--store"))
        if settings.run_id and (earlier := store.version_of_run(settings.run_id)):
            return _repeat(store, earlier, settings)
        baseline = store.in_service()
        # The model in service is scored on tonight's held-out rows, so its columns must be kept too. So are
        # those of the newest version, which is the likeliest to be promoted while this run lasts.
        rivals = [store.manifest(version) for version in (baseline, store.newest()) if version]
        needed = [name for rival in rivals for name in rival["input"]["needed"]]
        with open_dataset(spark, settings, also_keep=needed) as data:
            try:
                fitted = _fit(data, settings)
            except UnmetGoalError as error:
                log.error("No version was made. %s", error)
                facts = {"version": None, "verdict": "fail", "report": None, "promoted": False}
                return Result(
                    {**facts, "in_service": baseline, "best_ratio": error.best_ratio}, ExitStatus.NOT_PASSED
                )
            version = store.new_version()
            try:
                manifest, holdout = _write_version(store, version, fitted, data, settings, warnings)
            except BaseException:
                store.folder(version).delete()
                raise
            committed = store.commit(version, manifest, settings.run_id)
            if committed != version:
                return _repeat(store, committed, settings)
            log.info("Stored version %s.", version)
            result = _conclude(
                store,
                version,
                settings,
                lambda other: compare_with(store, other, holdout, data, settings),
            )
    if settings.mlflow_experiment:
        result.facts["mlflow_run"] = tracking.log_version(
            settings.mlflow_experiment,
            settings.mlflow_tracking_uri,
            store.folder(version),
            manifest,
            result.facts["promoted"],
        )
    return result


def _goal(data: Dataset, settings: TrainSettings) -> dict[str, Any]:
    goal = settings.goal
    if not settings.has_goal:
        ratio = goal["minImpactRatio"] = gate.default_goal(settings.gate_ratio)
        log.info(
            "No goal was given, so the fit aims at an impact ratio of %g, above the gate's %g.",
            ratio,
            settings.gate_ratio,
        )
    if isinstance(bound := goal["covarianceBound"], dict):
        goal["covarianceBound"] = {
            next(iter(matching_names(name, data.train.columns)), name): value for name, value in bound.items()
        }
    return goal


def _fit(data: Dataset, settings: TrainSettings) -> Scorer:
    estimator = make_classifier(data, settings, _goal(data, settings))
    preparation = fit_preparation(data, settings)
    classifier = estimator.fit(prepared(data.train, data, preparation))
    log.info("The fit, on the training rows:\n%s", classifier.summary)
    return Scorer(preparation, classifier, data.derivations)


def _write_version(
    store: ModelStore,
    version: str,
    fitted: Scorer,
    data: Dataset,
    settings: TrainSettings,
    warnings: list[str],
) -> tuple[dict[str, Any], HoldoutEvaluation]:
    """Everything but the commit. The copy that is examined is loaded back, as `score` will load it."""
    folder = store.folder(version)
    fitted.save(folder)
    candidate = Scorer.load(folder, derivations={})  # the held-out rows have their derived columns already
    if _learnt(candidate) != _learnt(fitted):
        raise SparkFairError(f"The pipeline saved in {folder} loads back changed, so it was not committed.")
    holdout = evaluate_holdout(candidate, data, settings)
    baseline, previous = store.in_service(), store.newest()
    checks = [*holdout.checks, compare_with(store, baseline, holdout, data, settings)]
    manifest = build_manifest(version, settings, data, candidate, holdout, checks, baseline, warnings)
    report = version_report(holdout.report, manifest, store.manifest(previous) if previous else None)
    write_report(report.with_provenance(provenance(settings)), folder)
    return manifest, holdout


def _learnt(scorer: Scorer) -> tuple[Any, ...]:
    model = scorer.classifier
    return scorer.preparation.features, list(model.coefficients), model.intercept, model.getThreshold()


def _repeat(store: ModelStore, version: str, settings: TrainSettings) -> Result:
    """Finish what the first run with this id left undone, but never undo a later rollback or promotion."""
    log.info("Run id %s has already made version %s, so no other is made.", settings.run_id, version)
    has_served = any(event.version == version for event in store.history())
    result = _conclude(store, version, settings, recheck=None, promoted=has_served)
    result.facts["repeated"] = True
    return result


def _conclude(
    store: ModelStore, version: str, settings: TrainSettings, recheck: Recheck | None, promoted: bool = False
) -> Result:
    manifest = store.manifest(version)
    verdict = manifest["gate"]["verdict"]
    for check in manifest["gate"]["checks"]:
        level = logging.INFO if check["verdict"] == "pass" else logging.ERROR
        log.log(level, "Gate, %s: %s. %s", check["name"], check["verdict"], check["detail"])
    is_held_back = verdict != "pass"
    if settings.promote and not is_held_back and not promoted:
        promoted = _promote(store, version, manifest["gate"]["compared_with"], settings, recheck)
        is_held_back = not promoted
    in_service = store.in_service()
    if is_held_back and not promoted:
        log.error(
            "Version %s was not promoted, and %s. A person may decide otherwise with "
            "`spark-fair models promote --version %s --override --reason ...`.",
            version,
            f"{in_service} stays in service" if in_service else "nothing is in service",
            version,
        )
    facts = {
        "version": version,
        "verdict": verdict,
        "report": str(store.folder(version) / "report.html"),
        "promoted": promoted,
        "in_service": in_service,
        "repeated": False,
        "metrics": manifest["metrics"],
        "rows": manifest["rows"],
        "features": manifest["features"],
    }
    return Result(facts, ExitStatus.NOT_PASSED if is_held_back else ExitStatus.DONE)


def _promote(
    store: ModelStore, version: str, baseline: str | None, settings: TrainSettings, recheck: Recheck | None
) -> bool:
    """Replace only the model that the gate compared with. If another has taken its place, compare again."""
    reason = "Passed the gate."
    while True:
        try:
            store.replace(baseline, version, settings.by, reason)
            log.info("Version %s is in service.", version)
            return True
        except ServiceChangedError:
            baseline = store.in_service()
        if baseline == version:  # a run with the same id got there first
            return True
        if recheck is None:
            log.error("Version %s has gone into service since %s passed the gate.", baseline, version)
            return False
        check = recheck(baseline)
        if check.verdict != "pass":
            log.error(
                "Version %s went into service during this run. %s: %s", baseline, check.name, check.detail
            )
            return False
        reason = f"Passed the gate, and again after another promotion. {check.name}: {check.detail}"
