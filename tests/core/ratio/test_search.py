from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_matrix

from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.diagnostics import Diagnostics
from spark_fair.core.fit import train
from spark_fair.core.ratio.search import Ending
from spark_fair.core.settings import Goal, Learner
from spark_fair.errors import InvalidInputError
from tests.core.ratio.random_search import FIVE, best_at_random, is_beaten, small_problem
from tests.problems import Problem, adult_96, biased, from_table, planted
from tests.shared_data import shared_file

pytestmark = pytest.mark.slow

LEARNERS = {"logistic": Learner(), "svm": Learner("hinge"), "hinge": Learner("hinge", 0)}


def met(problem, learner=None, **goal):
    """The favorable decisions of a fit that has to meet its goal."""
    fit = problem.fit(learner, **goal)
    assert Diagnostics(fit).goal_met, Diagnostics(fit).failure
    return problem.favored_by(fit)


@pytest.mark.parametrize(
    ("sensitive", "accuracy"), [(["sex"], 0.8351), (["race"], 0.826), (["sex", "race"], 0.823)], ids=str
)
def test_adult_meets_the_80_percent_rule_at_the_target_accuracy(sensitive, accuracy):
    problem = adult_96(*sensitive)
    favored = met(problem, min_impact_ratio=0.8, storage=csr_matrix)
    assert problem.ratio(favored) >= 0.8
    assert (favored == problem.y).mean() >= accuracy


def public(name):
    if name == "adult":
        return adult_96("sex", "race"), 1
    table = pd.read_csv(shared_file(f"data/{name}.csv"))
    if name == "compas":
        # One group has 11 rows, which is under minGroupSize.
        table = table[table.race != "Native American"]
        return from_table(table, table.two_year_recid, ["race", "sex"], ["two_year_recid", "decile_score"]), 0
    if name == "german":
        return from_table(table.assign(age=table.age > 25), table.credit == 1, ["age"], ["credit"]), 1
    table["age"] = table.age.between(25, 60)
    return from_table(table, table["term deposit"] == "yes", ["age"], ["term deposit"]), 1


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("name", ["adult", "compas", "bank-full", "german"])
def test_the_ratio_holds_on_public_data(name, learner):
    problem, favorable = public(name)
    for ratio in (0.8, 0.9, 0.95):
        goal = {"min_impact_ratio": ratio, "favorable_label": favorable}
        assert problem.ratio(met(problem, LEARNERS[learner], storage=csr_matrix, **goal)) >= ratio


@settings(max_examples=30)
@given(
    st.integers(0, 10**6),
    st.sampled_from(list(LEARNERS)),
    st.sampled_from([(0.5, 0.5), (0.9, 0.1), FIVE]),
    st.sampled_from([0.5, 0.8, 0.95]),
    st.sampled_from([0.05, 0.4, 0.9]),
    st.sampled_from([{}, {"cut": 0.7}, {"selection_rate": 0.3}, {"covariance_factor": 0.6}]),
)
def test_the_verdict_is_that_of_the_real_decisions(seed, learner, shares, ratio, positives, more):
    rng = np.random.default_rng(seed)
    problem = biased(seed, 1200, rng.integers(1, 8), shares, rng.uniform(0, 2), positives, rng.random() < 0.5)
    fit = problem.fit(
        replace(
            LEARNERS[learner], fit_intercept=rng.random() < 0.8, solver=rng.choice(["auto"] * 3 + ["l-bfgs"])
        ),
        min_impact_ratio=ratio,
        favorable_label=rng.integers(2),
        sample_rows=rng.choice([0, 600, 60_000]),
        ratio_scope=rng.choice(["training", "population"]),
        **more,
    )
    diagnostics, favored = Diagnostics(fit), problem.favored_by(fit)
    assert diagnostics.goal_met == (diagnostics.failure is None)
    if diagnostics.goal_met:
        assert problem.ratio(favored) >= ratio
        assert diagnostics.ratio == pytest.approx(problem.ratio(favored))
        assert (np.abs(fit.covariance_values) <= fit.covariance_limits + 1e-8).all()
        assert fit.goal.ratio_scope == "training" or diagnostics.out_of_sample.ratio >= ratio
    elif problem.x.shape[1] >= 5 and positives == 0.4 and ratio <= 0.8 and fit.learner.fit_intercept:
        # With this much room a compliant model exists, unless the hinge has nothing to start from.
        assert fit.is_constant, diagnostics.failure


@pytest.mark.parametrize("sample_rows", [0, 600, 60_000])
@pytest.mark.parametrize(
    "more", [{}, {"cut": 0.7}, {"selection_rate": 0.3}, {"covariance_factor": 0.8}], ids=str
)
def test_a_goal_that_the_plain_fit_misses_by_far_is_met_by_a_useful_model(more, sample_rows):
    problem = biased(11, 1200, 6, (0.5, 0.3, 0.2))
    assert problem.ratio(met(problem, covariance_bound=np.inf)) < 0.6
    favored = met(problem, min_impact_ratio=0.8, sample_rows=sample_rows, **more)
    assert problem.ratio(favored) >= 0.8
    assert (favored == problem.y).mean() > 0.65


@pytest.mark.parametrize(
    ("arguments", "ratio"),
    [
        ((67, 1000, 3, (0.5, 0.3, 0.2), 0.3, 0.4), 0.9),
        ((81, 400, 3, (0.5, 0.5), 0.3, 0.4), 0.95),
        ((69, 400, 3, (0.5, 0.3, 0.2), 1, 0.7), 0.95),
        ((62, 400, 3, (0.5, 0.3, 0.2), 2, 0.7), 0.95),
        ((83, 1000, 2, (0.5, 0.3, 0.2), 0.3, 0.2), 0.9),
        ((88, 1000, 2, FIVE, 2, 0.7), 0.95),
    ],
)
def test_a_random_search_finds_nothing_better_where_compliant_models_form_islands(arguments, ratio):
    problem = biased(*arguments)
    accuracy, _ = best_at_random(problem, ratio)
    assert (met(problem, min_impact_ratio=ratio) == problem.y).mean() >= accuracy - 0.01


@pytest.mark.parametrize(
    "seed",
    [225, 372, 496, 707],
    ids=[
        "better than the plain fit",
        "where the best model meets the ratio exactly",
        "crowded",
        "crowded too",
    ],
)
def test_a_random_search_does_not_beat_the_fit(seed):
    problem, ratio = small_problem(seed)
    fit = problem.fit(min_impact_ratio=ratio)
    assert Diagnostics(fit).goal_met
    assert Diagnostics(fit).ratio >= ratio
    rates = problem.rates(problem.favored_by(fit), "group")[problem.indicators("group").sum(axis=0) >= 30]
    assert rates.min() / rates.max() >= ratio
    assert not is_beaten(problem, fit, best_at_random(problem, ratio))


def test_converged_says_how_the_search_ended():
    problem = biased(gap=2)
    assert problem.fit(min_impact_ratio=0.8).search_ending is Ending.SETTLED
    assert problem.fit(min_impact_ratio=0.01).search_ending is None
    unmet = only_a_proxy().fit(min_impact_ratio=0.8)
    assert (unmet.converged, unmet.search_ending) == (False, Ending.UNMET)
    hurried = problem.fit(Learner(max_iter=3), min_impact_ratio=0.5)
    assert (hurried.converged, hurried.search_ending) == (False, Ending.MAX_ITER)


def test_an_unmet_goal_reports_the_nearest_ratio_not_the_unconstrained_one():
    problem = biased(3, 2000, 2, FIVE, gap=3)
    failure = Diagnostics(problem.fit(min_impact_ratio=0.99)).failure
    assert problem.ratio(met(problem, covariance_bound=np.inf)) + 0.3 < failure.best_ratio < 0.99


def test_the_drivers_memory_does_not_grow_along_a_path_of_ratios():
    problem = biased(rows=1000, features=12)

    def kept(points):
        goals = [
            Goal(min_impact_ratio=ratio, ratio_scope="population") for ratio in np.linspace(0.5, 0.6, points)
        ]
        fits = train(
            problem.data(), problem.attributes, [(Learner(), goal) for goal in goals], SampleLimits()
        )
        return sum(np.size(value) for value in fits[0].moments.sample.blocks[0]._derived.values())

    assert kept(5) == kept(1)


def test_a_planted_compliant_model_is_matched():
    def is_matched(seed):
        problem, ratio, objective = planted(seed)
        fit = problem.fit(min_impact_ratio=ratio)
        return (
            Diagnostics(fit).goal_met
            and problem.ratio(problem.favored_by(fit)) >= ratio
            and problem.objective_of(fit) <= 1.02 * objective
        )

    assert np.mean([is_matched(seed) for seed in range(60)]) >= 0.95


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_fit_that_already_complies_is_solved_in_full_though_it_starts_as_a_draft(learner):
    problem = biased(gap=0.05)
    fit = problem.fit(LEARNERS[learner], min_impact_ratio=0.8, sample_rows=500)
    assert fit.objective == pytest.approx(
        problem.fit(fit.learner, covariance_bound=np.inf).objective, rel=1e-6
    )
    assert not fit.decisions.counts.rows["gained"].any()


def test_a_fit_that_already_complies_is_the_answer():
    problem = biased(gap=0.05)
    fit, unconstrained = problem.fit(min_impact_ratio=0.8), problem.fit(covariance_bound=np.inf)
    assert np.array_equal(fit.rule.model.coefficients, unconstrained.rule.model.coefficients)


def test_a_ratio_of_exactly_four_fifths_complies():
    x = np.repeat([1.0, 0, 1, 0], [60, 40, 75, 25])[:, None]
    problem = Problem(x, x[:, 0], {"group": np.repeat(["a", "b"], 100).astype(object)})
    assert met(problem, min_impact_ratio=0.8).sum() == 135


@pytest.mark.parametrize("sample_rows", [0, 3000, 60_000])
@pytest.mark.parametrize("as_probabilities", [False, True])
@pytest.mark.parametrize("favorable", [0, 1])
def test_the_ratio_holds_at_a_set_share_when_unfavorable_labels_are_rare(
    favorable, as_probabilities, sample_rows
):
    problem = biased(5, 10_000, 8, (0.6, 0.3, 0.1), positives=0.97 if favorable else 0.03)
    if as_probabilities:
        noise = np.random.default_rng(0).dirichlet([1, 1, 1], 10_000)
        problem.sensitive["group"] = 0.8 * problem.indicators("group") + 0.2 * noise
    goal = {"selection_rate": 0.6, "favorable_label": favorable, "sample_rows": sample_rows}
    assert problem.ratio(met(problem, covariance_bound=np.inf, **goal)) < 0.75
    favored = met(problem, min_impact_ratio=0.8, **goal)
    assert favored.mean() == pytest.approx(0.6, abs=0.005)
    assert problem.ratio(favored) >= 0.8


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("share", [0.01, 0.6])
def test_a_set_share_works_with_a_covariance_goal_and_is_weighted(learner, share):
    problem = biased(rows=5000, weighted=True)
    favored = met(problem, LEARNERS[learner], covariance_factor=0.5, selection_rate=share)
    assert np.average(favored, weights=problem.w) == pytest.approx(share, abs=0.001)


def test_ties_that_keep_the_share_from_its_target_are_reported():
    problem = biased(features=1)
    fit = replace(problem, x=np.sign(problem.x)).fit(covariance_bound=np.inf, selection_rate=0.25)
    assert any("Tied scores" in warning for warning in Diagnostics(fit).warnings())


@pytest.mark.parametrize("favorable", [0, 1])
@pytest.mark.parametrize("parity", ["opportunity", "odds"])
def test_the_ratio_holds_within_the_labels_that_parity_compares(parity, favorable):
    problem = biased(6, 6000, 8, (0.5, 0.3, 0.2), weighted=True)
    favored = met(problem, min_impact_ratio=0.9, parity=parity, favorable_label=favorable)
    assert problem.ratio(favored, favorable) >= 0.9
    assert (problem.ratio(favored, 1 - favorable) >= 0.9) == (parity == "odds")


def test_a_reference_group_replaces_the_highest():
    problem = biased(7, 6000, 8, (0.4, 0.3, 0.3), gap=1.5)
    rates = problem.rates(met(problem, min_impact_ratio=0.9, reference_groups={"group": "g1"}), "group")
    assert rates.min() >= 0.9 * rates[1]
    assert rates.min() < 0.7 * rates.max()


def test_fifty_groups_are_all_held():
    problem = biased(8, 30_000, 20, np.full(50, 0.02), gap=0.4)
    assert problem.ratio(met(problem, min_impact_ratio=0.8)) >= 0.8


def test_a_continuous_attribute_is_held_at_zero_covariance_beside_the_ratio():
    problem = biased(9, features=8)
    problem.sensitive["age"] = 40 + 5 * problem.x[:, 0] + np.random.default_rng(0).normal(size=2000)
    fit = problem.fit(min_impact_ratio=0.8)
    assert problem.ratio(problem.favored_by(fit)) >= 0.8
    assert problem.covariance_rows()[0][-1] @ fit.rule.model.coefficients == pytest.approx(0, abs=1e-8)


def test_a_small_group_is_warned_of_but_not_held():
    problem = biased()
    problem.sensitive["group"][np.argsort(problem.y)[:12]] = "few"
    diagnostics = Diagnostics(problem.fit(min_impact_ratio=0.8))
    assert diagnostics.goal_met
    assert any("not held to the ratio: group 'few'" in warning for warning in diagnostics.warnings())
    with pytest.raises(InvalidInputError, match="nothing to constrain"):
        problem.fit(min_impact_ratio=0.8, min_group_size=1000)


def only_a_proxy():
    rng = np.random.default_rng(0)
    is_first = rng.random(1000) < 0.5
    y = (rng.random(1000) < np.where(is_first, 0.8, 0.2)) * 1.0
    return Problem(is_first[:, None] * 1.0, y, {"group": np.where(is_first, "a", "b").astype(object)})


@pytest.mark.parametrize("learner", LEARNERS)
def test_approving_everyone_is_no_solution_and_the_failure_names_the_group_in_the_way(learner):
    failure = Diagnostics(only_a_proxy().fit(LEARNERS[learner], min_impact_ratio=0.8)).failure
    assert (failure.best_ratio, failure.groups) == (0, [("group", "b")])
    assert "best ratio reached is 0.000" in str(failure)


def test_a_constant_hinge_optimum_points_to_the_class_weight():
    rng, problem = np.random.default_rng(0), biased(positives=0.05)
    problem.x += 3 * rng.normal(size=problem.x.shape)
    failure = Diagnostics(problem.fit(LEARNERS["hinge"], min_impact_ratio=0.8, selection_rate=0.5)).failure
    assert "constant" in str(failure)
    assert "positiveClassWeight" in str(failure)
