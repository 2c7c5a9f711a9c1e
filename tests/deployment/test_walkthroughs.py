"""The manual's walkthroughs, block by block, on the public data."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from tests.additive.engines import outcome, required
from tests.batch.conftest import run
from tests.shared_data import ROOT, shared_file

pytestmark = pytest.mark.deployment

PLACES = ("--input", "--output", "--store")


def follow(page, config):
    """Do as the page says. Returns its Python names, and what the last of each command printed."""
    names, printed = {}, {}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(compile(block, "walkthrough", "exec"), names)
        elif language == "toml":
            Path(config).write_text(block)
        else:
            for line in block.replace("\\\n", " ").splitlines():
                command, _, destination = line.partition(" > ")
                words = [
                    printed["train"].json["version"] if w == "VERSION" else w for w in shlex.split(command)
                ]
                # The tests' JVM was started in another folder.
                for at in (at + 1 for at, word in enumerate(words) if word in PLACES):
                    words[at] = Path(words[at]).absolute()
                done = printed[words[1]] = run(*words[1:])
                assert done.status == 0, done.err
                if destination:
                    Path(destination).write_text(done.out)
    return names, printed


@pytest.fixture(autouse=True)
def _beside_the_data(spark, tmp_path, monkeypatch):
    for name in ("hmda-md-2017.csv.gz", "resumes.csv.gz", "earnings-2008.csv.gz", "motor-fr.parquet"):
        (tmp_path / name).symlink_to(shared_file(f"data/{name}"))
    monkeypatch.chdir(tmp_path)


def groups_of(report):
    return {row["group"]: row for row in json.loads(Path(report, "report.json").read_text())["groups"]}


def test_the_employers_does_what_it_says():
    follow((ROOT / "docs" / "employers.md").read_text(), None)
    black, women = groups_of("hiring")["black"], groups_of("pay")["female"]
    assert black["finding"] == "adverse" and black["impact_ratio"] == pytest.approx(2 / 3, abs=0.01)
    assert [women["gap"], women["adjusted_gap"]] == pytest.approx([-0.187, -0.208], abs=5e-4)
    assert "Your auditor" in Path("law/summary.html").read_text()


def test_the_insurers_does_what_it_says():
    names, printed = follow((ROOT / "docs" / "insurers.md").read_text(), "motor.toml")
    assert printed["train"].json["promoted"]
    women, men = (groups_of("prices")[name] for name in ("Female", "Male"))
    assert max(women["gap"], men["gap"]) < 0.03 and women["loss_ratio"] < 1 < men["loss_ratio"]
    quotes = [
        each.sort_values("PolNum").prediction.tolist()
        for each in (pd.read_parquet("quotes"), names["in_database"])
    ]
    assert quotes[0] == pytest.approx(quotes[1], rel=1e-9)


def test_the_lenders_does_what_it_says(tmp_path):
    required("duckdb"), required("lightgbm")
    names, printed = follow((ROOT / "docs" / "lending.md").read_text(), "lending.toml")

    signed = run("models", "show", "--store", tmp_path / "scorecards").json
    assert (signed["status"], signed["history"][-1]["by"]) == ("in service", "credit committee")
    assert signed["training"]["expectedImpactRatio"] >= 0.9 > signed["training"]["unconstrainedImpactRatio"]

    scored = names["decisions"].sort_values("id")
    assert (scored.decision == "approved").mean() == pytest.approx(0.7, abs=0.03)
    assert re.match(r"[A-Z][a-z]+ .*: \S", names["denial"].reasons[0])
    exported = names["in_database"].sort_values("id").astype(object)
    assert [outcome(row) for row in exported.where(exported.notna(), None).to_dict("records")] == [
        (row.points, row.decision == "approved", [] if row.reasons is None else list(row.reasons))
        for row in scored.itertuples()
    ]

    assert json.loads(Path("trees-audit/report.json").read_text())["finding"] == "adverse"
    repaired = run("models", "show", "--store", tmp_path / "repaired").json
    assert printed["train"].json["promoted"]
    assert repaired["metrics"]["impactRatio"] > repaired["champion"]["impact_ratio"] + 0.1
    # One hold-out of this size cannot tell the two apart. `measure_accuracy.py` does, over five splits.
    assert repaired["training"]["areaUnderROC"] > signed["training"]["areaUnderROC"]
