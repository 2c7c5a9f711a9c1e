"""Where a job's rows came from, and what became of each."""

import logging
from collections import Counter
from collections.abc import Mapping
from typing import Any

from spark_fair.batch.dataset.selection import date_range, filters_of
from spark_fair.batch.io.readings import Table
from spark_fair.batch.runtime import secrets
from spark_fair.batch.settings.groups import AttributeSettings, InputSettings
from spark_fair.errors import SparkFairError

_RECORDED = (
    "input",
    "sheet",
    "where",
    "date_col",
    "derive",
    "sensitive_input",
    "validation",
    "validation_where",
    "id",
)


log = logging.getLogger(__name__)


def provenance(settings: AttributeSettings, account: dict[str, Any]) -> dict[str, Any]:
    given = settings.model_dump(mode="json")
    first, last = date_range(settings)
    facts = {name: given[name] for name in _RECORDED if given.get(name)}
    facts |= {
        key: value for key, value in settings.input_option.items() if key.lower() in ("dbtable", "query")
    }
    if last:
        facts["dates"] = f"{first} to {last}" if first else f"up to {last}"
    return secrets.masked(facts) | {"input_rows": account}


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
