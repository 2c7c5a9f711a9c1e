#!/usr/bin/env python
"""How close expectedImpactRatio is to a simulated population's exact ratio, under both scopes."""

import argparse
from typing import Any

import numpy as np
from benchmarks.populations import Population, fit_locally
from benchmarks.session import markdown
from threadpoolctl import threadpool_limits

from spark_fair.core.diagnostics import Diagnostics
from spark_fair.core.settings import Goal

GOAL, LARGE_GROUP = 0.8, 8000
SCOPES = ("training", "population")


def trial(seed: int, rows: int, features: int, is_linear: bool) -> list[tuple[float, float]]:
    """The expected ratio and the true one, under each scope."""
    rng = np.random.default_rng([seed, rows, features])
    population = Population.drawn(rng, features, 2, is_linear)
    goals = [Goal(min_impact_ratio=GOAL, ratio_scope=scope) for scope in SCOPES]
    fits = fit_locally(*population.sample(rng, [LARGE_GROUP, rows]), goals)
    return [(Diagnostics(fit).out_of_sample.ratio, population.ratio(fit)) for fit in fits]


def row(rows: int, features: int, trials: int) -> dict[str, Any]:
    cells: dict[str, Any] = {"rows": rows, "features": features}
    for kind in ("linear", "not linear"):
        means = np.mean([trial(seed, rows, features, kind == "linear") for seed in range(trials)], axis=0)
        cells |= {
            f"{kind}, {scope}": "{:.2f}, {:.2f}".format(*pair)
            for scope, pair in zip(SCOPES, means, strict=True)
        }
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--rows", type=int, nargs="+", default=[50, 500, 5000], help="of the smaller group")
    parser.add_argument("--features", type=int, nargs="+", default=[5, 50, 200])
    args = parser.parse_args()
    with threadpool_limits(1):
        print("Each cell has the mean expected ratio, then the mean true one.\n")
        print(
            markdown([row(rows, features, args.trials) for rows in args.rows for features in args.features])
        )


if __name__ == "__main__":
    main()
