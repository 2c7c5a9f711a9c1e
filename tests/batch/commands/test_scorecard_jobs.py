"""A scorecard that repairs a champion, through `train`, the store and `score`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import PipelineModel
from scipy import special

from tests.models.binned.applicants import applicants
from tests.models.binned.local import points_by_hand

FLAGS = (
    *("--label", "label", "--favorable-label", "1", "--sensitive", "group", "--id", "id"),
    "--classifier",
    "scorecard",
)
CONFIG = """
champion = "Old Score"
selection-rate = 0.6
min-impact-ratio = 0.95
max-bins = 6
anchor-points = 700
special-values = { months_since = [-7] }
reason-text = { income = "Income too low", purpose = "Purpose, as stated" }
"""


def as_exported(table):
    """The champion is a probability, and a level has several spellings."""
    table = table.assign(
        label=table.label.astype(int), **{"Old Score": special.expit(table.log_odds - table.hidden / 2)}
    )
    return table.drop(columns=["log_odds", "hidden"]).assign(
        purpose=table.purpose.mask((table.purpose == "car") & (table.id % 3 == 0), "CAR")
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scorecard")
    as_exported(applicants(5000)).to_csv(folder / "history.csv", index=False)
    (folder / "job.toml").write_text(CONFIG)
    return folder


@pytest.fixture(scope="module")
def version(job, folder):
    done = job(
        *("train", "--input", folder / "history.csv", *FLAGS, "--config", folder / "job.toml", "--promote"),
        *("--store", folder / "store", "--monotone", "INCOME=up", "--monotone", "age=free"),
    )
    assert done.status == 0, done.err
    return Path(done.json["report"]).parent


@pytest.fixture(scope="module")
def card(version):
    return PipelineModel.load(str(version / "pipeline")).stages[-1].card


def test_the_flags_reach_the_card_and_spellings_share_a_bin(card):
    income, age, months, purpose = card.characteristics
    assert (income.direction, age.direction, income.reason) == (1, 0, "Income too low")
    assert months.binning.specials == (-7,) and max(income.binning.intervals, age.binning.intervals) <= 6
    assert purpose.binning.levels == ("boat", "car", "home")
    assert (card.scale.anchor_points, card.champion.column) == (700, "Old Score")


def test_the_manifest_sets_the_model_beside_its_champion_on_the_held_out_rows(version):
    manifest = json.loads((version / "manifest.json").read_text())
    champion, metrics = manifest["champion"], manifest["metrics"]
    assert champion["model"]["impact_ratio"] == pytest.approx(metrics["impactRatio"])
    assert champion["model"]["auc"] == pytest.approx(metrics["areaUnderROC"], abs=1e-3)
    assert champion["selection_rate"] == pytest.approx(champion["model"]["selection_rate"], abs=0.002)
    assert champion["impact_ratio"] < 0.8 < metrics["impactRatio"]
    assert sum(group["count"] for group in champion["groups"]) == manifest["rows"]["held_out"]
    assert metrics["logLoss"] > 0


def test_monitor_watches_a_card_and_its_champion(job, folder, version, tmp_path):
    recent = as_exported(applicants(1200, seed=1)).assign(day=["2026-01-05", "2026-01-12"] * 600)
    recent.loc[recent.day == "2026-01-12", "Old Score"] **= 4
    recent.loc[0, "Old Score"] = np.nan
    recent.to_parquet(tmp_path / "recent.parquet")
    places = ("--store", folder / "store", "--input", tmp_path / "recent.parquet", "--output", tmp_path)
    done = job("monitor", *places, "--date-col", "day", "--period", "week")
    report = json.loads((tmp_path / "report.json").read_text())
    assert done.status == 3 and {alert["period"] for alert in report["alerts"]} == {"2026-W03"}
    assert [alert["subject"] for alert in report["alerts"] if alert["kind"] == "feature"] == ["Old Score"]
    assert report["periods"][0]["undecided"] == 1 and "points or more" in report["cutoff"]


@pytest.mark.slow
def test_score_adds_the_cards_points_and_no_decision_where_it_cannot_read(job, folder, card, tmp_path):
    new = as_exported(applicants(200, seed=1)).drop(columns=["label", "group"])
    new.loc[0, "Old Score"] = np.nan
    typed = new.astype({"income": object}).rename(columns={"age": "Age"})
    typed.loc[1, "income"] = "lots"
    typed.to_csv(tmp_path / "new.csv", index=False)
    typed[:1].to_csv(tmp_path / "unscored.csv", index=False)
    flags = ("score", "--store", folder / "store", "--output", tmp_path / "out", "--reasons", 4)
    assert "'Old Score'" in job(*flags, "--input", tmp_path / "unscored.csv").refusal()
    done = job(*flags, "--input", tmp_path / "new.csv", "--handle-invalid", "skip")
    out = pd.read_parquet(tmp_path / "out").astype({"id": int}).sort_values("id", ignore_index=True)
    assert done.json["undecided"] == 2 and out[["decision", "points", "score"]][:2].isna().all(axis=None)
    expected = points_by_hand(card, new.assign(purpose=new.purpose.str.lower())[2:])
    np.testing.assert_array_equal(out.points[2:], expected)
    np.testing.assert_array_equal(out.decision[2:], expected >= card.cutoff_points)
    assert list(out)[:6] == list(typed) and out.purpose.equals(typed.purpose)
    assert "Purpose, as stated: CAR" in set(out.reasons.explode())


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--monotone", "income=sideways"], "--monotone"),
        (["--monotone", "incme=up"], "--monotone names 'incme'"),
        (["--champion", "purpose", "--handle-invalid", "skip"], "--champion needs a score, but 'purpose'"),
        (["--champion", "age"], "no champion's score 'age'"),
        (["--champion", "label"], "--champion 'label' cannot be a feature"),
    ],
)
def test_bad_flags_are_refused(job, folder, tmp_path, flags, words):
    done = job("train", "--input", folder / "history.csv", *FLAGS, "--store", tmp_path / "store", *flags)
    assert words in done.refusal()


def test_only_a_scorecard_can_repair_a_champion(job):
    done = job("train", "--input", "a.csv", *FLAGS[:-2], "--store", "store", "--champion", "age")
    assert "--classifier scorecard" in done.refusal()
