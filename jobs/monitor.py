"""spark-submit jobs/monitor.py takes the same arguments as `spark-fair monitor`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parent.parent))  # last, so an installed package wins
    from spark_fair.batch.cli import main

    sys.exit(main(["monitor", *sys.argv[1:]]))
