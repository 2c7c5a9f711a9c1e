"""Spark plumbing, no formulas: columns to blocks, passes, scoring and persistence."""
