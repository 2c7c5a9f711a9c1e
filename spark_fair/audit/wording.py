"""An audit in plain words. These are measurements: nothing here calls a result lawful or compliant."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from spark_fair.audit.settings import AuditRequest, as_list
from spark_fair.core.fairness.intervals import rate_interval
from spark_fair.engine.columns import group_name
from spark_fair.report import formats

_ONE_SIDED = 0.99
_MANY_UNKNOWN = 0.05
_LISTED = 6


def decision_rule(settings: AuditRequest, unfavorable: list[str] | None, median: float | None) -> str:
    """Who counts as selected."""
    high = settings.favorable_score == "high"
    if unfavorable is not None:
        wanted = " or ".join(group_name(value) for value in as_list(settings.favorable_decision))
        others = f", and not when it is {formats.listed(unfavorable, 'or')}" if unfavorable else ""
        return f"A row is selected when '{settings.decision}' is {wanted}{others}."
    if settings.top:
        return (
            f"A row is selected when fewer than {settings.top} people of its stratum have a "
            f"{'higher' if high else 'lower'} '{settings.score}', so all who tie for the last place are."
        )
    if settings.cutoff is not None:
        side = "strictly above" if high else "at or below"
        return f"A row is selected when '{settings.score}' is {side} {group_name(settings.cutoff)}."
    side = "above" if high else "below"
    return (
        f"A row is selected when '{settings.score}' is strictly {side} the median of all rows, {median:.10g}."
    )


def cutoff(settings: Mapping[str, Any], median: float | None) -> str:
    """Where selection begins, in a few words."""
    if settings["decision"] is not None:
        return "none: decisions as given"
    is_high, score = settings["favorable_score"] == "high", settings["score"]
    if settings["top"]:
        return f"the best {settings['top']} by {score} in each stratum"
    if settings["cutoff"] is not None:
        return f"{score} {'above' if is_high else 'at or below'} {group_name(settings['cutoff'])}"
    return f"{score} {'above' if is_high else 'below'} its median, {median:.6g}"


def headline(groups: pd.DataFrame, attributes: pd.DataFrame, threshold: float, crossing: str | None) -> str:
    """The audit in a sentence or two. A crossing holds the same people again, so is counted apart."""
    for finding, opening, ending in (
        ("adverse", "Evidence of adverse impact", "by a statistically significant difference"),
        ("inconclusive", "Inconclusive", "but the difference could be due to chance"),
    ):
        is_crossed = groups.attribute[groups.finding == finding] == crossing
        found = groups[groups.finding == finding].sort_values("impact_ratio")
        plain, crossed = int((~is_crossed).sum()), int(is_crossed.sum())
        if plain or crossed:
            named = found[found.attribute != crossing] if plain else found
            names = formats.listed(f"'{row.group}' ({row.attribute})" for row in named.itertuples())
            subject = f"{names} {_is(plain or crossed)}"
            more = f" So {_is(crossed)} {formats.counted(crossed, 'combination')} of {crossing}." * bool(
                plain and crossed
            )
            return (
                f"{opening}: {subject} selected at under {threshold:g} of the reference rate, {ending}.{more}"
            )
    undefined = attributes.attribute[attributes.finding == "undefined"]
    if len(undefined):
        return f"No impact ratio can be calculated for {formats.listed(undefined)}."
    return f"No group that was compared has an impact ratio under {threshold:g}."


def _is(number: int) -> str:
    return "is" if number == 1 else "are"


def attribute_findings(attribute: Any, groups: pd.DataFrame, settings: Mapping[str, Any]) -> list[str]:
    """Sentences on one row of `Audit.attributes`, given its groups: the reference, then the gravest first."""
    if attribute.finding == "undefined":
        return [f"No ratio can be calculated: {attribute.reason}."]
    threshold = settings["min_impact_ratio"]

    def selected(group: Any) -> str:
        rows = f"{formats.count(group.selected)} of {formats.count(group.count)}"
        return (
            f"{formats.percent(group.rate)} selected ({rows}{', before weights' * bool(settings['weight'])})"
        )

    def compared(group: Any) -> str:
        significant = group.p_value < 1 - settings["confidence"]
        return (
            f"{group.group}: {selected(group)}, a ratio of {formats.ratio(group.impact_ratio, threshold)}. "
            f"The difference {'is significant' if significant else 'could be chance'}."
        )

    reference = next(groups[groups.reference].itertuples())
    sentences = [f"The reference is {reference.group}, with {selected(reference)}."]
    below = groups[groups.finding.isin(["adverse", "inconclusive"])]
    if below.empty:
        lowest = next(groups[~groups.reference].nsmallest(1, "impact_ratio").itertuples())
        doubt = f" Its interval reaches under {threshold:g}." if lowest.ratio_low < threshold else ""
        return [*sentences, f"No ratio is under {threshold:g}. The lowest is for {compared(lowest)}{doubt}"]
    sentences += map(
        compared, below.sort_values(["finding", "small", "impact_ratio"]).head(_LISTED).itertuples()
    )
    if len(below) > _LISTED:
        sentences.append(f"The table shows {len(below) - _LISTED} more under {threshold:g}.")
    return sentences


def cautions(
    groups: pd.DataFrame, attributes: pd.DataFrame, overall: Mapping[str, Any], settings: AuditRequest
) -> list[str]:
    """What a reader must know before trusting the figures."""
    notes = []
    if overall["rate"] > _ONE_SIDED:
        notes.append(
            f"{formats.percent(overall['rate'])} of rows are selected. Selecting nearly everyone meets any "
            "ratio, so compare the odds of denial, and audit at the cut-off really used. In training, "
            "selectionRate is the share selected."
        )
    elif overall["rate"] < 1 - _ONE_SIDED:
        notes.append(
            f"{formats.percent(overall['rate'])} of rows are selected. Check the favorable value and the "
            "cut-off. In training, selectionRate is the share selected."
        )
    if settings.decision is None and settings.cutoff is None and not settings.top:
        notes.append(
            f"'{settings.score}' is cut at its median. If it is an amount, such as pay or a price, that "
            "hides the size of a gap: use audit_amounts (--amount)."
        )
    if overall.get("weights_may_be_counts"):
        notes.append(
            f"The weights '{settings.weight}' are all whole numbers. If each is a number of people, give it "
            "as count (--count): as weights, tests and group sizes rest on the number of rows."
        )
    for key, name, effect in (
        (
            "undecided",
            settings.decision or settings.score,
            "the selection rates and all that follows from them",
        ),
        ("unlabeled", settings.label, "accuracy and the error rates"),
        ("unscored", settings.score, "the figures on scores"),
    ):
        if overall.get(key):
            notes.append(
                f"'{name}' is missing in {overall[key]:,} of the rows. They are left out of {effect}."
            )
    for attribute in attributes.itertuples():
        if attribute.unknown > _MANY_UNKNOWN * overall["count"] and attribute.attribute != settings.crossing:
            share = formats.percent(attribute.unknown / overall["count"])
            notes.append(f"'{attribute.attribute}' is unknown for {share} of rows, which are in no ratio.")
        own = groups[groups.attribute == attribute.attribute]
        if attribute.attribute != settings.crossing:
            notes += _unknown_cautions(attribute, own, settings)
        notes += _group_cautions(attribute.attribute, own, settings)
    return notes


def _unknown_cautions(attribute: Any, groups: pd.DataFrame, settings: AuditRequest) -> list[str]:
    """A group that was read as unknown would otherwise leave no trace in the findings."""
    reference, rows = groups.rate[groups.reference.astype(bool)], np.array([float(attribute.unknown)])
    if reference.empty or rows[0] < max(settings.min_group_size, 1):
        return []
    _, (highest,) = rate_interval(attribute.unknown_rate * rows, rows, settings.confidence)
    if not highest < settings.min_impact_ratio * reference.iloc[0]:
        return []
    return [
        f"Rows whose '{attribute.attribute}' is unknown are in no ratio, but only "
        f"{formats.percent(attribute.unknown_rate)} of them are selected, against the reference's "
        f"{formats.percent(reference.iloc[0])}. If they are a group, its ratio is too low."
    ]


def _group_cautions(attribute: str, groups: pd.DataFrame, settings: AuditRequest) -> list[str]:
    present = groups["count"] > 0
    small = groups.small & present & ~groups.excluded
    named = set(settings.crossed if attribute == settings.crossing else [attribute])
    is_named = attribute in settings.reference_groups or named <= set(settings.reference_groups)
    rough = f"estimates are rough for {{}}, with fewer than {settings.min_group_size:g} rows"
    outranks = groups.exempt & (groups.impact_ratio > 1) & (not is_named)
    cases = {
        "the data has no rows of {}.": ~present,
        f"{rough}.": small & ~groups.exempt,
        f"{rough}: exempt from the overall ratio, unless no larger groups can be compared.": groups.exempt,
        "the rate of {} is above the reference's, but rests on too few rows to be the reference.": outranks,
    }
    if settings.score is not None and (settings.decision is not None or settings.cutoff is not None):
        text = (
            f"the scoring ratio, taken at the median score, is under {settings.min_impact_ratio:g} for {{}}."
        )
        cases[text] = (groups.finding == "none") & (groups.scoring_ratio < settings.min_impact_ratio)
    if settings.label is not None:
        for rate, kind in (
            ("true_positive_rate", "the favorable"),
            ("false_positive_rate", "an unfavorable"),
        ):
            text = f"the {rate.replace('_', ' ')} is undefined for {{}}, where no row has {kind} label."
            cases[text] = present & groups[rate].isna()
    return [
        f"In '{attribute}', " + text.format(formats.listed(groups.group[applies]))
        for text, applies in cases.items()
        if applies.any()
    ]
