"""python -m benchmarks.soak [--quick]"""

import argparse
import sys

from benchmarks.harness import Run
from benchmarks.soak import fairness, kills


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--quick", action="store_true", help="only show that it works")
    quick, passed = parser.parse_args().quick, []
    for soak in (fairness.soak, kills.soak):
        with Run(quick) as run:
            passed.append(soak(run))
    sys.exit(not all(passed))


main()
