"""What drives the gaps that an audit finds, and whether they remain after controls."""

from spark_fair.explain.result import Explanation
from spark_fair.explain.run import explain

__all__ = ["Explanation", "explain"]
