"""Trained on one spelling of a table and given another, a model gets the same numbers or a named refusal."""

import contextlib
import random

import pytest

from spark_fair.batch.io.readings import ReadRequest
from spark_fair.batch.io.tables import read_input
from spark_fair.batch.runtime import failures
from spark_fair.batch.settings.groups import InputSettings
from spark_fair.errors import InvalidInputError
from tests.batch.spellings import FOOTERS, SEEDS, any_style, save

ROWS, COPIES = 60, 4
DRAWS = {
    "share": lambda draw: round(draw.lognormvariate(-2.2, 0.5), 4),
    "money": lambda draw: round(draw.lognormvariate(9, 1.5)) * draw.choice([1, 1, -1]),
    "ratio": lambda draw: round(draw.uniform(1, 9), 2) + 0.001,
    "count": lambda draw: draw.randrange(0, 30),
}


def read(spark, path, trained):
    """The columns as lists, their readings, and any refusal."""
    settings = InputSettings(
        input=[str(path)], missing_value=[] if trained else ["-999"], percent_as="fraction"
    )
    refusal = []
    try:
        with failures.gathered():
            table = read_input(spark, settings, ReadRequest(trained=trained))
            columns = dict(zip(table.rows.columns, zip(*table.rows.collect(), strict=True), strict=True))
    except InvalidInputError as error:
        refusal.append(str(error))
    return columns, table.readings, "".join(refusal)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
def test_another_spelling_gives_trainings_numbers_or_names_the_column(spark, tmp_path, seed):
    draw = random.Random(seed)
    kinds = {f"{kind}{copy}": kind for kind in DRAWS for copy in range(COPIES)}
    table = {
        name: [round(DRAWS[kind](draw), 4) if draw.random() > 0.1 else None for _ in range(ROWS)]
        for name, kind in kinds.items()
    }

    def saved(file, names, rows, decimal):
        styles = {name: any_style(draw, kinds[name]) for name in names}
        columns = {"id": range(rows)} | {name: table[name][:rows] for name in names}
        return save(tmp_path / file, columns, styles, decimal, draw.choice(FOOTERS)), styles

    path, trained_styles = saved("train.csv", list(kinds), ROWS, ".,"[seed % 2])
    learnt, readings, refusal = read(spark, path, {})
    assert not refusal
    for name, style in trained_styles.items():
        assert learnt[name] == pytest.approx([value and value * style.times for value in table[name]]), style

    # The last file has few rows, and no column that is sure to show its decimal mark.
    in_doubt = [name for name, kind in kinds.items() if kind in ("money", "ratio")]
    files = [
        (list(kinds), ROWS, "."),
        (list(kinds), 8, ","),
        (draw.sample(in_doubt, 3), 3, draw.choice(".,")),
    ]
    same = 0
    for number, (names, rows, decimal) in enumerate(files):
        path, styles = saved(f"{number}.csv", names, rows, decimal)
        found, _, refusal = read(spark, path, readings)
        for name in names:
            dresses = trained_styles[name].dress + styles[name].dress
            if "€" in dresses and ("$" in dresses or "USD" in dresses):
                # The job counts and names a cell that is still text.
                assert all(cell is None or not is_plain(cell) for cell in found[name])
            elif f"'{name}'" not in refusal:
                assert found[name] == learnt[name][:rows], (name, trained_styles[name], styles[name])
                same += 1
    assert same >= 1.5 * len(kinds)


def is_plain(cell):
    with contextlib.suppress(ValueError):
        float(cell)
        return True
    return False
