#!/usr/bin/env python
"""The default models over five splits: of Adult, of Maryland's mortgages and of French motor policies.

Needs the `benchmark` extra, and a folder with adult.data, adult.test, hmda-md-2017.csv.gz and
motor-fr.parquet.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from benchmarks.adult import DEFAULT_FOLDER
from benchmarks.session import local_spark, markdown
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from lightgbm import LGBMClassifier
from paper import adult
from pyspark.ml import Pipeline
from pyspark.ml.functions import vector_to_array
from pyspark.sql import SparkSession
from sklearn.metrics import d2_tweedie_score, roc_auc_score
from sklearn.model_selection import cross_val_predict

from spark_fair.batch.features import FeaturePreparation
from spark_fair.classification import FairLogisticRegression
from spark_fair.regression import FairRatingTable
from spark_fair.scorecard import FairScorecard

SPLITS, FOLDS = 5, 5
MARYLAND_TRAINING_ROWS = 60_000
MOTOR_FAMILIES = [("poisson", "Numtppd", 1), ("tweedie", "Indtppd", 1.5)]
MOTOR_INPUTS = [
    "Type",
    "Category",
    "Occupation",
    "Age",
    "Group1",
    "Bonus",
    "Poldur",
    "Value",
    "Adind",
    "Group2",
    "Density",
]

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


def logistic(spark: SparkSession, split: Split) -> Row:
    features = FeaturePreparation(inputCols=split.inputs, trustedCols=split.inputs)
    pipeline = Pipeline(stages=[features, FairLogisticRegression(sensitiveCols=["group"], **split.goal)])
    scored = pipeline.fit(spark.createDataFrame(split.train)).transform(spark.createDataFrame(split.test))
    scored = scored.select(
        "label", "group", "prediction", vector_to_array("probability")[1].alias("score")
    ).toPandas()
    return figures(scored, scored.prediction.to_numpy(), scored.score.to_numpy())


def classifiers(spark: SparkSession, name: str, rows: Split) -> Iterator[tuple[str, str, Row]]:
    for seed in range(SPLITS):
        split = with_champion(rows.shuffled(seed))
        yield name, "scorecard", scorecard(spark, split)
        yield name, "logistic regression", logistic(spark, split)
        yield name, "LightGBM alone", champion_alone(split)
        yield name, "LightGBM repaired", scorecard(spark, split, championCol="champion")
        if split.train.group.nunique() == 2:
            yield name, "fairlearn on LightGBM", fairlearn(split)


def rating_tables(spark: SparkSession, folder: Path) -> Iterator[tuple[str, str, Row]]:
    policies = spark.read.parquet(str(folder / "motor-fr.parquet")).selectExpr("*", "Exppdays / 365 AS years")
    for seed, (family, label, power) in product(range(SPLITS), MOTOR_FAMILIES):
        train, test = policies.randomSplit([0.7, 0.3], seed)
        table = FairRatingTable(
            inputCols=MOTOR_INPUTS,
            labelCol=label,
            exposureCol="years",
            family=family,
            sensitiveCols=["Gender"],
        )
        goals = {"at 0.98": {table.minImpactRatio: 0.98}, "no goal": {table.covarianceBound: np.inf}}
        for goal, model in zip(goals, table.fit(train, list(goals.values())), strict=True):
            rows = model.transform(test).select("Gender", label, "years", "prediction").toPandas()
            means = (rows.prediction * rows.years).groupby(rows.Gender).sum() / rows.groupby(
                "Gender"
            ).years.sum()
            explained = d2_tweedie_score(
                rows[label] / rows.years, rows.prediction, sample_weight=rows.years, power=power
            )
            found = {"test ratio": means.min() / means.max(), "test deviance explained": explained}
            yield "motor", f"{family}, {goal}", found | {"training balance": model.summary.actualToExpected}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="the folder of the four files")
    folder, spark = parser.parse_args().data, local_spark(2, "2g")
    spark.conf.set("spark.sql.execution.arrow.pyspark.enabled", "true")
    results = [
        *classifiers(spark, "Adult", read_adult(folder)),
        *classifiers(spark, "Maryland", read_maryland(folder)),
        *rating_tables(spark, folder),
    ]
    table = pd.DataFrame([{"data": data, "model": model, **row} for data, model, row in results])
    means = table.groupby(["data", "model"], sort=False).mean().round(4).reset_index()
    print(markdown(means.fillna("").to_dict("records")))


if __name__ == "__main__":
    main()
