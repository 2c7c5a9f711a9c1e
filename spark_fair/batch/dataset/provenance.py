"""Saying where a report's rows came from."""

from typing import Any

from spark_fair.batch.dataset.selection import date_range
from spark_fair.batch.runtime import secrets
from spark_fair.batch.settings.groups import AttributeSettings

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
