"""Invented applicants whose true log-odds are known."""

import numpy as np
import pandas as pd

INPUTS = ["income", "age", "months_since", "purpose"]
PARAMS = {
    "inputCols": INPUTS,
    "sensitiveCols": ["group"],
    "specialValues": {"months_since": [-7]},
    "maxBins": 8,
}


def applicants(rows=3000, seed=0):
    """Income helps and follows the group, middle age is best, and the code -7 is far better than 0.

    `hidden` is a further part of the log-odds, which no input shows.
    """
    rng = np.random.default_rng(seed)
    group = rng.choice(["a", "b"], rows, p=[0.6, 0.4])
    income = np.exp(rng.normal(10.5 + 0.5 * (group == "a"), 0.5)).round(-2)
    age, hidden = rng.integers(20, 70, rows).astype(float), rng.normal(size=rows)
    months = np.where(rng.random(rows) < 0.2, -7.0, rng.integers(0, 60, rows))
    purpose = rng.choice(["car", "home", "boat"], rows, p=[0.5, 0.498, 0.002]).astype(object)
    log_odds = 1.5 * (np.log(income) - 10.8) - ((age - 45) / 16) ** 2 + 0.6 * (purpose == "home") + hidden
    log_odds += np.where(months == -7, 1.5, months / 40)
    table = pd.DataFrame({"income": income, "age": age, "months_since": months, "purpose": purpose})
    table.loc[rng.random(rows) < 0.05, "age"] = np.nan
    table.loc[rng.random(rows) < 0.05, "purpose"] = None
    label = (rng.logistic(size=rows) < log_odds).astype(float)
    return table.assign(group=group, label=label, log_odds=log_odds, hidden=hidden, id=np.arange(rows))
