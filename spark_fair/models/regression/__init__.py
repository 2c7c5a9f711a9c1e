"""What the two regressors share, and the request of each."""
