"""docs/lending.md, block by block, on Maryland's file."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.additive.engines import outcome, required
from tests.batch.conftest import run
from tests.shared_data import ROOT, shared_file

pytestmark = pytest.mark.deployment

PLACES = ("--input", "--output", "--store")


def follow(page):
    """Do as the page says. Returns its Python names, and what the last of each command printed."""
    names, printed = {}, {}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(compile(block, "lending.md", "exec"), names)
        elif language == "toml":
            Path("lending.toml").write_text(block)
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


def test_the_walkthrough_does_what_it_says(spark, tmp_path, monkeypatch):
    required("duckdb"), required("lightgbm")
    (tmp_path / "hmda-md-2017.csv.gz").symlink_to(shared_file("data/hmda-md-2017.csv.gz"))
    monkeypatch.chdir(tmp_path)
    names, printed = follow((ROOT / "docs" / "lending.md").read_text())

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
    assert repaired["metrics"]["areaUnderROC"] > signed["metrics"]["areaUnderROC"]
