#!/usr/bin/env python
"""How often the population's ratio meets the goal, with and without ratioConfidence.

Each group's features are standard normal about its own centre, so a linear model's selection rates in the
population are known exactly. The solvers run on in-memory blocks, with no JVM.
"""

import argparse
from typing import Any

import numpy as np
from benchmarks.session import markdown
from scipy import special
from threadpoolctl import threadpool_limits

from spark_fair.core.data.blocks import Block, Groups
from spark_fair.core.data.passes import LocalData
from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.diagnostics import Diagnostics
from spark_fair.core.fit import train
from spark_fair.core.settings import Attribute, Goal, Learner

ROWS, GOAL, CONFIDENCE = 20_000, 0.8, 0.95
SHARES = ((0.6, 0.4), (0.45, 0.25, 0.15, 0.1, 0.05))


def trial(seed: int, features: int, shares: tuple[float, ...]) -> list[tuple[bool, float, float]]:
    """Whether it is a hit, the population's ratio and its accuracy: without the confidence, then with it."""
    rng = np.random.default_rng([seed, features, len(shares)])
    truth = rng.normal(size=features)
    truth /= np.linalg.norm(truth)
    # The last group's mean score is 0.6 deviations below the first's, and groups differ in other ways too.
    leans = truth + rng.normal(size=(len(shares), features)) / np.sqrt(features)
    centres = -0.6 * np.linspace(0, 1, len(shares))[:, None] * leans

    def draw() -> Block:
        group = rng.choice(len(shares), ROWS, p=shares)
        x = rng.normal(size=(ROWS, features)) + centres[group]
        names = tuple(str(index) for index in range(len(shares)))
        return Block(x, 2.5 * x @ truth + rng.logistic(size=ROWS) > 0, np.ones(ROWS), (Groups(group, names),))

    training, fresh = draw(), draw()
    goals = [Goal(min_impact_ratio=GOAL, ratio_confidence=confidence) for confidence in (None, CONFIDENCE)]
    results = []
    for fit in train(
        LocalData([training]), [Attribute("group")], [(Learner(), g) for g in goals], SampleLimits()
    ):
        model = fit.rule.model
        rates = special.ndtr(
            (centres @ model.coefficients + model.intercept) / np.linalg.norm(model.coefficients)
        )
        accuracy = np.mean((model.margins(fresh) > 0) == fresh.positive)
        is_useful = accuracy > max(fresh.positive.mean(), 1 - fresh.positive.mean())
        ratio = rates.min() / rates.max()
        results.append((Diagnostics(fit).goal_met and is_useful and ratio >= GOAL, ratio, accuracy))
    return results


def row(features: int, shares: tuple[float, ...], trials: int) -> dict[str, Any]:
    plain, confident = np.array([trial(seed, features, shares) for seed in range(trials)]).mean(axis=0)
    return {
        "features": features,
        "groups": len(shares),
        "met, without": round(plain[0] * trials),
        "met, with": round(confident[0] * trials),
        "mean ratio, without → with": f"{plain[1]:.3f} → {confident[1]:.3f}",
        "mean accuracy, without → with": f"{plain[2]:.3f} → {confident[2]:.3f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    trials = parser.parse_args().trials
    with threadpool_limits(1):
        print(markdown([row(features, shares, trials) for features in (10, 100) for shares in SHARES]))


if __name__ == "__main__":
    main()
