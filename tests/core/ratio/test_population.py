"""The ratio on new people, against populations whose rates are known exactly."""

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import norm

from spark_fair.core.diagnostics import Diagnostics
from spark_fair.core.ratio import scopes
from spark_fair.core.settings import Learner
from tests.problems import Problem, adult_96, biased

pytestmark = pytest.mark.slow

POPULATION = {"min_impact_ratio": 0.8, "ratio_scope": "population"}


def true_rates(problem, fit):
    model = fit.rule.model
    margins = problem.centres @ model.coefficients + model.intercept - fit.rule.cut
    return norm.cdf((2 * fit.goal.favorable_label - 1) * margins / np.linalg.norm(model.coefficients))


def true_ratio(problem, fit):
    rates = true_rates(problem, fit)
    return rates.min() / rates.max()


def flattered(seed, **more):
    """A group of about 400 rows with 40 features."""
    return biased(seed, 3000, 40, (0.87, 0.13), **more)


def mean_ratios(seeds, learner=None, weighted=False, **goal):
    """Counted, expected and true."""
    found = []
    for seed in range(seeds):
        problem = flattered(seed, weighted=weighted)
        fit = problem.fit(learner, **goal)
        diagnostics = Diagnostics(fit)
        assert diagnostics.goal_met
        found.append((diagnostics.ratio, diagnostics.out_of_sample.ratio, true_ratio(problem, fit)))
    return np.mean(found, axis=0)


@pytest.mark.parametrize("goal", [{"min_impact_ratio": 0.8}, {"covariance_factor": 0.2}], ids=str)
def test_the_expected_ratio_sees_through_a_flattered_count(goal):
    counted, expected, true = mean_ratios(10, **goal)
    assert counted > true + 0.05
    assert expected == pytest.approx(true, abs=0.05)


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"selection_rate": 0.6, "favorable_label": 0, "weighted": True},
        {"learner": Learner("hinge"), "sample_rows": 1500},
        {"sample_rows": 0, "blocks": 2},
    ],
    ids=["plain", "weighted share", "svm on a sample", "no sample"],
)
def test_the_population_scope_holds_on_the_true_rates(more):
    counted, expected, true = mean_ratios(6, **POPULATION, **more)
    assert min(counted, expected) >= 0.8
    assert true == pytest.approx(0.8, abs=0.05)


def test_following_the_real_decisions_closely_gains_accuracy_on_adult(monkeypatch):
    people = adult_96("race")

    def accuracy(seed):
        known, new = np.split(np.random.default_rng(seed).permutation(len(people.y)), [20_000])
        problem = Problem(people.x[known], people.y[known], {"race": people.sensitive["race"][known]})
        fit = problem.fit(**POPULATION, storage=sparse.csr_matrix)
        return (people.favored_by(fit) == people.y)[new].mean()

    sharp = np.mean([accuracy(seed) for seed in range(4)])
    monkeypatch.setattr(scopes, "_SHARPEST", 1.0)
    assert sharp > np.mean([accuracy(seed) for seed in range(4)]) + 0.0005


@pytest.mark.parametrize(("seed", "white_rows"), [(428, 3000), (491, 8000)])
def test_an_optimism_that_swings_between_two_models_does_not_leave_the_goal_unmet(seed, white_rows):
    people, rng = adult_96("race"), np.random.default_rng(seed)
    race, sizes = people.sensitive["race"], {"White": white_rows, "Black": 600, "Asian-Pac-Islander": 100}
    rows = np.concatenate([rng.choice(np.flatnonzero(race == name), n, False) for name, n in sizes.items()])
    problem = Problem(people.x[rows], people.y[rows], {"race": race[rows]})
    assert Diagnostics(problem.fit(**POPULATION, storage=sparse.csr_matrix)).goal_met


def test_a_goal_that_holds_on_the_training_rows_only_is_warned_of():
    problem = flattered(0)
    (warning,) = Diagnostics(problem.fit(min_impact_ratio=0.8)).warnings()
    assert "expect on new people is 0." in warning
    assert "ratioScope" in warning
    assert not Diagnostics(problem.fit(**POPULATION)).warnings()


def test_large_groups_with_few_features_get_the_training_scopes_model_in_as_many_passes():
    problem = biased(rows=20_000)
    training, population = (
        problem.fit(sample_rows=4000, **goal) for goal in ({"min_impact_ratio": 0.8}, POPULATION)
    )
    assert np.array_equal(population.rule.model.coefficients, training.rule.model.coefficients)
    assert population.passes == training.passes
    assert Diagnostics(population).out_of_sample.ratio == Diagnostics(training).ratio


def test_a_small_group_in_many_rows_is_modelled_on_the_driver_at_no_cost_in_passes():
    problem = biased(2, 100_000, 10, (0.997, 0.003))
    fit = problem.fit(covariance_bound=0.0, sample_rows=10_000)
    assert fit.passes == biased(2, 100_000, 10).fit(covariance_bound=0.0, sample_rows=10_000).passes
    assert Diagnostics(fit).out_of_sample.compared_rates[:2] == pytest.approx(
        true_rates(problem, fit), abs=0.05
    )
    assert list(fit.expectation.modelled[(None,)][0]) == [1]


def test_the_estimate_is_the_same_from_passes_over_sparse_blocks_as_on_the_driver():
    problem = flattered(1)
    local = problem.fit(covariance_bound=0.01)
    remote = problem.fit(
        covariance_bound=0.01,
        min_impact_ratio=0.1,
        ratio_scope="population",
        sample_rows=0,
        blocks=3,
        storage=sparse.csr_matrix,
    )
    expected = Diagnostics(local).out_of_sample.compared_rates
    assert Diagnostics(remote).out_of_sample.compared_rates == pytest.approx(expected, abs=0.005)
    assert Diagnostics(local).out_of_sample.ratio < Diagnostics(local).ratio - 0.02


@pytest.mark.parametrize("parity", ["opportunity", "odds"])
def test_every_attribute_and_label_that_is_compared_is_held_on_new_people(parity):
    problem = flattered(2)
    chances = 1 / (1 + np.exp(-problem.x[:, :3].sum(axis=1)))
    problem.sensitive["inferred"] = np.column_stack([chances, 1 - chances])
    problem.sensitive["group"][:200] = None
    fit = problem.fit(**POPULATION, parity=parity)
    diagnostics = Diagnostics(fit)
    assert diagnostics.goal_met
    assert min(diagnostics.ratio, diagnostics.out_of_sample.ratio) >= 0.8
    assert Diagnostics(problem.fit(min_impact_ratio=0.8, parity=parity)).out_of_sample.ratio < 0.79
    assert np.isfinite(diagnostics.out_of_sample.rates((None,))).all()


def test_past_2048_features_the_population_scope_works_and_the_training_scope_says_why_it_has_no_estimate():
    def sample(seed):
        rng = np.random.default_rng(seed)
        is_second = rng.random(6000) < 0.3
        common = rng.normal(size=(6000, 4)) - np.outer(is_second, [0.9, 0, 0, 0])
        x = sparse.hstack(
            [common, sparse.random(6000, 2100, 0.005, random_state=rng, data_rvs=np.ones)], "csr"
        )
        y = 1.0 * (common.sum(axis=1) + rng.logistic(size=6000) > 0)
        return Problem(x, y, {"group": np.where(is_second, "b", "a").astype(object)})

    problem, fresh = sample(0), sample(1)
    settings = {"learner": Learner(reg_param=0.1), "storage": sparse.csr_matrix}
    training, population = (
        problem.fit(min_impact_ratio=0.8, **settings),
        problem.fit(**POPULATION, **settings),
    )
    assert Diagnostics(training).out_of_sample.ratio is None
    assert "over 2,048 features" in Diagnostics(training).out_of_sample.reason
    assert any("training rows only" in warning for warning in Diagnostics(training).warnings())
    assert Diagnostics(population).goal_met
    assert fresh.ratio(fresh.favored_by(population)) > fresh.ratio(fresh.favored_by(training)) + 0.03


def only_noise_can_help():
    """One feature decides the label and gives the group away. The others let a fit pick out rows."""
    rng = np.random.default_rng(0)
    is_small = np.arange(1000) < 40
    x = rng.normal(size=(1000, 60))
    x[:, 0] = np.where(is_small, -3, rng.normal(size=1000))
    y = 1.0 * (3 * x[:, 0] + rng.logistic(size=1000) > 0)
    return Problem(x, y, {"group": np.where(is_small, "small", "large").astype(object)})


def test_a_ratio_that_holds_on_the_training_rows_alone_is_unmet():
    # The bounds rule out a model that ignores the first feature, which would comply.
    learner = Learner(lower_bounds=(0.4, *[-0.25] * 59), upper_bounds=(np.inf, *[0.25] * 59))
    problem, goal = only_noise_can_help(), {"min_impact_ratio": 0.9, "selection_rate": 0.5}
    named = Diagnostics(problem.fit(learner, ratio_scope="population", **goal))
    assert "0.9 on new people" in str(named.failure)
    assert named.failure.groups == [("group", "small")]
    assert "% of new people" in str(named.failure)
    assert Diagnostics(problem.fit(learner, ratio_scope="training", **goal)).goal_met


@pytest.mark.parametrize(
    ("rows", "features", "apart", "is_warned"),
    [(40, 60, 3, True), (80, 20, 4, True), (80, 20, 0.7, False), (400, 10, 4, False)],
    ids=["tiny and given away", "small and given away", "like the others", "large enough"],
)
def test_a_small_group_that_a_feature_gives_away_is_warned_of(rows, features, apart, is_warned):
    rng, is_small = np.random.default_rng(0), np.arange(1000 + rows) < rows
    x = rng.normal(size=(len(is_small), features))
    x[is_small, 0] -= apart
    y = 1.0 * (x[:, :3].sum(axis=1) + rng.logistic(size=len(x)) > 0)
    problem = Problem(x, y, {"group": np.where(is_small, "small", "large").astype(object)})
    for scope in ("training", "population"):
        diagnostics = Diagnostics(problem.fit(min_impact_ratio=0.8, ratio_scope=scope))
        warns = any("few rows resemble group 'small'" in warning for warning in diagnostics.warnings())
        assert (warns or not diagnostics.goal_met) == is_warned


def test_a_confidence_carries_the_ratio_over_to_the_population():
    def holds(seed, confidence):
        problem = biased(seed, 6000, 40, (0.7, 0.3))
        return true_ratio(problem, problem.fit(min_impact_ratio=0.8, ratio_confidence=confidence)) >= 0.8

    assert np.mean([holds(seed, 0.95) for seed in range(20)]) >= 0.9
    assert np.mean([holds(seed, None) for seed in range(10)]) <= 0.5


@pytest.mark.parametrize("confidence", [None, 0.95])
def test_the_search_does_not_flatter_large_groups_whose_rates_are_mostly_counted(confidence):
    def excess(seed):
        problem = biased(seed, 20_000, 100)
        fit = problem.fit(**POPULATION, ratio_confidence=confidence)
        return Diagnostics(fit).out_of_sample.ratio - true_ratio(problem, fit)

    assert abs(np.mean([excess(seed) for seed in range(12)])) < 0.01


def test_a_group_too_small_for_the_confidence_is_named_with_the_rows_it_needs():
    problem = biased(rows=3000, shares=(0.987, 0.013))
    fit = problem.fit(min_impact_ratio=0.9, ratio_confidence=0.95)
    rate = problem.favored_by(problem.fit(covariance_bound=np.inf)).mean()
    needed = float(f"{norm.ppf(0.975) ** 2 * (1 - rate) / (rate * 0.1**2):.2g}")
    rows = (problem.sensitive["group"] == "g1").sum()
    assert f"group 'g1' has {rows} rows and would need about {needed:,.0f}" in str(Diagnostics(fit).failure)


def test_an_unmet_confidence_leaves_a_useful_model_and_the_confidence_that_it_reached():
    problem = adult_96("race")
    fit = problem.fit(min_impact_ratio=0.8, ratio_confidence=0.95, storage=sparse.csr_matrix)
    diagnostics = Diagnostics(fit)
    assert diagnostics.failure.groups == [("race", "Amer-Indian-Eskimo"), ("race", "Other")]
    assert "race 'Other' has 231 rows and would need about" in str(diagnostics.failure)
    assert (problem.favored_by(fit) == problem.y).mean() > 0.79
    assert 0.1 < diagnostics.out_of_sample.confidence < 0.95
    assert f"with {int(100 * diagnostics.out_of_sample.confidence)}% confidence" in str(diagnostics.failure)
