"""Which version a job runs."""

import logging

from spark_fair.batch.store.versions import ModelStore
from spark_fair.errors import InvalidInputError

log = logging.getLogger(__name__)


def version_to_use(store: ModelStore, asked: str | None) -> str:
    version = asked or store.in_service()
    if version is None:
        newest = store.newest()
        fix = f"Promote one, such as {newest}, or give --version." if newest else "Train one with --promote."
        raise InvalidInputError(f"No version of {store.root} is in service. {fix}")
    verdict = store.manifest(version)["gate"]["verdict"]
    if verdict != "pass" and version != store.in_service():
        log.warning("Version %s is not in service, and the gate's verdict on it was: %s.", version, verdict)
    return version
