#!/usr/bin/env python
"""The scorecard's accuracy on Adult and on Maryland's mortgages, alone and as a repair of LightGBM.

Needs the `benchmark` extra, and a folder with adult.data, adult.test and hmda-md-2017.csv.gz.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from benchmarks.adult import DEFAULT_FOLDER
from benchmarks.session import local_spark, markdown
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from lightgbm import LGBMClassifier
from paper import adult
from pyspark.sql import SparkSession
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from spark_fair.scorecard import FairScorecard

SPLITS, FOLDS = 5, 5
MARYLAND_TRAINING_ROWS = 60_000

Row = dict[str, Any]


@dataclass(frozen=True)
class Split:
    """Both tables have the inputs, `label` and `group`."""

    train: pd.DataFrame
    test: pd.DataFrame
    inputs: list[str]
    goal: dict[str, float]

    @property
    def features(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """As LightGBM takes them."""
        both = pd.concat([self.train, self.test])[self.inputs]
        both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
        return both[: len(self.train)], both[len(self.train) :]

    def shuffled(self, seed: int) -> "Split":
        both = pd.concat([self.train, self.test]).sample(frac=1, random_state=seed)
        return replace(self, train=both[: len(self.train)], test=both[len(self.train) :])


def read_adult(folder: Path) -> Split:
    people, inputs = adult.read(folder), [*adult.NUMBERS, *adult.CATEGORIES]
    table = people[[*inputs, "label"]].assign(group=people.sex)
    return Split(table[people.rows == "train"], table[people.rows == "test"], inputs, {"minImpactRatio": 0.8})


def read_maryland(folder: Path) -> Split:
    loans = pd.read_csv(folder / "hmda-md-2017.csv.gz").query("race in ('White', 'Black', 'Asian')")
    inputs = [name for name in loans if name not in ("id", "race", "ethnicity", "sex", "outcome")]
    table = loans[inputs].assign(label=(loans.outcome == "approved").astype(float), group=loans.race)
    goal = {"minImpactRatio": 0.9, "selectionRate": 0.7}
    return Split(table[:MARYLAND_TRAINING_ROWS], table[MARYLAND_TRAINING_ROWS:], inputs, goal)


def ratio_of(chances: np.ndarray, table: pd.DataFrame) -> float:
    rates = pd.Series(chances).groupby(table.group.to_numpy()).mean()
    return rates.min() / rates.max()


def figures(test: pd.DataFrame, chances: np.ndarray, scores: np.ndarray | None = None) -> Row:
    """`chances` are of the favorable decision: 0 or 1, but for fairlearn's randomised model."""
    return {
        "test accuracy": np.where(test.label == 1, chances, 1 - chances).mean(),
        "test AUC": np.nan if scores is None else roc_auc_score(test.label, scores),
        "test ratio": ratio_of(chances, test),
    }


def scorecard(spark: SparkSession, split: Split, **params: Any) -> Row:
    estimator = FairScorecard(inputCols=split.inputs, sensitiveCols=["group"], **split.goal, **params)
    model = estimator.fit(spark.createDataFrame(split.train))
    scored = model.transform(spark.createDataFrame(split.test))
    scored = scored.select("label", "group", "prediction", "points").toPandas()
    return figures(scored, scored.prediction.to_numpy(), scored.points.to_numpy())


def trees() -> LGBMClassifier:
    return LGBMClassifier(n_jobs=1, verbose=-1)


def with_champion(split: Split) -> Split:
    """Out-of-fold scores for the training rows; for the test rows, those of trees grown on all of them."""
    (train, test), labels = split.features, split.train.label
    out_of_fold = cross_val_predict(trees(), train, labels, cv=FOLDS, method="predict_proba")[:, 1]
    in_service = trees().fit(train, labels).predict_proba(test)[:, 1]
    return replace(
        split, train=split.train.assign(champion=out_of_fold), test=split.test.assign(champion=in_service)
    )


def champion_alone(split: Split) -> Row:
    share = split.goal.get("selectionRate")
    cut = 0.5 if share is None else split.train.champion.quantile(1 - share)
    scores = split.test.champion.to_numpy()
    return figures(split.test, (scores > cut).astype(float), scores)


def fairlearn(split: Split) -> Row:
    """Of two groups. It bounds each against the overall rate, so the goal is converted to those terms."""
    (train, test), labels, groups = split.features, split.train.label, split.train.group
    goal, lower_share = (
        split.goal["minImpactRatio"],
        (groups == labels.groupby(groups).mean().idxmin()).mean(),
    )
    parity = DemographicParity(ratio_bound=goal / (1 - lower_share * (1 - goal)), ratio_bound_slack=0.0)
    model = ExponentiatedGradient(trees(), parity).fit(train, labels.astype(int), sensitive_features=groups)
    weights = model.weights_[model.weights_ > 0]
    return figures(split.test, sum(w * model.predictors_[i].predict(test) for i, w in weights.items()))


def on_adult(spark: SparkSession, published: Split) -> Iterator[tuple[str, str, Row]]:
    rising = dict.fromkeys(["age", "education_num", "hours_per_week"], 1)
    yield "Adult's own split", "scorecard", scorecard(spark, published)
    yield "Adult's own split", "three columns monotone", scorecard(spark, published, monotone=rising)
    for seed in range(SPLITS):
        split = with_champion(published.shuffled(seed))
        yield "Adult", "scorecard", scorecard(spark, split)
        yield "Adult", "LightGBM alone", champion_alone(split)
        yield "Adult", "LightGBM repaired", scorecard(spark, split, championCol="champion")
        yield "Adult", "fairlearn on LightGBM", fairlearn(split)


def on_maryland(spark: SparkSession, loans: Split) -> Iterator[tuple[str, str, Row]]:
    named = {"income": 1, "loan_to_income": -1, "tract_income_percent": 1}
    for seed in range(SPLITS):
        split = with_champion(loans.shuffled(seed))
        yield "Maryland", "scorecard", scorecard(spark, split)
        yield "Maryland", "three directions named", scorecard(spark, split, monotone=named)
        yield (
            "Maryland",
            "every column free",
            scorecard(spark, split, monotone=dict.fromkeys(split.inputs, 0)),
        )
        yield "Maryland", "LightGBM alone", champion_alone(split)
        yield "Maryland", "LightGBM repaired", scorecard(spark, split, championCol="champion")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="the folder of the three files")
    folder, spark = parser.parse_args().data, local_spark(2, "2g")
    spark.conf.set("spark.sql.execution.arrow.pyspark.enabled", "true")
    results = [*on_adult(spark, read_adult(folder)), *on_maryland(spark, read_maryland(folder))]
    table = pd.DataFrame([{"data": data, "model": model, **row} for data, model, row in results])
    means = table.groupby(["data", "model"], sort=False).mean().round(4).reset_index()
    print(markdown(means.fillna("").to_dict("records")))


if __name__ == "__main__":
    main()
