"""Whole jobs on a table in several spellings. tests/batch/io/test_spellings.py tries many more pairs."""

import json
import random

import pandas as pd
import pytest

from tests.batch.conftest import LOAN_FLAGS
from tests.batch.spellings import FOOTERS, SEEDS, Style, any_style, save

pytestmark = pytest.mark.slow

AMERICAN = {
    "income": Style("${}", grouping="mark"),
    "amount": Style("USD {}", grouping="mark", more_places=2),
    "debt_to_income": Style("{}%", times=100, more_places=2),
    "credit_history_years": Style(missing="-999"),
}
GERMAN = {
    "income": Style(grouping="mark"),
    "amount": Style("{} $", grouping="\u00a0"),
    "debt_to_income": Style("{} %", times=100),
    "credit_history_years": Style(missing="n/a"),
}
KINDS = {"income": "money", "amount": "money", "debt_to_income": "share", "credit_history_years": "count"}


def columns_of(table):
    return {name: table[name].tolist() for name in table.columns}


def scored(job, store, path, output, *flags):
    done = job(
        "score", "--store", store, "--input", path, "--output", output, "--percent-as", "fraction", *flags
    )
    assert done.status == 0, done.err
    parts = sorted(output.glob("part-*"))
    return pd.concat(
        [pd.read_csv(part, dtype=str, keep_default_na=False) for part in parts], ignore_index=True
    )


@pytest.fixture(scope="module")
def applicants(loans):
    return loans.head(300)


@pytest.fixture(scope="module")
def clean(job, trained, applicants, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    applicants.to_csv(folder / "clean.csv", index=False)
    return scored(job, trained[0], folder / "clean.csv", folder / "out.csv")


def test_another_spelling_gets_the_clean_scores_and_is_copied_as_written(
    job, trained, applicants, clean, tmp_path
):
    table = applicants.assign(clause="1.10", balance="25000000.50", **{"=hdr": "NA"})
    path = save(tmp_path / "new.csv", columns_of(table), GERMAN, ",", FOOTERS[2])
    out = scored(job, trained[0], path, tmp_path / "out.csv", "--decimal", ",")
    assert list(out.score) == list(clean.score) and list(out.decision) == list(clean.decision)
    written = pd.read_csv(path, sep=";", dtype=str, keep_default_na=False, nrows=len(table))
    pd.testing.assert_frame_equal(out.iloc[:, : table.shape[1]], written.rename(columns={"=hdr": "'=hdr"}))


def test_a_model_trained_on_dressed_numbers_decides_as_the_clean_one(job, loans, applicants, clean, tmp_path):
    store = tmp_path / "store"
    done = job(
        *("train", "--input", save(tmp_path / "old.csv", columns_of(loans), AMERICAN, ".", FOOTERS[3])),
        *(*LOAN_FLAGS, "--store", store, "--promote", "--missing-value=-999"),
        *("--selection-rate", 0.6, "--derive", "burden=amount / income"),
    )
    assert done.status == 0 and "1 of totals or notes left out" in done.err, done.err
    manifest = json.loads(next(store.glob("versions/*/manifest.json")).read_text())
    assert manifest["input"]["readings"]["debt_to_income"]["unit"] == "%"

    applicants.fillna(-999.0).to_parquet(tmp_path / "new.parquet")
    assert list(scored(job, store, tmp_path / "new.parquet", tmp_path / "out.csv").decision) == list(
        clean.decision
    )

    in_euros = save(
        tmp_path / "euros.csv",
        columns_of(applicants),
        {"amount": Style("€{}"), "credit_history_years": Style()},
    )
    flags = ("--input", in_euros, "--output", tmp_path / "out.csv", "--percent-as", "fraction")
    refusal = job("score", "--store", store, *flags).refusal()
    assert "€" in refusal and "amount" in refusal


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_trained_on_one_spelling_and_given_another_it_decides_alike_or_names_the_column(
    job, loans, applicants, clean, tmp_path, seed
):
    draw = random.Random(seed)

    def saved(file, table):
        styles = {name: any_style(draw, kind) for name, kind in KINDS.items()}
        return save(tmp_path / file, columns_of(table), styles, draw.choice(".,"), draw.choice(FOOTERS))

    store, output = tmp_path / "store", tmp_path / "out"
    done = job(
        *("train", "--input", saved("old.csv", loans), *LOAN_FLAGS, "--store", store, "--promote"),
        *("--missing-value=-999", "--missing-value", "n/a"),
        *("--selection-rate", 0.6, "--derive", "burden=amount / income"),
    )
    assert done.status == 0, done.err
    decided = 0
    for number in range(3):
        done = job(
            "score", "--store", store, "--input", saved(f"{number}.csv", applicants), "--output", output
        )
        if done.status:
            assert any(f"'{name}'" in done.refusal() for name in KINDS)
        else:
            assert list(pd.read_parquet(output).decision) == list(clean.decision)
            decided += 1
    assert decided or seed, "the seed that always runs must get as far as decisions"


def test_a_score_in_percent_is_audited_as_its_number(job, tmp_path):
    (tmp_path / "a.csv").write_text("sex,chance,x,x\n" + "f,13.50%,,\nf,9%,,\nm,12.5%,,\nm,100%,,\n")
    flags = ("--sensitive", "sex", "--score", "chance", "--favorable-score", "high", "--cutoff", 10)
    assert job("audit", "--input", tmp_path / "a.csv", *flags, "--output", tmp_path / "r").status == 0
    groups = json.loads((tmp_path / "r" / "report.json").read_text())["groups"]
    assert {group["group"]: group["selected"] for group in groups} == {"f": 1, "m": 2}
