import shlex

from spark_fair.batch.settings.parsing import command_line, parse


def test_a_written_command_parses_back_to_the_same_settings():
    _, settings = parse(
        [
            *("train", "--input", "my loans.csv", "--input", "b.csv", "--store", "s", "--label", "it's"),
            *(
                "--favorable-label=-1",
                "--band",
                "age=25,60",
                "--no-header",
                "--columns",
                "a,b",
                "--keep-signs",
            ),
            *("--derive", "z=IF(a = '$HOME', 1, 0)", "--separator", "tab", "--covariance-bound", "inf"),
            *("--date-col", "day", "--run-date", "2025-03-01", "--upper-bounds-on-coefficients", "a=-0.5"),
        ]
    )
    written = command_line("train", settings.model_dump(exclude_unset=True))
    assert parse(shlex.split(written)[1:]) == ("train", settings)
