"""Unity Catalog's volumes as users describe them: mounted, open to Spark, and shut to Hadoop's file API."""

import pandas as pd
import pytest
from pyspark.ml import PipelineModel

from spark_fair.batch.io import locations
from spark_fair.engine import jvm, persistence
from tests.batch.conftest import LOAN_FLAGS
from tests.batch.object_store import ObjectStore
from tests.engine.test_persistence import Note


@pytest.fixture
def volume(spark, tmp_path, monkeypatch):
    def refusing(spark, path):
        assert str(tmp_path / "Volumes" / "bank") not in path, f"Hadoop's FileSystem was asked for {path}"
        return hadoop_path(spark, path)

    hadoop_path = jvm.hadoop_path
    ObjectStore(spark, "dbfs")
    monkeypatch.setattr(jvm, "hadoop_path", refusing)
    monkeypatch.setattr(persistence, "_VOLUMES", f"{tmp_path}/Volumes/")
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "15.4")
    (tmp_path / "Volumes" / "bank").mkdir(parents=True)
    return tmp_path / "Volumes" / "bank"


def test_a_stage_is_saved_replaced_and_loaded(volume):
    Note("first").save(f"dbfs:{volume}/note")
    Note("second").write().overwrite().save(f"{volume}/note")
    assert Note.load(f"dbfs:{volume}/note").text == "second"


@pytest.mark.slow
def test_the_jobs_keep_their_inputs_store_and_outputs_there(job, volume, loans):
    loans.to_csv(volume / "loans.csv.gz", index=False)
    loans.to_csv(volume / "loans.zip", index=False)
    places = ("--store", volume / "store", "--result-file", volume / "result.json")
    trained = job("train", "--input", f"dbfs:{volume}/loans.csv.gz", *LOAN_FLAGS, *places, "--promote")
    assert trained.status == 0, trained.err
    for mode, copies in (("overwrite", 1), ("append", 2), ("overwrite", 1)):
        output = ("--output", volume / "decisions", "--output-mode", mode)
        scored = job("score", "--input", f"dbfs:{volume}/loans.zip", *places, *output)
        assert scored.status == 0, scored.err
        assert len(pd.read_parquet(volume / "decisions")) == copies * len(loans)
    assert len(PipelineModel.load(f"{volume}/store/versions/{trained.json['version']}/pipeline").stages) == 2


def test_a_macs_volumes_are_plain_folders(spark, monkeypatch):
    monkeypatch.delenv("DATABRICKS_RUNTIME_VERSION", raising=False)
    assert locations.locate(spark, "/Volumes/Backup/models").uri == "file:/Volumes/Backup/models"
