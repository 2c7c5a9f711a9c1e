from spark_fair.batch.runtime.session import is_small


def test_only_local_files_that_are_small_together_count_as_small(tmp_path):
    (tmp_path / "day=1").mkdir()
    first, second = tmp_path / "first.csv", tmp_path / "day=1" / "second.csv"
    for file in (first, second):
        file.write_bytes(bytes(5 << 20))
    assert is_small([str(first)]) and is_small([str(second.parent)])
    assert not is_small([str(first), str(second)])
    assert not is_small([str(tmp_path)])
    for elsewhere in ("table:loans", "hdfs:///loans", "jdbc:postgresql:loans?" + "x" * 5_000):
        assert not is_small([str(first), elsewhere])
