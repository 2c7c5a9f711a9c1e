import pytest

from tests.additive.cards import CARDS, ROWS
from tests.additive.engines import frame, jpmml_backend, postgres_connection, transformed


@pytest.fixture(scope="session")
def awkward_rows(spark, tmp_path_factory):
    return frame(spark, ROWS, tmp_path_factory.mktemp("awkward"))


@pytest.fixture(scope="session", params=CARDS)
def decided(request, awkward_rows):
    """A card, and what Spark makes of the awkward rows with it."""
    card = CARDS[request.param]
    return card, transformed(card, awkward_rows)


@pytest.fixture(scope="session")
def jpmml():
    with jpmml_backend() as backend:
        yield backend


@pytest.fixture(scope="session")
def postgres():
    with postgres_connection() as connection:
        yield connection
