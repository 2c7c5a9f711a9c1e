"""Where each row of a job's input went."""

import logging
from collections import Counter
from collections.abc import Mapping
from typing import Any

from spark_fair.batch.dataset.selection import filters_of
from spark_fair.batch.io.readings import Table
from spark_fair.batch.settings.groups import InputSettings
from spark_fair.errors import SparkFairError

log = logging.getLogger(__name__)


def account_for(
    table: Table, settings: InputSettings, used: int, left_out: Mapping[str, int] | None = None
) -> dict[str, Any]:
    """`left_out` has the selected rows that were not used, by words that complete "rows ...".

    A database applies the filters itself, so the rows that they remove there are never read.
    """
    selected, total = used + sum((left_out or {}).values()), table.count
    if total is None:
        total = table.rows.count() if filters_of(settings) and table.rows.inputFiles() else selected
    if total != selected and not filters_of(settings):
        raise SparkFairError(
            f"--input had {total:,} rows, and then {selected:,}. Run again once it is still."
        )
    reasons = {str(why): rows for why, rows in (table.left_out + Counter(left_out)).items()}
    read, filtered = total + table.left_out.total(), total - selected
    parts = [f"{used:,} used", *[f"{filtered:,} filtered"] * bool(filters_of(settings))]
    parts += [f"{rows:,} {why} left out" for why, rows in reasons.items()]
    log.info("Read %s rows: %s.", f"{read:,}", "; ".join(parts))
    return {
        "read": read,
        "used": used,
        "filtered": filtered,
        "left_out": sum(reasons.values()),
        "why": reasons,
    }
