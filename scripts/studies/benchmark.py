#!/usr/bin/env python
"""Time spark_fair against MLlib and other peers, in turn in one run. Needs the `benchmark` extra."""

import argparse
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyspark
from benchmarks import adult, jobs
from benchmarks.catalog import BENCHMARKS, against_release
from benchmarks.session import local_spark, markdown
from benchmarks.timing import compete
from benchmarks.workloads import Workloads


def run(benchmark: str, args: argparse.Namespace) -> str:
    is_of_jobs = BENCHMARKS[benchmark][0].startswith("whole jobs")
    cluster = None if args.local else f"local-cluster[{args.cores},1,{2048 if is_of_jobs else 6144}]"
    jobs.configure(cluster, args.release)
    with local_spark(
        args.cores, args.memory if args.local else "2g", None if is_of_jobs else cluster
    ) as spark:
        work = Workloads(spark, args.workloads, args.data, args.scale)
        contenders = BENCHMARKS[benchmark][1](work)
        if benchmark == "dense" and args.release:
            contenders = against_release(work, args.release)
        return markdown(compete(contenders, args.repeats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "benchmarks", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; by default all but lego*"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every workload's rows")
    parser.add_argument("--cores", type=int, default=os.cpu_count())
    parser.add_argument("--memory", default="12g", help="Spark's heap, with --local")
    parser.add_argument("--local", action="store_true", help="local mode, not an executor for each core")
    parser.add_argument(
        "--data", type=Path, default=adult.DEFAULT_FOLDER, help="the folder of the public data"
    )
    parser.add_argument(
        "--workloads",
        type=Path,
        default=Path(tempfile.gettempdir()) / "spark-fair-workloads",
        help="where the generated Parquet files are kept between runs (7 GB)",
    )
    parser.add_argument(
        "--release",
        type=Path,
        help="a checkout of an earlier release, to race in the jobs, and in `dense` in MLlib's place",
    )
    args = parser.parse_args()
    for name in set(args.benchmarks) - set(BENCHMARKS):
        parser.error(f"there is no benchmark '{name}'. Choose from {', '.join(BENCHMARKS)}.")

    print(
        f"Spark {pyspark.__version__}, {args.cores} {'cores' if args.local else 'executors'}, scale "
        f"{args.scale:g}, medians of {args.repeats}"
    )
    for name in args.benchmarks or [name for name in BENCHMARKS if not name.startswith("lego")]:
        # A process and a JVM for each, so that one benchmark's heap is not the next one's peak memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            table = process.submit(run, name, args).result()
        print(f"\n{name}: {BENCHMARKS[name][0]}\n\n{table}", flush=True)


if __name__ == "__main__":
    main()
