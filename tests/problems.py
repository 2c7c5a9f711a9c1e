"""Problems for the tests, and the objective and covariances worked out again from their definitions."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd

from spark_fair.core.data.blocks import Block, Groups
from spark_fair.core.data.passes import LocalData
from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.fit import train
from spark_fair.core.settings import Attribute, Goal, Learner
from tests.shared_data import read_adult, shared_file

FREE = {"keepSigns": False, "ratioScope": "training"}
"""Params for a problem in which every feature goes with the group, so that a ratio needs a sign reversed."""


@dataclass
class Problem:
    x: np.ndarray
    y: np.ndarray
    sensitive: dict = field(default_factory=dict)
    """Name to values: objects for groups, floats for a continuous attribute, 2-D for probabilities."""
    w: np.ndarray = None
    centres: np.ndarray = None
    """Each group's mean in the population, where the features are standard normal about it."""

    def __post_init__(self):
        self.w = np.ones(len(self.y)) if self.w is None else self.w

    @property
    def attributes(self):
        def describe(name, values):
            if values.ndim == 2:
                return Attribute(name, "probabilities", tuple(f"p_{name}{i}" for i in range(values.shape[1])))
            return Attribute(name, "continuous" if values.dtype == float else "groups")

        return [describe(name, values) for name, values in self.sensitive.items()]

    def data(self, blocks=1, storage=np.asarray):
        def coded(values):
            if values.dtype == float:
                return values
            codes, names = pd.factorize(values)
            return Groups(codes, tuple(str(name) for name in names))

        parts = np.array_split(np.arange(len(self.y)), blocks)
        return LocalData(
            [
                Block(
                    storage(self.x[rows]),
                    self.y[rows] == 1,
                    self.w[rows],
                    tuple(coded(values[rows]) for values in self.sensitive.values()),
                )
                for rows in parts
            ]
        )

    def fit(self, learner=None, *, sample_rows=60_000, blocks=1, storage=np.asarray, **goal):
        """By `core` alone, with no JVM. Unless asked, the goal is the bare one that references solve too."""
        requests = [(learner or Learner(), Goal(**{"ratio_scope": "training", "keep_signs": False} | goal))]
        return train(self.data(blocks, storage), self.attributes, requests, SampleLimits(sample_rows))[0]

    def objective_of(self, fit):
        model, learner = fit.rule.model, fit.learner
        settings = (learner.loss, learner.reg_param, learner.positive_class_weight, learner.standardization)
        scaled = model.coefficients * (self.deviations() if learner.standardization else 1.0)
        lasso_less_ridge = (
            learner.reg_param * learner.elastic_net_param * (np.abs(scaled) - scaled**2 / 2).sum()
        )
        return self.objective(model.coefficients, model.intercept, *settings) + lasso_less_ridge

    def favored_by(self, fit):
        model = fit.rule.model
        return (self.x @ model.coefficients + model.intercept > fit.rule.cut) == fit.goal.favorable_label

    def frame(self, spark, partitions=3, storage="dense"):
        from pyspark.ml.linalg import Vectors

        def vector(index, row):
            if storage == "dense" or (storage == "mixed" and index % 3 == 0):
                return Vectors.dense(row)
            return Vectors.sparse(len(row), np.flatnonzero(row), row[row != 0])

        columns = {
            "id": range(len(self.y)),
            "label": self.y.astype(float).tolist(),
            "weight": self.w.tolist(),
        }
        for attribute, values in zip(self.attributes, self.sensitive.values(), strict=True):
            if values.ndim == 2:
                columns |= dict(zip(attribute.groups, values.T.tolist(), strict=True))
            else:
                columns[attribute.name] = values.tolist()
        columns["features"] = [vector(index, row) for index, row in enumerate(self.x)]
        rows = list(zip(*columns.values(), strict=True))
        # Checkpointed, so that tests do not pay for pickled rows on every scan.
        return spark.createDataFrame(rows, list(columns)).repartition(partitions).localCheckpoint()

    def deviations(self):
        total = self.w.sum()
        scatter = self.w @ (self.x - self.w @ self.x / total) ** 2
        return np.sqrt(scatter / (total - self.w @ self.w / total))

    def objective(self, coefficients, intercept, loss, reg_param, class_weight=1.0, standardization=True):
        t = (2 * self.y - 1) * (self.x @ coefficients + intercept)
        losses = np.logaddexp(0, -t) if loss == "logistic" else np.maximum(0, 1 - t)
        v = self.w * np.where(self.y == 1, class_weight, 1.0)
        scaled = coefficients * (self.deviations() if standardization else 1.0)
        return v @ losses / v.sum() + reg_param / 2 * scaled @ scaled

    def indicators(self, name):
        """One column for each group, in sorted order, with NaN in the rows where it is unknown."""
        values = self.sensitive[name]
        if values.dtype == float:
            return values.reshape(len(values), -1)
        return np.where(pd.isna(values)[:, None], np.nan, pd.get_dummies(values).to_numpy(float))

    def covariance_rows(self, labels=(None,)):
        """Rows whose product with the coefficients is each covariance, and each attribute's deviation."""
        rows, deviations = [], []
        for name in self.sensitive:
            for label in labels:
                for z in self.indicators(name).T:
                    kept = ~np.isnan(z) & (True if label is None else self.y == label)
                    share = self.w[kept] / self.w[kept].sum()
                    centred = z[kept] - share @ z[kept]
                    rows.append((share * centred) @ (self.x[kept] - share @ self.x[kept]))
                    deviations.append(np.sqrt(share @ centred**2))
        return np.array(rows).reshape(len(rows), self.x.shape[1]), np.array(deviations)

    def rates(self, favorable, name, label=None):
        members = np.nan_to_num(self.indicators(name)) * (1 if label is None else (self.y == label)[:, None])
        return (self.w * favorable) @ members / (self.w @ members)

    def ratio(self, favorable, label=None):
        names = [a.name for a in self.attributes if a.is_categorical]
        return min(r.min() / r.max() for r in (self.rates(favorable, name, label) for name in names))


def biased(seed=0, rows=2000, features=5, shares=(0.6, 0.4), gap=1.0, positives=0.4, weighted=False):
    """Groups whose features, and so whose labels, differ."""
    rng = np.random.default_rng(seed)
    group = rng.choice(len(shares), rows, p=shares)
    truth = rng.normal(size=features)
    truth *= 2 / np.linalg.norm(truth)
    lean = truth / 2 + rng.normal(size=(len(shares), features)) * 0.7 / np.sqrt(features)
    centres = -gap * np.linspace(0, 1, len(shares))[:, None] * lean
    x = rng.normal(size=(rows, features)) + centres[group]
    score = x @ truth + rng.logistic(size=rows)
    y = (score > np.quantile(score, 1 - positives)).astype(float)
    names = np.array([f"g{index}" for index in range(len(shares))], dtype=object)
    return Problem(x, y, {"group": names[group]}, rng.uniform(0.2, 3, rows) if weighted else None, centres)


def reversible():
    """Features 0 and 1 both favor one group, so a goal is cheapest to meet by reversing the weaker, 1."""
    rng = np.random.default_rng(0)
    group, x = rng.random(1500) < 0.5, rng.normal(size=(1500, 4))
    x[:, :2] += np.outer(group, [0.7, 2.5])
    y = x @ [1.0, 0.3, -1.5, 0.8] + rng.logistic(size=1500) > 0.7
    return Problem(x, y * 1.0, {"group": np.where(group, "a", "b").astype(object)})


def from_table(table, y, sensitive, drop=()):
    """Every other column as a feature, categories one-hot coded."""
    x = pd.get_dummies(table.drop(columns=[*sensitive, *drop])).to_numpy(float)
    return Problem(x, np.asarray(y, float), {name: table[name].to_numpy(object) for name in sensitive})


@cache
def _adult(*files):
    return read_adult(*files)


def adult_96(*sensitive):
    """Adult's 30,162 complete training rows, with all 96 one-hot features."""
    table = _adult("adult.data")
    others = {"sex", "race"} - set(sensitive)
    return from_table(table, table.label, sensitive, ["income", "label", "fnlwgt", *others])


def reference_optima():
    return list(pd.read_csv(shared_file("reference/adult_optima.csv"), keep_default_na=False).itertuples())


def adult_reference(row):
    """The problem of one row of the reference optima."""
    table = _adult()
    table = table.assign(native_country=table.native_country == "United-States")
    continuous = row.continuousSensitiveCols.split()
    kept = table.drop(columns=["fnlwgt", "race", "sex", "income", "label", *continuous])
    x = pd.get_dummies(kept.astype({"native_country": object})).to_numpy(float)
    sensitive = {name: table[name].to_numpy(object) for name in row.sensitiveCols.split()}
    sensitive |= {name: table[name].to_numpy(float) for name in continuous}
    weights = table[row.weightCol].to_numpy(float) if row.weightCol else None
    return Problem(x, table.label.to_numpy(), sensitive, weights)


def planted(seed):
    """A biased problem, a ratio, and the objective of a model known to meet it.

    Some features are the same in every group, and the model is scikit-learn's fit on those alone.
    Draws in which chance keeps that model from complying are passed over.
    """
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(seed)
    groups, ratio = rng.choice([2, 3, 5]), rng.choice([0.8, 0.9, 0.95])
    positives, rows = rng.choice([0.03, 0.1, 0.3, 0.5]), rng.choice([2000, 5000, 12000])
    neutral, proxies = rng.integers(1, 8, 2)
    shares = rng.dirichlet(np.full(groups, 6.0))
    x = rng.normal(size=(rows, neutral + proxies))
    truth = rng.normal(size=neutral + proxies)
    truth[:neutral] *= rng.uniform(1.5, 3.5) / np.linalg.norm(truth[:neutral])
    truth[neutral:] *= rng.uniform(0.2, 1.5) / np.linalg.norm(truth[neutral:])
    # Dealing groups out in order of the neutral score makes the planted model comply at high ratios too.
    group = np.empty(rows, int)
    turns = np.concatenate([(np.arange(n) + rng.random()) / n for n in rng.multinomial(rows, shares)])
    group[np.argsort(x[:, :neutral] @ truth[:neutral])] = np.cumsum(np.diff(turns, prepend=-1) < 0)[
        turns.argsort()
    ]
    x[:, neutral:] += rng.normal(size=(groups, proxies))[group]
    score = x @ truth + rng.logistic(size=rows)
    y = (score > np.quantile(score, 1 - positives)).astype(float)
    problem = Problem(x, y, {"group": np.array([f"g{g}" for g in group], dtype=object)})
    model = LogisticRegression(C=1 / (1e-4 * rows)).fit(x[:, :neutral], y)
    favorable = model.predict(x[:, :neutral]) == 1
    share_without_goal = LogisticRegression().fit(x, y).predict(x).mean()
    if not favorable.any() or favorable.mean() < share_without_goal / 4 or problem.ratio(favorable) < ratio:
        return planted(seed + 100_000)
    coefficients = np.append(model.coef_[0], np.zeros(proxies))
    return problem, float(ratio), problem.objective(coefficients, model.intercept_[0], "logistic", 1e-4)


def portfolio(seed, power, link, rows=2000, shares=(0.6, 0.4)):
    """Amounts of the family with this variance power, in which the groups differ through the features."""
    rng = np.random.default_rng(seed)
    groups = rng.choice(len(shares), rows, p=shares)
    x = rng.uniform(-1, 1, (rows, 5)) + groups[:, None] * np.array([0.4, 0.1, 0.3, 0, -0.1])
    margins = x @ [0.4, -0.3, 0.2, 0.3, 0.05]
    means = np.exp(margins) if link == "log" else 3 + margins
    draws = {
        0: lambda: means + rng.normal(0, 0.2, rows),
        1: lambda: rng.poisson(means) * 1.0,
        1.5: lambda: rng.gamma(rng.poisson(2 * means**0.5), means**0.5 / 2),
        2: lambda: rng.gamma(3, means / 3),
    }
    names = np.array([f"g{group}" for group in groups], dtype=object)
    return Problem(x, draws[power](), {"group": names}, rng.uniform(0.5, 2, rows))


def policies(rows, seed=0):
    """Motor policies, in which men have stronger cars and are younger, and so cost more."""
    rng = np.random.default_rng(seed)
    is_man, years = rng.random(rows) < 0.55, rng.uniform(0.2, 1, rows).round(2)
    age, power = rng.integers(21, 75, rows) - 3 * is_man, rng.normal(90 + 15 * is_man, 20).round()
    region = rng.choice(["north", "south", "city"], rows)
    claims = rng.poisson(years * np.exp(0.01 * power - 0.025 * age + 0.4 * (region == "city")))
    columns = {"id": np.arange(rows) + 1_000_000 * seed, "sex": np.where(is_man, "M", "F"), "age": age}
    columns |= {"power": power, "region": region, "years": years, "claims": claims}
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.integers(90, size=rows), "D")
    return pd.DataFrame(columns).assign(cost=rng.gamma(2.0 * claims, 400).round(2), day=days.astype(str))
