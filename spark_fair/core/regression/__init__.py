"""Generalized linear models under a goal: another loss in the same passes, and smooth constraints."""
