"""The points table, for pandas and for a spreadsheet."""

import pandas as pd

from spark_fair.card.definition import Card

_COLUMNS = ["column", "bin", "count", "favorable_rate", "points", "unconstrained_points"]


def points_table(card: Card) -> pd.DataFrame:
    """A row for each bin. The base points and the champion, which have no bins, are not in it."""
    rows = [
        (part.column, *figures)
        for part in card.characteristics
        for figures in zip(
            part.binning.labels,
            part.counts,
            part.favorable_rates,
            part.points,
            part.unconstrained_points,
            strict=True,
        )
    ]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"favorable_rate": float})
