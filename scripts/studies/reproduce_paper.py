#!/usr/bin/env python
"""Runs the experiments of Zafar et al. (2015) on Adult. See docs/paper.md, or --help."""

import sys

from paper.command import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
