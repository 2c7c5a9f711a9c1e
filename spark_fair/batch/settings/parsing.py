"""The commands, and from a command line and its TOML file to their validated settings, and back."""

import argparse
import difflib
import shlex
import textwrap
import tomllib
import typing
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, NoReturn

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from spark_fair import __version__
from spark_fair.batch.settings import jobs
from spark_fair.batch.settings.audit import AuditSettings
from spark_fair.batch.settings.groups import CsvSettings, Settings, flag
from spark_fair.batch.settings.jobs import MonitorSettings
from spark_fair.errors import InvalidInputError

_POSITIONAL = "action"
_MISSPELT = 0.8
_EXIT_STATUS = (
    "exit status: 0 done; 1 unexpected failure; 2 bad arguments or input;\n"
    "3 goal unmet, gate not passed, or alert"
)


@dataclass(frozen=True)
class Command:
    settings: type[Settings]
    summary: str
    examples: str


COMMANDS = {
    "demo": Command(
        jobs.DemoSettings,
        "Audit, train, compare and score generated loan applications on local Spark.",
        "spark-fair demo --output demo-output",
    ),
    "train": Command(
        jobs.TrainSettings,
        "Train a fair model, check it on held-out rows and add it to a model store.",
        """\
spark-fair train --input loans.csv --label outcome --favorable-label repaid \\
    --sensitive sex --band age=25,60 --id application_id --store models --promote
spark-submit jobs/train.py --config conf/loans.toml --run-date 2026-03-01 --run-id 2026-03-01""",
    ),
    "score": Command(
        jobs.ScoreSettings,
        "Add a decision and a score to every row, with the model in service.",
        """\
spark-fair score --store models --input applications.csv --output decisions --reasons 4
spark-fair score --store models --input table:lending.pending --output 'jdbc:postgresql://db/lending' \\
    --output-option dbtable=decisions --output-option 'password=${DB_PASSWORD}'""",
    ),
    "monitor": Command(
        MonitorSettings,
        "Watch the model in service on recent rows: its ratios, and shifts from training.",
        """\
spark-fair monitor --store models --input applications.csv --output monitoring
spark-fair monitor --store models --input table:lending.applications --output monitoring \\
    --date-col applied_on --window 12w --period week""",
    ),
    "audit": Command(
        AuditSettings,
        "Compare any model's decisions, scores or amounts across groups, and write a report.",
        """\
spark-fair audit --input hires.csv --sensitive sex --sensitive race \\
    --decision outcome --favorable-decision hired --output report
spark-fair audit --input scores.parquet --band age=25,60 \\
    --score risk --favorable-score low --cutoff 4 --output report
spark-fair audit --input pay.xlsx --sensitive sex --within grade \\
    --amount salary --favorable-amount high --output report""",
    ),
    "tradeoff": Command(
        jobs.TradeoffSettings,
        "Search for a fairer model: fit a path of goals, and record each beside the champion.",
        """\
spark-fair tradeoff --input loans.csv --label outcome --favorable-label repaid \\
    --sensitive sex --id application_id --ratios 0.7,0.8,0.9 --output search""",
    ),
    "models": Command(
        jobs.ModelsSettings,
        "List, show, export, promote or roll back the versions in a model store, or hold it as it is.",
        """\
spark-fair models list --store models
spark-fair models export --store models --format sql --dialect postgres --table lending.applications
spark-fair models promote --store models --version 20260301T020000Z-3fa9c1 --reason "reviewed"
spark-fair models rollback --store models --reason "scores look wrong"
spark-fair models release --store models --reason "the income feed is mended\"""",
    ),
}


def parse(arguments: Sequence[str]) -> tuple[str, Settings]:
    """The command's name and its settings. A flag wins over the file."""
    if arguments and not arguments[0].startswith("-") and arguments[0] not in COMMANDS:
        raise InvalidInputError(f"There is no command '{arguments[0]}'.{_hint(arguments[0], COMMANDS)}")
    parsed, unknown = _parser().parse_known_args(arguments)
    flags = vars(parsed)
    command = flags.pop("command")
    model = COMMANDS[command].settings
    if unknown:
        raise _unknown_argument(command, unknown)
    config = flags.pop("config", None)
    values = _read_config(config, command) if config else {}
    values.update({name: value for name, value in flags.items() if value is not None})
    try:
        return command, model.model_validate(values)
    except ValidationError as error:
        raise InvalidInputError(_explain(error, command)) from None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InvalidInputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def _parser() -> argparse.ArgumentParser:
    style: dict[str, Any] = {"allow_abbrev": False, "formatter_class": argparse.RawDescriptionHelpFormatter}
    parser = _Parser(
        prog="spark-fair", description="Fair models and audits on Spark.", epilog=_EXIT_STATUS, **style
    )
    parser.add_argument("--version", action="version", version=f"spark-fair {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        action = " ACTION" if _POSITIONAL in command.settings.model_fields else ""
        subparser = subparsers.add_parser(
            name,
            prog=f"spark-fair {name}",
            usage=f"%(prog)s{action} [--config FILE.toml] [FLAG ...]",
            help=command.summary,
            description=f"{command.summary}\n\nexamples:\n{textwrap.indent(command.examples, '  ')}",
            epilog=_EXIT_STATUS,
            **style,
        )
        subparser.add_argument("--config", metavar="FILE.toml", help="read settings from this file")
        for title, fields in field_groups(command.settings):
            group = subparser.add_argument_group(title)
            for field_name, field in fields.items():
                _add_flag(group, field_name, field)
    return parser


def field_groups(model: type[Settings]) -> list[tuple[str, dict[str, FieldInfo]]]:
    """A job's fields under their headings, in the order that the job uses them."""
    groups: dict[str, dict[str, FieldInfo]] = {}
    for group in reversed(model.__mro__):
        if issubclass(group, Settings):
            own = vars(group).get("__annotations__", {})
            groups.setdefault(group.__doc__ or "", {}).update({n: model.model_fields[n] for n in own})
    rarely_needed = (CsvSettings.__doc__, Settings.__doc__)
    return sorted(groups.items(), key=lambda group: group[0] in rarely_needed)


def _alternatives(kind: Any) -> list[Any]:
    if typing.get_origin(kind) in (typing.Union, UnionType, typing.Annotated):
        return [inner for part in typing.get_args(kind) for inner in _alternatives(part)]
    return [kind]


def _add_flag(group: Any, name: str, field: FieldInfo) -> None:
    extra: Any = field.json_schema_extra
    types = _alternatives(field.annotation)
    choices = [
        value for kind in types if typing.get_origin(kind) is Literal for value in typing.get_args(kind)
    ]
    repeats = any(typing.get_origin(kind) in (list, dict) for kind in types)
    notes = []
    if field.is_required():
        notes.append("required")
    elif field.default:
        notes.append(f"default: {' '.join(field.default) if repeats else field.default}")
    if repeats and not extra["metavar"].startswith(("A,", "R,", "F,")):
        notes.append("repeats")
    text = f"{field.description} ({'; '.join(notes)})" if notes else field.description
    text = str(text).replace("%", "%%")
    metavar = extra["metavar"] or "|".join(choices)
    if name == _POSITIONAL:
        group.add_argument(name, metavar="ACTION", nargs="?", help=metavar)
    elif bool in types:
        group.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=text)
    else:
        group.add_argument(flag(name), action="append" if repeats else _Once, metavar=metavar, help=text)


class _Once(argparse.Action):
    """argparse would keep the last of two `--where` conditions without a word."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option: str | None = None) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"{option} is given twice, but takes one value")
        setattr(namespace, self.dest, value)


def _hint(word: str, known: Iterable[str]) -> str:
    """Offers a name that `word` misspells, or plainly shortens, and none that is merely alike."""
    names = {name.lstrip("-").replace("_", "-"): name for name in known}
    typed = word.lstrip("-").replace("_", "-").lower()
    longer = [name for name in names if name.startswith(typed) or {*typed.split("-")} < {*name.split("-")}]
    meant = [name for name in longer if all(other.startswith(name) for other in longer)]
    nearest = difflib.get_close_matches(typed, names, n=1, cutoff=_MISSPELT) or meant
    return f" Did you mean '{names[nearest[0]]}'?" if nearest else ""


def _unknown_argument(command: str, unknown: list[str]) -> InvalidInputError:
    word = unknown[0].partition("=")[0]
    if word.startswith("--"):
        flags = {name: [*map(flag, each.settings.model_fields)] for name, each in COMMANDS.items()}
        owners = ", ".join(name for name in flags if word in flags[name])
        hint = f" It is a flag of {owners}." if owners else _hint(word, ["--config", *flags[command]])
        return InvalidInputError(f"{command} has no flag {word}.{hint} See `spark-fair {command} --help`.")
    return InvalidInputError(
        f"'{word}' belongs to no flag. Repeat a flag to give it several values, and quote values with spaces."
    )


def _read_config(path: str, command: str) -> dict[str, Any]:
    """Top-level keys serve every command that has them; a `[command]` table wins over them."""
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InvalidInputError(f"--config {path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInputError(f"--config {path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InvalidInputError(f"--config {path} is not valid TOML: {error}.") from None
    # `score` is both a command and a setting of `audit`, so only a table counts as a section.
    sections = {name: document.pop(name) for name in COMMANDS if isinstance(document.get(name), dict)}
    own = COMMANDS[command].settings.model_fields
    anyones = [name for other in COMMANDS.values() for name in other.settings.model_fields]
    shared = _by_field(document, anyones, path, also_known=COMMANDS)
    checked = {
        name: _by_field(section, COMMANDS[name].settings.model_fields, f"{path} [{name}]")
        for name, section in sections.items()
    }
    return {name: value for name, value in shared.items() if name in own} | checked.get(command, {})


def _by_field(
    table: dict[str, Any], fields: Collection[str], place: str, also_known: Iterable[str] = ()
) -> dict[str, Any]:
    values = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in fields:
            known = [word.replace("_", "-") if "-" in key else word for word in (*fields, *also_known)]
            raise InvalidInputError(f"{place} has the unknown key '{key}'.{_hint(key, known)}")
        if name in values:
            raise InvalidInputError(f"{place} sets {flag(name)} twice. Keep one.")
        values[name] = value
    return values


def _explain(error: ValidationError, command: str) -> str:
    problems: dict[str, str] = {}
    missing = []
    for problem in error.errors():
        rule = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            return rule
        field = str(problem["loc"][0])
        name = "ACTION" if field == _POSITIONAL else flag(field)
        if problem["type"] == "missing":
            missing.append(name)
        else:
            # A mistyped option may hold a password.
            found = "malformed" if field.endswith("_option") else repr(problem["input"])
            problems.setdefault(name, f"{name} is {found}: {rule[0].lower()}{rule[1:]}.")
    required = (
        [f"{command} needs {', '.join(missing)}. See `spark-fair {command} --help`."] if missing else []
    )
    return "\n".join([*required, *problems.values()])


def command_line(command: str, values: Mapping[str, Any]) -> str:
    """`values` are by field, as `model_dump` gives them."""
    words = [word for field, value in values.items() for word in _words(field, value)]
    return shlex.join(["spark-fair", command, *words])


def _words(field: str, value: Any) -> Iterator[str]:
    if isinstance(value, bool):
        yield flag(field if value else f"no_{field}")
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _words(field, f"{name}={','.join(map(str, item)) if isinstance(item, list) else item}")
    elif isinstance(value, list):
        for item in value:
            yield from _words(field, item)
    elif value is not None:
        # argparse would take a value that starts with a hyphen for a flag.
        yield from [f"{flag(field)}={value}"] if str(value).startswith("-") else [flag(field), str(value)]
