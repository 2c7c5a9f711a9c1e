from spark_fair.batch.dataset.roles import choose_features
from spark_fair.batch.settings.jobs import TrainSettings


def test_the_time_that_score_added_is_no_feature_when_its_output_is_trained_on(spark):
    columns = ["y", "sex", "income", "new_model_version", "new_scored_at", "scored_at"]
    settings = TrainSettings(
        input="a", store="s", label="y", favorable_label="1", sensitive="sex", exclude="new_model_version"
    )
    df = spark.range(1).selectExpr(*(f"id AS {name}" for name in columns))
    assert choose_features(df, settings, "y", ["sex"], []) == ["income", "scored_at"]
