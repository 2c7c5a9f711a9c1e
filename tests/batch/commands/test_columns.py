"""What `train` makes of a lender's columns, what it says of them, and what `score` then does."""

import json
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from pyspark.ml import PipelineModel

from spark_fair.reasons import add_reasons
from tests.additive.engines import probability_of

ROLES = ("--label", "outcome", "--favorable-label", "repaid", "--sensitive", "sex", "--id", "id")
CODES = ("--missing-value=-7", "--missing-value=-8")


@pytest.fixture(scope="module")
def book():
    """Those with the code -7 mostly repay, and those with -8 mostly do not."""
    random, rows = np.random.default_rng(0), 1_500
    rate, months = random.choice(np.arange(5, 20, 0.5), rows), random.choice([-7, -8, *range(8)], rows)
    margin = 0.5 - 0.3 * (rate - 12) + 3 * (months == -7) - 3 * (months == -8)
    return pd.DataFrame(
        {
            "id": range(rows),
            "sex": random.choice(["female", "male"], rows),
            "race": random.choice(["Black", "White"], rows),
            "rate": [f"{value:.2f}%" for value in rate],
            "months": months,
            "term": random.choice(["36 months", "60 months"], rows),
            "opened": random.choice(["Jan-2011", "Feb-2012"], rows),
            "outcome": np.where(margin + random.logistic(size=rows) > 0, "repaid", "default"),
        }
    )


@pytest.fixture(scope="module", params=["logistic", "scorecard"])
def version(request, job, book, tmp_path_factory):
    folder = tmp_path_factory.mktemp("book")
    book.to_parquet(folder / "book.parquet")
    flags = ("--store", folder / "store", "--classifier", request.param, "--promote", *ROLES, *CODES)
    done = job("train", "--input", folder / "book.parquet", *flags)
    assert done.status == 0, done.err
    return folder, done


def scored(job, folder, table, *flags):
    table.to_parquet(folder / "new.parquet")
    return job(
        "score",
        "--store",
        folder / "store",
        "--input",
        folder / "new.parquet",
        "--output",
        folder / "out",
        *flags,
    )


def test_the_log_and_the_report_list_each_column_with_its_reading_and_its_use(version):
    _, done = version
    report = Path(done.json["report"])
    listed = json.loads(report.with_name("manifest.json").read_text())["columns"]
    assert [(note["column"], note["kind"], note["use"]) for note in listed] == [
        ("id", "number", "role"),
        ("sex", "category", "role"),
        ("race", "category", "left out"),
        ("rate", "number", "feature"),
        ("months", "number", "feature"),
        ("term", "category", "feature"),
        ("opened", "date", "left out"),
        ("outcome", "category", "role"),
    ]
    for words in (
        "in percent",
        "codes -8 and -7 kept apart",
        "named like a protected attribute",
        "holds dates",
    ):
        assert words in done.err and words in report.read_text()


def test_two_missing_codes_score_apart_and_an_export_agrees(job, version, book):
    folder, _ = version
    twins = book.iloc[[0, 0, 0]].assign(months=[-7.0, -8.0, np.nan], rate=12.0)
    assert scored(job, folder, twins.assign(rate="12%")).status == 0
    out = pd.read_parquet(folder / "out")
    assert out.score[0] > 0.8 > 0.3 > out.score[1] and out.score[0] > out.score[2] >= out.score[1]
    flags = ("--format", "sql", "--dialect", "duckdb", "--percent-as", "points")
    export = job("models", "export", "--store", folder / "store", *flags)
    found = duckdb.connect().register("applications", twins).sql(export.out).df()
    assert probability_of(found.points) == pytest.approx(list(out.score))


@pytest.mark.slow
def test_too_many_unseen_levels_stop_the_run_and_leave_the_earlier_output(job, version, book):
    folder, _ = version
    new = book.head(200)
    assert scored(job, folder, new.assign(term=new.term.mask(new.id < 20, "36"))).json["unseen"] == {
        "term": 20
    }
    earlier = pd.read_parquet(folder / "out")
    changed = new.assign(
        term=new.term.mask(new.id < 21, "36"), months=new.months.astype(str).mask(new.id < 30, "x")
    )
    refused = scored(job, folder, changed, "--handle-invalid", "skip").refusal()
    assert "21 of 200 rows have a level of 'term' unseen in training, such as '36'" in refused
    assert "30 of 200 rows have no finite number in the feature 'months', such as 'x'" in refused
    pd.testing.assert_frame_equal(pd.read_parquet(folder / "out"), earlier)
    assert (
        scored(job, folder, changed, "--handle-invalid", "skip", "--max-misfit", 0.2).json["undecided"] == 30
    )


def test_score_gives_the_scores_and_reasons_of_the_saved_pipeline(spark, job, trained, loans, tmp_path):
    store, done = trained
    table = (
        loans.head(300)
        .drop(columns="applied_on")
        .assign(housing=lambda rows: rows.housing.mask(rows.index < 5, "boat"))
    )
    table.to_parquet(tmp_path / "new.parquet")
    job(
        "score",
        "--store",
        store,
        "--input",
        tmp_path / "new.parquet",
        "--output",
        tmp_path / "out",
        "--reasons",
        3,
    )
    out = pd.read_parquet(tmp_path / "out")
    pipeline = PipelineModel.load(str(store / "versions" / done.json["version"] / "pipeline"))
    df = pipeline.transform(
        spark.read.parquet(str(tmp_path / "new.parquet")).selectExpr("*", "amount / income AS burden")
    )
    rows = add_reasons(pipeline.stages[1], df, 3, inputs=pipeline.stages[0].slotInputs).collect()
    assert list(out.score) == pytest.approx([row.fair_probability[1] for row in rows], abs=1e-12)
    assert [each is not None and [text.split(":")[0] for text in each] for each in out.reasons] == [
        row.reasons or False for row in rows
    ]


def test_a_dry_run_names_every_fault_and_warning_at_once_and_makes_nothing(job, book, tmp_path):
    faulty = book.assign(
        email=book.id.map("u{}@example.com".format),
        row=book.id,
        rate=book.rate.mask(book.id % 100 == 1, "#DIV/0!"),
        fee=np.where(book.id % 2, "$5.50", "€5.50"),
        recovered=np.where(book.outcome == "default", book.id + 0.5, 0),
        w=np.where(book.id < 3, -1, 1),
        outcome=book.outcome.mask(book.id == 7),
    )
    (tmp_path / "faulty.csv").write_text(faulty.to_csv(index=False).replace("\n9,", "\n9,stray,", 1))
    flags = ("--input", tmp_path / "faulty.csv", *ROLES, "--weight", "w", "--exclude", "nothing")
    done = job("train", *flags, "--dry-run")
    faults = [
        "fields",
        "'nothing'",
        "'email' looks",
        "'row' looks",
        "'#DIV/0!'",
        "$ and €",
        "weight 'w'",
        "in the label",
    ]
    assert done.status == 2 and "The input has 8 errors" in done.out
    warnings = [
        "'recovered' all but reveals the label",
        "'race' is named like",
        "'opened' holds dates",
        "2 levels",
    ]
    assert [words for words in faults + warnings if words not in done.out] == []
    assert "a level of 'email'" not in done.out
    real = job("train", *flags, "--store", tmp_path / "store")
    assert real.status == 2 and all(words in real.err for words in faults)

    book.to_csv(tmp_path / "clean.csv", index=False)
    done = job(
        "train", "--input", tmp_path / "clean.csv", *ROLES, "--store", tmp_path / "unmade", "--dry-run"
    )
    assert done.status == 0 and "No errors" in done.out
    assert not (tmp_path / "unmade").exists()


def test_a_stray_word_in_a_held_out_row_is_quoted(job, book, tmp_path):
    book.assign(children=(book.id % 4).mask(book.id == 1_400, "two")).to_csv(tmp_path / "in.csv", index=False)
    flags = ("--input", tmp_path / "in.csv", *ROLES, "--validation-where", "id >= 1000", "--dry-run")
    assert "'children' holds numbers, but also 1 value(s) such as 'two'" in job("train", *flags).out
