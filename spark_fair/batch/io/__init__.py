"""Reading and writing tables through Spark, with CSV taken as people really save it."""
