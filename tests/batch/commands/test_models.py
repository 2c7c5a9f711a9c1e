import errno
import os
import shutil
import subprocess
import sys

import pytest

from spark_fair.batch.commands import models as models_command
from spark_fair.batch.io.locations import LocalLocation
from spark_fair.batch.store.versions import ModelStore
from tests.batch.conftest import run
from tests.batch.faults import disks_that_fill, killed_at_each_write
from tests.batch.store.made_up import FIRST_RELEASE, add


def models(action, root, *flags):
    return run("models", action, "--store", root, *flags)


def opened(root):
    return ModelStore(LocalLocation(root))


@pytest.fixture
def made_up(tmp_path, monkeypatch):
    """A store whose second version has replaced its first, and whose third waits. None has a pipeline."""
    monkeypatch.setattr(models_command, "_check_loads", lambda store, version, _: store.manifest(version))
    store = ModelStore.open_or_create(LocalLocation(tmp_path / "store"))
    versions = []
    for _ in range(2):
        versions.append(add(store, compared_with=store.in_service()))
        store.promote(versions[-1], "nightly", "passed")
    return tmp_path / "store", [*versions, add(store, compared_with=versions[1])]


def test_a_hold_is_recorded_and_only_an_override_passes_it(made_up):
    root, (_, second, third) = made_up
    assert "needs --reason" in models("hold", root).refusal()
    assert models("hold", root, "--reason", "an audit", "--by", "ann").json["held"]
    refused = models("promote", root, "--version", third)
    assert (refused.status, refused.json["in_service"]) == (3, second) and "an audit" in refused.err
    assert "held, by ann" in models("list", root).out
    forced = models("promote", root, "--version", third, "--override", "--reason", "the fix").json
    assert (forced["in_service"], forced["held"], forced["override"]) == (third, True, True)
    assert [models("release", root, "--reason", "done").json["held"] for _ in range(2)] == [False, False]
    listed = models("list", root, "--format", "json").json
    assert listed["hold"] is None and [(e["action"], e["reason"]) for e in listed["history"][2:]] == [
        ("hold", "an audit"),
        ("promote", "the fix"),
        ("release", "done"),
    ]


def test_promoting_an_old_pass_says_that_it_was_compared_with_another_model(made_up):
    root, (first, second, third) = made_up
    assert models("rollback", root).json["held"]
    assert "since a rollback" in models("promote", root, "--version", third).err
    models("release", root, "--reason", "mended")
    stale = models("promote", root, "--version", third)
    caveat = f"compared it with {second}, not with {first}"
    assert stale.json["comparison_is_stale"] and caveat in stale.err and caveat in stale.json["reason"]
    models("rollback", root)
    models("release", root, "--reason", "mended")
    fresh = models("promote", root, "--version", second)
    assert not fresh.json["comparison_is_stale"] and not fresh.err


def test_a_promotion_made_while_the_version_loads_makes_its_comparison_stale(made_up, monkeypatch):
    root, (_, _, third) = made_up
    monkeypatch.setattr(models_command, "_check_loads", lambda store, *_: store.promote(add(store), "", ""))
    assert models("promote", root, "--version", third).json["comparison_is_stale"]


def test_a_rollback_under_a_damaged_hold_is_not_reported_as_refused(made_up):
    root, (first, _, third) = made_up
    store = opened(root)
    hold = store.set_hold(True, "ann", "wait")
    store.promote(third, "ann", "the fix", override=True)
    store.roll_back("ann", "no fix")
    store.promote(first, "ann", "older", override=True)
    (root / "service" / f"{hold.number:08d}.json").write_text("")
    assert models("rollback", root).json["held"]


def test_show_finds_the_version_that_was_in_service_at_a_time():
    root = FIRST_RELEASE / "several-versions" / "store"
    assert models("show", root, "--at", "2026-12-26T08:54:10").json["version"].endswith("f6015c")
    assert models("show", root, "--at", "2026-12-26T09:54:30+01:00").json["version"].endswith("21d622")
    assert "Nothing was in service" in models("show", root, "--at", "2026-12-26").refusal()


@pytest.mark.parametrize("content", ["", '{"format_version": 1', '{"format_version": 1}', "[]"])
def test_a_damaged_old_record_is_marked_and_the_rest_work(made_up, content):
    root, (first, second, third) = made_up
    (root / "versions" / first / "manifest.json").write_text(content)
    (root / "service" / "00000001.json").write_text(content)
    done = models("list", root, "--format", "json")
    statuses = {entry["version"]: entry["status"] for entry in done.json["versions"]}
    assert statuses == {first: "unreadable", second: "in service", third: "candidate"}
    assert "00000001.json is missing or damaged" in done.err and "unreadable" in models("list", root).out
    assert models("promote", root, "--version", third).status == 0


def test_a_lost_mark_is_named_and_a_rollback_gets_past_it(made_up):
    root, (first, second, _) = made_up
    (root / "versions" / second / "COMMITTED").unlink()
    message = models("show", root).refusal()
    assert f"Version {second} was put in service" in message and "COMMITTED" in message
    assert models("rollback", root).json["in_service"] == first


CHANGES = [("promote", 2), ("rollback", 0), ("hold", 1), ("release", 1)]


def change(action, root, versions):
    return models(action, root, "--reason", "why", *(["--version", versions[2]] * (action == "promote")))


def state(root):
    store = opened(root)
    return store.manifest(store.in_service())["version"], store.hold_in_force() is not None


@pytest.mark.parametrize(("action", "then"), CHANGES)
def test_a_kill_or_a_full_disk_at_any_write_leaves_the_change_made_or_not(made_up, tmp_path, action, then):
    root, versions = made_up
    if action == "release":
        change("hold", root, versions)
    before, after = state(root), (versions[then], action in ("hold", "rollback"))
    statuses = set()
    for number, disk in enumerate(disks_that_fill()):
        copy = shutil.copytree(root, tmp_path / f"full{number}")
        with disk:
            done = change(action, copy, versions)
        statuses.add(done.status)
        assert state(copy) == (before if done.status else after)
        assert not done.status or ("no room" in done.err and "Traceback" not in done.err)
    with killed_at_each_write(root, tmp_path / "kills") as states:
        change(action, root, versions)
    assert statuses == {0, 1} and {state(killed) for killed in states} == {before, after}
    assert all(models("hold", killed, "--reason", "next").status == 0 for killed in states)


def test_a_read_only_store_is_named_with_the_fix(made_up, monkeypatch):
    def refuse(path, *_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))

    monkeypatch.setattr(os, "fsync", refuse)
    message = models("rollback", made_up[0]).refusal()
    assert "00000003.json: Read-only file system" in message and "mount it for writing" in message


@pytest.mark.parametrize("damage", ["gone", "cut short", "no state"])
def test_a_version_is_loaded_before_it_goes_into_service(job, tmp_path, damage):
    root = shutil.copytree(FIRST_RELEASE / "several-versions" / "store", tmp_path / "store")
    first, before = opened(root).versions()[0], opened(root).in_service()
    pipeline = root / "versions" / first / "pipeline"
    part = next(pipeline.glob("stages/1_*/metadata/part-*"))
    for checksum in part.parent.glob(".*.crc"):
        checksum.unlink()
    if damage == "gone":
        shutil.rmtree(pipeline)
    else:
        text = part.read_text()
        part.write_text(text[:200] if damage == "cut short" else text.replace('"state"', '"estate"'))
    for flags in (["rollback"], ["promote", "--version", first]):
        message = job("models", *flags, "--store", root).refusal()
        assert first in message and "backup" in message and opened(root).in_service() == before


@pytest.mark.slow
def test_a_local_store_is_rolled_back_without_java_but_not_to_a_version_cut_short(tmp_path):
    root = shutil.copytree(FIRST_RELEASE / "several-versions" / "store", tmp_path / "store")
    first, before = opened(root).versions()[0], opened(root).in_service()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK_G")}

    def roll_back():
        command = [sys.executable, "-m", "spark_fair.batch", "models", "rollback", "--store", root]
        no_java = environment | {"JAVA_HOME": str(tmp_path / "absent")}
        return subprocess.run(command, env=no_java, capture_output=True, text=True, check=False)

    part = next(root.glob(f"versions/{first}/pipeline/stages/1_*/metadata/part-*"))
    whole = part.read_text()
    part.write_text(whole[:200])
    refused = roll_back()
    assert (refused.returncode, opened(root).in_service()) == (2, before) and "backup" in refused.stderr
    part.write_text(whole)
    done = roll_back()
    assert (done.returncode, opened(root).in_service()) == (0, first) and "not loaded" in done.stderr
