"""Fair models for Apache Spark. Start with `spark_fair.audit`, `.scorecard` or `.regression`."""

__version__ = "1.2.0"
