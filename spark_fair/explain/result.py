"""The result of `explain`: the two tables, and what their reader must know."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from spark_fair.audit import Audit
from spark_fair.core.explain.design import Control
from spark_fair.core.explain.solver import Decomposition
from spark_fair.explain.sections import UNEXPLAINED, drivers_section, odds_section
from spark_fair.report import formats
from spark_fair.report.page import prose

CLOSE_PROXY = 0.5
"""Of `proxy_strength`. Telling a group from the reference 85% of the time gives 0.49."""

_DRIVERS = ["attribute", "group", "column", "gap", "proxy_strength", "proxy"]
_ADJUSTED = ["attribute", "group", "raw_odds_ratio", "odds_ratio", "low", "high", "p_value", "reason"]


class Explanation(Audit):
    """An audit with two more tables. Neither has rows for a reference group."""

    @property
    def drivers(self) -> pd.DataFrame:
        """The part of each group's gap from the reference that each control accounts for, and the rest."""
        return self.tables["drivers"]

    @property
    def adjusted(self) -> pd.DataFrame:
        """Each group's odds of denial against the reference's, before and after the controls."""
        return self.tables["adjusted"]


def explanation_of(
    report: Audit,
    controls: Sequence[Control],
    results: Mapping[str, Decomposition],
    skipped: Mapping[str, str],
) -> Explanation:
    names, by_level = [c.name for c in controls], [c.name for c in controls if c.is_category]
    driver_rows, odds_rows = [], []
    notes = {f"'{name}' is not explained: {reason}.": None for name, reason in skipped.items()}
    for attribute, result in results.items():
        groups = report.groups[(report.groups.attribute == attribute) & ~report.groups.reference]
        for group in groups[groups.rate.notna() & ~groups.excluded].itertuples():
            place = {"attribute": attribute, "group": group.group}
            index = result.design.groups.levels.index(group.group)
            driver_rows += [place | row for row in _driver_rows(result, index, names)]
            odds = _odds_row(result, index, report.settings["confidence"])
            odds_rows.append(place | odds | {"raw_odds_ratio": group.denial_odds_ratio})
        notes |= dict.fromkeys(_cautions(attribute, result))
    drivers = pd.DataFrame(driver_rows, columns=_DRIVERS).astype({"proxy": bool})
    adjusted = pd.DataFrame(odds_rows, columns=_ADJUSTED)
    notes |= dict.fromkeys(
        prose("proxy_cautions", drivers[drivers.proxy & (drivers.attribute != report.crossing)])
    )
    explained = Explanation(**{field.name: getattr(report, field.name) for field in fields(report)})
    explained = replace(
        explained,
        tables={**report.tables, "drivers": drivers, "adjusted": adjusted},
        warnings=[*report.warnings, *notes],
        settings={**report.settings, "controls": names, "categorical_controls": by_level},
    )
    if not results:
        return explained
    return explained.with_sections(drivers_section(explained, drivers), odds_section(explained, adjusted))


def _driver_rows(result: Decomposition, group: int, controls: Sequence[str]) -> Iterator[dict[str, Any]]:
    found, places = result.drivers, {term.control.name: i for i, term in enumerate(result.design.terms)}
    for name in (name for name in controls if name in places):
        strength = found.proxy_strengths[group, places[name]]
        gap = found.parts[group, places[name]]
        yield {"column": name, "gap": gap, "proxy_strength": strength, "proxy": strength >= CLOSE_PROXY}
    yield {"column": UNEXPLAINED, "gap": found.gaps[group] - found.parts[group].sum(), "proxy": False}


def _odds_row(result: Decomposition, group: int, confidence: float) -> dict[str, Any]:
    design, log_ratio, error = result.design, result.odds.log_ratios[group], result.odds.errors[group]
    reason = None
    if design.is_one_sided[[group, result.reference]].any():
        whose = "the group" if design.is_one_sided[group] else "the reference group"
        reason = f"separation: everyone in {whose} has the same decision"
    elif result.drivers.is_revealed[group]:
        names = formats.listed(f"'{name}'" for name in result.drivers.revealing)
        reason = f"collinear with the group: {names or 'the controls'}"
    elif not result.odds.converged:
        reason = "the regression did not converge"
    elif np.isnan(log_ratio):
        reason = "separation: the controls leave no doubt about the decisions that could be compared"
    if reason:
        return {"reason": reason}
    odds_ratio, low, high = np.exp(
        log_ratio + special.ndtri((1 + confidence) / 2) * error * np.array([0, -1, 1])
    )
    p_value = 2 * special.ndtr(-abs(log_ratio) / error)
    return {"odds_ratio": odds_ratio, "low": low, "high": high, "p_value": p_value, "reason": None}


def _cautions(attribute: str, result: Decomposition) -> list[str]:
    design = result.design
    one_sided = {
        term.control.name: [
            "missing" if level is None else f"'{level}'"
            for level in compress(term.levels, design.is_one_sided[term.indicators])
        ]
        for term in design.terms
        if not design.is_one_sided[design.groups.columns].all()
    }
    revealed = [*map(str, compress(design.groups.levels, result.drivers.is_revealed))]
    return prose("control_cautions", attribute, result, revealed, one_sided)
