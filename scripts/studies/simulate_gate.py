#!/usr/bin/env python
"""How often the gate stops a good model or passes a bad one, where each model's true ratio is known.

Models are fitted to sampled rows, and the gate sees only the fit's expected rates and more sampled rows.
Few fits land exactly on a boundary, so the boundary is moved to the fit: the goal to its true ratio, or
the gate to 0.1 above that. For training rows that mislead, as after a shift, the unfair model is given
the fair one's expected rates. The last columns leave the goal and the gate where the jobs put them.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
from benchmarks.populations import Population, fit_locally
from benchmarks.session import markdown
from threadpoolctl import threadpool_limits

from spark_fair.core.diagnostics import Diagnostics
from spark_fair.core.fairness import gate
from spark_fair.core.fairness.ratios import GroupCounts, GroupRatios
from spark_fair.core.fit import Fit
from spark_fair.core.settings import Goal

GOAL, GATE, LARGEST_GROUP, FEATURES = 0.85, 0.8, 8000, 10
TRAINING_ROWS_PER_HELD_OUT = 4


@dataclass(frozen=True)
class Trial:
    true_ratio: float
    held_out: GroupCounts
    expected: dict[str, gate.Expected]

    def passes(self, goal: float, gate_ratio: float) -> bool:
        held_out = GroupRatios(self.held_out, gate_ratio, held_in_training=self.held_out.names)
        known = gate.pooled(held_out, self.expected)
        return gate.decide(held_out, known, goal, gate.count_comparisons([known])).verdict == "pass"


def examine(fit: Fit, population: Population, sizes: np.ndarray, rng: np.random.Generator) -> Trial:
    names, held_out = [str(group) for group in range(len(sizes))], sizes // TRAINING_ROWS_PER_HELD_OUT
    x, _, groups = population.sample(rng, held_out)
    is_selected = x @ fit.rule.model.coefficients + fit.rule.model.intercept > fit.rule.cut
    rates = Diagnostics(fit).out_of_sample.compared_rates
    return Trial(
        population.ratio(fit),
        GroupCounts.unweighted(names, held_out, np.bincount(groups, is_selected)),
        {
            name: gate.Expected(rate, rows, rows)
            for name, rate, rows in zip(names, rates, sizes, strict=False)
        },
    )


def trials(groups: int, smallest: int, share: float, count: int) -> tuple[list[Trial], list[Trial]]:
    """Of models that aim at the goal, and of models that aim 0.1 under the gate."""
    goals = [
        Goal(min_impact_ratio=ratio, ratio_scope="population", selection_rate=share)
        for ratio in (GOAL, GATE - gate.MARGIN)
    ]
    found = []
    for seed in range(count):
        rng = np.random.default_rng([seed, groups, smallest])
        population = Population.drawn(rng, FEATURES, groups, is_linear=seed % 2 == 0)
        sizes = np.geomspace(LARGEST_GROUP, smallest, groups).round().astype(int)
        fits = fit_locally(*population.sample(rng, sizes), goals)
        found.append([examine(fit, population, sizes, rng) for fit in fits])
    return [each[0] for each in found], [each[1] for each in found]


def errors(fair: list[Trial], unfair: list[Trial]) -> tuple[float, float]:
    """The share stopped with the goal at the true ratio, and passed with the gate 0.1 above it."""
    stopped = [not t.passes(t.true_ratio, t.true_ratio - (GOAL - GATE)) for t in fair]
    gates = [t.true_ratio + gate.MARGIN for t in unfair]
    passed = [t.passes(ratio + GOAL - GATE, ratio) for t, ratio in zip(unfair, gates, strict=True)]
    return float(np.mean(stopped)), float(np.mean(passed))


def row(groups: int, smallest: int, share: float, count: int) -> dict[str, object]:
    fair, unfair = trials(groups, smallest, share, count)
    stopped, passed = errors(fair, unfair)
    misled = [replace(bad, expected=good.expected) for good, bad in zip(fair, unfair, strict=True)]
    good = [t.passes(GOAL, GATE) for t in fair if t.true_ratio >= GOAL]
    bad = [t.passes(GOAL, GATE) for t in [*fair, *unfair] if t.true_ratio <= GATE - gate.MARGIN]
    return {
        "groups": groups,
        "smallest": f"{smallest:,}",
        "at the goal, stopped": f"{stopped:.0%}",
        "0.1 under the gate, passed": f"{passed:.0%}",
        "the same, if the training rows mislead": f"{errors(fair, misled)[1]:.0%}",
        "truly 0.85 or more, stopped": f"{good.count(False)} of {len(good)}",
        "truly 0.7 or less, passed": f"{sum(bad)} of {len(bad)}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--groups", type=int, nargs="+", default=[2, 3, 5])
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 300, 1000, 5000], help="of the smallest")
    parser.add_argument("--share", type=float, default=0.6, help="of favorable decisions")
    args = parser.parse_args()
    with threadpool_limits(1):
        print(markdown([row(k, rows, args.share, args.trials) for rows in args.rows for k in args.groups]))


if __name__ == "__main__":
    main()
