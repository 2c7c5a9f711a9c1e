import pytest

from spark_fair.batch.dataset.chosen import assign_roles, protected_attribute
from spark_fair.batch.settings.jobs import TrainSettings


@pytest.mark.parametrize(
    ("columns", "flags", "features"),
    [
        ("decision score points reasons model_version scored_at", {}, ""),
        ("new_decision new_score new_model_version new_scored_at score scored_at", {}, "score scored_at"),
        ("Decision Score Points", {}, ""),
        ("decision score", {}, "decision score"),
        ("decision score model_version", {"classifier": "scorecard", "champion": "score"}, "score"),
    ],
)
def test_what_score_added_is_no_feature_when_its_output_is_trained_on(spark, columns, flags, features):
    settings = TrainSettings(input="a", store="s", label="y", favorable_label="1", sensitive="sex", **flags)
    df = spark.range(1).selectExpr(*(f"id AS {name}" for name in ["y", "sex", "income", *columns.split()]))
    assert assign_roles(df, settings, "y", ["sex"], []).features == ["income", *features.split()]


@pytest.mark.parametrize(
    ("flags", "features"),
    [
        ({}, ["income"]),
        ({"keep": "Age"}, ["age", "income"]),
        ({"feature": ["race", "income"]}, ["race", "income"]),
        ({"categorical": "race"}, ["race", "income"]),
        ({"classifier": "scorecard", "monotone": {"age": "up"}}, ["age", "income"]),
    ],
)
def test_a_column_named_like_a_protected_attribute_is_a_feature_only_if_a_flag_names_it(
    spark, caplog, flags, features
):
    settings = TrainSettings(input="a", store="s", label="y", favorable_label="1", sensitive="sex", **flags)
    df = spark.range(1).selectExpr(
        *(f"id AS {name}" for name in ["y", "sex", "race", "age", "income", "__index_level_0__"])
    )
    assert assign_roles(df, settings, "y", ["sex"], []).features == features
    assert ("'race' is named like a protected" in caplog.text) == ("race" not in features)


@pytest.mark.parametrize(
    ("attribute", "names"),
    [
        ("race", ["Race", "applicant_race_1", "derivedRace", "co-applicant race name", "race1"]),
        ("sex", ["GENDER", "is_female", "CODE_GENDER"]),
        ("age", ["age", "applicant_age", "Age (years)", "person_age", "age_band", "DOB", "date_of_birth"]),
        ("marital status", ["marital", "MaritalStatus", "marital-status", "MARRIAGE", "FAMILY_STATUS"]),
        ("age", ["DAYS_BIRTH", "birthdate", "SeniorCitizen"]),
        (
            "age",
            ["patient_age", "age_at_origination", "policyholderAge", "car_owner_age", "age_at_loan_start"],
        ),
        (
            "national origin",
            ["CitizenDesc", "foreign_worker", "country_of_birth", "STATE_OF_BIRTH", "birth_city"],
        ),
        (
            None,
            [
                "account_age",
                "VehAge",
                "loan_age_months",
                "age_of_oldest_trade",
                "usage",
                "grace_days",
                "essex",
                "mortgage",
                "wage",
                "trace",
            ],
        ),
    ],
)
def test_protected_names_are_known_by_their_words(attribute, names):
    assert {name: protected_attribute(name) for name in names} == dict.fromkeys(names, attribute)
