import sys

from spark_fair.batch.cli import main

sys.exit(main())
