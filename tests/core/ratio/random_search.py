"""A brute-force rival of the ratio search, for logistic regression. It shares no code with it."""

import numpy as np
from scipy import optimize

from tests.problems import biased

FIVE = (0.45, 0.25, 0.15, 0.1, 0.05)


def small_problem(seed):
    """A problem with few rows and features, and a ratio."""
    rng = np.random.default_rng([seed, 1])
    shares = [(0.5, 0.5), (0.5, 0.3, 0.2), FIVE][rng.integers(3)]
    settings = (rng.choice([400, 1000]), rng.choice([2, 3, 5]), shares, rng.choice([0.3, 1, 2]))
    return biased(seed, *settings, rng.choice([0.2, 0.4, 0.7])), float(rng.choice([0.8, 0.9, 0.95]))


def best_at_random(problem, ratio, directions=1500):
    """The accuracy and objective of the most accurate compliant model, over every cut-off of each direction.

    None if no model complies without being degenerate.
    """
    rows, members = len(problem.y), problem.indicators("group")
    share = problem.favored_by(problem.fit(covariance_bound=np.inf)).mean()
    shares = np.arange(1, rows + 1) / rows
    is_allowed = (shares >= share / 4) & (1 - shares >= (1 - share) / 4)
    members = members[:, members.sum(axis=0) >= 30]
    best = 0.0, None, None
    for direction in np.random.default_rng(7).normal(size=(directions, problem.x.shape[1])):
        scores = problem.x @ direction
        order = np.argsort(-scores)
        rates = np.cumsum(members.T[:, order], axis=1) / members.sum(axis=0)[:, None]
        complies = is_allowed & (rates.min(axis=0) >= ratio * rates.max(axis=0)) & (rates.max(axis=0) > 0)
        accuracies = complies * (np.cumsum(2 * problem.y[order] - 1) + (1 - problem.y).sum()) / rows
        last = accuracies[:-1].argmax()
        if accuracies[last] > best[0]:
            best = accuracies[last], direction, scores[order[last : last + 2]].mean()
    accuracy, direction, cut = best
    if direction is None:
        return None
    scaled = optimize.minimize_scalar(
        lambda scale: problem.objective(scale * direction, -scale * cut, "logistic", 1e-4),
        bounds=(0, 30),
        method="bounded",
    )
    return accuracy, scaled.fun


def is_beaten(problem, fit, rival):
    """By more than a point of accuracy, and with a lower objective too."""
    accuracy, objective = rival
    return accuracy > (problem.favored_by(fit) == problem.y).mean() + 0.01 and objective < fit.objective
