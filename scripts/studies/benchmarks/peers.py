"""Single-machine fairness libraries, given the same penalty as our default."""

from typing import Any

import numpy as np

_REG_PARAM = 1e-4


def standardized(x: np.ndarray, training: np.ndarray) -> np.ndarray:
    deviations = training.std(axis=0)
    return (x - training.mean(axis=0)) / np.where(deviations > 0, deviations, np.inf)


def scikit_lego(x: np.ndarray, y: np.ndarray, indicator: np.ndarray) -> Any:
    from sklego.linear_model import DemographicParityClassifier

    classifier = DemographicParityClassifier(
        0.0, sensitive_cols=[0], penalty="l2", C=1 / (_REG_PARAM * len(y))
    )
    return classifier.fit(np.column_stack([indicator, x]), y)


def fairlearn(x: np.ndarray, y: np.ndarray, sensitive: Any, ratio_bound: float) -> Any:
    """`ratio_bound` compares each group with the overall rate, not with the highest group's."""
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient
    from sklearn.linear_model import LogisticRegression

    learner = LogisticRegression(C=1 / (_REG_PARAM * len(y)), max_iter=1000)
    constraint = DemographicParity(ratio_bound=ratio_bound, ratio_bound_slack=0.0)
    return ExponentiatedGradient(learner, constraint).fit(x, y, sensitive_features=sensitive)
