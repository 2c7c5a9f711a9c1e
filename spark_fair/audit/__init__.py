"""Audits of any table of decisions or scores."""

from spark_fair.audit.bands import band_column
from spark_fair.audit.result import Audit
from spark_fair.audit.run import audit

__all__ = ["Audit", "audit", "band_column"]
