"""Each job's settings, from flags and TOML. Nothing here starts Spark."""
