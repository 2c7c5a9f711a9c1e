import csv
import io
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_fair.additive.definition import Card, Champion, Scale, on_grid
from spark_fair.additive.table import points_table, to_csv
from spark_fair.core.binning.bins import Intervals, Levels
from spark_fair.errors import InvalidInputError
from tests.additive.cards import CARDS, by_hand, card_of, characteristic

INCOME = Intervals("income", (20.0, 50.5), (-7.0,))


@pytest.mark.parametrize("card", CARDS.values(), ids=CARDS)
def test_a_card_comes_back_from_json_as_it_was(card):
    assert Card.from_json(json.loads(json.dumps(card.to_json(), allow_nan=False))) == card


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Intervals("income", (2.0, 2.0)), "'income' need finite, rising edges"),
        (lambda: Levels("job", ("a", "a")), "'job' name a level twice"),
        (lambda: characteristic(INCOME, (1, 2)), "'income' has 5 bins"),
        (lambda: characteristic(INCOME, (0.001, 0, 0, 0, 0)), "'income' has 0.001 points"),
        (lambda: characteristic(INCOME, (float("nan"), 0, 0, 0, 0)), "'income' has nan points"),
        (lambda: characteristic(INCOME, (1, 3, 2, 0, 0), direction=1), "'income' run against its direction"),
        (lambda: characteristic(Levels("job", ()), (0, 0), direction=1), "'job' is a category"),
        (lambda: card_of(cutoff=600.005), "cut-off has 600.005 points"),
    ],
)
def test_a_card_that_engines_could_not_agree_on_is_refused(make, message):
    with pytest.raises(InvalidInputError, match=message):
        make()


def test_the_points_table_names_each_bin():
    table = points_table(card_of(characteristic(INCOME, (-5, 0, 5, 1, -1))))
    assert list(table) == ["column", "bin", "count", "favorable_rate", "points", "unconstrained_points"]
    assert list(table.bin) == ["under 20", "20 to under 50.5", "50.5 or more", "code -7", "(missing)"]
    assert list(table.points) == [-5, 0, 5, 1, -1]


def test_the_csv_holds_the_whole_card_and_no_formula():
    levels = Levels("=cmd()", ("+1", " @x", "-a", 'a,"b"\n'))
    part = characteristic(levels, (-1.5, 0, 0, 0, 0, 7.5), reason="=1+1")
    card = card_of(part, cutoff=590.25, champion=Champion("old", "probability", 28.5, 29.0, 0.5, 4.0))

    rows = list(csv.DictReader(io.StringIO(to_csv(card, {"ratio": "a / b"}), newline="")))

    assert [(row["column"], row["bin"], row["points"]) for row in rows] == [
        ("(base)", "every applicant", "600.0"),
        *[("'=cmd()", "'+1", "-1.5"), ("'=cmd()", "' @x", "0.0"), ("'=cmd()", "'-a", "0.0")],
        *[("'=cmd()", 'a,"b"\n', "0.0"), ("'=cmd()", "(other)", "0.0"), ("'=cmd()", "(missing)", "7.5")],
        ("old", "for each 1 of log-odds above 0.5", "28.5"),
        ("(cut-off)", "favorable at this total or more", "590.25"),
        ("(derived)", "ratio = a / b", ""),
    ]
    assert (rows[1]["reason"], rows[1]["baseline_points"], rows[1]["count"]) == ("'=1+1", "0.0", "10000")


def test_the_best_number_is_no_reason_even_where_missing_values_lift_the_average():
    income = characteristic(INCOME, (-9, -6, -3, 0, 9), counts=(1, 1, 1, 0, 90), direction=1)
    card = card_of(income, characteristic(Levels("job", ("clerk",)), (-12, 2, 0)), cutoff=590.0)
    assert by_hand(card, {"income": 99.0, "job": "clerk"})[1:] == (0, ["job"])
    assert by_hand(card, {"income": 30.0, "job": "clerk"})[1:] == (0, ["job", "income"])
    # Here only a blank can pass, and a denial must still have a reason.
    assert by_hand(card_of(income, cutoff=605.0), {"income": 99.0})[1:] == (0, ["income"])


def test_a_slight_or_noisy_shortfall_is_cited_only_where_there_is_no_real_one():
    def column(name, lost, rows):
        return characteristic(Levels(name, ("bad",)), (-lost, lost, 0), counts=(rows, rows, 0))

    sizes = {"ruin": 90, "real": 8, "slight": 0.08, "noisy": 4}
    card = card_of(*(column(name, lost, 300) for name, lost in sizes.items()), scale=Scale(600, 1, 20))

    def reasons(*bad):
        return by_hand(card, {name: "bad" if name in bad else None for name in sizes})[2]

    assert reasons("real", "slight", "noisy") == ["real"]
    assert reasons("ruin", "real") == ["ruin"]
    assert reasons("slight", "noisy") == ["noisy"]
    assert reasons("slight") == ["slight"]


_POINTS = st.lists(st.floats(-40, 40), min_size=3, max_size=3).map(lambda points: on_grid(points).tolist())


@given(st.lists(_POINTS, min_size=1, max_size=3), st.floats(0, 1.2))
def test_every_denial_has_a_reason_however_strict_the_cut_off(columns, strictness):
    parts = [characteristic(Levels(str(n), ("a",)), points) for n, points in enumerate(columns)]
    best = sum(map(max, columns))
    card = replace(card_of(*parts), cutoff_points=float(on_grid(600 + best - 60 * (1 - strictness))))
    for number in range(3 ** len(parts)):
        row = {str(n): ("a", "b", None)[number // 3**n % 3] for n in range(len(parts))}
        _, prediction, reasons = by_hand(card, row)
        assert bool(reasons) == (prediction == 0)
