"""A fit on bins, written out as a rating table."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from spark_fair.additive.definition import Effect, Tariff
from spark_fair.models.regression.request import FittedRegression
from spark_fair.report.tables import to_record


def table_state(fitted: FittedRegression) -> dict[str, Any]:
    """Each column's effects average 0, by exposure. A blank that training never met gets the highest."""
    fit, bins = fitted.fit, fitted.bins
    assert bins is not None and fit.learner.family is not None
    link, moments, starts = fit.learner.family.link, fit.moments, bins.coding.starts
    effects = np.array([model.coefficients for model in fit.models])
    bases = [model.intercept + model.coefficients @ moments.means for model in fit.models]
    rows, spans = moments.counts.present.sum(axis=1), [slice(*ends) for ends in pairwise(starts)]
    for span in spans:
        own = effects[:, span]
        own -= (own @ moments.means[span])[:, None]
        if not rows[span][-1]:
            own[:, -1] = own.max(axis=1)
    tariff, free = (
        Tariff(
            [
                Effect(each, tuple(own[span].tolist()))
                for each, span in zip(bins.binnings, spans, strict=True)
            ],
            float(base),
            link,
        )
        for own, base in zip(effects, bases, strict=True)
    )
    shown = np.exp(effects) if link == "log" else effects
    table = {
        "column": bins.feature_columns,
        "bin": [label for binning in bins.binnings for label in binning.labels],
        "exposure": moments.means * moments.counts.weight * (rows > 0),
        "observed": np.where(rows > 0, fit.observed, np.nan),
        "relativity": shown[0],
        "unconstrained_relativity": shown[1],
    }
    return {
        "tariff": tariff.to_json(),
        "unconstrained": {"tariff": free.to_json()},
        "relativities": to_record(pd.DataFrame(table)),
    }
