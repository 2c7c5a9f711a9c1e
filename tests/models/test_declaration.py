"""What follows from one declaration of a Param, with no JVM."""

import inspect
import pickle

import pytest
from pydantic import BaseModel, ValidationError

from spark_fair.audit import audit
from spark_fair.batch.settings.audit import AuditSettings
from spark_fair.batch.settings.fields import with_flags_for
from spark_fair.classification import FairLogisticRegression
from spark_fair.errors import InvalidInputError
from spark_fair.evaluation import FairnessEvaluator
from spark_fair.models.shared import param_checks as check
from spark_fair.models.shared.declaration import NamedParams, param


class Dressed(FairLogisticRegression):
    hatSizes, getHatSizes, setHatSizes = param(
        check.by_name(check.whole(1), "a size for each head", "HEAD=N"), "by head", default={"left": 7}
    )


def descendants(cls):
    return [cls, *(each for child in cls.__subclasses__() for each in descendants(child))]


def test_one_declaration_gives_the_default_the_accessors_and_the_check():
    assert Dressed().getHatSizes() == {"left": 7}
    assert Dressed().setHatSizes({"right": 8.0}).getHatSizes() == {"right": 8}
    assert "hatSizes: by head" in Dressed().explainParams()
    with pytest.raises(InvalidInputError, match=r"hatSizes is .* a size for each head"):
        Dressed(hatSizes={"left": 0})


def test_the_same_declaration_gives_a_setting_that_reads_flags_and_toml():
    settings = with_flags_for([Dressed.hatSizes])(type("Job", (BaseModel,), {}))
    assert (
        settings(hat_sizes=["left=6"]).hat_sizes == settings(hat_sizes={"left": 6}).hat_sizes == {"left": 6}
    )
    with pytest.raises(ValidationError, match="a size for each head"):
        settings(hat_sizes=["left=0"])


def test_every_accessor_is_named_after_its_own_param():
    for stage in descendants(NamedParams):
        for name, declared in stage.declarations().items():
            for verb in ("get", "set"):
                assert getattr(stage, verb + name[0].upper() + name[1:]).__doc__ == declared.doc


def test_an_estimator_survives_pickling_with_its_checks():
    estimator = pickle.loads(pickle.dumps(FairLogisticRegression(minImpactRatio=0.9)))
    assert estimator.getMinImpactRatio() == 0.9
    with pytest.raises(InvalidInputError, match="at most 1"):
        estimator.setMinImpactRatio(2)


def test_the_evaluators_signature_lists_its_params():
    assert set(inspect.signature(FairnessEvaluator).parameters) == set(FairnessEvaluator.declarations())


def test_the_audit_job_has_the_defaults_of_the_function():
    defaults = {name: each.default for name, each in inspect.signature(audit).parameters.items()}
    for name in ("min_impact_ratio", "min_group_size", "intersectional", "confidence", "exclude_below"):
        assert AuditSettings.model_fields[name].default == defaults[name]
