"""A stored version, with what the jobs do to a table before it, in a form that other engines run."""

from typing import Any

from spark_fair.additive.definition import Additive, Champion
from spark_fair.additive.pmml import to_pmml
from spark_fair.additive.portable.derived import Kind
from spark_fair.additive.portable.inputs import Preparation
from spark_fair.additive.sql import to_sql
from spark_fair.additive.table import to_csv
from spark_fair.batch.dataset.loading import with_trainings_missing
from spark_fair.batch.io.notation import PERCENT
from spark_fair.batch.io.readings import missing_words, saved_readings
from spark_fair.batch.settings.groups import CsvSettings
from spark_fair.batch.settings.jobs import ModelsSettings
from spark_fair.core.binning.bins import Levels
from spark_fair.errors import InvalidInputError
from spark_fair.kinds import kind_of

_KIND_OF_TYPE: dict[str, Kind] = {
    **dict.fromkeys(("byte", "short", "integer", "long"), "integer"),
    **dict.fromkeys(("string", "varchar", "char", "text"), "text"),
    **dict.fromkeys(("double", "void", "number"), "double"),
    "float": "float",
    "decimal": "decimal",
    "boolean": "boolean",
}


def exported(card: Additive, manifest: dict[str, Any], settings: ModelsSettings) -> str:
    preparation = _preparation(card, manifest, settings)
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
    return f"-- spark_fair {kind_of(manifest).name}, version {manifest['version']}\n{select}"


def _preparation(card: Additive, manifest: dict[str, Any], settings: ModelsSettings) -> Preparation:
    given, readings = manifest["input"], saved_readings(manifest)
    types = given["types"]
    named = with_trainings_missing(CsvSettings(), manifest)
    kept = {name: list(reading.kept_words) for name, reading in readings.items()}
    for part in card.terms:
        if not isinstance(part, Champion) and isinstance(part.binning, Levels) and part.column in kept:
            kept[part.column] += part.binning.bin_of_text
    percents = [name for name in types if readings[name].unit == PERCENT]
    if percents and not settings.percent_as and settings.format != "csv":
        raise InvalidInputError(
            f"'{percents[0]}' had % signs in training. Say how the table that the export reads holds 36%: "
            "give --percent-as fraction for 0.36, or --percent-as points for 36."
        )
    return Preparation(
        kinds={name: _KIND_OF_TYPE[kind] for name, kind in types.items() if kind in _KIND_OF_TYPE},
        derivations=given["derivations"],
        missing_codes={name: missing_words(named, kept[name]) for name in types},
        codes_kept_apart=given["codes_kept_apart"],
        fractions=percents if settings.percent_as == "fraction" else [],
        refuses_infinity=True,
    )
