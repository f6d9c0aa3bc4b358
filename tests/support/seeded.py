"""The command line of the stress scripts, each of which checks one random case for each seed."""

import argparse
import faulthandler
import time
import traceback
import warnings
from collections import Counter


def run(check):
    """`check(seed)` raises on a fault, and otherwise returns a word for what happened."""
    parser = argparse.ArgumentParser(description=check.__doc__)
    parser.add_argument("cases", type=int)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first case")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop early after this long")
    options, outcomes = parser.parse_args(), Counter()
    warnings.simplefilter("error", RuntimeWarning)
    faulthandler.enable()
    stop = time.monotonic() + options.seconds
    for seed in range(options.first, options.first + options.cases):
        faulthandler.dump_traceback_later(600, exit=True)  # a hang; compiling takes less
        try:
            outcomes[check(seed)] += 1
        except Exception as error:
            outcomes["faults"] += 1
            place = traceback.extract_tb(error.__traceback__)[-1]
            print(f"seed {seed}: {place.name}: {error!r:.400}", flush=True)
        if time.monotonic() > stop:
            break
    print(outcomes.total(), "cases:", dict(outcomes))
    raise SystemExit(outcomes["faults"] > 0)
