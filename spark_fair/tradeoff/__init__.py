"""What fairness costs: a path of models from unconstrained to fair, measured side by side."""

from spark_fair.tradeoff.path import tradeoff
from spark_fair.tradeoff.result import Tradeoff

__all__ = ["Tradeoff", "tradeoff"]
