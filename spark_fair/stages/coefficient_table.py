"""A linear model's coefficients beside those that it would have without its goal."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from spark_fair.core.fit import Fit

COEFFICIENT_COLUMNS = ["feature", "coefficient", "unconstrained", "reversed", "deviation"]
MOST_FEATURES_LISTED = 10_000
"""A summary is saved with its model, and hashed features run to millions."""


def coefficient_table(fit: Fit, names: Sequence[str] | None) -> tuple[pd.DataFrame, int]:
    """The table, and how many signs are reversed. A scorecard's bins have no signs, so it has no rows."""
    if fit.learner.grid is not None:
        return pd.DataFrame(columns=COEFFICIENT_COLUMNS), 0
    own, free, deviations = (
        fit.rule.model.coefficients,
        fit.unconstrained.coefficients,
        fit.moments.deviations,
    )
    is_reversed = np.sign(own) * np.sign(free) < 0
    sizes = np.maximum(np.abs(own), np.abs(free)) * deviations
    listed = np.sort(np.lexsort([-sizes, ~is_reversed])[:MOST_FEATURES_LISTED])
    features = [names[index] if names else f"feature {index}" for index in listed]
    columns = [features, *(values[listed] for values in (own, free, is_reversed, deviations))]
    return pd.DataFrame(dict(zip(COEFFICIENT_COLUMNS, columns, strict=True))), int(is_reversed.sum())
