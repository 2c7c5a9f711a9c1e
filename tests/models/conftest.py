import pytest

from tests.problems import FREE, biased


@pytest.fixture(scope="session")
def problem():
    made = biased(11, 1500, 6, (0.5, 0.3, 0.2), weighted=True)
    made.x[::2, :3] = 0
    return made


@pytest.fixture(scope="session")
def rows(spark, problem):
    """Some vectors are dense and some sparse."""
    return problem.frame(spark, storage="mixed")


@pytest.fixture(scope="session")
def model(rows):
    from spark_fair.classification import FairLogisticRegression

    return FairLogisticRegression(sensitiveCols=["group"], **FREE).fit(rows)
