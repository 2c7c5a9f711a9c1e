"""A fit on bins, written out as a card."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from spark_fair.additive.binning import Binning, Intervals
from spark_fair.additive.definition import TICKS_PER_POINT, Card, Champion, Characteristic, Scale, on_grid
from spark_fair.core.data.blocks import Array
from spark_fair.core.fit import Fit
from spark_fair.core.fit.rounding import RoundedModel, Ticks
from spark_fair.models.binned.inputs import Bins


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
    """Neighbouring intervals become one where they have the same points, both with and without the goal."""
    is_new = np.ones(figures.shape[1], dtype=bool)
    if isinstance(binning, Intervals):
        is_step = np.diff(figures[:2, : binning.intervals]).any(axis=0)
        is_new[1 : binning.intervals] = is_step
        binning = replace(binning, edges=tuple(np.array(binning.edges)[is_step].tolist()))
    points, unconstrained = figures[:2, is_new].tolist()
    counts, weights, favorable = np.add.reduceat(figures[2:], np.flatnonzero(is_new), axis=1).tolist()
    return Characteristic(
        binning=binning,
        points=tuple(points),
        unconstrained_points=tuple(unconstrained),
        counts=tuple(map(round, counts)),
        favorable_rates=tuple(f / w if w else None for f, w in zip(favorable, weights, strict=True)),
    )
