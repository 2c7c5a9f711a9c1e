"""How the groups of the held-out rows have changed since the version in service was trained."""

from typing import Any

import pandas as pd

_KEYS = ["attribute", "group"]
_FIGURES = ["share", "rate"]


def drift_table(now: list[dict[str, Any]], before: list[dict[str, Any]]) -> pd.DataFrame:
    """Each group's share of the rows and favorable rate, then and now. Takes the manifests' `groups`."""
    tables = [
        pd.DataFrame(rows, columns=[*_KEYS, *_FIGURES]).set_index(_KEYS).astype(float)
        for rows in (before, now)
    ]
    index = tables[1].index.append(tables[0].index).unique()
    old, new = (table.reindex(index) for table in tables)
    for table, original in zip((old, new), tables, strict=True):
        # A group that came or went had a share of nothing; an attribute that did was not measured.
        was_measured = index.get_level_values("attribute").isin(original.index.get_level_values("attribute"))
        table.loc[was_measured, "share"] = table.share[was_measured].fillna(0.0)
    columns: dict[str, pd.Series] = {}
    for figure in _FIGURES:
        columns |= {
            f"{figure}_before": old[figure],
            f"{figure}_now": new[figure],
            f"{figure}_change": new[figure] - old[figure],
        }
    return pd.DataFrame(columns).round(4).reset_index()
