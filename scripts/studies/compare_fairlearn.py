#!/usr/bin/env python
"""The ratio on new people over many random splits: both scopes, and fairlearn's ExponentiatedGradient."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from benchmarks import adult, peers
from benchmarks.populations import fit_locally
from benchmarks.session import markdown
from scipy import sparse
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from spark_fair.core.diagnostics import Diagnostics
from spark_fair.core.settings import Goal


@dataclass(frozen=True)
class Case:
    x: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    """Empty text where unknown."""
    training_rows: int
    goal: Goal
    ratio_bound: float | None
    """fairlearn's, which is against the overall rate: this gives a training ratio near the goal."""

    def rates(self, rows: np.ndarray, chances: np.ndarray) -> pd.Series:
        return pd.Series(chances[rows]).groupby(self.groups[rows]).mean().drop("", errors="ignore")


def adult_by(attribute: str, ratio_bound: float, folder: Path) -> Case:
    splits = adult.load(folder)
    x, y = (np.concatenate([getattr(split, part) for split in splits]) for part in "xy")
    groups = np.concatenate([split.sensitive[attribute].to_numpy(str) for split in splits])
    return Case(x, y, groups, len(splits[0].y), Goal(min_impact_ratio=0.8), ratio_bound)


def maryland(folder: Path) -> Case:
    """Mortgage applications of 2017: HMDA, published by the FFIEC and CFPB, as prepared by Cooper et al."""
    table = pd.read_csv(folder / "hmda-md-2017.csv.gz")
    features = table.drop(columns=["id", "race", "ethnicity", "sex", "outcome"])
    amounts = ["loan_amount", "income", "loan_to_income"]
    features[amounts] = np.log1p(features[amounts])
    x = pd.get_dummies(features.fillna(features.mean(numeric_only=True))).to_numpy(float)
    y, groups = (table.outcome == "approved").to_numpy(float), table.race.fillna("").to_numpy(str)
    return Case(x, y, groups, 20_000, Goal(min_impact_ratio=0.9, selection_rate=0.7), None)


CASES: dict[str, Callable[[Path], Case]] = {
    "adult-sex": partial(adult_by, "sex", 0.85),
    "adult-race": partial(adult_by, "race", 0.825),
    "maryland": maryland,
}


def models(case: Case, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray | None, float | None]]:
    """Each one's name, every row's chance of being favored and its score, and the ratio that it expects."""
    goals = [replace(case.goal, ratio_scope=scope) for scope in ("training", "population")]
    for fit in fit_locally(sparse.csr_matrix(case.x[rows]), case.y[rows], case.groups[rows], goals):
        scores, diagnostics = (
            case.x @ fit.rule.model.coefficients + fit.rule.model.intercept,
            Diagnostics(fit),
        )
        name = f"{fit.goal.ratio_scope} scope" + " (unmet)" * (not diagnostics.goal_met)
        yield name, 1.0 * (scores > fit.rule.cut), scores, diagnostics.out_of_sample.ratio
    if case.ratio_bound is not None:
        x = peers.standardized(case.x, case.x[rows])
        model = peers.fairlearn(x[rows], case.y[rows], case.groups[rows], case.ratio_bound)
        yield (
            "fairlearn",
            sum(model.weights_[i] * h.predict(x) for i, h in model.predictors_.items()),
            None,
            None,
        )


def compare(case: Case, seeds: range) -> Iterator[dict[str, Any]]:
    figures: dict[str, list[dict[str, Any]]] = {}
    test_rates: dict[str, list[pd.Series]] = {}
    for seed in seeds:
        training, test = np.split(np.random.default_rng(seed).permutation(len(case.y)), [case.training_rows])
        for name, chances, scores, expected in models(case, training):
            test_rates.setdefault(name, []).append(case.rates(test, chances))
            figures.setdefault(name, []).append(
                {
                    "training ratio": _ratio(case.rates(training, chances)),
                    "expected ratio": expected,
                    "test ratio": _ratio(test_rates[name][-1]),
                    "test accuracy": np.where(case.y == 1, chances, 1 - chances)[test].mean(),
                    "test AUC": None if scores is None else roc_auc_score(case.y[test], scores[test]),
                }
            )
    for name, by_split in figures.items():
        means = pd.DataFrame(by_split, dtype=float).mean()
        rates = pd.DataFrame(test_rates[name])
        means["ratio of mean test rates"], means["its error"] = _ratio(rates.mean()), _standard_error(rates)
        yield {"model": name, **{key: "" if np.isnan(mean) else f"{mean:.4f}" for key, mean in means.items()}}


def _ratio(rates: pd.Series) -> float:
    return rates.min() / rates.max()


def _standard_error(rates: pd.DataFrame) -> float:
    """Of the ratio of mean rates, by resampling the splits. It leaves out the luck of the data set itself."""
    draws = np.random.default_rng(0).integers(len(rates), size=(1000, len(rates)))
    means = rates.to_numpy()[draws].mean(axis=1)
    return float(np.std(means.min(axis=1) / means.max(axis=1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--data", type=Path, default=adult.DEFAULT_FOLDER, help="the folder of the data files"
    )
    parser.add_argument("--without-fairlearn", action="store_true", help="which takes most of the time")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.splits)
    with threadpool_limits(1):
        for name in args.cases:
            case = CASES[name](args.data)
            case = replace(case, ratio_bound=None) if args.without_fairlearn else case
            print(f"\n{name}\n\n{markdown(list(compare(case, seeds)))}", flush=True)


if __name__ == "__main__":
    main()
