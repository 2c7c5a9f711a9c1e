import datetime
import json
import os
import shutil
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spark_fair.batch.io.locations import LocalLocation
from spark_fair.batch.store import history
from spark_fair.batch.store.versions import ModelStore, StoreHeldError
from spark_fair.errors import InvalidInputError
from tests.batch.store.made_up import FIRST_RELEASE, add


def new_store(path):
    return ModelStore.open_or_create(LocalLocation(path))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([0, 1, 2, 3, "rollback", "rollback", "hold", "release"]), max_size=14))
def test_any_history_behaves_as_a_stack_of_promotions_under_a_switch(tmp_path_factory, steps):
    store = new_store(tmp_path_factory.mktemp("store"))
    versions, stack, is_held = [add(store) for _ in range(4)], [], False
    for step in steps:
        if step in ("hold", "release"):
            is_held = step == "hold"
            store.set_hold(is_held, "ann", "why")
        elif step == "rollback" and len(stack) < 2:
            with pytest.raises(InvalidInputError, match="no version to roll back to"):
                store.roll_back("ann", "why")
        elif step == "rollback":
            stack.pop()
            is_held = True
            store.roll_back("ann", "why")
        elif stack[-1:] == [versions[step]]:
            assert store.promote(versions[step], "ann", "again").action in ("promote", "rollback")
        elif is_held:
            with pytest.raises(StoreHeldError, match=r"held, by ann .*: why"):
                store.promote(versions[step], "nightly", "passed")
        else:
            stack.append(versions[step])
            store.promote(versions[step], "nightly", "passed")
        assert (store.in_service(), bool(store.hold_in_force())) == (stack[-1] if stack else None, is_held)


def test_the_approved_version_is_the_last_that_a_person_chose_or_else_the_first(tmp_path):
    store = new_store(tmp_path)
    versions, approved = [add(store) for _ in range(4)], [store.approved()]
    for step, version in enumerate(versions):
        if step == 2:
            store.promote(version, "ann", "reviewed")
        else:
            store.replace(store.in_service(), version, "nightly", "Passed the gate.")
        approved.append(store.approved())
    assert approved == [None, versions[0], versions[0], versions[2], versions[2]]
    for file in tmp_path.glob("service/*.json"):  # as release 1.1.0 wrote them
        file.write_text(
            json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k != "approved"})
        )
    assert store.approved() == versions[2]
    assert [store.roll_back("ann", "wrong").approved for _ in range(2)] == [versions[2], versions[1]]


def test_the_history_says_what_was_in_service_on_each_night(tmp_path, monkeypatch):
    store = new_store(tmp_path)
    first, second = add(store), add(store)
    days = iter([2, 4, 5, 6])
    monkeypatch.setattr(history, "now", lambda: f"2026-03-0{next(days)}T12:00:00.000+00:00")
    store.promote(first, "nightly", "passed")
    store.promote(second, "nightly", "passed")
    store.roll_back("ann", "wrong")
    store.set_hold(True, "ann", "wait")
    events = [store.service.last_at(datetime.datetime(2026, 3, d, tzinfo=datetime.UTC)) for d in range(2, 8)]
    assert [event and event.version for event in events] == [None, first, first, second, first, first]


def test_a_retry_learns_whether_its_version_has_served_though_an_old_event_is_lost(tmp_path, monkeypatch):
    store = new_store(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(history, "now", lambda: "2020-01-01T00:00:00.000+00:00")
        for _ in range(2):
            store.promote(add(store), "nightly", "passed")
    undone, waiting = add(store), add(store)
    store.promote(undone, "nightly", "passed")
    store.roll_back("ann", "wrong")
    (tmp_path / "service" / "00000001.json").unlink()
    assert store.has_served(undone) and not store.has_served(waiting)


@pytest.mark.parametrize("note", [None, "", "1", "-4", "99", "junk"])
def test_the_note_of_the_latest_event_is_only_a_hint(tmp_path, note):
    store = new_store(tmp_path)
    last = [store.promote(add(store), "nightly", "passed") for _ in range(3)][-1]
    (tmp_path / "service" / "LATEST").unlink()
    if note is not None:
        (tmp_path / "service" / "LATEST").write_text(note)
    assert store.service.last() == last


def test_thousands_of_nights_cost_a_reader_no_more_and_the_disk_only_their_share(tmp_path, monkeypatch):
    def looks_to_start_scoring():
        looks = Counter()
        with monkeypatch.context() as patch:
            for name in ("exists", "read_text", "names"):
                call = getattr(LocalLocation, name)
                patch.setattr(
                    LocalLocation, name, lambda at, n=name, call=call: looks.update([n]) or call(at)
                )
            opened = ModelStore(LocalLocation(tmp_path))
            opened.manifest(opened.in_service())
        return looks

    monkeypatch.setattr(os, "fsync", lambda _: None)
    store = new_store(tmp_path)
    versions = [add(store), add(store)]
    for version in versions:
        store.promote(version, "nightly", "passed")
    after_two = looks_to_start_scoring()
    for night in range(1_998):
        (tmp_path / "versions" / f"night-{night}").symlink_to(versions[0])
        store.service.append(store.service.last(), "promote", f"night-{night}", by="nightly", reason="passed")
    assert looks_to_start_scoring() == after_two and not after_two["names"]
    sizes = [path.stat().st_size for path in sorted(tmp_path.glob("service/*.json"))]
    assert len(sizes) == len(store.versions()) == 2_000 and max(sizes) < sizes[0] + 10


@pytest.mark.parametrize("fixture", ["store", "several-versions/store"])
def test_a_first_release_store_takes_versions_and_holds_that_the_first_release_cannot_overlook(
    tmp_path, fixture
):
    root = shutil.copytree(FIRST_RELEASE / fixture, tmp_path / "store")
    old_files = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    last = json.loads(max(root.glob("service/*.json")).read_text())
    store = new_store(root)
    store.promote(add(store), "nightly", "passed")
    store.set_hold(True, "ann", "complaints")
    # The first release reads the last event before any promotion, and refuses a format above 1.
    assert json.loads(max(root.glob("service/*.json")).read_text())["format_version"] > 1
    for version in [last["version"], *reversed(last["earlier"])]:
        assert store.roll_back("ann", "back").version == version and store.hold_in_force()
    with pytest.raises(InvalidInputError, match="was the first in service"):
        store.roll_back("ann", "back")
    assert all(path.read_bytes() == content for path, content in old_files.items())
