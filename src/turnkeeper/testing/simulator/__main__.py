"""Exits 1 if any schedule breaks the promise."""

import argparse
import functools
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from turnkeeper.testing.simulator.runs import tally

_AT_A_TIME = 500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--schedules", type=int, default=1000)
    parser.add_argument("--processes", type=int, help="by default, one for each core")
    parser.add_argument("--trace", action="store_true", help="print all that happens")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.schedules)
    shares = [seeds[at : at + _AT_A_TIME] for at in range(0, len(seeds), _AT_A_TIME)]
    failures, seen = 0, Counter[str]()
    with ProcessPoolExecutor(1 if arguments.trace else arguments.processes) as pool:
        for failed, faults in pool.map(functools.partial(tally, trace=arguments.trace), shares):
            failures, seen = failures + failed, seen + faults
    print(f"{len(seeds)} schedules, {failures} with a breach.", dict(sorted(seen.items())))
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
