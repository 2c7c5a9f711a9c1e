#!/usr/bin/env python
"""The ratio search against 1,500 random directions, each at every cut-off, on small seeded problems."""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

from threadpoolctl import threadpool_limits

from spark_fair.core.diagnostics import Diagnostics

sys.path.append(str(Path(__file__).resolve().parents[2]))
from tests.core.ratio.random_search import best_at_random, is_beaten, small_problem


def outcome(seed: int) -> str:
    problem, ratio = small_problem(seed)
    fit, rival = problem.fit(min_impact_ratio=ratio), best_at_random(problem, ratio)
    if not Diagnostics(fit).goal_met:
        return "unmet by both" if rival is None else "UNMET, though the random search met it"
    if rival is None:
        return "met, though the random search did not"
    return "BEATEN in accuracy and objective" if is_beaten(problem, fit, rival) else "met, and not beaten"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=150)
    parser.add_argument("--first-seed", type=int, default=0)
    args, seeds = parser.parse_args(), defaultdict(list)
    with threadpool_limits(1):
        for seed in range(args.first_seed, args.first_seed + args.problems):
            seeds[outcome(seed)].append(seed)
    for name, found in sorted(seeds.items(), key=lambda item: -len(item[1])):
        print(f"{len(found):4} {name}" + f": seeds {found}" * name.startswith(("UNMET", "BEATEN")))


if __name__ == "__main__":
    main()
