import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from spark_fair.batch.io.locations import HadoopLocation, LocalLocation
from spark_fair.batch.store.history import ServiceChangedError
from spark_fair.batch.store.versions import ModelStore
from spark_fair.errors import InvalidInputError
from tests.batch.store.made_up import add


@pytest.fixture(params=["local", "hadoop"])
def any_store(request, tmp_path):
    if request.param == "local":
        return ModelStore.open_or_create(LocalLocation(tmp_path))
    return ModelStore.open_or_create(HadoopLocation(request.getfixturevalue("spark"), f"file:{tmp_path}"))


@pytest.fixture
def local(tmp_path):
    return ModelStore.open_or_create(LocalLocation(tmp_path))


def test_rollbacks_walk_back_through_the_promotions_and_are_recorded(any_store):
    first, second, third = (add(any_store) for _ in range(3))
    assert any_store.in_service() is None
    for version in (first, second, third):
        any_store.promote(version, "ann", "passed")
    assert [any_store.roll_back("bo", "looks wrong").version for _ in range(2)] == [second, first]
    with pytest.raises(InvalidInputError, match="no version to roll back to"):
        any_store.roll_back("bo", "again")
    last = any_store.history()[-1]
    assert (last.number, last.action, last.by, last.reason) == (5, "rollback", "bo", "looks wrong")
    assert any_store.in_service() == first and any_store.manifest(first)["note"] == "é"


def test_a_repeated_run_id_keeps_only_the_first_version(any_store):
    first = add(any_store, "scheduled__2026-03-01T02:00:00+00:00")
    assert add(any_store, "scheduled__2026-03-01T02:00:00+00:00") == first
    assert (any_store.root / "versions").names() == [first]


def test_a_version_that_was_never_committed_is_not_seen(local):
    (local.folder("half") / "manifest.json").write_text('{"format_version": 1}')
    assert (local.versions(), local.newest()) == ([], None)
    with pytest.raises(InvalidInputError, match="no version 'half'"):
        local.promote("half", "ann", "by mistake")


def test_a_run_that_died_between_its_claim_and_its_commit_is_finished_by_its_retry(local):
    version = add(local, "tonight")
    (local.folder(version) / "COMMITTED").delete()
    assert local.version_of_run("tonight") == version and local.versions() == [version]


def test_of_many_runs_with_one_id_at_once_exactly_one_makes_a_version(local):
    with ThreadPoolExecutor(8) as pool:
        made = set(pool.map(lambda _: add(local, "tonight"), range(16)))
    assert [*made] == local.versions() == (local.root / "versions").names()


def test_of_many_replacements_of_one_model_at_once_exactly_one_wins(local):
    def replace(version):
        try:
            return local.replace(None, version, "nightly", "passed").version
        except ServiceChangedError:
            return None

    with ThreadPoolExecutor(8) as pool:
        winners = [version for version in pool.map(replace, [add(local) for _ in range(16)]) if version]
    assert winners == [event.version for event in local.history()] == [local.in_service()]


@pytest.mark.parametrize("file", ["store.json", "versions/*/manifest.json", "service/*.json"])
def test_a_newer_format_is_refused_by_name(local, tmp_path, file):
    local.promote(add(local), "ann", "passed")
    next(tmp_path.glob(file)).write_text(json.dumps({"format_version": 99, "written_by": "9.0.0"}))
    with pytest.raises(InvalidInputError, match=r"format version 99, written by spark_fair 9\.0\.0"):
        reopened = ModelStore(local.root)
        reopened.manifest(reopened.in_service())
