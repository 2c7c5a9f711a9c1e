"""A night on which the model in service has gone stale, and what the store is like at each write of it."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from spark_fair.batch.io.locations import LocalLocation
from spark_fair.batch.store.versions import ModelStore
from tests.batch.conftest import LOAN_FLAGS
from tests.batch.faults import killed_at_each_write

pytestmark = pytest.mark.slow


def opened(root):
    return ModelStore(LocalLocation(root))


@pytest.fixture(scope="module")
def night(job, trained, loans, tmp_path_factory):
    """Women's late payments are now counted otherwise, after a rollback from a version since damaged."""
    folder = tmp_path_factory.mktemp("night")
    root = shutil.copytree(trained[0], folder / "store")
    store, first = opened(root), trained[1].json["version"]
    undone = store.commit(store.new_version(), store.manifest(first))
    store.promote(undone, "nightly", "passed")
    store.roll_back("ann", "complaints")
    store.set_hold(False, "ann", "answered")
    (root / "versions" / undone / "manifest.json").write_text("{")
    rows = loans.assign(late_payments=loans.late_payments + (loans.sex == "female"), w=1 + loans.index % 3)
    rows = rows.assign(sex=rows.sex.mask(rows.index % 20 == 0), tested=rows.index % 2 == 0)
    rows.to_parquet(folder / "loans.parquet")
    flags = [
        *("--input", folder / "loans.parquet", *LOAN_FLAGS, "--exclude", "tested", "--weight", "w"),
        *("--validation-where", "tested", "--selection-rate", 0.6, "--promote", "--run-id", "tonight"),
        *("--gate-ratio", 0.75, "--min-impact-ratio", 0.9, "--gate-max-drop", 0.1, "--gate-max-change", 0.5),
    ]
    with killed_at_each_write(root, folder / "kills") as states:
        done = job("train", *flags, "--store", root)
    assert done.status == 0, done.err
    return SimpleNamespace(
        folder=folder, root=root, first=first, new=done.json["version"], done=done, flags=flags, states=states
    )


def test_the_model_in_service_is_measured_on_the_same_rows_as_its_scores_would_be(job, night):
    def scored(version):
        places = ["--input", night.folder / "loans.parquet", "--output", night.folder / version]
        assert (
            job("score", "--store", night.root, *places, "--version", version, "--where", "tested").status
            == 0
        )
        return pd.read_parquet(night.folder / version).set_index("application_id").sort_index()

    old, new = scored(night.first), scored(night.new)
    before, after = old.decision == "repaid", new.decision == "repaid"
    outcomes = pd.DataFrame(
        {
            "rate_in_service": before,
            "rate": after,
            "changed": before != after,
            "gained": ~before & after,
            "lost": before & ~after,
        }
    )
    manifest = opened(night.root).manifest(night.new)
    serving = manifest["in_service"]
    groups = {group["group"]: group for group in serving["groups"]}
    assert list(groups) == ["female", "male", None]
    for name, group in groups.items():
        members = old.sex == name if name else old.sex.isna()
        assert group["count"] == members.sum()
        shares = np.average(outcomes[members], axis=0, weights=old.w[members])
        assert [group[figure] for figure in outcomes] == pytest.approx(shares)
    ratio = groups["female"]["rate_in_service"] / groups["male"]["rate_in_service"]
    assert night.done.json["compared"] == {
        "version": night.first,
        "impact_ratio": pytest.approx(ratio),
        "auc": pytest.approx(roc_auc_score(old.outcome == "repaid", old.score, sample_weight=old.w)),
        "changed": pytest.approx(np.average(outcomes.changed, weights=old.w)),
    }
    assert ratio < 0.75 and f"The model in service, {night.first}, would not pass now" in night.done.err
    assert manifest["gate"]["checks"][-1]["value"] == serving["changed"] > 0.05


def test_the_report_is_against_the_version_in_service_and_not_the_one_rolled_back(night):
    undone = opened(night.root).history()[1].version
    report = json.loads((night.root / "versions" / night.new / "report.json").read_text())
    drift = next(section for section in report["sections"] if section["title"].startswith("Drift"))
    assert night.first in str(drift) and undone not in str(drift)
    assert f"Version {undone} is unreadable" in night.done.err


def test_a_kill_at_any_write_leaves_a_whole_version_in_service_and_a_retry_finishes_the_night(job, night):
    def contents(root, version):
        folder = root / "versions" / version
        kept = [path for path in folder.rglob("*") if path.is_file() and not path.name.endswith(".tmp")]
        return {path.relative_to(folder): path.read_bytes() for path in kept}

    stages = {}
    for root in night.states:
        store = opened(root)
        assert store.in_service() in store.versions()
        assert all(contents(root, version) == contents(night.root, version) for version in store.versions())
        is_claimed = len(list(root.glob("runs/*.json"))) == 2
        stages[is_claimed, night.new in store.versions(), store.in_service() == night.new] = root
    assert [sum(stage) for stage in stages] == [0, 1, 2, 3]
    for root in list(stages.values())[1:]:
        retried = job("train", *night.flags, "--store", shutil.copytree(root, f"{root}-again")).json
        assert (retried["repeated"], retried["in_service"]) == (True, night.new)


def test_a_held_store_takes_a_version_that_passes_but_keeps_its_own_until_released(job, store, night):
    job("models", "hold", "--store", store, "--reason", "under review")
    held = job("train", *night.flags, "--store", store)
    assert (held.status, held.json["verdict"], held.json["in_service"]) == (3, "pass", night.first)
    assert held.json["held"] and "under review" in held.err and len(opened(store).versions()) == 2
    job("models", "release", "--store", store, "--reason", "cleared")
    assert job("train", *night.flags, "--store", store).json["in_service"] == held.json["version"]
