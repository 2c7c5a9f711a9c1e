"""How solvers reach the data.

A solver is a generator: it yields a `Request`, and is sent that request's sums over every block.
`together` lets many solvers share each pass, so a whole trade-off path costs the passes of one fit.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeVar

from spark_fair.core.data.blocks import Block

T = TypeVar("T")
Sums: TypeAlias = Any
"""Numbers and arrays, which add; lists, which join; and dicts of these, which add key by key."""


@dataclass(frozen=True)
class Request:
    task: Callable[[Block], Sums]
    description: str
    floats: int = 0
    """About how many numbers the sums hold."""
    reads_attributes: bool = True
    """If not, the task may be given blocks without them."""


Steps: TypeAlias = Generator[Request, Sums, T]


class Data(Protocol):
    def total(self, request: Request) -> Sums:
        """The request's task applied to every block, added up. None if there is no block."""


def add(left: Sums, right: Sums) -> Sums:
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, dict):
        return left | {key: add(left.get(key), value) for key, value in right.items()}
    return left + right


class LocalData:
    """Blocks in this process's memory."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = [block for block in blocks if len(block)]

    def total(self, request: Request) -> Sums:
        sums = None
        for block in self.blocks:
            sums = add(sums, request.task(block))
        return sums


class CountedData:
    """Counts the passes over whichever `source` holds all the rows."""

    def __init__(self, source: Data) -> None:
        self.source = source
        self.passes = 0

    def total(self, request: Request) -> Sums:
        self.passes += 1
        return self.source.total(request)


def run(data: Data, steps: Steps[T]) -> T:
    sums = None
    while True:
        try:
            request = steps.send(sums)
        except StopIteration as finished:
            return finished.value
        sums = data.total(request)


def together(solvers: Sequence[Steps[Any]]) -> Steps[list[Any]]:
    """Run solvers side by side, one pass serving the next request of each."""
    results: list[Any] = [None] * len(solvers)
    replies: dict[int, Sums] = dict.fromkeys(range(len(solvers)))
    while True:
        requests = {}
        for index, sums in replies.items():
            try:
                requests[index] = solvers[index].send(sums)
            except StopIteration as finished:
                results[index] = finished.value
        if not requests:
            return results
        replies = yield _combined(requests)


def _combined(requests: dict[int, Request]) -> Request:
    tasks = {index: request.task for index, request in requests.items()}
    descriptions = list(dict.fromkeys(request.description for request in requests.values()))
    return Request(
        lambda block: {index: task(block) for index, task in tasks.items()},
        "; ".join(descriptions[:2]) + ("; and more" if len(descriptions) > 2 else ""),
        sum(request.floats for request in requests.values()),
        any(request.reads_attributes for request in requests.values()),
    )
