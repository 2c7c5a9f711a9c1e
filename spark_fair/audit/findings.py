"""One judged attribute as rows of a `groups` table."""

import numpy as np
import pandas as pd

from spark_fair.core.fairness.intervals import Floats, rate_interval
from spark_fair.core.fairness.quality import share
from spark_fair.core.fairness.ratios import GroupRatios


def group_table(attribute: str, judged: GroupRatios, rows: Floats, selected: Floats) -> pd.DataFrame:
    """`rows` and `selected` are not weighted. A figure that is undefined is NaN, and `reason` says why."""
    counts, (hits, size) = judged.counts, judged.counts.sample
    kind = float if (np.append(rows, selected) % 1).any() else np.int64
    is_reference = np.arange(len(rows)) == judged.reference
    denial_odds = share(size - hits, hits)
    rate_low, rate_high = rate_interval(hits, size, judged.confidence)
    ratio_low, ratio_high, p_value = judged.tests
    odds_ratio = share(denial_odds, denial_odds[is_reference].sum())
    return pd.DataFrame(
        {
            "attribute": attribute,
            "group": pd.Series(counts.names, dtype=object),
            "count": rows.astype(kind),
            "selected": selected.astype(kind),
            "rate": counts.rates,
            "impact_ratio": judged.ratios,
            "ratio_low": ratio_low,
            "ratio_high": ratio_high,
            "p_value": p_value,
            "finding": judged.findings.astype(object),
            "reason": [judged.reason(group) for group in range(len(rows))],
            "reference": is_reference,
            "small": counts.rows < judged.min_group_size,
            "exempt": judged.exempt,
            "excluded": judged.excluded,
            "share": share(rows, rows.sum()),
            "effective_count": size,
            "rate_low": rate_low,
            "rate_high": rate_high,
            "denial_odds_ratio": np.where(np.isnan(p_value), np.nan, odds_ratio),
        }
    )
