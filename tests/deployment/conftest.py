"""The package as users get it: built, and installed where the checkout cannot be imported."""

import sys
import tomllib
from pathlib import Path

import pytest

from tests.deployment.processes import install, python_with, run, with_dependencies
from tests.shared_data import ROOT


@pytest.fixture(scope="session")
def packaged(tmp_path_factory):
    """The wheel and the archive for --py-files."""
    folder = tmp_path_factory.mktemp("dist")
    built = run([ROOT / "scripts" / "package", folder], folder, PYTHON=sys.executable)
    return [Path(line) for line in built.stdout.splitlines()]


@pytest.fixture(scope="session")
def dependencies():
    """What pyproject.toml requires, and nothing that only the tests do."""
    return with_dependencies(*tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])


@pytest.fixture(scope="session")
def installed(packaged, dependencies, tmp_path_factory):
    """A Python with the wheel installed."""
    python = python_with(tmp_path_factory.mktemp("installed"), *dependencies)
    install(python, packaged[0])
    return python
