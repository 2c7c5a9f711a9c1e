#!/usr/bin/env python
"""Accuracy and impact ratio on Adult's training and test files, beside fairlearn's ExponentiatedGradient."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from benchmarks import adult, peers
from benchmarks.session import local_spark, markdown
from pyspark.ml.linalg import Vectors

from spark_fair.classification import FairLogisticRegression

GOAL = 0.8
RATIO_BOUNDS = (0.8, 0.825, 0.85, 0.875, 0.9, 0.95)
"""fairlearn bounds each group against the overall rate, so several settings are tried."""
ABOUT = 0.01


def figures(splits: tuple[adult.Split, ...], names: list[str], chances: list[np.ndarray]) -> dict[str, float]:
    """Expected over a randomised model's coin flips, given each row's chance of a favorable decision."""
    measured = {}
    for part, split, chance in zip(("training", "test"), splits, chances, strict=True):
        rates = [pd.Series(chance).groupby(split.sensitive[name].to_numpy()).mean() for name in names]
        measured[f"{part} ratio"] = round(min(rate.min() / rate.max() for rate in rates), 3)
        measured[f"{part} accuracy"] = round(np.where(split.y == 1, chance, 1 - chance).mean(), 4)
    return measured


def best_of_fairlearn(splits: tuple[adult.Split, ...], names: list[str]) -> dict[str, Any]:
    """The most accurate setting whose training ratio is about the goal or more; else the fairest."""
    train, tried = splits[0], []
    features = [peers.standardized(split.x, train.x) for split in splits]
    for bound in RATIO_BOUNDS:
        model = peers.fairlearn(features[0], train.y, train.sensitive[names], bound)
        chances = [
            sum(model.weights_[i] * h.predict(x) for i, h in model.predictors_.items()) for x in features
        ]
        tried.append({"model": f"fairlearn, ratio_bound={bound}", **figures(splits, names, chances)})
        if tried[-1]["training ratio"] >= GOAL:
            break
    return max(tried, key=lambda row: (min(row["training ratio"], GOAL - ABOUT), row["training accuracy"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=adult.DEFAULT_FOLDER, help="the folder of Adult's files")
    splits = adult.load(parser.parse_args().data)
    train, spark = splits[0], local_spark(2, "2g")
    rows = zip(
        map(Vectors.dense, train.x), train.y.tolist(), train.sensitive.sex, train.sensitive.race, strict=True
    )
    df = spark.createDataFrame(list(rows), ["features", "label", "sex", "race"]).localCheckpoint()
    table = []
    for names in (["sex"], ["race"], ["sex", "race"]):
        results = []
        for label, confidence in (("spark_fair", None), ("spark_fair, ratioConfidence=0.95", 0.95)):
            estimator = FairLogisticRegression(
                sensitiveCols=names, minImpactRatio=GOAL, ratioConfidence=confidence
            )
            model = estimator.setOnUnmetGoal("warn").fit(df)
            chances = [
                (split.x @ model.coefficients.toArray() + model.intercept > 0) * 1.0 for split in splits
            ]
            results.append(
                {
                    "model": label + ("" if model.summary.goalMet else " (unmet)"),
                    **figures(splits, names, chances),
                }
            )
        table += [
            {"attributes": " and ".join(names), **row} for row in [*results, best_of_fairlearn(splits, names)]
        ]
    print(markdown(table))


if __name__ == "__main__":
    main()
