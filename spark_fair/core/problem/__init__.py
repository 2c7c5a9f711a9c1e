"""The problem to solve: coordinates, losses and the objective."""
