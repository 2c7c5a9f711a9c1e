"""Installing from the wheel, from git, and with the checkout's own scripts."""

import json
import shutil
import sys
import zipfile

import pandas as pd
import pytest

from tests.deployment.processes import install, python_with, run
from tests.shared_data import ROOT

pytestmark = pytest.mark.deployment


def contents(package):
    files = (file for file in package.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    return {str(file.relative_to(package)): file.read_bytes() for file in files}


def package_of(python):
    return next(python.parent.parent.glob("lib/*/site-packages/spark_fair"))


def test_the_wheel_and_the_archive_hold_every_file_of_the_package(packaged, installed, tmp_path):
    source = contents(ROOT / "spark_fair")
    assert {"py.typed", "report/templates/audit.html.j2", "batch/examples/loans.toml"} <= source.keys()
    with zipfile.ZipFile(packaged[1]) as archive:
        archive.extractall(tmp_path)
    assert contents(package_of(installed)) == source == contents(tmp_path / "spark_fair")


def test_an_install_from_git_has_the_same_files_and_a_working_command(installed, dependencies, tmp_path):
    # A repository of the working tree, so that what is not yet committed is tested too.
    repository = tmp_path / "repository"
    shutil.copytree(ROOT / "spark_fair", repository / "spark_fair")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"]
    for command in (["init"], ["add", "."], ["commit", "--message=all"]):
        run([*git, *command], repository)
    python = python_with(tmp_path / "environment", *dependencies)
    install(python, f"git+{repository.as_uri()}")
    assert contents(package_of(python)) == contents(package_of(installed))
    assert "--output" in run([python.parent / "spark-fair", "demo", "--help"], tmp_path).stdout


def test_the_installed_demo_tells_the_whole_story_without_sparks_noise(installed, tmp_path):
    done = run([installed.parent / "spark-fair", "demo", "--output", "my demo"], tmp_path)
    assert done.stderr == ""
    output = tmp_path / "my demo"
    before = json.loads((output / "audit" / "report.json").read_text())
    after = json.loads(next(output.glob("store/versions/*/report.json")).read_text())
    ratios = [[entry["impact_ratio"] for entry in report["attributes"]] for report in (before, after)]
    assert max(ratios[0]) < 0.8 <= min(ratios[1])
    assert all(f"{ratio:.3f}" in done.stdout for ratio in [*ratios[0], *ratios[1]])
    assert pd.read_parquet(output / "decisions").reasons.notna().any()
    pages = [*output.rglob("*.html")]
    assert len(pages) == 3 and all(
        str(page) in done.stdout and "<style>" in page.read_text() for page in pages
    )
    assert [path.name for path in tmp_path.iterdir()] == ["my demo"]


def fake_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def checkout(tmp_path):
    """The scripts, and the files that they read."""
    for name in ("scripts", "constraints"):
        shutil.copytree(ROOT / name, tmp_path / "a checkout" / name)
    shutil.copy(ROOT / "pyproject.toml", tmp_path / "a checkout")
    return tmp_path / "a checkout"


@pytest.mark.parametrize("script", ["demo", "test"])
def test_the_scripts_explain_a_missing_or_old_java_or_python_in_one_line(script, checkout, tmp_path):
    def complaint(**settings):
        (line,) = run([checkout / "scripts" / script], tmp_path, status=2, **settings).stderr.splitlines()
        return line

    fake_program(tmp_path / "java8" / "bin" / "java", """echo 'openjdk version "1.8.0_392"' >&2""")
    assert "there is none in JAVA_HOME" in complaint(JAVA_HOME=tmp_path)
    assert "is Java 8. Install Java 17" in complaint(JAVA_HOME=tmp_path / "java8")
    old = f"""exec '{sys.executable}' -c "import sys; sys.version_info = (3, 10); $2\""""
    for python in (tmp_path / "absent", fake_program(tmp_path / "python3.10", old)):
        assert "needs Python 3.11 or later" in complaint(PYTHON=python)
    assert not (checkout / ".venv").exists()


def test_the_demo_script_passes_its_arguments_and_reinstalls_only_after_a_change(checkout, tmp_path):
    def installs():
        done = run([checkout / "scripts" / "demo", "--output", "my folder"], tmp_path)
        assert done.stdout.splitlines() == ["demo", "--output", "my folder"]
        return "-m pip install" in done.stderr

    fake_program(checkout / ".venv" / "bin" / "python", 'echo "$@"')
    fake_program(checkout / ".venv" / "bin" / "spark-fair", r'printf "%s\n" "$@"')
    assert [installs(), installs()] == [True, False]
    for file in (checkout / "pyproject.toml", checkout / "constraints" / "spark4.txt"):
        file.write_text(file.read_text() + "# changed\n")
        assert [installs(), installs()] == [True, False]
