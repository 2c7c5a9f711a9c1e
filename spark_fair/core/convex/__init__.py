"""The convex solver: covariance bounds, curvature, the SLSQP step, and the loop around it."""
