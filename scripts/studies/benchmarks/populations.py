"""Simulated populations whose selection rates are known exactly, and fits on them that need no JVM."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from spark_fair.core.data.blocks import Block, Groups, Matrix
from spark_fair.core.data.passes import LocalData
from spark_fair.core.data.sample import SampleLimits
from spark_fair.core.fit import Fit, train
from spark_fair.core.settings import Attribute, Goal, Learner


def fit_locally(x: Matrix, y: np.ndarray, groups: np.ndarray, goals: Sequence[Goal]) -> list[Fit]:
    """Logistic regression, by the solvers that `FairLogisticRegression` runs. An empty group is unknown."""
    codes, names = pd.factorize(pd.Series(groups).astype(str).replace("", None), sort=True)
    block = Block(x, y == 1, np.ones(len(y)), (Groups(codes, tuple(names)),))
    return train(LocalData([block]), [Attribute("group")], [(Learner(), g) for g in goals], SampleLimits())


@dataclass(frozen=True)
class Population:
    """Each group is an even mixture of two normal clusters, with independent features."""

    truth: np.ndarray
    centres: np.ndarray
    """(groups, 2, features)"""
    deviations: np.ndarray
    """(groups, features)"""

    @staticmethod
    def drawn(rng: np.random.Generator, features: int, groups: int, is_linear: bool = True) -> "Population":
        """The last group's mean score is 0.6 deviations below the first's, and they differ in other ways too.

        Unless membership is to be linear in the features, all groups but the first are split into two
        clusters 2 deviations apart, and each of their features has a spread of its own.
        """
        truth = rng.normal(size=features)
        truth /= np.linalg.norm(truth)
        leans = truth + rng.normal(size=(groups, features)) / np.sqrt(features)
        means = -0.6 * np.linspace(0, 1, groups)[:, None] * leans
        is_odd = (np.arange(groups) > 0)[:, None] * (not is_linear)
        apart = is_odd * rng.normal(size=means.shape) / np.sqrt(features)
        deviations = np.exp(is_odd * rng.normal(-0.1, 0.3, means.shape))
        return Population(truth, np.stack([means - apart, means + apart], axis=1), deviations)

    def sample(self, rng: np.random.Generator, sizes: Sequence[int]) -> tuple[np.ndarray, ...]:
        """Features, labels and groups."""
        group = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
        x = rng.normal(size=(len(group), len(self.truth))) * self.deviations[group]
        x += self.centres[group, rng.integers(2, size=len(group))]
        return x, 1.0 * (2.5 * x @ self.truth + rng.logistic(size=len(group)) > 0.5), group

    def ratio(self, fit: Fit) -> float:
        model = fit.rule.model
        spreads = np.linalg.norm(self.deviations * model.coefficients, axis=1, keepdims=True)
        margins = self.centres @ model.coefficients + model.intercept - fit.rule.cut
        rates = special.ndtr(margins / spreads).mean(axis=1)
        return float(rates.min() / rates.max())
