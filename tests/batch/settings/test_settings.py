import datetime
import importlib.resources
import json
import re
import typing

import pytest

from spark_fair.batch.dataset.selection import date_range
from spark_fair.batch.runtime import secrets
from spark_fair.batch.settings.groups import QualityMetric, flag
from spark_fair.batch.settings.parsing import COMMANDS, parse
from spark_fair.errors import InvalidInputError
from spark_fair.evaluation import QUALITY_METRICS
from tests.batch.conftest import run
from tests.shared_data import ROOT

TRAIN = [
    "train",
    "--input",
    "a.csv",
    "--label",
    "y",
    "--favorable-label",
    "1",
    "--sensitive",
    "sex",
    "--store",
    "s",
]
AUDIT = ["audit", "--input", "a.csv", "--sensitive", "sex", "--output", "o"]


def with_config(tmp_path, text, *arguments, encoding="utf-8"):
    (tmp_path / "job.toml").write_text(text, encoding=encoding)
    return parse([*arguments, "--config", str(tmp_path / "job.toml")])[1]


def test_a_flag_wins_over_the_jobs_table_which_wins_over_the_top_level(tmp_path):
    text = "gate-ratio = 0.7\nreg_param = 0.1\nseed = 1\npromote = true\nreasons = 4\n"
    text += "[train]\nreg-param = 0.2\nseed = 2"
    settings = with_config(tmp_path, text, *TRAIN, "--seed", "3", "--no-promote", encoding="utf-8-sig")
    assert (settings.gate_ratio, settings.reg_param, settings.seed, settings.promote) == (0.7, 0.2, 3, False)


def test_toml_and_flags_say_the_same_things(tmp_path):
    text = """
        band = { age = [25, 60] }
        derive = { old = "age >= 60" }
        unfavorable-label = [0, false]
        covariance-bound = { sex = 0.1, age = inf }
        group-probability = { race = ["p_a", "p_b"] }
        date-col = "day"
        run-date = 2026-03-01
    """
    flags = [
        *("--band", "age=25,60", "--derive", "old=age >= 60", "--unfavorable-label", "0"),
        *("--unfavorable-label", "false", "--covariance-bound", "sex=0.1", "--covariance-bound", "age=inf"),
        *("--group-probability", "race=p_a,p_b", "--date-col", "day", "--run-date", "2026-03-01"),
    ]
    from_flags = parse([*TRAIN, *flags])[1]
    assert with_config(tmp_path, text, *TRAIN) == from_flags
    assert from_flags.covariance_bound == {"sex": 0.1, "age": float("inf")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("min-impact-ration = 0.9", "Did you mean 'min-impact-ratio'"),
        ("[train]\nsensitve = 'sex'", "Did you mean 'sensitive'"),
        ("[score]\nreason = 3", "Did you mean 'reasons'"),
        ("[trian]\nseed = 1", "Did you mean 'train'"),
        ("reg-param = 1\nreg_param = 2", "twice"),
        ("seed = ", "not valid TOML"),
    ],
)
def test_a_fault_in_the_file_is_named(tmp_path, text, expected):
    with pytest.raises(InvalidInputError, match=expected):
        with_config(tmp_path, text, *TRAIN)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "COMMAND"),
        (["trian"], "Did you mean 'train'"),
        (["train"], "needs --input, --label, --store"),
        ([*TRAIN, "--lable", "y"], "Did you mean '--label'"),
        ([*TRAIN, "--sens", "sex"], "Did you mean '--sensitive'"),
        ([*TRAIN, "--max-depth", "3"], "no flag --max-depth. See"),
        ([*TRAIN, "--threads", "3"], "no flag --threads. See"),
        ([*TRAIN, "--reasons", "3"], "It is a flag of score"),
        ([*TRAIN, "--min-impact", "0.9"], "Did you mean '--min-impact-ratio'"),
        ([*TRAIN, "--min-impact-ratio", "80"], "--min-impact-ratio is '80'"),
        ([*TRAIN, "--gate-ratio", "nan"], "--gate-ratio is 'nan'"),
        ([*TRAIN, "--sensitive", "race", "age"], "'age' belongs to no flag"),
        ([*TRAIN, "--where", "a", "--where", "b"], "given twice"),
        ([*TRAIN, "--window", "90d"], "--window needs --date-col"),
        ([*TRAIN, "--date-col", "d", "--window", "soon"], "such as 90d"),
        ([*TRAIN, "--band", "age=60,25"], "rising order"),
        ([*TRAIN, "--derive", "sex"], "NAME=VALUE"),
        ([*TRAIN, "--sensitive-input", "b.csv"], "needs --id"),
        ([*TRAIN, "--selection-rate", "0.5", "--threshold", "0.5"], "cannot be used together"),
        ([*TRAIN, "--covariance-bound", "0", "--covariance-factor", "0"], "cannot be used together"),
        ([*TRAIN, "--classifier", "svm", "--gate-metric", "logLoss"], "needs probabilities"),
        ([*TRAIN, "--classifier", "hinge", "--reg-param", "1"], "hinge has no --reg-param"),
        ([*TRAIN, "--threshold", "1.5"], "--threshold is 1.5"),
        ([*TRAIN, "--ratio-confidence", "0.2"], "at least 0.5"),
        ([*TRAIN, "--parity", "equal"], "'selection' or 'opportunity'"),
        ([*TRAIN, "--covariance-bound", "sex=-1"], "from 0 to inf"),
        ([*TRAIN, "--config", "nowhere.toml"], "cannot be read"),
        (AUDIT, "Nothing to audit"),
        ([*AUDIT, "--score", "risk"], "--score needs --favorable-score"),
        ([*AUDIT, "--decision", "d"], "--decision needs --favorable-decision"),
        (["models", "promote", "--store", "s", "--version", "v", "--override"], "--override needs --reason"),
    ],
)
def test_bad_arguments_exit_2_before_spark_starts(arguments, expected):
    assert expected in run(*arguments).refusal()


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_examples_and_every_flag(command, capsys):
    with pytest.raises(SystemExit) as stopped:
        parse([command, "--help"])
    text = capsys.readouterr().out
    assert stopped.value.code == 0 and f"spark-fair {command}" in text.split("examples:")[1]
    assert all(flag(name) in text for name in COMMANDS[command].settings.model_fields if name != "action")


def test_every_flag_that_the_manual_shows_in_a_command_exists():
    manual = "".join(page.read_text() for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
    shown = re.findall(r"^spark-fair (\w+) (.*)", manual.replace("\\\n", " "), re.MULTILINE)
    assert len(shown) > 5
    for command, arguments in shown:
        known = {"--config", "--help", *map(flag, COMMANDS[command].settings.model_fields)}
        assert set(re.findall(r"(?<!\S)--(?!no-)[a-z-]+", arguments)) <= known


def test_every_documented_flag_and_toml_key_of_each_release_is_still_accepted():
    undocumented = {
        "continuous_sensitive_cols",
        "group_probability_cols",
        "group_probabilities",
        "reference_group",
    }
    for file in sorted((ROOT / "tests" / "fixtures").glob("*/flags.json")):
        for command, keys in json.loads(file.read_text()).items():
            assert set(keys) - undocumented <= set(COMMANDS[command].settings.model_fields)


def test_the_example_settings_are_valid():
    demo = importlib.resources.files("spark_fair.batch.examples") / "loans.toml"
    places = ["--input", "a.csv", "--store", "s"]
    assert parse(["train", "--config", str(ROOT / "conf/loans.toml")])[1].band == {"age": [25, 62]}
    assert parse(["score", "--config", str(ROOT / "conf/loans.toml")])[1].reasons == 4
    assert len(parse(["train", "--config", str(ROOT / "conf/adult.toml"), *places])[1].columns) == 15
    assert parse(["train", "--config", str(demo), *places])[1].promote


def test_the_jobs_offer_the_librarys_quality_metrics():
    assert typing.get_args(QualityMetric) == QUALITY_METRICS


@pytest.mark.parametrize(
    ("window", "first"),
    [("1", "2024-03-31"), ("2w", "2024-03-18"), ("1m", "2024-03-01"), ("1 year", "2023-04-01")],
)
def test_a_window_ends_with_the_run_date(window, first):
    settings = parse([*TRAIN, "--date-col", "d", "--run-date", "2024-03-31", "--window", window])[1]
    assert date_range(settings) == (datetime.date.fromisoformat(first), datetime.date(2024, 3, 31))


def test_a_secret_from_the_environment_is_scrubbed_from_messages(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "tr0ub4dor&3")
    assert secrets.expand_options({"password": "${DB_PASSWORD}"}) == {"password": "tr0ub4dor&3"}
    assert secrets.scrub("login with tr0ub4dor&3 failed") == "login with ${DB_PASSWORD} failed"
    with pytest.raises(InvalidInputError, match="no UNSET_SECRET"):
        secrets.expand("${UNSET_SECRET}")


def test_a_secret_that_was_typed_out_is_masked_in_records():
    typed = {
        "options": {"password": "hunter2", "fs.s3a.secret.key": "hunter2", "token": "${TOKEN}", "user": "me"},
        "input": [
            "jdbc:x://h/db?password=hunter2&ssl=1",
            "jdbc:x://me:hunter2@h/db",
            "jdbc:oracle:thin:me/hunter2@h",
        ],
    }
    recorded = secrets.masked(typed)
    assert "hunter2" not in str(recorded)
    assert recorded["options"]["token"] == "${TOKEN}" and recorded["input"][0].endswith(
        "password=***&ssl=***"
    )


def test_the_help_of_standardization_says_what_turning_it_on_does(capsys):
    with pytest.raises(SystemExit):
        parse(["train", "--help"])
    assert "in units of their feature's standard deviation" in " ".join(capsys.readouterr().out.split())
