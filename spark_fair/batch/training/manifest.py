"""What is recorded about a version: its manifest."""

import importlib.metadata
import platform
from dataclasses import asdict
from typing import Any

from pyspark.sql import types as T

from spark_fair import __version__
from spark_fair.batch.columns.encodings import Number
from spark_fair.batch.dataset.selection import date_range
from spark_fair.batch.runtime import secrets
from spark_fair.batch.store.records import now
from spark_fair.batch.training import gate
from spark_fair.batch.training.examination import Examination, InService
from spark_fair.report.formats import json_safe

_LIBRARIES = ("numpy", "scipy", "pandas", "pyarrow")


def build_manifest(
    version: str,
    found: Examination,
    serving: InService | None,
    comparisons: list[gate.Check],
    notes: dict[str, Any],
) -> dict[str, Any]:
    settings, data, candidate = found.settings, found.data, found.candidate
    checks = [*found.checks, *comparisons]
    label_type = data.train.schema[data.outcomes.column].dataType
    keeps_type = isinstance(label_type, T.NumericType | T.BooleanType)
    return json_safe(
        {
            "version": version,
            "created": now(),
            "run_id": settings.run_id,
            "gate": {
                "verdict": gate.verdict_of(checks),
                "compared_with": serving and serving.version,
                "checks": [asdict(check) for check in checks],
                "estimates": found.estimates,
                "judged_groups": found.judged_groups,
            },
            "metrics": found.metrics,
            **found.facts,
            "in_service": serving and asdict(serving),
            "rows": data.counts,
            "input_rows": data.account,
            "dates": dict(zip(("first", "last"), date_range(settings), strict=True)),
            "label": {
                "column": data.outcomes.column,
                "type": label_type.simpleString() if keeps_type else "string",
                "favorable": data.outcomes.favorable,
                "unfavorable": data.outcomes.unfavorable,
            },
            "features": data.features,
            "columns": [asdict(note) for note in data.columns],
            "input": {
                "needed": list(data.source_types),
                "readings": {name: reading.to_json() for name, reading in data.readings.items()},
                "types": data.source_types,
                "derivations": data.derivations,
                "codes_kept_apart": {
                    each.name: each.codes for each in data.learnt if isinstance(each, Number) and each.codes
                },
            },
            "goal_ratio": candidate.model.getMinImpactRatio(),
            "training": candidate.model.summary.to_dict(),
            "card": candidate.card and candidate.card.to_json(),
            **notes,
            "settings": secrets.masked(
                settings.model_dump(mode="json") | {"gate_ratio": settings.required_ratio}
            ),
            "libraries": {
                "spark_fair": __version__,
                "spark": data.train.sparkSession.version,
                "python": platform.python_version(),
                **{name: importlib.metadata.version(name) for name in _LIBRARIES},
            },
        }
    )
