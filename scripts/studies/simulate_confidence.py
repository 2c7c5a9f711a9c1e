#!/usr/bin/env python
"""How often a simulated population's exact ratio meets the goal, under each scope and with a confidence."""

import argparse
from typing import Any

import numpy as np
from benchmarks.populations import Population, fit_locally
from benchmarks.session import markdown
from threadpoolctl import threadpool_limits

from spark_fair.core.diagnostics import Diagnostics
from spark_fair.core.settings import Goal

ROWS, GOAL = 20_000, 0.8
SHARES = ((0.6, 0.4), (0.45, 0.25, 0.15, 0.1, 0.05))
GOALS = {
    "training": Goal(min_impact_ratio=GOAL, ratio_scope="training"),
    "population": Goal(min_impact_ratio=GOAL, ratio_scope="population"),
    "confidence": Goal(min_impact_ratio=GOAL, ratio_confidence=0.95),
}


def trial(seed: int, features: int, shares: tuple[float, ...], goals: list[str]) -> list[tuple[float, ...]]:
    """For each goal: whether it is a hit, and the population's ratio and accuracy."""
    rng = np.random.default_rng([seed, features, len(shares)])
    population = Population.drawn(rng, features, len(shares))
    training, (x, y, _) = (population.sample(rng, rng.multinomial(ROWS, shares)) for _ in range(2))
    results = []
    for fit in fit_locally(*training, [GOALS[name] for name in goals]):
        accuracy = np.mean((x @ fit.rule.model.coefficients + fit.rule.model.intercept > 0) == y)
        is_useful, ratio = accuracy > max(y.mean(), 1 - y.mean()), population.ratio(fit)
        results.append((Diagnostics(fit).goal_met and is_useful and ratio >= GOAL, ratio, accuracy))
    return results


def row(features: int, shares: tuple[float, ...], goals: list[str], trials: int) -> dict[str, Any]:
    means = np.mean([trial(seed, features, shares, goals) for seed in range(trials)], axis=0)
    cells = [f"{round(hits * trials)}, {ratio:.3f}, {accuracy:.3f}" for hits, ratio, accuracy in means]
    return {"features": features, "groups": len(shares), **dict(zip(goals, cells, strict=True))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--goals", nargs="+", choices=GOALS, default=list(GOALS))
    args = parser.parse_args()
    print("Each cell has the trials that met the goal, the mean ratio and the mean accuracy.\n")
    with threadpool_limits(1):
        print(
            markdown([row(size, shares, args.goals, args.trials) for size in (10, 100) for shares in SHARES])
        )


if __name__ == "__main__":
    main()
