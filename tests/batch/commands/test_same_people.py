"""However the same people are saved, each gets the same decision, and every row is accounted for."""

import csv
import json
import zipfile

import duckdb
import numpy as np
import pandas as pd
import pytest

from tests.additive.engines import probability_of

pytestmark = pytest.mark.slow

ROLES = ("--label", "outcome", "--favorable-label", "repaid", "--sensitive", "sex", "--id", "id")
FEATURES = ["income", "rate", "region"]
WAYS = 14


def people(seed, rows):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": [f"A{number}" for number in range(rows)],
            "sex": random.choice(["female", "male"], rows),
            "income": random.normal(50_000, 12_000, rows).round(),
            "rate": random.choice([0.7, 0.8, 0.9], rows),
            "region": random.choice(["NA", "EU", "APAC"], rows),
        }
    )
    margin = table.income / 6000 - 7 - 3 * (table.rate > 0.85) + 2 * (table.region == "NA")
    return table.assign(outcome=np.where(margin + random.logistic(size=rows) > 0, "repaid", "default"))


def saved(table, path):
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def card(job, tmp_path_factory):
    folder = tmp_path_factory.mktemp("card")
    rows = saved(people(0, 2000), folder / "train.csv")
    done = job(
        "train", "--input", rows, *ROLES, "--classifier", "scorecard", "--store", folder / "s", "--promote"
    )
    assert done.status == 0, done.err
    return folder / "s"


def scored(job, store, source, *flags):
    output = source.with_name(source.stem + "_decisions")
    done = job("score", "--store", store, "--input", source, "--output", output, *flags)
    return done, None if done.status else pd.read_parquet(output).set_index("id")


def in_some_way(table, folder, random):
    """The path, and the rows in it that are no person's."""
    format = random.choice(["csv", "csv", "zip", "xlsx", "parquet", "orc", "json"])
    folder.mkdir()
    if format in ("parquet", "orc", "json"):
        typed = table.astype(dict.fromkeys(["income", "rate"], random.choice(["float32", "float64"])))
        for name, part in (("first", typed[:40]), (random.choice(["rest", "later/rest"]), typed[40:])):
            path = folder / f"{name}.{format}"
            path.parent.mkdir(exist_ok=True)
            options = {"orient": "records", "lines": True} if format == "json" else {}
            getattr(part.reset_index(drop=True), f"to_{format}")(path, **options)
        return folder, 0
    title = [["Applications of March"], []] * random.integers(2)
    footer = [[], [["Total", "", 1250]], [[f"({len(table)} rows)"], ["Exported 3 March"]]][random.integers(3)]
    rows = [*title, list(table), *table.astype(object).where(table.notna(), None).to_numpy(), *footer]
    path = folder / f"people.{format}"
    if format == "xlsx":
        pd.DataFrame(map(list, rows)).to_excel(path, index=False, header=False)
    else:
        separator, encoding = random.choice([",", ";", "\t"]), random.choice(["utf-8-sig", "utf-16"])
        with (folder / "people.csv").open("w", newline="", encoding=encoding) as file:
            csv.writer(file, delimiter=separator).writerows(rows)
    if format == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.write(folder / "people.csv", "people.csv")
    return path, len(title) // 2 + len(footer)


def test_every_way_of_saving_people_gives_each_the_same_decision(job, card, tmp_path):
    table = people(1, 90).drop(columns="outcome")
    table.loc[87:, ["sex", *FEATURES]] = None
    expected = scored(job, card, saved(table, tmp_path / "clean.csv"))[1].loc[table.id]
    assert 20 < (expected.decision == "repaid").sum() < 70
    accepted = 0
    for seed in range(WAYS):
        random = np.random.default_rng(seed)
        ids = random.choice(["NOTE-", "row ", "Total", "line_", "APP-"]) + table.id.astype(object)
        path, others = in_some_way(table.assign(id=ids), tmp_path / f"way{seed}", random)
        done, found = scored(job, card, path)
        if found is None:
            assert str(path) in done.refusal()
            continue
        accepted += 1
        assert found.loc[ids].points.tolist() == expected.points.tolist(), seed
        account = done.json["input_rows"]
        assert (account["read"], account["used"], len(found)) == (90 + others, 90, 90), seed
    assert accepted == WAYS


def test_every_job_keeps_the_same_rows_and_accounts_for_the_rest(job, card, tmp_path):
    table = people(2, 900).assign(day=[f"{1 + row % 28}/{1 + row % 3}/2026" for row in range(900)])
    path = tmp_path / "a.csv"
    path.write_text("Loans\n" + table.to_csv(index=False) + "(900 rows)\n")
    used = int(((table.region != "EU") & ~table.day.str.contains("/3/")).sum())
    given = ("--input", path, "--where", "region != 'EU'", "--date-col", "day", "--run-date", "2026-02-28")
    commands = {
        "train": (*ROLES, "--store", tmp_path / "store"),
        "tradeoff": (*ROLES, "--ratios", 0.8),
        "score": ("--store", card),
        "monitor": ("--store", card),
        "audit": ("--sensitive", "sex", "--decision", "outcome", "--favorable-decision", "repaid"),
    }
    for name, flags in commands.items():
        output = () if name == "train" else ("--output", tmp_path / name)
        done = job(name, *given, *flags, *output)
        assert done.status in (0, 3), done.err
        is_page = name in ("monitor", "audit")
        facts = (
            json.loads((tmp_path / name / "report.json").read_text())["provenance"] if is_page else done.json
        )
        counts = [facts["input_rows"][key] for key in ("read", "used", "filtered", "left_out")]
        assert counts == [902, used, 900 - used, 2], name


def test_a_column_that_only_a_later_file_has_is_kept(job, card, tmp_path):
    (tmp_path / "tree/february").mkdir(parents=True)
    people(3, 50).to_parquet(tmp_path / "tree/january.parquet")
    people(4, 50).assign(note="late").to_parquet(tmp_path / "tree/february/february.parquet")
    assert scored(job, card, tmp_path / "tree")[1].note.value_counts().to_dict() == {"late": 50}
    (tmp_path / "tree/month=3").mkdir()
    people(4, 50).to_parquet(tmp_path / "tree/month=3/march.parquet")
    assert "tree" in scored(job, card, tmp_path / "tree")[0].refusal()


def test_copied_columns_are_not_changed(job, card, tmp_path):
    table = people(5, 20).assign(
        code=["250.10", "250.1"] * 10, note=["NA", "?"] * 10, zip=["00501", "1"] * 10
    )
    found = scored(job, card, saved(table, tmp_path / "a.csv"))[1].loc[table.id]
    assert all(found[name].tolist() == table[name].tolist() for name in ("code", "note", "zip"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows.assign(income=rows.income / 1000), "have 'income' outside"),
        (lambda rows: rows.assign(income=None), "lack 'income'"),
        (lambda rows: rows.head(0), "no rows"),
    ],
    ids=["thousands", "blank", "empty"],
)
def test_rows_unlike_trainings_leave_the_earlier_decisions(job, card, tmp_path, change, cause):
    table, path = people(6, 100), tmp_path / "a.csv"
    scored(job, card, saved(table, path))
    assert cause in scored(job, card, saved(change(table), path))[0].refusal()
    assert len(pd.read_parquet(tmp_path / "a_decisions")) == 100


def test_a_percent_sign_that_has_gone_is_a_question_in_score_and_in_sql(job, tmp_path):
    table, store = people(7, 1500), tmp_path / "store"
    signed = saved(table.assign(rate=table.rate.map("{:.0%}".format)), tmp_path / "signed.csv")
    assert job("train", "--input", signed, *ROLES, "--store", store, "--promote").status == 0
    expected = scored(job, store, signed)[1].loc[table.id].score.tolist()
    plain, export = (
        saved(table, tmp_path / "plain.csv"),
        ("models", "export", "--store", store, "--format", "sql"),
    )
    assert "--percent-as" in scored(job, store, plain)[0].refusal()
    assert "--percent-as" in job(*export).refusal()
    assert scored(job, store, plain, "--percent-as", "fraction")[1].loc[table.id].score.tolist() == expected
    sql = job(*export, "--dialect", "duckdb", "--percent-as", "fraction").out
    found = duckdb.connect().register("applications", table).sql(sql).df().set_index("id")
    assert probability_of(found.loc[table.id].points) == pytest.approx(expected, abs=1e-9)


def dry_run(job, table, tmp_path, *flags):
    return job("train", "--input", saved(table, tmp_path / "a.csv"), *ROLES, "--dry-run", *flags)


def test_missing_value_adds_to_the_usual_words_and_not_missing_takes_one_off(job, tmp_path):
    table = people(8, 600)
    table = table.assign(fee=np.where(table.index % 3, "NA", table.index % 70), plan=["?", "basic"] * 300)
    table.loc[::9, "sex"] = "Not provided"
    out = dry_run(job, table, tmp_path, "--missing-value", "Not provided", "--not-missing", "?").out
    lines = {line.split()[0]: line for line in out.splitlines() if line.strip()}
    assert "number" in lines["fee"] and "missing" in lines["fee"] and "2 levels" in lines["plan"]


def test_a_far_value_that_repeats_is_a_fault_until_it_is_named_or_kept(job, tmp_path):
    table = people(9, 600)
    table.loc[::50, "income"] = 99_999_999
    done = dry_run(job, table, tmp_path)
    assert done.status == 2 and "--missing-value=99999999" in done.out
    for flags in (["--missing-value", 99999999], ["--keep", "income"]):
        assert dry_run(job, table, tmp_path, *flags).status == 0


def test_a_merge_of_levels_is_listed_and_can_be_turned_off(job, tmp_path):
    table = people(10, 600).assign(rating=["AA", "AA", "Aa", "B"] * 150)
    assert "2 levels; 'AA' and 'Aa' taken as one" in dry_run(job, table, tmp_path).out
    assert "taken as one" not in dry_run(job, table, tmp_path, "--exact-levels", "rating").out
