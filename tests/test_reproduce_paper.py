import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest

from scripts.studies.paper import adult, baselines
from scripts.studies.paper.command import main
from scripts.studies.paper.experiments import WeightSearch
from spark_fair.errors import InvalidInputError
from tests.shared_data import ROOT, shared_file


@pytest.fixture
def data():
    return shared_file("data/adult.data").parent


@contextmanager
def serving(folder):
    """Yield the address of a local server of this folder, and the list of paths asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_tables_1_and_2_match_the_paper_and_part_of_the_data_does_not(spark, data):
    rows = spark.createDataFrame(adult.read(data)[["sex", "race", "label", "rows"]]).coalesce(2)
    tables = adult.tables(rows).set_index("group")
    assert tables.matches.all()
    assert tables.loc["all", ["count", "over_50k"]].tolist() == [45_222, 24.78]
    assert tables.up_to_50k[["Male", "Female", "Black"]].tolist() == [68.75, 88.64, 87.37]
    assert not adult.tables(rows.where("rows = 'train'")).matches.any()


def test_a_download_is_checked_and_fetches_only_what_is_missing_or_damaged(data, tmp_path):
    with serving(data) as (url, asked):
        adult.download(tmp_path, url)
        (tmp_path / "adult.test").write_text("cut short")
        adult.download(tmp_path, url)
    assert asked == ["/adult.data", "/adult.test", "/adult.test"]
    assert len(adult.read(tmp_path)) == 45_222


@pytest.mark.parametrize(("content", "message"), [("<html>Sign in</html>", "checksum"), (None, "404")])
def test_a_bad_download_exits_with_2_and_keeps_nothing(tmp_path, capsys, content, message):
    if content:
        (tmp_path / "adult.data").write_text(content)
    with serving(tmp_path) as (url, _):
        assert main(["--output", str(tmp_path / "out"), "--url", url]) == 2
    assert message in capsys.readouterr().err
    assert not list((tmp_path / "out" / "data").iterdir())


@pytest.mark.parametrize("content", [None, "", "a,b\n1,2\n", ",".join("1" * 15)])
def test_a_folder_without_adult_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "adult.data").write_text(content)
    with pytest.raises(InvalidInputError, match="--data needs"):
        adult.read(tmp_path)


@pytest.fixture
def scored():
    rng = np.random.default_rng(0)
    protected = rng.random(50_000) < 0.3
    margins = rng.normal(size=50_000) - protected
    return margins > 0, protected, margins


@pytest.mark.parametrize("factor", [1, 0.6, 0])
def test_shuffling_keeps_the_share_and_scales_the_covariance(scored, factor):
    decisions, protected, _ = scored
    changed = baselines.shuffled(decisions, factor, seed=0)
    assert changed.sum() == decisions.sum()
    scale = np.cov(protected, changed)[0, 1] / np.cov(protected, decisions)[0, 1]
    assert scale == pytest.approx(factor, abs=0.04)


@pytest.mark.parametrize("factor", [0.9, 0.4, 0])
def test_flipping_accepts_the_fewest_and_highest_scored_of_the_protected_group(scored, factor):
    decisions, protected, margins = scored
    changed = baselines.flipped(decisions, protected, factor, margins)
    flips = changed != decisions
    assert (protected & changed)[flips].all()
    assert margins[flips].min() > margins[protected & ~changed].max()
    bound = factor * np.cov(~protected, decisions)[0, 1]
    assert np.cov(~protected, changed)[0, 1] <= bound
    changed[flips.argmax()] = False
    assert np.cov(~protected, changed)[0, 1] > bound


@pytest.mark.parametrize("power", [0.3, 1, 2])
def test_the_weight_search_restores_a_share_in_a_few_fits(power):
    search, weight = WeightSearch(target=0.2), 1.0
    while not search.is_done and len(search.tried) < 8:
        share = 0.13 * weight**power
        search.record(weight, share)
        weight = search.next_weight()
    assert share == pytest.approx(0.2, abs=0.002)


@pytest.mark.deployment
def test_the_script_downloads_fits_and_draws(data, tmp_path):
    script = [sys.executable, ROOT / "scripts" / "studies" / "reproduce_paper.py", "--output", tmp_path]
    with serving(data) as (url, _):
        arguments = ["--url", url, "--points", "2", "--classifier", "logistic"]
        environment = {**os.environ, "MPLBACKEND": "agg"}
        done = subprocess.run([*script, *arguments], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    assert "Tables 1 and 2 match the paper" in done.stdout
    drawn = {file.stem for file in tmp_path.glob("*.png")}
    assert drawn == {"figure1", "figure2", "equal_fairness", "tradeoff"}

    results = pd.read_csv(tmp_path / "results.csv").query("factor >= 0")
    reference = pd.read_csv(shared_file("reference/adult_optima.csv"))
    reference = reference.query("model == 'logistic' and regParam == 0 and covarianceBound == 0")
    optima = reference.set_index("sensitiveCols").objective
    for sensitive, rows in results.groupby("sensitive"):
        rows = rows.set_index(["method", "factor"])
        free, fair, steady = (
            rows.loc[key] for key in (("constrained", 1), ("constrained", 0), ("constrained, weighted", 0))
        )
        ratio = "race_ratio" if sensitive == "race" else "sex_ratio"
        assert fair[ratio] > free[ratio]
        assert free.accuracy > fair.accuracy > rows.accuracy["random", 0]
        assert steady.positive_share == pytest.approx(free.positive_share, abs=0.002)
        if sensitive != "race":
            optimum = optima["sex" if sensitive == "sex" else "sex race"]
            assert fair.objective == pytest.approx(optimum, rel=1e-5)
            assert [fair.sex_covariance, steady.sex_covariance] == pytest.approx([0, 0], abs=1e-6)
