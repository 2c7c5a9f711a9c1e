"""Audits of any table of decisions, scores or amounts."""

from spark_fair.audit.amount_result import AmountAudit
from spark_fair.audit.amounts import audit_amounts
from spark_fair.audit.result import Audit
from spark_fair.audit.run import audit
from spark_fair.audit.settings import band_column

__all__ = ["AmountAudit", "Audit", "audit", "audit_amounts", "band_column"]
