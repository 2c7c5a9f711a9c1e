"""A whole fit, or many on shared passes."""

from spark_fair.core.fit.result import Fit
from spark_fair.core.fit.training import train

__all__ = ["Fit", "train"]
