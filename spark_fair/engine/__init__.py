"""Spark plumbing, no formulas: columns to blocks, passes, scoring, Params and persistence."""
