"""A goal takes weight away from what does harm, and rewards nothing new. No JVM."""

import math

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from spark_fair.core.binning.bins import Intervals
from spark_fair.core.diagnostics import Diagnostics
from spark_fair.models.shared import reaching
from tests.models.binned.local import fit_locally, points_by_hand

INPUTS = ["income", "debt", "savings", "county", "loan"]
GOAL = {"minImpactRatio": 0.9, "selectionRate": 0.6}
ROUNDING = 0.05  # of two bins' points, each held in hundredths, and then tripled


def people(seed, rows=4000):
    """Income, the loan and whether debt is known go with the group. So does the county, to no effect."""
    rng = np.random.default_rng(seed)
    is_b = rng.random(rows) < 0.35
    income, debt, savings, hidden = rng.normal(size=(4, rows))
    income -= rng.uniform(0.5, 1) * is_b
    loan = np.where(rng.random(rows) < 0.2 + 0.3 * is_b, "VA", rng.choice(["FHA", "plain"], rows))
    is_blank = rng.random(rows) < 0.1 + 0.2 * is_b
    margin = income - debt + 0.7 * savings + 0.5 * hidden - 0.4 * (loan == "VA") + 0.3 * (loan == "plain")
    margin -= 0.4 * is_blank
    return pd.DataFrame(
        {
            "income": income,
            "debt": np.where(is_blank, np.nan, debt),
            "savings": savings,
            "county": np.where(rng.random(rows) < 0.15 + 0.7 * is_b, "east", "west"),
            "loan": loan,
            "champion": margin + 0.3 * rng.normal(size=rows),
            "group": np.where(is_b, "b", "a"),
            "label": (rng.logistic(size=rows) < margin) * 1.0,
        }
    )


def fit(table, **params):
    return fit_locally(table, **{"inputCols": INPUTS, "sensitiveCols": ["group"], "maxBins": 6} | params)


def whole_points(fitted):
    """By column, each bin's points with and without the goal, its part in a champion's score included."""
    fit, starts = fitted.fit, fitted.fit.learner.grid.starts
    both = np.array([model.coefficients for model in (fit.rule.model, fit.unconstrained)])
    if fit.champion_part is not None:
        both = both + both[:, -1:] * fit.champion_part
    both *= fitted.card.scale.points_per_log_odds
    for part, start, stop in zip(fitted.card.characteristics, starts, starts[1:], strict=False):
        yield part, both[:, start:stop], fit.moments.means[start:stop] > 0


def steps_of(part, points, is_met):
    """Between a number's intervals, from them to its blanks, or between a category's levels in order."""
    if isinstance(part.binning, Intervals):
        return np.diff(points[:, :-1])
    met = points[:, is_met]
    return np.diff(met[:, met[1].argsort()])


@pytest.mark.parametrize("champion", [None, "champion"])
@pytest.mark.parametrize("seed", range(5))
def test_no_step_is_reversed_or_grows_past_the_limit(seed, champion):
    fitted = fit(people(seed), championCol=champion, **GOAL)
    assert Diagnostics(fitted.fit).goal_met
    moved = 0.0
    for part, points, is_met in whole_points(fitted):
        after, before = steps_of(part, points, is_met)
        assert (after >= np.minimum(3 * before, 0) - ROUNDING).all(), part.column
        assert (after <= np.maximum(3 * before, 0) + ROUNDING).all(), part.column
        moved += np.abs(after - before).sum()
    assert moved > 10


@pytest.mark.parametrize("seed", range(3))
def test_a_blank_that_costs_points_never_comes_to_earn_them(seed):
    debt = fit(people(seed), **GOAL).card.characteristics[1]
    for points in (debt.unconstrained_points, debt.points):
        assert points[-1] <= np.average(points[:-1], weights=debt.counts[:-1]) + ROUNDING


def test_a_stand_in_with_no_bearing_on_the_label_gets_next_to_no_points():
    def reward(**params):
        county = fit(people(0, 20_000), **GOAL, **params).card.characteristics[3]
        return (
            county.points[county.binning.levels.index("east")]
            - county.points[county.binning.levels.index("west")]
        )

    assert reward() < 2 and reward(keepSigns=False) > 8


@pytest.mark.parametrize("champion", [None, "champion"])
@pytest.mark.parametrize("seed", range(3))
def test_a_number_that_rises_and_falls_keeps_the_order_of_all_its_bins(seed, champion):
    """Each step could keep its sign, and the poorest tracts still come to score above the richest."""
    table, rng = people(seed, 12_000), np.random.default_rng(seed)
    table["tract"] = (rng.normal(5.5, 2.5, len(table)) - 2.5 * (table.group == "b")).clip(0, 9).round()
    margin = table.champion + 0.05 * table.tract + 0.4 * (table.tract % 2)
    table = table.assign(champion=margin, label=1.0 * (rng.logistic(size=len(table)) < margin))
    fitted = fit(table, inputCols=[*INPUTS, "tract"], maxBins=10, championCol=champion, **GOAL)
    part, points, is_met = list(whole_points(fitted))[-1]
    after, before = np.diff(points[:, is_met][:, points[1, is_met].argsort()])
    assert Diagnostics(fitted.fit).goal_met and part.direction == 0 and len(after) > 6
    assert (after >= -ROUNDING).all() and (after <= 3 * before + ROUNDING).all()
    assert np.abs(after - before).sum() > 1


def test_a_fixed_column_keeps_its_points():
    income, _, savings, *_ = fit(people(1), fixedCols=["savings"], **GOAL).card.characteristics
    assert savings.points == pytest.approx(savings.unconstrained_points, abs=0.011)
    assert np.ptp(income.points) < 0.8 * np.ptp(income.unconstrained_points)


@pytest.mark.parametrize("champion", [None, "champion"])
def test_a_groups_rows_of_the_gap_table_add_up_to_its_gap(champion):
    table = people(2)
    fitted = fit(table, championCol=champion, **GOAL)
    gaps = reaching.gap_table(fitted.fit, fitted.feature_names)
    means = pd.Series(points_by_hand(fitted.card, table)).groupby(table.group).mean()
    assert list(gaps.column) == [*INPUTS, *filter(None, [champion])]
    assert gaps.constrained.sum() == pytest.approx(means.b - means.a, abs=0.01)
    assert gaps.unconstrained.sum() < gaps.constrained.sum() - 5


def test_a_column_that_a_free_goal_turns_is_marked_and_the_swaps_balance():
    fitted = fit(people(0), keepSigns=False, **GOAL)
    gaps, swaps = reaching.gap_table(fitted.fit, fitted.feature_names), reaching.swaps(fitted.fit)
    assert "debt" in set(gaps.column[gaps.turned]) and "income" not in set(gaps.column[gaps.turned])
    assert swaps.rows[0] == pytest.approx(swaps.rows[1], abs=0.005 * 4000) and swaps.rows[0] > 100
    assert list(reaching.binding_groups(fitted.fit).group) == ["b"]


def test_a_direction_that_is_found_agrees_with_the_columns_own_trend():
    rng = np.random.default_rng(5)
    a = rng.normal(size=4000)
    b = a + 0.3 * rng.normal(size=4000)
    table = pd.DataFrame({"a": a, "b": b, "label": (rng.logistic(size=4000) < 3 * a - 1.5 * b) * 1.0})
    card = fit_locally(table, inputCols=["a", "b"], covarianceBound=math.inf).card
    assert (np.diff(card.characteristics[1].ordered_points) >= 0).all()


@pytest.mark.slow
def test_a_repair_is_no_worse_than_the_scorecard_alone():
    gains = []
    for seed in range(4):
        # This champion knows nothing that the columns do not, and leans on the county.
        train, test = (
            t.assign(champion=t.income - t.debt.fillna(0) - (t.county == "east") + np.sin(40 * t.savings))
            for t in (people(seed), people(seed, 20_000))
        )
        cards = [fit(train, championCol=champion, **GOAL).card for champion in ("champion", None)]
        repaired, alone = (roc_auc_score(test.label, points_by_hand(card, test)) for card in cards)
        gains.append(repaired - alone)
    assert np.mean(gains) > -0.002


def test_tied_scores_give_the_nearest_share_and_say_so():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(5000, 4)), columns=list("wxyz"))
    table["group"] = np.where(rng.random(5000) < 0.4 + 0.2 * table.w, "a", "b")
    table["label"] = (rng.logistic(size=5000) < table[list("wxyz")] @ [1.5, 1, 0.6, 0.3] - 2) * 1.0
    found = Diagnostics(fit(table, inputCols=list("wxyz"), minImpactRatio=0.9, selectionRate=0.27).fit)
    assert found.goal_met and any("Tied scores keep the share" in each for each in found.warnings())
