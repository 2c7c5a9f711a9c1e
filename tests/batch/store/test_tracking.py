"""What is sent to MLflow. Its real servers are in tests/deployment/test_mlflow.py."""

import base64
import logging
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from spark_fair.batch.runtime import logs
from spark_fair.batch.store import tracking
from tests.shared_data import missing


def report_of(groups):
    outcomes = [{"period": "all", "attribute": "age", "group": g, "auc": auc} for g, auc in groups.items()]
    periods = [{"period": "all", "rows": 9, "selection_rate": 0.5, "score_psi": None}]
    empty = {name: [] for name in ("alerts", "ratios", "inputs")}
    return {"version": "v", "verdict": "clear", "periods": periods, "outcomes": outcomes, **empty}


def names_of(groups, monkeypatch):
    sent = []
    monkeypatch.setattr(tracking, "_log_run", lambda *run: sent.append(run[4]))
    tracking.log_monitoring("e", None, report_of({group: n for n, group in enumerate(groups)}), {}, {})
    return {groups[n]: name for name, n, _ in sent[0] if name.startswith("areaUnderROC")}


def test_every_group_has_a_metric_of_its_own_whatever_the_order(monkeypatch):
    groups = ["<40", ">40", ">= 40", "A+", "A*", "a+", "x" * 300 + "1", "x" * 300 + "2", "Female & Black"]
    names = names_of(groups, monkeypatch)
    assert len({name.lower() for name in names.values()}) == len(groups)
    assert names == names_of(groups[::-1], monkeypatch)
    assert [names[group] for group in ("<40", ">40", "Female & Black")] == [
        f"areaUnderROC age {words}" for words in ("under 40", "over 40", "Female _ Black")
    ]


def test_a_period_of_prices_is_logged_with_its_mean_and_its_balance(monkeypatch):
    sent = []
    monkeypatch.setattr(tracking, "_log_run", lambda *run: sent.extend(run[4]))
    periods = [{"period": "all", "rows": 9, "mean_score": 120.0, "actual_to_expected": 1.1}]
    tracking.log_monitoring("e", None, report_of({}) | {"periods": periods}, {}, {})
    assert {("mean_score", 120.0, 0), ("actual_to_expected", 1.1, 0)} <= set(sent)


@pytest.mark.parametrize("is_flag", [True, False], ids=["flag", "variable"])
def test_a_password_in_the_uri_reaches_the_server_and_no_message(is_flag, monkeypatch, capfd):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    try:
        import mlflow
    except ImportError:
        missing("MLflow is not installed")
    offered = []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            offered.append(base64.b64decode(self.headers["Authorization"].split()[1]))
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        uri = f"http://risk:open%40sesame@127.0.0.1:{server.server_port}"
        if not is_flag:
            monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        before = dict(os.environ), mlflow.get_tracking_uri()
        with logs.job_log(logging.INFO):
            run = tracking.log_monitoring("e", uri if is_flag else None, report_of({}), {}, {})
        server.shutdown()
    printed = "".join(capfd.readouterr())
    assert run is None and set(offered) == {b"risk:open@sesame"}
    assert "was not logged to MLflow" in printed and "sesame" not in printed
    assert (dict(os.environ), mlflow.get_tracking_uri()) == before
