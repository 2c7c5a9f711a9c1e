"""Nights that the gate must stop, or let be, under default settings."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from spark_fair.batch.io.locations import LocalLocation
from spark_fair.batch.store.versions import ModelStore

pytestmark = pytest.mark.slow

ROLES = ("--label", "outcome", "--favorable-label", "repaid", "--id", "id")


@pytest.fixture(scope="module")
def people():
    """Three races that do not differ. Women have lower incomes."""
    random, rows = np.random.default_rng(3), 3000
    table = pd.DataFrame(random.normal(size=(rows, 3)), columns=["income", "debt", "savings"])
    margin = 2 * table.income - table.debt + 0.1 * table.savings + random.logistic(size=rows)
    return table.assign(
        id=range(rows),
        race=random.choice(["a", "b", "c"], rows, p=[0.7, 0.2, 0.1]),
        purpose=random.choice(["car", "home"], rows),
        sex=np.where(table.income + 1.5 * random.normal(size=rows) > 0, "male", "female"),
        age=random.integers(20, 70, rows),
        outcome=np.where(margin > 0, "repaid", "default"),
    )


@pytest.fixture(scope="module")
def train(job, tmp_path_factory):
    def run(rows, store, *flags):
        path = tmp_path_factory.mktemp("rows") / "rows.parquet"
        rows.to_parquet(path)
        return job(
            "train", "--input", path, *ROLES, "--sensitive", "race", "--store", store, "--promote", *flags
        )

    return run


@pytest.fixture(scope="module")
def first(train, people, tmp_path_factory):
    store = tmp_path_factory.mktemp("first") / "store"
    return store, train(people, store, "--min-impact-ratio", 0.9, "--model-name", "Car loans")


@pytest.fixture
def store(first, tmp_path):
    return shutil.copytree(first[0], tmp_path / "store")


def manifest(done):
    return json.loads(Path(done.json["report"]).with_name("manifest.json").read_text())


def stopped_by(done):
    assert (done.status, done.json["promoted"]) == (3, False), done.err
    return {check["name"] for check in manifest(done)["gate"]["checks"] if check["verdict"] != "pass"}


def test_groups_that_do_not_differ_pass_a_gate_that_follows_the_goal(first):
    done = first[1]
    assert (done.status, manifest(done)["settings"]["gate_ratio"]) == (0, 0.85), done.err
    assert "<h1>Car loans, version" in Path(done.json["report"]).read_text()


def test_reversing_every_decision_needs_a_person(train, people, store):
    swapped = people.assign(outcome=people.outcome.map({"repaid": "default", "default": "repaid"}))
    assert stopped_by(train(swapped, store)) == {"changed decisions"}


def test_a_group_that_has_vanished_stops_the_night(train, people, store):
    assert stopped_by(train(people[people.race != "c"], store)) == {"groups"}


def test_a_feature_that_reveals_the_label_or_an_attribute_fails_unless_it_is_kept(train, people, tmp_path):
    rows = people.assign(collections=(people.outcome == "default") * 1, parish=people.race + " parish")
    done = train(rows, tmp_path / "store", "--keep", "parish")
    assert stopped_by(done) == {"leakage"}
    assert "Give --exclude collections" in done.err and "--exclude parish" not in done.err
    assert "'parish' all but reveals 'race'" in done.err


def test_a_model_no_better_than_chance_fails(train, people, tmp_path):
    noise = people.assign(outcome=np.random.default_rng(0).permutation(people.outcome))
    done = train(noise, tmp_path / "store", "--selection-rate", 0.5, "--gate-ratio", 0.6)
    assert stopped_by(done) == {"better than chance"}


def test_small_losses_may_not_add_up_and_a_rollback_outlasts_the_next_night(job, train, people, store, first):
    weaker = ("--exclude", "income")
    second = train(people, store, *weaker, "--gate-max-drop", 1, "--gate-max-change", 1)
    assert second.json["promoted"]
    third = train(people, store, *weaker)
    assert stopped_by(third) == {"areaUnderROC since approval"}
    job(
        "models",
        "promote",
        "--store",
        store,
        "--version",
        third.json["version"],
        "--override",
        "--reason",
        "ok",
    )
    assert ModelStore(LocalLocation(store)).approved() == third.json["version"]
    job("models", "rollback", "--store", store, "--reason", "complaints")
    fourth = train(people, store, *weaker)
    assert (stopped_by(fourth), fourth.json["in_service"]) == (set(), second.json["version"])


def test_a_watched_attribute_is_gated_but_neither_fitted_to_nor_crossed(train, people, tmp_path):
    done = train(
        people, tmp_path / "store", "--watch", "Sex", "--watch", "age", "--band", "age=40", "--intersectional"
    )
    assert stopped_by(done) == {"ratio by sex"}
    recorded = manifest(done)
    assert recorded["settings"]["watch"] == ["Sex", "age"] and not {"sex", "age"} & set(recorded["features"])
    assert set(recorded["training"]["numUnknown"]) == {"race"}
    assert {name for name, *_ in recorded["gate"]["judged_groups"]} == {"race", "sex", "age"}
    rows = {
        each["group"]: each["rows"] for each in recorded["gate"]["estimates"] if each["attribute"] == "sex"
    }
    assert rows == people.sex.value_counts().to_dict()


@pytest.mark.parametrize("blank", ["", " "])
def test_a_blank_run_id_or_version_is_refused(job, train, people, store, blank):
    assert "--run-id" in train(people, store, "--run-id", blank).refusal()
    assert "--version" in job("models", "show", "--store", store, "--version", blank).refusal()


@pytest.mark.parametrize(
    ("flags", "fault"),
    [
        (["--classifier", "scorecard", "--monotone", "purpose=up"], "whose levels have no order"),
        (["--lower-bounds-on-coefficients", "incomes=0"], "which is not a feature"),
        (["--reference-groups", "race=z"], "'z'"),
        (["--watch", "race"], "both --sensitive and --watch"),
    ],
)
def test_a_dry_run_finds_what_the_classifier_would_refuse(train, people, tmp_path, flags, fault):
    done = train(people.head(400), tmp_path / "store", "--dry-run", *flags)
    assert done.status == 2 and fault in done.out


def test_the_report_names_the_groups_that_bind_and_what_the_small_ones_cost(train, people, tmp_path):
    small = people.index % 12 == 0
    rows = people.assign(race=np.where(small, "d", np.where(people.race == "a", "a", "b")))
    rows = pd.concat([rows, rows[~small].assign(id=rows.id + 10_000)]).assign(
        debt=lambda t: t.debt + 1.5 * (t.race == "d")
    )
    done = train(rows, tmp_path / "store", "--min-impact-ratio", 0.85, "--selection-rate", 0.6)
    recorded, page = manifest(done), Path(done.json["report"]).read_text()
    assert recorded["small_groups"]["auc"] > recorded["training"]["areaUnderROC"]
    for words in ("It binds on d (", "Holding the groups under", "The gap of d (race)", "swaps in and out"):
        assert words in page
