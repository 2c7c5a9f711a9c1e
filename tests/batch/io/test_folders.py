"""Folders as warehouses leave them."""

import pandas as pd
import pytest

from spark_fair.batch.io import locations
from spark_fair.batch.io.sources import format_of_root
from spark_fair.errors import InvalidInputError
from tests.batch.io.test_tables import read

MARKS = {"delta": "_delta_log/0.json", "hudi": ".hoodie/table", "iceberg": "metadata/v1.metadata.json"}


def put(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".parquet"):
            pd.DataFrame({"n": [1]}).to_parquet(root / name)
        else:
            (root / name).write_text("n\n1\n" if name.endswith(".csv") else '{"committer": "magic"}')


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_marks_are_passed_over_and_a_partitions_name_may_start_with_an_underscore(spark, tmp_path, suffix):
    put(tmp_path, f"_day=7/part-0.{suffix}", "_day=7/_SUCCESS", "_day=7/_committed_1", "_SUCCESS")
    assert read(spark, tmp_path)[1] == [(1, 7)]
    assert read(spark, tmp_path / "_day=7" / "*")[1] == [(1,)]


@pytest.mark.parametrize("hidden", ["_temporary", ".monday.1f2e.new"])
def test_a_wildcard_that_takes_in_an_unfinished_write_is_refused(spark, tmp_path, hidden):
    put(tmp_path, "monday/part-0.parquet", f"{hidden}/part-0.parquet")
    with pytest.raises(InvalidInputError, match=f"hidden folder {hidden}"):
        read(spark, tmp_path / "*")


@pytest.mark.parametrize("format", MARKS)
def test_a_table_is_never_read_as_its_plain_files(spark, tmp_path, format):
    root, part = tmp_path / "loans", "data/day=1/part-0.parquet"
    put(root, MARKS[format], part)
    assert format_of_root(locations.locate(spark, str(root))) == format
    for path in (root / "data/day=1", root / "*", tmp_path):
        with pytest.raises(InvalidInputError, match=f"the {format.title()} table {root},"):
            read(spark, path)
    with pytest.raises(InvalidInputError, match=f"cannot be read as {format}.*connector"):
        read(spark, root, input_format="parquet")
