"""Running contenders in turn, and reporting each one's median as a ratio to its peer's."""

import contextlib
import statistics
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import psutil


@dataclass(frozen=True)
class Contender:
    name: str
    run: Callable[[], Any]
    describe: Callable[[Any], dict[str, Any]] = lambda result: {}
    """Figures about the result, such as passes and objective. Not timed."""
    peer: str | None = None
    warm_up: Callable[[], Any] | None = None
    """The same work on a few rows, so that the JVM has compiled it before the clock starts."""


class PeakMemory:
    """Samples the resident memory of this process, and of it with its JVM and Python workers."""

    def __enter__(self) -> "PeakMemory":
        self.driver = self.everything = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _watch(self) -> None:
        process = psutil.Process()
        family = [process, *process.children(recursive=True)]
        while True:
            self.driver = max(self.driver, _resident(process))
            self.everything = max(self.everything, sum(map(_resident, family)))
            if self._stop.wait(0.05):
                return


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0


def _cpu_seconds() -> dict[int, float]:
    """Of this process and each one below it, with the children that they have waited for."""
    process, seconds = psutil.Process(), {}
    for member in [process, *process.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            seconds[member.pid] = sum(member.cpu_times()[:4])
    return seconds


def compete(contenders: list[Contender], repeats: int) -> list[dict[str, Any]]:
    for contender in contenders:
        if contender.warm_up:
            contender.warm_up()
    seconds: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    cpu_seconds: dict[str, list[float]] = {name: [] for name in seconds}
    peaks, results = dict.fromkeys(seconds, (0, 0)), {}
    for _ in range(repeats):
        for contender in contenders:
            name = contender.name
            with PeakMemory() as memory:
                before, started = _cpu_seconds(), time.perf_counter()
                results[name] = contender.run()
                seconds[name].append(time.perf_counter() - started)
            cpu_seconds[name].append(sum(now - before.get(pid, 0) for pid, now in _cpu_seconds().items()))
            peaks[name] = (max(peaks[name][0], memory.driver), max(peaks[name][1], memory.everything))
            print(f"{name}: {seconds[name][-1]:.2f} s", file=sys.stderr, flush=True)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    return [
        {
            "contender": contender.name,
            "seconds": round(medians[contender.name], 2),
            "range": f"{min(seconds[contender.name]):.1f}–{max(seconds[contender.name]):.1f}",
            "÷ peer": round(medians[contender.name] / medians[contender.peer], 2) if contender.peer else "",
            "CPU seconds": round(statistics.median(cpu_seconds[contender.name]), 1),
            "driver MB": peaks[contender.name][0] >> 20,
            "all MB": peaks[contender.name][1] >> 20,
            **contender.describe(results[contender.name]),
        }
        for contender in contenders
    ]
