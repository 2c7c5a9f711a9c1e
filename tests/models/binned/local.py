"""A scorecard's whole fit on a pandas table with no JVM, and its card applied again by hand."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema

from spark_fair.additive.definition import Card
from spark_fair.core.binning.bins import Intervals
from spark_fair.core.data.sample import SampleLimits
from spark_fair.engine.arrow import partition_sums
from spark_fair.engine.arrow_columns import CHAMPION, input_name
from spark_fair.models.binned.params import ScorecardParams
from spark_fair.models.binned.request import ScorecardRequest


class ArrowData:
    """Stands in for `SparkData`."""

    skipped_rows = 0

    def __init__(self, table, request):
        source, inputs = request.source, request.inputs
        named = {input_name(i): name for i, name in enumerate(inputs.names)}
        named |= {f"z{i}": attribute.name for i, attribute in enumerate(source.attributes)}
        named |= {"label": source.label, "weight": source.weight, CHAMPION: inputs.champion}
        flat = pd.DataFrame({key: table[name] for key, name in named.items() if name})
        flat = flat.astype(dict.fromkeys(flat.select_dtypes("number"), float))
        flat = flat.astype({key: str for key, name in named.items() if name in inputs.categorical})
        self.batches = pa.Table.from_pandas(flat).to_batches(10_000)
        self.source, self.sample_limits = source, SampleLimits(source.warm_start_rows)

    def over_batches(self, task, purpose, floats):
        return task(self.batches)

    def code_by(self, coding):
        self._sums = partial(
            partition_sums, type(self.source)(**vars(self.source) | {"coding": coding}).layout
        )

    def total(self, request):
        return self._sums(request.task, self.batches)["sums"]


def fit_locally(table, **params):
    request = ScorecardRequest.of_scorecard(ScorecardParams().setParams(**params))
    frame = SimpleNamespace(schema=from_arrow_schema(pa.Schema.from_pandas(table)), columns=list(table))
    (fitted,) = request.fit_together([request], frame, ArrowData(table, request))
    return SimpleNamespace(**vars(fitted), card=Card.from_json(fitted.state["card"]))


def bin_of(binning, value):
    if pd.isna(value):
        return binning.missing
    if not isinstance(binning, Intervals):
        return binning.levels.index(value) if value in binning.levels else binning.other
    if value in binning.specials:
        return binning.intervals + binning.specials.index(value)
    return sum(value >= edge for edge in binning.edges)


def points_by_hand(card, table):
    total = np.full(len(table), card.base_points)
    for part in card.characteristics:
        codes, values = pd.factorize(table[part.column], use_na_sentinel=False)
        total += np.array([part.points[bin_of(part.binning, value)] for value in values])[codes]
    if card.champion:
        total += card.champion.points(table[card.champion.column])
    return total.round(2)
