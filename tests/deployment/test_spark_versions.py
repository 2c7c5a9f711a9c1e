"""Files that one version of Spark saves, opened by the other."""

import sys

import pytest

from spark_fair import __version__
from tests.deployment.processes import run, run_tests
from tests.shared_data import ROOT, missing

pytestmark = pytest.mark.deployment

PYTHONS = {"3.5": ROOT / ".venv-spark35" / "bin" / "python", "4.": sys.executable}


@pytest.mark.parametrize(("writer", "reader"), [("3.5", "4."), ("4.", "3.5")])
def test_stages_exports_and_stores_open_in_the_other_version_of_spark(writer, reader, tmp_path):
    if not PYTHONS["3.5"].exists():
        missing("there is no .venv-spark35; scripts/test --all makes it")
    folder = tmp_path / "saved" / __version__
    run([PYTHONS[writer], "-m", "tests.fixtures.regenerate", folder], ROOT)
    metadata = next(folder.glob("stages/FairLinearSVCModel/metadata/part-*")).read_text()
    assert f'"sparkVersion":"{writer}' in metadata
    settings = {"SPARK_FAIR_FIXTURES": folder.parent, "PYTEST_ADDOPTS": "-k 'not new_version and not newer'"}
    run_tests("tests/test_released_formats.py", tmp_path, PYTHONS[reader], **settings)
