"""Audits of any table of decisions or scores."""
