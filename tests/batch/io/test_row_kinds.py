"""Which last rows are footers. A row that could be a person's is read, or the file is refused."""

import pytest

from spark_fair.batch.io.tables import read_input
from spark_fair.batch.settings.groups import InputSettings
from spark_fair.errors import InvalidInputError

FOOTERS = [
    *("Total,,1250.5,$30,", "GRAND TOTAL:,1,2,,4", ",Totals,5,6,", "Gesamt,,5,,", "Total (200 loans),,5,,"),
    *("Total amount funded: 1250000", "(200 rows affected)", "200 records,,,,", "Row count,200,,,"),
    *("Exported 3 March", "Source: the ledger, 2024", "© 2024 The Bank,,,,", "Page 1 of 1", "-----"),
]
PEOPLE = [
    *("Total,female,5,6,repaid", "Total Quality Ltd,1,2,3,4", "Mary Ann Smith,,,,", "Page,,,,", "APP-60,,,,"),
    *("Count Basie,male,,,", "trailer,1,2,3,4", "NOTE-7,,,,", "row 9,f,,,", "LINE-12,m,3,,"),
]


def read(spark, tmp_path, last_lines, first="A{}"):
    people = [f"{first.format(number)},f,{number},2,repaid" for number in range(30)]
    (tmp_path / "a.csv").write_text("\n".join(["id,sex,amount,fee,outcome", *people, *last_lines]))
    return read_input(spark, InputSettings(input=[str(tmp_path / "a.csv")]))


@pytest.mark.parametrize("first", ["{}", "A{}"])
def test_totals_counts_and_notes_are_left_out_and_counted(spark, tmp_path, first):
    table = read(spark, tmp_path, FOOTERS, first)
    assert (table.count, table.rows.count(), table.left_out.total()) == (30, 30, len(FOOTERS))


def test_a_row_that_could_be_a_persons_is_kept(spark, tmp_path):
    ids = [row.id for row in read(spark, tmp_path, PEOPLE).rows.collect()]
    assert ids[30:] == [line.split(",")[0] for line in PEOPLE]


def test_a_total_among_the_people_is_a_level(spark, tmp_path):
    assert read(spark, tmp_path, ["Total,,5,,", "B1,f,1,2,repaid"]).rows.count() == 32


@pytest.mark.parametrize("line", ["Ann,fem", "201"])
def test_a_line_cut_short_is_refused(spark, tmp_path, line):
    with pytest.raises(InvalidInputError, match=f"too few or too many fields, such as '{line}'"):
        read(spark, tmp_path, [line])
