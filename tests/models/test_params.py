"""Params and their combinations, with no JVM."""

import numpy as np
import pytest

from spark_fair.classification import FairHingeClassifier, FairLinearSVC, FairLogisticRegression
from spark_fair.errors import InvalidInputError
from spark_fair.models.shared.request import classifier_request

EXAMPLES = {
    **dict.fromkeys(["sensitiveCols", "continuousSensitiveCols"], ("a", "b")),
    **dict.fromkeys(["intersectional", "fitIntercept", "standardization"], np.True_),
    **dict.fromkeys(["maxIter", "minGroupSize", "warmStartRows", "aggregationDepth", "seed"], np.int64(3)),
    "groupProbabilityCols": {"race": ["p", "q"]},
    "referenceGroups": {"race": "p"},
    "parity": "odds",
    "favorableLabel": 0,
    "onUnmetGoal": "warn",
    "handleInvalid": "skip",
    "solver": "l-bfgs",
    "ratioScope": "training",
    "keepSigns": True,
    "maxGrowth": 2.5,
    "lowerBoundsOnCoefficients": {"income": 0},
    "upperBoundsOnCoefficients": {"debt": 0},
}


def goal(**params):
    return classifier_request(FairLogisticRegression(**params), "logistic", "features").goal


@pytest.mark.parametrize("estimator_class", [FairLogisticRegression, FairHingeClassifier, FairLinearSVC])
def test_every_param_has_a_getter_and_a_setter_that_store_plain_values(estimator_class):
    for param in estimator_class().params:
        value = EXAMPLES.get(param.name, "name" if param.name.endswith("Col") else np.float32(0.75))
        suffix = param.name[0].upper() + param.name[1:]
        estimator = getattr(estimator_class(), f"set{suffix}")(value)
        stored = getattr(estimator, f"get{suffix}")()
        assert stored == (list(value) if isinstance(value, tuple) else value)
        assert type(stored).__module__ == "builtins"
        assert [known.name for known in estimator.params if estimator.isSet(known)] == [param.name]


def test_the_default_goal_is_the_80_percent_rule_unless_a_covariance_goal_is_set():
    assert goal(sensitiveCols="sex").min_impact_ratio == 0.8
    assert goal(sensitiveCols="sex", selectionRate=0.5).min_impact_ratio == 0.8
    assert goal(sensitiveCols="sex", covarianceBound=0).min_impact_ratio is None
    assert goal(continuousSensitiveCols="age").min_impact_ratio is None


def test_an_intersection_takes_the_tightest_bound_of_its_columns():
    crossed = goal(
        sensitiveCols=["sex", "race"], intersectional=True, covarianceBound={"sex": 0.2, "race": 0.1}
    )
    assert crossed.covariance_bound == {"sex & race": 0.1}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"minImpactRatio": 80}, "minImpactRatio is 80. Set it to a finite number, above 0 and at most 1"),
        ({"minImpactRation": 0.8}, "Did you mean 'minImpactRatio'"),
        ({"covarianceBound": -1}, "covarianceBound is -1"),
        ({"covarianceBound": float("nan")}, "covarianceBound is nan"),
        ({"covarianceBound": {"race": 0}}, "covarianceBound names 'race'.*Choose from: sex"),
        ({"covarianceBound": 0, "covarianceFactor": 0.5}, "covarianceBound and covarianceFactor"),
        ({"minImpactRatio": 0.8, "maxLossIncrease": 0.1}, "cannot be held within maxLossIncrease"),
        ({"selectionRate": 0.5, "threshold": 0.5}, "cannot both be set"),
        ({"selectionRate": 1}, "below 1"),
        ({"threshold": 1.5}, "at most 1"),
        ({"ratioConfidence": 0.9, "covarianceBound": 0}, "not in force"),
        ({"parity": "equal"}, "'selection' or 'opportunity' or 'odds'"),
        ({"favorableLabel": -1}, "from 0 to 1"),
        ({"referenceGroups": {"race": "White"}}, "referenceGroups names 'race'"),
        ({"groupProbabilityCols": {"race": ["p"]}}, "at least two columns"),
        ({"continuousSensitiveCols": ["sex"]}, "more than one kind"),
        ({"sensitiveCols": ["label"]}, "both the label and a sensitive attribute"),
        ({"sensitiveCols": []}, "nothing to constrain"),
        (
            {"sensitiveCols": [], "continuousSensitiveCols": ["age"], "minImpactRatio": 0.8},
            "nothing to constrain",
        ),
    ],
)
def test_bad_settings_are_refused_by_name(params, message):
    with pytest.raises(InvalidInputError, match=message):
        goal(**{"sensitiveCols": ["sex"]} | params)
