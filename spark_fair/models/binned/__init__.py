"""What the scorecard and the rating table add to the other estimators: bins of raw columns."""
