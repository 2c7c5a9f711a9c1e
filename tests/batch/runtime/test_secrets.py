import logging
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_fair.batch.commands import models
from spark_fair.batch.io.locations import LocalLocation
from spark_fair.batch.io.sources import resolve
from spark_fair.batch.runtime import logs, secrets
from spark_fair.batch.runtime.failures import cause
from spark_fair.batch.settings.parsing import COMMANDS
from tests.batch.conftest import run
from tests.shared_data import ROOT

# Each form, with the characters that its own syntax keeps out of a secret.
FORMS = {
    "jdbc:postgresql://h:5432/db?user=me@corp&password={}&ssl=true": "&",
    "jdbc:postgresql://h/db?sslpassword={}": "&",
    "jdbc:sqlserver://h:1433;user=me;PWD={};encrypt=true": ";",
    "jdbc:sqlserver://h;password={{{}}};encrypt=true": "",
    "jdbc:databricks://h;AuthMech=11;OAuth2Secret={}": ";",
    "jdbc:oracle:thin:me/{}@h:1521/db": "",
    "jdbc:teradata://h/USER=me,PASSWORD={}": ";& ",
    "https://me@corp.com:{}@mlflow.internal/": "",
    "s3a://AKIA:{}@bucket/models": "",
    "wasbs://c@a.blob.core.windows.net/x?sv=1&sig={}": "&",
    "jdbc:trino://h/db?user=me&extraHeaders={}&SSL=true": "&",
    "jdbc:db2://h:50000/db:user=me;DBPASS={};": ";",
    "jdbc:teradata://h/USER=me,LOGDATA={}": ";",
    "https://{}@mlflow.internal/": "@:/",
}
OPTIONS = [
    *("password", "PWD", "sfPassword", "fs.s3a.secret.key", "fs.azure.account.key.a.dfs.core.windows.net"),
    *("accessToken", "pem_private_key", "OAuth2Secret", "credentials", "api-key", "SECRET_KEY"),
    *("Authorization", "DBPASS", "basic.auth.user.info", "kafka.sasl.jaas.config", "never_heard_of"),
]


@pytest.fixture(autouse=True)
def _nothing_remembered(monkeypatch):
    monkeypatch.setattr(secrets, "_secrets", {})
    monkeypatch.setattr(secrets, "_possible_secrets", {})


@pytest.mark.parametrize("form", FORMS)
@given(middle=st.text("aZ9@:/#?%+=&;!$ ü", max_size=6))
def test_no_part_of_a_secret_in_a_url_is_recorded_or_repeated(form, middle):
    secret = "".join(sign for sign in f"Xq7{middle}Kw4" if sign not in FORMS[form])
    url = form.format(secret)
    shown = [secrets.masked({"input": [url]}), secrets.shown_path(url)]
    assert secrets.expand(url) == url
    shown += [
        secrets.scrub(f"No driver for {url}. '{secret}' was refused"),
        cause(OSError("x" * 397 + secret)),
    ]
    assert "Xq7" not in str(shown) and "Kw4" not in str(shown)
    assert shown[1].startswith(form[:6]) and shown[2].endswith("was refused")


@pytest.mark.parametrize("key", OPTIONS)
def test_an_option_is_a_secret_unless_known_to_be_harmless(key):
    assert secrets.masked({"output_option": {key: "open sesame"}}) == {"output_option": {key: "***"}}
    secrets.expand_options({key: "open sesame"})
    assert secrets.scrub("open sesame, open%20sesame") == "***, ***"


def test_what_only_looks_like_a_secret_is_left_alone():
    settings = {
        "where": "secretary=1 AND pwd=0 AND (token=2) AND passport_no=3",
        "derive": {"secret": "clearance > 2", "token_count": "size(words)"},
        "input": ["jdbc:postgresql://h:5432/db?user=me@corp&ssl=true&sslmode=require", "s3a://b/pwd=1/a:b@c"],
        "input_option": {"dbTable": "loans", "fetchsize": "500", "anySwitch": "True", "other": "${OTHER}"},
        "output": "abfss://loans@bank.dfs.core.windows.net/out",
    }
    assert secrets.masked(settings) == settings
    assert secrets.scrub(settings["where"]) == settings["where"]


def test_no_setting_of_the_jobs_is_taken_for_a_secret():
    settings = {name: "plain" for command in COMMANDS.values() for name in command.settings.model_fields}
    assert secrets.masked(settings) == settings


def test_the_trace_of_an_unexpected_failure_has_no_secret(monkeypatch):
    def fail(settings):
        password = secrets.expand(settings.store).split(":")[2].split("@")[0]
        raise RuntimeError(f"{settings.store} is down") from KeyError(password)

    monkeypatch.setattr(models, "run", fail)
    done = run("models", "list", "--store", "sftp://me:open-sesame@127.0.0.1/models")
    assert done.status == 1 and "KeyError: '***'" in done.err and "sesame" not in done.err


def test_a_secret_in_the_stores_path_is_in_no_result_or_refusal(job, monkeypatch, tmp_path):
    monkeypatch.setenv("SHARE_TOKEN", "e81b4c")
    (tmp_path / "e81b4c").symlink_to(ROOT / "tests/fixtures/1.0.0/store")
    runs = [
        job("models", "show", "--store", f"{tmp_path}/${{SHARE_TOKEN}}{below}") for below in ("", "/runs")
    ]
    assert [each.status for each in runs] == [0, 2] and "e81b4c" not in str(runs)
    assert runs[0].json["report"].startswith(f"{tmp_path}/${{SHARE_TOKEN}}/versions/")


def test_a_path_in_a_result_keeps_all_but_its_secrets(monkeypatch, tmp_path):
    monkeypatch.setenv("TEAM", "lending")
    monkeypatch.setenv("SHARE_TOKEN", "e81b4c")
    secrets.expand_options({"department": "lending"})
    folder = LocalLocation(tmp_path / secrets.expand("${TEAM}/${SHARE_TOKEN}"))
    assert str(folder) == f"{tmp_path}/lending/${{SHARE_TOKEN}}" and folder.uri.endswith("/lending/e81b4c")


def test_a_password_inside_a_url_from_the_environment_is_known_alone(monkeypatch):
    monkeypatch.setenv("DB", "jdbc:x://h/db?password=p%40ss-word")
    secrets.expand("${DB}")
    assert (
        secrets.scrub("p@ss-word is wrong for jdbc:x://h/db?password=p%40ss-word") == "*** is wrong for ${DB}"
    )


@pytest.mark.parametrize(
    ("query", "left"),
    [("?password=a%26b+c", ""), ("?user=me&password=a%26b+c&sslpassword=k", "?user=me&sslpassword=k")],
)
def test_a_driver_gets_its_password_apart_from_the_url_that_it_may_log(query, left):
    address = resolve(f"jdbc:postgresql://h/db{query}", None, {"dbtable": "t"}, "--input")
    assert address.options == {"url": f"jdbc:postgresql://h/db{left}", "dbtable": "t", "password": "a&b c"}


def test_other_loggers_their_handlers_and_their_traces_get_no_secret(caplog):
    secrets.expand("https://me:open-sesame@h")
    with logs.job_log(logging.INFO):
        logging.getLogger("spark_fair.batch").warning("tried %s", "open-sesame")
        logging.getLogger("a.library").error("failed", exc_info=ValueError("open-sesame"))
    assert "tried ***" in caplog.text and "ValueError: ***" in caplog.text and "sesame" not in caplog.text


def test_another_processs_log_is_scrubbed(capfd):
    secrets.expand("https://me:open-sesame@h")
    before = set(threading.enumerate())
    with logs.scrubbing_pipe() as pipe:
        subprocess.run([sys.executable, "-S", "-c", "print('with open-sesame')"], stdout=pipe, check=True)
    for relay in set(threading.enumerate()) - before:
        relay.join(60)
    assert capfd.readouterr().err == "with ***\n"
