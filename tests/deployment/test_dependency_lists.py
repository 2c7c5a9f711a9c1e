"""Files that repeat the dependencies of pyproject.toml stay in step with it."""

import re
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.shared_data import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_the_install_for_platforms_lists_every_dependency_but_pyspark():
    commands = re.search(r"--no-deps.*?```", (ROOT / "docs" / "deployment.md").read_text(), re.DOTALL)[0]
    wanted = {line for line in PROJECT["dependencies"] if Requirement(line).name != "pyspark"}
    assert set(re.findall(r'"(.+?)"', commands)) == wanted


@pytest.mark.parametrize("spark", ["spark4", "spark35"])
def test_every_dependency_is_pinned_to_a_version_that_it_allows(spark):
    lines = (ROOT / "constraints" / f"{spark}.txt").read_text().splitlines()[1:]
    pins = {canonicalize_name(name): version for name, version in (line.split("==") for line in lines)}
    extras = re.search(rf"{spark}_extras=(.+)", (ROOT / "scripts" / "environment.sh").read_text())[1]
    optional = [line for extra in extras.split(",") for line in PROJECT["optional-dependencies"][extra]]
    for requirement in map(Requirement, PROJECT["dependencies"] + optional):
        pin = pins.get(canonicalize_name(requirement.name))
        assert pin and pin in requirement.specifier, f"{requirement} is pinned to {pin}; run scripts/pin"


def test_the_floors_that_are_tested_are_those_that_are_allowed():
    lines = (ROOT / "constraints" / "floors.txt").read_text().splitlines()[1:]
    pins = dict(line.split("==") for line in lines)
    for requirement in map(Requirement, PROJECT["dependencies"]):
        (floor,) = (each.version for each in requirement.specifier if each.operator == ">=")
        assert Version(pins[requirement.name]) == Version(floor), f"run scripts/pin for {requirement}"
