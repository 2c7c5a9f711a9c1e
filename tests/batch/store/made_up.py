"""Versions that have a manifest and no model, for tests of the store that need no Spark."""

import json

from spark_fair.batch.store.records import now
from tests.shared_data import ROOT

FIRST_RELEASE = ROOT / "tests" / "fixtures" / "1.0.0"
_MANIFEST = json.loads(next(FIRST_RELEASE.glob("store/versions/*/manifest.json")).read_text())


def add(store, run_id=None, compared_with=None):
    version = store.new_version()
    gate = {**_MANIFEST["gate"], "compared_with": compared_with}
    manifest = {key: value for key, value in _MANIFEST.items() if key not in ("format_version", "written_by")}
    own = {"version": version, "created": now(), "gate": gate, "note": "é"}
    return store.commit(version, manifest | own, run_id)
