"""A scorecard's champion: the checks of its score, and the comparison with it."""
