"""Reproduces section 3 of Zafar et al., "Fairness Constraints: A Mechanism for Fair Classification"."""

import argparse
import importlib.util
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
from pyspark.sql import SparkSession

from spark_fair.errors import InvalidInputError, SparkFairWarning

from . import adult
from .experiments import CLASSIFIERS, SENSITIVE, Experiments, ratio_path


def main(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if not 2 <= options.points <= 101:
        parser.error(f"--points is {options.points}. Give 2 to 101.")
    if importlib.util.find_spec("matplotlib") is None:
        parser.error("The figures need matplotlib. Install spark-fair[plot].")
    try:
        options.output.mkdir(parents=True, exist_ok=True)
        if options.data is None:
            options.data = options.output / "data"
            adult.download(options.data, options.url)
        people = adult.read(options.data)
    except (InvalidInputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    spark = _session()
    try:
        # The paper's models have no penalty and miss the 80% rule, which every fit would warn of.
        with warnings.catch_warnings(action="ignore", category=SparkFairWarning):
            _reproduce(spark, people, options)
    finally:
        spark.stop()
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--output", type=Path, required=True, metavar="DIR", help="for results.csv, tables.csv and figures")
    add("--data", type=Path, metavar="DIR", help="holds adult.data and adult.test (default: download them)")
    add("--url", default=adult.UCI_URL, help="the folder to download from (default: UCI's)")
    add("--points", type=int, default=11, metavar="N", help="factors from 1 to 0 (default: 11)")
    add("--classifier", choices=CLASSIFIERS, action="append", help="may be repeated (default: all three)")
    add("--hold-out", action="store_true", help="fit on adult.data only, and draw adult.test's figures")
    return parser


def _session() -> SparkSession:
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    spark = (
        SparkSession.builder.master("local[2]")
        .appName("reproduce the paper")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.shuffle.partitions", "2")
        .config("spark.sql.execution.arrow.pyspark.enabled", "true")
        .getOrCreate()
    )
    spark.sparkContext.setLogLevel("ERROR")
    return spark


def _reproduce(spark: SparkSession, people: pd.DataFrame, options: argparse.Namespace) -> None:
    from . import figures

    output, rows = options.output, adult.with_features(spark, people)
    tables = adult.tables(rows)
    tables.to_csv(output / "tables.csv", index=False)
    verdict = (
        "match the paper" if tables.matches.all() else "DO NOT MATCH the paper: this is not all of Adult"
    )
    print(f"{tables.to_string(index=False)}\nTables 1 and 2 {verdict}.", flush=True)
    figures.save(figures.two_dimensions(spark), output / "figure1.png")

    steps = options.points - 1
    experiments = Experiments(rows, people, [step / steps for step in range(steps, -1, -1)], options.hold_out)
    names = [name for name in CLASSIFIERS if name in (options.classifier or CLASSIFIERS)]
    records: list[dict[str, Any]] = []
    for name in names:
        for sensitive in SENSITIVE:
            print(f"Fitting {name} by {sensitive}", flush=True)
            records += experiments.run(name, sensitive)
    results = pd.DataFrame([*records, *experiments.run_ratios()])
    results.insert(4, "min_impact_ratio", results.pop("min_impact_ratio"))
    results.to_csv(output / "results.csv", index=False)

    for name in names:
        number = 2 + CLASSIFIERS.index(name)
        figures.save(figures.along_factors(results, name), output / f"figure{number}.png")
    figures.save(figures.at_equal_fairness(results), output / "equal_fairness.png")
    path = ratio_path(rows.where("rows = 'train'"), rows.where("rows = 'test'"))
    figures.save(path.plot(), output / "tradeoff.png")
    print(f"Wrote results.csv, tables.csv and the figures to {output}")
