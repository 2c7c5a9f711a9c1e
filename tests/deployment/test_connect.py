import pytest

from tests.deployment.processes import python_with, run_tests, with_dependencies
from tests.deployment.servers import connect_server

pytestmark = pytest.mark.deployment


def test_the_library_works_over_spark_connect(tmp_path):
    libraries = with_dependencies("numpy", "pandas", "pyarrow")
    with connect_server(tmp_path, python_with(tmp_path / "executors", *libraries, "scipy")) as address:
        run_tests(
            "tests/deployment/on_connect.py",
            tmp_path,
            SPARK_REMOTE=address,
            PYTHON_WITHOUT_SCIPY=python_with(tmp_path / "no-scipy", *libraries),
        )
