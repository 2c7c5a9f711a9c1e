"""A fitted scorecard as plain data, and the same decisions from it in Spark, SQL and PMML."""
