import json
from collections import Counter

import numpy as np
import pandas as pd

from spark_fair.batch.columns.encodings import UNREADABLE, Category, Number, count_codes
from spark_fair.batch.io.locations import locate
from spark_fair.batch.monitoring.profile import ColumnProfile, TrainingProfile
from spark_fair.batch.store.scorer import DECISION, SCORE

JOBS = ["clerk", "nurse", "pilot", "Mayor of Ely"]
FEATURES = [
    Number("income", 0.0, 0.0),
    Category("job", JOBS, {job.lower(): slot for slot, job in enumerate(JOBS)}, False, 0.0),
]


def profile_of(rows=500):
    random = np.random.default_rng(0)
    sample = {
        DECISION: random.integers(0, 2, rows),
        SCORE: random.random(rows),
        "income": np.append(random.lognormal(11, 0.5, rows - 1), 987_654_321),
        "job": ["mayor of ely", *["pilot"] * 19, *["nurse"] * 20, *["clerk"] * (rows - 40)],
    }
    return TrainingProfile.of_sample(FEATURES, pd.DataFrame(sample))


def test_a_saved_profile_is_small_and_has_no_rare_level_or_extreme_value(spark, tmp_path):
    folder = locate(spark, str(tmp_path))
    profile_of().save(folder)
    text = (tmp_path / "profile.json").read_text()
    assert len(text) < 1_000 and "mayor" not in text.lower() and "pilot" not in text
    assert max(json.loads(text)["inputs"]["income"]["bins"]["usual"]) < 1e6
    loaded = TrainingProfile.load(folder)
    assert loaded.inputs["job"] == profile_of().inputs["job"]
    assert loaded.inputs["job"].training.bins == (460, 20, 20)
    assert loaded.score.bins.cuts == profile_of().score.bins.cuts


def test_a_damaged_profile_is_a_warning_and_no_profile(spark, tmp_path, caplog):
    (tmp_path / "profile.json").write_text('{"rows": 5')
    assert TrainingProfile.load(locate(spark, str(tmp_path))) is None
    assert "profile.json is damaged" in caplog.text


def test_spark_puts_each_number_in_the_bin_that_the_profile_does(spark):
    random = np.random.default_rng(0)
    bins = ColumnProfile.of_numbers(random.normal(0, 1e-7, 400)).bins
    values = np.array([*random.normal(0, 1e-6, 50), *bins.cuts, np.nan])
    df = spark.createDataFrame([(float(value),) for value in [*values, np.inf]], "income double")
    counted = count_codes(df, FEATURES[:1], {"income": bins.cuts})[None]["income"]
    assert counted == bins.codes(values) + Counter({UNREADABLE: 1})
