"""Paired intervals, against DeLong's formula worked out by ranks and against a bootstrap."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics

from spark_fair.core.comparison import Comparison
from spark_fair.core.data.passes import LocalData
from spark_fair.core.settings import Learner
from spark_fair.errors import InvalidInputError
from spark_fair.tradeoff.measures import Measures
from spark_fair.tradeoff.search import JudgedRows
from tests.problems import biased


def beside_champion(problem, fit, scores):
    blocks = replace(problem, sensitive={**problem.sensitive, "champion": scores}).data(blocks=3).blocks
    data, comparison = LocalData(blocks), Comparison.of([fit.rule], fit.moments, fit.goal.favorable_label)
    measures = Measures("validation", data.total(comparison.request()), fit, 0)
    differences, champion = JudgedRows(data, comparison, measures, fit, 0).beside_champion("champion")
    return differences.iloc[0], champion.figures


def margins(problem, fit):
    return problem.x @ fit.rule.model.coefficients + fit.rule.model.intercept


def champion_of(problem):
    """The log-odds of label 1, by a noisy model with no goal."""
    noise = np.random.default_rng(1).normal(size=len(problem.y))
    return margins(problem, problem.fit(covariance_bound=np.inf)) + noise / 2


def test_the_interval_for_auc_is_delongs():
    problem = biased(0, 3000)
    fit, scores = problem.fit(covariance_factor=0.5), 600 + 30 * champion_of(problem)
    found, champion = beside_champion(problem, fit, scores)

    def placements(values):
        ranks, is_one = stats.rankdata(values), problem.y == 1
        return [(ranks[rows] - stats.rankdata(values[rows])) / (~rows).sum() for rows in (is_one, ~is_one)]

    gaps = [
        own - other for own, other in zip(placements(margins(problem, fit)), placements(scores), strict=True)
    ]
    half = 1.96 * np.sqrt(sum(gap.var(ddof=1) / len(gap) for gap in gaps))
    assert found.auc_difference == pytest.approx(gaps[0].mean(), abs=2e-5)
    assert (found.auc_high - found.auc_low) / 2 == pytest.approx(half, rel=2e-3)
    assert np.isnan([champion.log_loss, found.log_loss_low]).all()


@pytest.mark.parametrize(
    "goal",
    [
        {"covariance_factor": 0.4},
        {"covariance_factor": 0.4, "selection_rate": 0.3, "favorable_label": 0, "parity": "odds"},
    ],
    ids=["at the model's share", "at a set share, within labels"],
)
def test_every_interval_agrees_with_a_bootstrap_of_the_rows(goal):
    rng, problem = np.random.default_rng(0), biased(2, 4000, shares=(0.5, 0.3, 0.2), weighted=True)
    # A second attribute that overlaps the first, and has enough groups to be held sparse.
    problem.sensitive["band"] = (
        np.digitize(problem.x[:, 0] / 4 + rng.normal(size=4000), [-1, -0.4, 0, 0.4, 1])
        .astype(str)
        .astype(object)
    )
    fit, wanted = problem.fit(Learner(), **goal), goal.get("favorable_label", 1)
    log_odds = champion_of(problem)
    scores = special.expit(log_odds if wanted else -log_odds)
    found, champion = beside_champion(problem, fit, scores)
    favored = problem.favored_by(fit)
    assert champion.selection_rate == pytest.approx(np.average(favored, weights=problem.w), abs=1e-3)

    members = [problem.indicators(name) for name in problem.sensitive]
    within = [np.ones(4000)] if "parity" not in goal else [problem.y == 0, problem.y == 1]

    def figures(weights, chosen, margin):
        rates = [(weights * rows * chosen) @ z / ((weights * rows) @ z) for z in members for rows in within]
        deserves = problem.y == wanted
        return np.array(
            [
                min(rate.min() / rate.max() for rate in rates),
                np.average(chosen == deserves, weights=weights),
                np.average(np.logaddexp(0, (1 - 2 * problem.y) * margin), weights=weights),
                np.average(deserves, weights=weights * chosen),
            ]
        )

    def differences(weights):
        return figures(weights, favored, own) - figures(weights, scores > champion.threshold, log_odds)

    own = margins(problem, fit)
    drawn = [differences(problem.w * rng.multinomial(4000, np.full(4000, 1 / 4000))) for _ in range(1500)]
    names = ("impact_ratio", "accuracy", "log_loss", "precision")
    assert champion.auc == pytest.approx(
        metrics.roc_auc_score(problem.y, log_odds, sample_weight=problem.w), abs=1e-4
    )
    for name, exact, ends in zip(
        names, differences(problem.w), np.quantile(drawn, [0.025, 0.975], axis=0).T, strict=True
    ):
        assert found[f"{name}_difference"] == pytest.approx(exact)
        assert [found[f"{name}_low"], found[f"{name}_high"]] == pytest.approx(
            ends, abs=0.07 * np.ptp(ends)
        ), name


def test_a_champion_that_is_missing_or_constant_is_refused():
    problem = biased(0, 200)
    fit = problem.fit(covariance_bound=0.1)
    with pytest.raises(InvalidInputError, match="'champion', is missing in 3 of 200 rows"):
        beside_champion(problem, fit, np.where(np.arange(200) < 3, np.nan, problem.x[:, 0]))
    with pytest.raises(InvalidInputError, match="is 7 in every row"):
        beside_champion(problem, fit, np.full(200, 7.0))
