"""Every fitted model as plain data, and the same outputs from it in Spark, SQL and PMML."""
