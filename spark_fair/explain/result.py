"""The result of `explain`: its two tables, what their reader must know, and its part of the page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from spark_fair.audit import Audit
from spark_fair.audit.amount_figures import UNEXPLAINED
from spark_fair.core.explain.solver import Decomposition
from spark_fair.core.settings import Control
from spark_fair.report import formats
from spark_fair.report.charts import ChartRow, RowChart
from spark_fair.report.page import Part, ReportSection, paragraph, prose
from spark_fair.report.tables import TextTable

CLOSE_PROXY = 0.5
"""Of `proxy_strength`. Telling a group from the reference 85% of the time gives 0.49."""

_DRIVERS = ["attribute", "group", "column", "gap", "proxy_strength", "proxy"]
_ADJUSTED = ["attribute", "group", "raw_odds_ratio", "odds_ratio", "low", "high", "p_value", "reason"]
_MOST_GROUPS_CHARTED = 3
_MOST_BARS = 12
_MOST_ODDS_CHARTED = 15


def drivers_section(report: Audit, drivers: pd.DataFrame) -> ReportSection:
    """Charts for the large groups that are furthest behind, and a table of all but the intersection's."""
    shown = drivers[drivers.attribute != report.intersection].dropna(subset="gap")
    gaps = shown.groupby(["attribute", "group"], sort=False).gap.sum()
    behind = (-gaps if report.settings["favorable_score"] == "low" else gaps).sort_values(kind="stable")
    exempt = report.groups.set_index(["attribute", "group"]).exempt
    order = sorted(behind.index, key=lambda place: exempt[place])
    by_group = dict(list(shown.groupby(["attribute", "group"])))
    charts, tables = [], []
    for attribute, rows in shown.groupby("attribute", sort=False):
        places = [place for place in order if place[0] == attribute]
        places = [place for place in places if behind[place] < 0][:_MOST_GROUPS_CHARTED] or places[:1]
        drawn = pd.concat(by_group[place] for place in places).gap
        limits = (min(drawn.min(), 0), max(drawn.max(), 0))
        charts += [_drivers_chart(report, by_group[place], limits) for place in places]
        tables.append(_drivers_table(report, rows))
    summary = _drivers_sentence(report, by_group[order[0]]) if order else ""
    return ReportSection(
        "What drives the gap",
        parts=[*charts, *prose("drivers_meaning", report.settings), *tables],
        summary=summary,
    )


def _measure(report: Audit) -> str:
    return f"mean '{report.settings['score']}'" if report.settings["score"] else "selection rate"


def _amount(report: Audit, gap: float) -> str:
    if not report.settings["score"]:
        return formats.percent_points(gap)
    # As many decimals as suit the groups' mean scores, whether they are chances or points.
    spread = report.groups.mean_score.max() - report.groups.mean_score.min()
    return formats.signed(gap, 1 if spread >= 10 else 3 if spread >= 0.05 else 5)


def _reference(report: Audit, attribute: str) -> str:
    return str(report.attributes.set_index("attribute").reference_group[attribute])


def _drivers_sentence(report: Audit, rows: pd.DataFrame) -> str:
    first, gap, controls = rows.iloc[0], rows.gap.sum(), rows[rows.column != UNEXPLAINED]
    sentence = (
        f"{first.group} differs from {_reference(report, first.attribute)} by {_amount(report, gap)} in "
        f"{_measure(report)}. The controls account for {_amount(report, controls.gap.sum())}"
    )
    if (controls.gap * gap > 0).any():
        main = controls.loc[(controls.gap * gap).idxmax()]
        sentence += f", led by '{main.column}'{', a close proxy' * bool(main.proxy)}"
    return f"{sentence}; {_amount(report, rows.gap.iloc[-1])} is unexplained."


def _drivers_chart(report: Audit, rows: pd.DataFrame, limits: tuple[float, float]) -> RowChart:
    first, controls = rows.iloc[0], rows.iloc[:-1].sort_values("gap", key=abs, ascending=False)
    bars = [
        (row.column + " (close proxy)" * row.proxy, row.gap, "inconclusive" if row.proxy else "none")
        for row in controls[:_MOST_BARS].itertuples()
    ]
    if len(rest := controls[_MOST_BARS:]):
        bars.append((formats.counted(len(rest), "other control"), rest.gap.sum(), "none"))
    bars.append((UNEXPLAINED, rows.gap.iloc[-1], ""))
    return RowChart(
        f"{first.group} against {_reference(report, first.attribute)}: {_amount(report, rows.gap.sum())} in "
        f"{_measure(report)}",
        [ChartRow(name, gap, _amount(report, gap), tone=tone) for name, gap, tone in bars],
        bars=True,
        percent=not report.settings["score"],
        limits=limits,
    )


def _drivers_table(report: Audit, rows: pd.DataFrame) -> TextTable:
    """A column for each group while they fit a page, and a row for each otherwise."""
    cells = rows.assign(text=[_amount(report, row.gap) + " (proxy)" * row.proxy for row in rows.itertuples()])
    table = cells.pivot(index="column", columns="group", values="text").loc[
        rows.column.unique(), rows.group.unique()
    ]
    table.loc["(whole gap)"] = [_amount(report, gap) for gap in rows.groupby("group", sort=False).gap.sum()]
    corner, table = ("Group", table.T) if len(table.columns) > max(len(table), 6) else ("Control", table)
    attribute = rows.attribute.iloc[0]
    return TextTable(
        [corner, *table.columns],
        [list(row) for row in table.itertuples()],
        [False, *[True] * len(table.columns)],
        f"Gap in {_measure(report)} from {_reference(report, attribute)}, by {attribute}",
    )


def odds_section(report: Audit, adjusted: pd.DataFrame) -> ReportSection:
    level = f"{100 * report.settings['confidence']:g}%"
    rows = adjusted.merge(report.groups[["attribute", "group", "count"]], on=["attribute", "group"])
    plain = rows[rows.attribute != report.intersection]
    charts: list[Part] = []
    tables: list[Part] = []
    for attribute, table in rows.groupby("attribute", sort=False):
        title = f"Odds of denial against {_reference(report, attribute)}, by {attribute}"
        if attribute != report.intersection and table.odds_ratio.notna().any():
            drawn = table.nlargest(_MOST_ODDS_CHARTED, "count").sort_index()
            legend = (f"after the controls, with its {level} interval", "before them")
            charts.append(
                RowChart(title, [*map(_odds_mark, drawn.itertuples())], baseline=1, log=True, legend=legend)
            )
        cells: dict[str, Any] = {
            "Group": lambda row: row.group,
            "Before": lambda row: formats.decimal(row.raw_odds_ratio),
            "After": lambda row: formats.decimal(row.odds_ratio),
            f"{level} interval": lambda row: formats.interval(row.low, row.high),
            "p": lambda row: formats.p_value(row.p_value),
        }
        if table.reason.notna().any():
            cells["Why there is none"] = lambda row: "" if pd.isna(row.reason) else row.reason
        tables.append(TextTable.of(table.itertuples(), cells, title, words=["Why there is none"]))
    summary, tone = _odds_verdict(plain)
    parts = [*charts, *prose("odds_meaning"), *tables]
    return ReportSection("The odds of denial after the controls", parts=parts, summary=summary, tone=tone)


def _odds_mark(row: Any) -> ChartRow:
    text = f"{formats.decimal(row.odds_ratio)}, from {formats.decimal(row.raw_odds_ratio)}"
    raw = row.raw_odds_ratio if row.raw_odds_ratio > 0 else None
    tone = "adverse" if row.low > 1 else "none"
    return ChartRow(row.group, row.odds_ratio, text, low=row.low, high=row.high, other=raw, tone=tone)


def _odds_verdict(rows: pd.DataFrame) -> tuple[str, str]:
    """A sentence, and its tone."""
    above = rows[rows.low > 1].sort_values("low", ascending=False).itertuples()
    below, undefined = rows[rows.high < 1].itertuples(), list(rows.group[rows.odds_ratio.isna()])
    higher = [f"{row.group} ({formats.decimal(row.odds_ratio)} times)" for row in above]
    lower = [f"{formats.decimal(1 / row.odds_ratio)} times those of {row.group}" for row in below]
    tone = "adverse" if higher or lower else "inconclusive" if undefined or rows.empty else "none"
    return paragraph("odds_verdict", higher, lower, undefined, len(undefined) < len(rows)), tone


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
        notes |= dict.fromkeys(_warnings(attribute, result))
    drivers = pd.DataFrame(driver_rows, columns=_DRIVERS).astype({"proxy": bool})
    adjusted = pd.DataFrame(odds_rows, columns=_ADJUSTED)
    notes |= dict.fromkeys(
        prose("proxy_warnings", drivers[drivers.proxy & (drivers.attribute != report.intersection)])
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


def _warnings(attribute: str, result: Decomposition) -> list[str]:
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
    return prose("control_warnings", attribute, result, revealed, one_sided)
