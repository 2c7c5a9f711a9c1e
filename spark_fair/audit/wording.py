"""Which findings and cautions an audit puts into words. The words are in `prose/decisions.txt.j2`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from spark_fair.audit.settings import AuditRequest
from spark_fair.core.fairness.intervals import rate_interval
from spark_fair.report.page import paragraph, prose


def headline(groups: pd.DataFrame, attributes: pd.DataFrame, required: float, crossing: str | None) -> str:
    """The audit in a sentence or two. A crossing holds the same people again, so is counted apart."""
    for finding in ("adverse", "inconclusive"):
        if len(found := groups[groups.finding == finding].sort_values("impact_ratio")):
            plain = found[found.attribute != crossing]
            named = [
                f"'{row.group}' ({row.attribute})" for row in (plain if len(plain) else found).itertuples()
            ]
            return paragraph(
                "shortfall_headline", finding, named, len(found) - len(named), crossing, required
            )
    return paragraph(
        "clear_headline", list(attributes.attribute[attributes.finding == "undefined"]), required
    )


def cautions(
    groups: pd.DataFrame, attributes: pd.DataFrame, overall: Mapping[str, Any], settings: AuditRequest
) -> Iterator[str]:
    """What a reader must know before trusting the figures."""
    yield from prose("audit_cautions", overall, settings)
    for attribute in attributes.itertuples():
        name, own = attribute.attribute, groups[groups.attribute == attribute.attribute]
        if name != settings.crossing:
            rate = _rate_far_above_unknown(attribute, own, settings)
            yield from prose("unknown_cautions", attribute, attribute.unknown / overall["count"], rate)
        for case, applies in _cases(name, own, settings).items():
            if applies.any():
                yield paragraph("group_caution", case, name, own.group[applies], settings)


def _rate_far_above_unknown(attribute: Any, groups: pd.DataFrame, settings: AuditRequest) -> float | None:
    """The reference's. A group that was read as unknown would otherwise leave no trace in the findings."""
    reference, rows = groups.rate[groups.reference.astype(bool)], np.array([float(attribute.unknown)])
    if reference.empty or rows[0] < max(settings.min_group_size, 1):
        return None
    _, (highest,) = rate_interval(attribute.unknown_rate * rows, rows, settings.confidence)
    return reference.iloc[0] if highest < settings.min_impact_ratio * reference.iloc[0] else None


def _cases(attribute: str, groups: pd.DataFrame, settings: AuditRequest) -> dict[str, pd.Series]:
    present = groups["count"] > 0
    named = set(settings.crossed if attribute == settings.crossing else [attribute])
    is_named = attribute in settings.reference_groups or named <= set(settings.reference_groups)
    cases = {
        "absent": ~present,
        "small": groups.small & present & ~groups.excluded & ~groups.exempt,
        "exempt": groups.exempt,
        "outranks": groups.exempt & (groups.impact_ratio > 1) & (not is_named),
    }
    if settings.score is not None and (settings.decision is not None or settings.cutoff is not None):
        cases["scoring_ratio"] = (groups.finding == "none") & (
            groups.scoring_ratio < settings.min_impact_ratio
        )
    if settings.label is not None:
        cases |= {
            rate: present & groups[rate].isna() for rate in ("true_positive_rate", "false_positive_rate")
        }
    return cases
