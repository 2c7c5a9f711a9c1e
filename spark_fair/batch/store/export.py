"""A stored version, with what the jobs do to a table before it, in a form that other engines run."""

from typing import Any

from spark_fair.batch.settings.groups import MISSING_VALUES
from spark_fair.batch.settings.jobs import ModelsSettings
from spark_fair.card.binning import Levels
from spark_fair.card.definition import Additive, Champion
from spark_fair.card.pmml import to_pmml
from spark_fair.card.portable.derived import Kind
from spark_fair.card.portable.inputs import Preparation
from spark_fair.card.sql import to_sql
from spark_fair.card.table import to_csv

_KIND_OF_TYPE: dict[str, Kind] = {
    **dict.fromkeys(("byte", "short", "integer", "long"), "integer"),
    **dict.fromkeys(("string", "varchar", "char", "text"), "text"),
    **dict.fromkeys(("double", "void", "number"), "double"),
    "float": "float",
    "decimal": "decimal",
    "boolean": "boolean",
}


def exported(card: Additive, manifest: dict[str, Any], settings: ModelsSettings) -> str:
    preparation = _preparation(card, manifest)
    if settings.format == "csv":
        return to_csv(card, preparation.derivations)
    options: dict[str, Any] = {
        "reasons": settings.reasons,
        "prefix": settings.prefix,
        "preparation": preparation,
    }
    if settings.format == "pmml":
        return to_pmml(card, version=manifest["version"], **options)
    select = to_sql(card, table=settings.table, dialect=settings.dialect, **options)
    return f"-- spark_fair {manifest['settings']['classifier']}, version {manifest['version']}\n{select}"


def _preparation(card: Additive, manifest: dict[str, Any]) -> Preparation:
    given, codes = manifest["input"], manifest["settings"]["missing_value"]
    types = given.get("types") or {name: given["kinds"][name] for name in given["needed"]}  # as in 1.0.0
    missing_codes = dict.fromkeys(types, codes)
    if codes == MISSING_VALUES:
        # These are missing only in a CSV file. One that training met in a typed source is a level.
        for part in card.terms:
            if not isinstance(part, Champion) and isinstance(part.binning, Levels):
                met = {text.lower() for text in part.binning.bin_of_text}
                missing_codes[part.column] = [code for code in codes if code.lower() not in met]
    return Preparation(
        kinds={name: _KIND_OF_TYPE[kind] for name, kind in types.items() if kind in _KIND_OF_TYPE},
        derivations=given["derivations"],
        missing_codes=missing_codes,
        codes_kept_apart=given.get("codes_kept_apart", {}),
        refuses_infinity=True,
    )
