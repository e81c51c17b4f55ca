"""Measure the feedback, with Harper beside it, and print one table."""

import argparse

from benchmarks.feedback import discourse, errors, sensitive
from benchmarks.tables import print_table

BENCHMARKS = (errors, discourse, sensitive)


def main() -> None:
    """Parse the command line, and run each benchmark."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.feedback", description=__doc__)
    for benchmark in BENCHMARKS:
        benchmark.add_arguments(parser)
    arguments = parser.parse_args()
    rows = [row for benchmark in BENCHMARKS for row in benchmark.measure_accuracy(arguments)]
    print_table([["measure", "Harper", "essay-tat"], *rows])


if __name__ == "__main__":
    main()
