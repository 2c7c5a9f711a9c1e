"""The record of a search, judged by one metric and tolerance: the same facts as a page and as JSON."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from pyspark.ml.linalg import DenseMatrix

from spark_fair.core.comparison import CONFIDENCE
from spark_fair.report import formats
from spark_fair.report.charts import LineChart
from spark_fair.tradeoff.candidates import SearchEntry
from spark_fair.tradeoff.search import ALTERNATIVE, Search

_OUTPUT_COLUMNS = ("predictionCol", "rawPredictionCol", "probabilityCol", "pointsCol")


@dataclass(frozen=True)
class SearchRecord:
    search: Search
    panels: list[LineChart]
    """The first is the main chart."""
    provenance: Mapping[str, Any]
    required: float | None
    metric: str
    tolerance: float
    command: Callable[[SearchEntry], str]
    chosen: int | None
    """The position of the best point that meets the `required` ratio, or else the `refusal` says why none."""
    refusal: str

    @cached_property
    def rows(self) -> pd.DataFrame:
        commands = pd.Series([self.command(candidate) for candidate in self.search.candidates])
        return self.search.judged(self.metric, self.tolerance).assign(command=commands)

    @property
    def alternatives(self) -> pd.DataFrame:
        return self.rows[self.rows.result == ALTERNATIVE].sort_values("impact_ratio", ascending=False)

    @property
    def fit_warnings(self) -> dict[str, list[str]]:
        """Each warning once, with the candidates that it was given of."""
        warned = defaultdict(list)
        for candidate, model in zip(self.search.candidates, self.search.models, strict=True):
            for warning in model.summary.warnings:
                warned[warning].append(candidate.name)
        return warned

    @property
    def settings(self) -> dict[str, Any]:
        """The Params that all the path's points share."""
        models = [
            m for m, c in zip(self.search.models, self.search.candidates, strict=True) if c.kind == "goal"
        ]
        maps = [{param.name: value for param, value in m.extractParamMap().items()} for m in models]
        shared = {
            name: "none" if value == math.inf else value
            for name, value in sorted(maps[0].items())
            if name not in _OUTPUT_COLUMNS and all(other[name] == value for other in maps)
        }
        listed = {
            name: value.values.tolist() for name, value in shared.items() if isinstance(value, DenseMatrix)
        }
        return {"classifier": type(models[0]).__name__.removesuffix("Model"), **shared, **listed}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, ensure_ascii=False)

    def to_dict(self) -> dict[str, Any]:
        search = self.search
        return formats.json_safe(
            {
                "provenance": self.provenance,
                "settings": self.settings,
                "rows": {measured.name: measured.rows for measured in search.measures},
                "judged_on": search.measures[-1].name,
                "champion": search.champion and search.champion.column,
                "baseline": None if search.differences is None else search.baseline,
                "metric": self.metric,
                "tolerance": self.tolerance,
                "confidence": CONFIDENCE,
                "min_impact_ratio": self.required,
                "best": None if self.chosen is None else search.candidates[self.chosen].name,
                "alternatives": self.alternatives.candidate,
                "candidates": self.rows,
                "groups": search.groups.drop(columns=["point", "rows"]),
                "warnings": list(search.warnings()),
                "fit_warnings": self.fit_warnings,
            }
        )
