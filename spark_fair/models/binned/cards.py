"""A fit on bins, written out as a card, and what its reader must be told about its columns."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from spark_fair.additive.definition import TICKS_PER_POINT, Card, Champion, Characteristic, Scale, on_grid
from spark_fair.core.binning.bins import OTHER, Binning, Levels, without_idle_edges
from spark_fair.core.binning.sketch import LabelledSketch
from spark_fair.core.champion import in_sample_sign, runs_backwards, stray_rows
from spark_fair.core.data.blocks import Array
from spark_fair.core.fit import Fit
from spark_fair.core.fit.rounding import RoundedModel, Ticks
from spark_fair.models.binned.inputs import Bins

# In log-odds. A column whose points spread less than this has no shape to reverse.
_FLAT = 0.02
_FEW_ROWS = 1_000


def card_of(
    fit: Fit,
    bins: Bins,
    favorable_rates: Array,
    scale: Scale,
    reasons: Mapping[str, str],
    monotone: Mapping[str, int],
) -> Card:
    model, moments = fit.rule.model, fit.moments
    assert isinstance(model, RoundedModel)
    ticks = model.ticks
    unconstrained = (
        ticks if fit.unconstrained is model else Ticks.of(fit.unconstrained, model.grid, moments.means)
    )
    towards_favor = 1 if fit.goal.favorable_label else -1
    directions = {run.start: sign for run, sign in zip(fit.learner.runs, fit.directions, strict=True)}
    figures = np.array(
        [
            ticks.bins / TICKS_PER_POINT + 0.0,
            on_grid(unconstrained.bins / TICKS_PER_POINT),
            moments.counts.present.sum(axis=1),
            moments.means,
            favorable_rates * moments.means,
        ]
    )
    characteristics = [
        replace(
            _characteristic(binning, figures[:, start : start + len(binning.labels)]),
            # In a repair, a direction that the data shows is of the whole effect, and not of the points.
            direction=int(directions.get(start, 0))
            * towards_favor
            * (not bins.champion or binning.column in monotone),
            reason=reasons.get(binning.column),
        )
        for binning, start in zip(bins.binnings, model.grid.starts, strict=False)
    ]
    champion = None
    if bins.champion and bins.champion_col:
        champion = Champion(
            column=bins.champion_col,
            kind=bins.champion.kind,
            slope=ticks.champion_slope / TICKS_PER_POINT,
            unconstrained_slope=unconstrained.champion_slope / TICKS_PER_POINT,
            center=ticks.champion_centre,
            highest=float(bins.coding.champion_feature(np.array(bins.champion.range))[1]),
            reason=reasons.get(bins.champion_col),
        )
    return Card(
        characteristics=tuple(characteristics),
        base_points=float(ticks.base) / TICKS_PER_POINT,
        cutoff_points=model.grid.cutoff(fit.rule.cut) / TICKS_PER_POINT,
        unconstrained_base_points=float(on_grid(unconstrained.base / TICKS_PER_POINT)),
        scale=scale,
        favorable_label=fit.goal.favorable_label,
        champion=champion,
    )


def _characteristic(binning: Binning, figures: Array) -> Characteristic:
    binning, starts = without_idle_edges(binning, figures[:2])
    points, unconstrained = figures[:2, starts].tolist()
    counts, weights, favorable = np.add.reduceat(figures[2:], starts, axis=1).tolist()
    return Characteristic(
        binning=binning,
        points=tuple(points),
        unconstrained_points=tuple(unconstrained),
        counts=tuple(map(round, counts)),
        favorable_rates=tuple(f / w if w else None for f, w in zip(favorable, weights, strict=True)),
    )


def card_warnings(card: Card, fit: Fit, scores: LabelledSketch | None) -> Iterator[str]:
    if card.champion and scores and fit.moments.counts.width - 1 not in fit.learner.left_out:
        yield from _of_champion(card.champion, scores, fit)
    counts = fit.moments.counts
    if counts.rows < _FEW_ROWS and counts.label_weights.sum() > 2 * counts.rows:
        yield (
            "Bins and groups are sized in rows, whatever their weight. If each row stands for many people, "
            "set minBinCount and minGroupSize to 1 (--min-level-count, --min-group-size), or the card is "
            "coarse."
        )
    for part in card.characteristics:
        yield from _of_column(part, _FLAT * card.scale.points_per_log_odds, card.champion is not None)


def _of_champion(champion: Champion, scores: LabelledSketch, fit: Fit) -> Iterator[str]:
    name = champion.column
    if strays := stray_rows(scores):
        yield (
            f"The champion's score, '{name}', looks like a probability, but is outside 0 to 1 in {strays:,} "
            f"of the rows (it runs from {scores.range[0]:g} to {scores.range[1]:g}), so it was not read as "
            "one. If those are codes for no score, make them null."
        )
    if runs_backwards(scores, fit.goal.favorable_label):
        yield (
            f"The champion's score, '{name}', runs the wrong way: its AUC for the favorable label is "
            f"{scores.auc(fit.goal.favorable_label):.3f}, so the fit can make little or no use of it. Higher "
            "must be more favorable: give 1 − p for a probability of default, or negate the score."
        )
    elif sign := in_sample_sign(scores, fit):
        yield (
            f"The champion's scores, '{name}', look in-sample: {sign}. The fit trusts such scores too much, "
            "and does worse on new people. Give out-of-fold scores, or rows that the champion never saw."
        )
    elif not champion.slope:
        yield f"The champion's score, '{name}', gets no weight, so this is a new model and not a correction."


def _of_column(part: Characteristic, flat: float, is_correction: bool) -> Iterator[str]:
    name, rows = part.column, sum(part.counts)
    if isinstance(part.binning, Levels) and part.counts[part.binning.other] > rows / 2:
        yield (
            f"Most rows of '{name}' have a level too rare for a bin of its own, and share the bin {OTHER}. "
            "Cast the column if it holds numbers, merge its levels, or raise maxBins."
        )
    elif is_correction:
        return  # the column's shape is mostly in the champion's score
    elif part.direction and len(part.ordered_points) == 1:
        yield (
            f"Within its direction ({'up' if part.direction > 0 else 'down'}), no value of '{name}' gets "
            "more points than another, even without the goal. Set its direction in monotone, or drop it."
        )
    elif _is_reversed(part, flat):
        yield (
            f"The goal reverses the points of '{name}': values that gain without it lose with it. "
            "Set keepSigns=True to prevent that."
        )


def _is_reversed(part: Characteristic, flat: float) -> bool:
    intervals = len(part.ordered_points)
    if intervals < 2:
        return False
    both = [part.ordered_points, part.unconstrained_points[:intervals]]
    covariances = np.cov(both, fweights=part.counts[:intervals])
    return bool(covariances[0, 1] < 0 and covariances.diagonal().min() > flat**2)
