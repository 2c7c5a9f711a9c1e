"""Interfering with a fit between two of its passes."""

import logging
from contextlib import contextmanager


@contextmanager
def after_pass(number, action):
    """Call `action` when the fit logs that it has made this pass."""
    logger = logging.getLogger("spark_fair")

    def watch(record):
        if f", pass {number}:" in record.getMessage():
            action()
        return True

    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addFilter(watch)
    try:
        yield
    finally:
        logger.removeFilter(watch)
        logger.setLevel(level)
