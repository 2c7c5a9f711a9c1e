"""Ctrl-C and SIGTERM: stop Spark's work, let the job clean up, and say so in one line."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SECONDS_TO_CANCEL = 5


@contextmanager
def interruptible() -> Iterator[None]:
    """After either signal the block ends in KeyboardInterrupt, whatever libraries make of it meanwhile."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        logging.disable()  # py4j logs a trace for the call that is cut short
        for each in _SIGNALS:
            signal.signal(each, signal.SIG_DFL)  # so that a second one ends a clean-up that hangs
        # On a thread of its own, since this one may be halfway through a call to the JVM.
        canceller = threading.Thread(target=_cancel, daemon=True)
        canceller.start()
        canceller.join(_SECONDS_TO_CANCEL)
        raise KeyboardInterrupt

    before = {number: signal.signal(number, stop) for number in _SIGNALS}
    try:
        yield
    except Exception:
        if received:
            raise KeyboardInterrupt from None
        raise
    finally:
        if received:
            logging.disable(logging.NOTSET)
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


@contextmanager
def handler_kept() -> Iterator[None]:
    """A new SparkContext takes Ctrl-C for itself, with a handler that calls the JVM in mid-call."""
    handler = signal.getsignal(signal.SIGINT)
    yield
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handler or signal.SIG_DFL)


def _cancel() -> None:
    with suppress(Exception):  # there may be no Spark yet, or no more
        sys.modules["pyspark"].SparkContext._active_spark_context.cancelAllJobs()
