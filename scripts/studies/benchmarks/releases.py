"""Another release of spark_fair in this process, so that both run on one JVM and one workload."""

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any


class Release:
    def __init__(self, checkout: Path) -> None:
        self._modules: dict[str, ModuleType] = {}
        sys.path.insert(0, str(checkout.resolve()))
        try:
            with self._imported():
                self.classification = importlib.import_module("spark_fair.classification")
        finally:
            del sys.path[0]
        if not Path(self.classification.__file__).is_relative_to(checkout.resolve()):
            raise SystemExit(f"{checkout} is not a checkout of spark_fair.")
        self.version: str = self._modules["spark_fair"].__version__

    def call(self, function: Callable[[], Any]) -> Any:
        with self._imported():
            return function()

    @contextlib.contextmanager
    def _imported(self) -> Iterator[None]:
        """A fit finds the code that it ships by the package's name, so only one release can hold that."""
        current = _take_modules()
        sys.modules.update(self._modules)
        try:
            yield
        finally:
            self._modules = _take_modules()
            sys.modules.update(current)


def _take_modules() -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name.partition(".")[0] == "spark_fair"]
    return {name: sys.modules.pop(name) for name in names}
