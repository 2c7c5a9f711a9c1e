import numpy as np
import pytest
from scipy.sparse import csr_matrix

from spark_fair.core.data.passes import LocalData
from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.diagnostics import Diagnostics
from spark_fair.core.fit import train
from spark_fair.core.settings import Goal, Learner
from tests.problems import adult_96, adult_reference, reference_optima

ROWS = 28


def fit_row(row, problem, solver="auto", **options):
    loss = "logistic" if row.model == "logistic" else "hinge"
    learner = Learner(loss, row.regParam, positive_class_weight=row.positiveClassWeight, solver=solver)
    if row.covarianceFactor:
        goal = {"covariance_factor": float(row.covarianceFactor)}
    else:
        goal = {"covariance_bound": float(row.covarianceBound or "inf")}
    return problem.fit(learner, storage=csr_matrix, **goal, **options)


def test_every_reference_row_is_tested():
    assert len(reference_optima()) == ROWS


@pytest.mark.slow
@pytest.mark.parametrize("index", range(ROWS))
def test_a_cold_start_reaches_the_reference_optimum_in_few_passes(index):
    row = reference_optima()[index]
    problem = adult_reference(row)
    fit = fit_row(row, problem, sample_rows=0, blocks=2)

    assert problem.objective_of(fit) == pytest.approx(row.objective, rel=1e-6)
    assert fit.objective == pytest.approx(problem.objective_of(fit), rel=1e-10)
    assert fit.converged
    assert Diagnostics(fit).goal_met
    rows, deviations = problem.covariance_rows()
    covariances = rows @ fit.rule.model.coefficients
    assert (np.abs(covariances) <= fit.covariance_limits + 1e-8 * deviations).all()
    assert fit.covariance_values == pytest.approx(covariances, abs=1e-9)
    if row.covarianceFactor in ("", "0.0"):
        assert fit.passes <= (15 if row.model == "logistic" else 60)


@pytest.mark.parametrize("index", [2, 5, 12, 15])
def test_a_warm_start_from_a_sample_reaches_the_same_optimum(index):
    row = reference_optima()[index]
    problem = adult_reference(row)
    assert problem.objective_of(fit_row(row, problem, sample_rows=8000)) == pytest.approx(
        row.objective, rel=1e-6
    )


@pytest.mark.parametrize("index", [1, 6, 9, 12, 22])
def test_the_limited_memory_solver_reaches_the_same_optimum(index):
    row = reference_optima()[index]
    problem = adult_reference(row)
    fit = fit_row(row, problem, solver="l-bfgs")
    assert fit.solver == "l-bfgs"
    assert problem.objective_of(fit) == pytest.approx(
        row.objective, rel=1e-6 if row.model == "logistic" else 1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_a_country_that_separates_the_labels_gives_a_finite_model_and_a_warning(loss):
    problem = adult_96("sex")
    fit = problem.fit(Learner(loss, reg_param=0), covariance_bound=0.0, storage=csr_matrix)
    assert problem.x.shape == (30_162, 96)
    assert np.abs(fit.rule.model.coefficients).max() < 1e6
    assert any("not attained" in warning for warning in Diagnostics(fit).warnings())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_copies_of_adult_have_its_optimum_whichever_rare_rows_the_sample_draws(seed):
    problem, rng = adult_96("sex", "race"), np.random.default_rng(seed)
    expected = problem.fit(Learner(tol=1e-10), covariance_bound=0.0, storage=csr_matrix).objective
    (block,) = problem.data(storage=csr_matrix).blocks
    copies = LocalData([block[rng.permutation(len(block))] for _ in range(8)])
    (fit,) = train(copies, problem.attributes, [(Learner(), Goal(covariance_bound=0.0))], SampleLimits())
    assert fit.objective == pytest.approx(expected, rel=1e-6)
    assert fit.passes <= 8


def test_an_unpenalised_path_converges_though_rare_categories_leave_the_hessian_singular():
    problem = adult_reference(reference_optima()[23])
    goals = [Goal(covariance_factor=factor) for factor in (0.3, 0.2, 0.1)]
    requests = [(Learner(reg_param=reg_param), goal) for reg_param in (0, 1e-12) for goal in goals]
    fits = train(problem.data(storage=csr_matrix), problem.attributes, requests, SampleLimits())
    assert all(fit.converged for fit in fits)
    assert [fit.objective for fit in fits[:3]] == pytest.approx([fit.objective for fit in fits[3:]], rel=2e-6)
