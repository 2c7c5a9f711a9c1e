"""killed_job.py PATTERN ARGUMENT...: a job that is killed, with its JVM, once it has made a matching path."""

import os
import re
import signal
import sys

from spark_fair.batch.cli import main
from spark_fair.batch.io.locations import HadoopLocation


def stop_after(patch, pattern, stop):
    """`stop` is called when a file or folder that matches has been written, or moved there."""
    write, move = HadoopLocation._write, HadoopLocation.move_to

    def written(file, *arguments, **options):
        write(file, *arguments, **options)
        if re.search(pattern, file.uri):
            stop()

    def moved(file, target):
        move(file, target)
        if re.search(pattern, target.uri):
            stop()

    patch(HadoopLocation, "_write", written)
    patch(HadoopLocation, "move_to", moved)


if __name__ == "__main__":
    os.setsid()
    stop_after(setattr, sys.argv[1], lambda: os.killpg(os.getpid(), signal.SIGKILL))
    main(sys.argv[2:])
