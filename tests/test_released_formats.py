"""What each release saved must still open, and do as it did. See tests/fixtures/regenerate.py."""

import importlib
import json
import os
import pkgutil
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.classification import LinearSVCModel, LogisticRegressionModel

import spark_fair
from spark_fair.batch.cli import main
from spark_fair.batch.examples.loans import loan_applications
from spark_fair.classification import FairLogisticRegression, FairLogisticRegressionModel
from spark_fair.engine.persistence import Savable
from spark_fair.errors import InvalidInputError
from tests.fixtures.regenerate import FIXTURES, TRAIN_FLAGS, behaviour, frame, params, scored_by_store

# The deployment tests set this to what the other version of Spark has just written.
FOLDER = Path(os.environ.get("SPARK_FAIR_FIXTURES", FIXTURES))
RELEASES = sorted(file.parent.name for file in FOLDER.glob("*/expected.json"))
CURRENT = FOLDER / spark_fair.__version__


def expected(release):
    return json.loads((FOLDER / release / "expected.json").read_text())


def saved(kind):
    return [
        (release, folder.name)
        for release in RELEASES
        for folder in sorted((FOLDER / release / kind).iterdir())
    ]


def applications(spark, release):
    return frame(spark, pd.read_csv(FOLDER / release / "applications.csv"))


def decided(rows, approx=lambda score: score):
    """Reasons are ranked by today's rule, so only who gets them is compared."""
    return [row | {"score": approx(row["score"]), "reasons": row["reasons"] is None} for row in rows]


def changed(file, change):
    record = json.loads(file.read_text())
    change(record)
    file.write_text(json.dumps(record))


def test_this_release_has_a_fixture_of_every_stage_that_can_be_saved():
    def leaves(cls):
        ours = [child for child in cls.__subclasses__() if child.__module__.startswith("spark_fair.")]
        return {name for child in ours for name in leaves(child)} or {cls.__name__}

    for module in pkgutil.walk_packages(spark_fair.__path__, "spark_fair."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    assert leaves(Savable) <= set(expected(spark_fair.__version__)["stages"])


@pytest.mark.parametrize(("release", "name"), saved("stages"))
def test_a_saved_stage_keeps_its_params_and_its_output(spark, release, name):
    then = expected(release)["stages"][name]
    stage = getattr(importlib.import_module(then["module"]), name).load(
        str(FOLDER / release / "stages" / name)
    )
    assert {key: value for key, value in params(stage).items() if key in then["params"]} == then["params"]
    now = behaviour(stage, applications(spark, release))
    assert now.keys() == then["behaviour"].keys()
    for column, values in now.items():
        np.testing.assert_allclose(values, then["behaviour"][column], rtol=1e-9, atol=1e-12, err_msg=column)
    if hasattr(stage, "summary"):
        assert (
            stage.summary.goalMet
            and "met" in str(stage.summary)
            and stage.summary.groups["count"].sum() >= stage.summary.numRows
        )


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), saved("mllib"))
def test_mllib_decides_with_an_export_as_the_model_did(spark, release, name):
    mllib = LogisticRegressionModel if "Logistic" in name else LinearSVCModel
    now = behaviour(mllib.load(str(FOLDER / release / "mllib" / name)), applications(spark, release))
    then = expected(release)["stages"][name]["behaviour"]
    assert now["prediction"] == then["prediction"] and set(now["prediction"]) == {0, 1}
    np.testing.assert_allclose(now["rawPrediction"], then["rawPrediction"], atol=1e-12)


@pytest.mark.parametrize("release", RELEASES)
def test_a_store_scores_as_it_did(spark, release, tmp_path):
    now = scored_by_store(FOLDER / release, tmp_path / "decisions")
    assert decided(now) == decided(expected(release)["store"], pytest.approx)


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_a_store_takes_a_new_version_and_rolls_back_to_its_own(spark, release, tmp_path, capsys):
    def job(*arguments):
        assert main([*map(str, arguments), "--store", str(store)]) == 0
        return json.loads(capsys.readouterr().out)

    store, old = (
        shutil.copytree(FOLDER / release / "store", tmp_path / "store"),
        expected(release)["store"][0],
    )
    loan_applications(2000, seed=1).to_csv(tmp_path / "loans.csv", index=False)
    trained = job("train", "--input", tmp_path / "loans.csv", *TRAIN_FLAGS)
    assert trained["in_service"] == trained["version"] != old["model_version"]
    assert job("models", "rollback")["in_service"] == old["model_version"]


@pytest.mark.slow
def test_a_first_release_store_keeps_its_history_and_every_version_scores_as_it_did(spark, tmp_path, capsys):
    folder = FIXTURES / "1.0.0" / "several-versions"
    then = json.loads((folder / "history.json").read_text())
    assert main(["models", "list", "--store", str(folder / "store"), "--format", "json"]) == 0
    now = json.loads(capsys.readouterr().out)
    assert now["in_service"] == then["list"]["in_service"]
    for table in ("versions", "history"):
        for old, new in zip(then["list"][table], now[table], strict=True):
            assert old.items() <= new.items()
    for version, rows in then["scores"].items():
        scored = scored_by_store(folder.parent, tmp_path / "decisions", folder / "store", version)
        assert decided(scored) == decided(rows, pytest.approx)


@pytest.mark.parametrize(
    ("part", "addition", "named"),
    [
        ("sparkFair", {"formatVersion": 99}, "format version 99"),
        ("paramMap", {"novel": 1}, "the Param 'novel'"),
    ],
)
def test_a_stage_from_a_newer_release_is_refused_by_name(spark, tmp_path, part, addition, named):
    def make_newer(metadata):
        metadata["sparkFair"]["libraryVersion"] = "7.1.0"
        metadata[part] |= addition

    folder = shutil.copytree(CURRENT / "stages" / "FairLogisticRegressionModel", tmp_path / "model")
    changed(next(folder.glob("metadata/part-*")), make_newer)
    with pytest.raises(InvalidInputError, match=rf"{named}, written by spark_fair 7\.1\.0.*Upgrade"):
        FairLogisticRegressionModel.load(str(folder))


@pytest.mark.parametrize("file", ["store.json", "service/*.json", "versions/*/manifest.json"])
def test_a_store_from_a_newer_release_is_refused_by_name(spark, tmp_path, file, capsys):
    store = shutil.copytree(CURRENT / "store", tmp_path / "store")
    changed(next(store.glob(file)), lambda record: record.update(format_version=99, written_by="7.1.0"))
    assert main(["models", "show", "--store", str(store)]) == 2
    assert "format version 99, written by spark_fair 7.1.0" in capsys.readouterr().err


def test_an_estimator_saved_with_the_scope_auto_gets_the_population_scope(spark, tmp_path):
    FairLogisticRegression(sensitiveCols=["sex"], ratioScope="training").save(str(tmp_path / "saved"))
    for file in (tmp_path / "saved/metadata").iterdir():
        file.unlink() if file.suffix == ".crc" else file.write_text(
            file.read_text().replace('"training"', '"auto"')
        )
    assert FairLogisticRegression.load(str(tmp_path / "saved")).getRatioScope() == "population"
