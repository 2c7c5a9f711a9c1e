"""Other processes and other Pythons, none of which inherits this one's Spark or its path to the checkout."""

import os
import signal
import subprocess
import sys
import sysconfig
import time
import venv
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path

import pyspark
from packaging.requirements import Requirement

from tests.shared_data import ROOT

SPARK_HOME = Path(pyspark.__file__).parent
PATIENCE_SECONDS = 900
# Tests run many tiny jobs in short-lived JVMs: optimising compilers and parallel collectors only slow them.
SMALL_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC"


def environment(**settings):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SPARK_", "PYSPARK_", "PYTHONPATH", "PYTEST_"))
    }
    return inherited | {"SPARK_LOCAL_IP": "127.0.0.1"} | {name: str(v) for name, v in settings.items()}


@contextmanager
def running(command, folder, output, **settings):
    """A process that is ended, with its children, when the block is left."""
    process = subprocess.Popen(
        [str(word) for word in command],
        cwd=folder,
        env=environment(**settings),
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        text=True,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run(command, folder, status=0, **settings):
    with running(command, folder, subprocess.PIPE, **settings) as process:
        out, err = process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode == status, f"{command} exited {process.returncode}\n{out}\n{err[-5000:]}"
    return subprocess.CompletedProcess(command, status, out, err)


def run_tests(file, folder, python=sys.executable, **settings):
    """Run a file of tests in a process of its own."""
    command = [python, "-m", "pytest", "-p", "no:cacheprovider", "--tb=short", "--durations=5", ROOT / file]
    report = run([*command, f"--basetemp={folder / 'pytest'}"], folder, **settings).stdout
    print(report)
    assert "skipped" not in report.splitlines()[-1]


def wait_for(find, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


def python_with(folder, *packages):
    """A new virtual environment with only these packages, linked from this one."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    for package in map(metadata.distribution, packages):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
    return folder / "bin" / "python"


def with_dependencies(*requirements):
    """The names of these installed packages and of all that they need."""
    names = set()
    for requirement in map(Requirement, requirements):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            names |= {requirement.name, *with_dependencies(*metadata.requires(requirement.name) or ())}
    return names


def install(python, requirement):
    """Install one package alone, and check that `python` already has all that it requires."""
    pip = [sys.executable, "-m", "pip", "--python", python]
    run([*pip, "install", "--no-deps", requirement], python.parent)
    run([*pip, "check"], python.parent)
