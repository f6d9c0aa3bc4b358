"""What every benchmark shares.

A speed is tracked as a ratio to a peer that ran in the same process, since absolute times say more
about the machine than about the code. Every `track_` benchmark is marked with `@tracks`, which puts
it in the table of `make table`. asv starts a process for each combination of parameters, so keep them few.
"""

import contextlib
import importlib
import itertools
import math
import os
import resource
import subprocess
import sys
import time
import warnings

import numpy as np
from asv_runner.benchmarks.mark import SkipNotImplemented

MIB = 1 << 20
FASTER, COST, DIGITS, EXTRA_MIB = "times faster", "times the cost", "correct digits", "MiB"

_ROUNDS = 3
_BURST = 0.1  # seconds for which one contestant repeats before the other has its turn
_BUDGET = 1.0  # seconds after which a contestant has no more turns
_PAUSE = 0.125  # an idle OpenBLAS worker spins for 60 to 110 ms, and would take a core from the next call


def tracks(title, unit=FASTER):
    """Give a `track_` benchmark its heading and its unit in the table. `title` is Markdown."""

    def mark(benchmark):
        benchmark.pretty_name, benchmark.unit = title, unit
        return benchmark

    return mark


def peer(module):
    """Import an optional library, or skip the benchmark if it is not installed."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SkipNotImplemented(f"{module} is not installed") from error


def sample(columns, mib=256, dtype="float64", order="C", seed=0):
    """Uniform random rows that fill `mib` MiB as float64. No temporary raises the peak of memory."""
    rows, rng = int(mib * MIB) // (8 * columns), np.random.default_rng(seed)
    return rng.random((rows, columns), dtype) if order == "C" else rng.random((columns, rows), dtype).T


def best_seconds(*calls):
    """The least time of each call. They take turns, so that a busy machine slows them alike.

    A call that takes over a second runs once, so compile it first on a few rows.
    """
    best, spent = [math.inf] * len(calls), [0.0] * len(calls)
    for _ in range(_ROUNDS):
        for k, call in enumerate(calls):
            if spent[k] < _BUDGET:
                time.sleep(_PAUSE)
                turn = now = time.perf_counter()
                while now - turn < _BURST:
                    start = time.perf_counter()
                    call()
                    now = time.perf_counter()
                    best[k] = min(best[k], now - start)
                spent[k] += now - turn
    return best


def times_faster(ours, theirs):
    """The peer's time over ours. Both take no arguments. Ours runs once untimed, to load its kernels."""
    ours()
    our_time, their_time = best_seconds(ours, theirs)
    return their_time / our_time


def against_fastest(ours, *peers):
    """`times_faster` than the fastest of several peers. One that returns NotImplemented is left out."""
    ours()
    our_time, *their_times = best_seconds(ours, *(call for call in peers if call() is not NotImplemented))
    return min(their_times) / our_time


def survey(measure, params):
    """For a `setup_cache`: the figure of every case, or NaN where `measure` has none.

    One process makes them all, since starting one for each would take longer than measuring.
    """
    warnings.simplefilter("ignore")
    figures = dict.fromkeys(itertools.product(*params), math.nan)
    for case in figures:
        with contextlib.suppress(SkipNotImplemented):
            figures[case] = measure(*case) or math.nan
    return figures


def times_the_cost(variant, plain):
    """The time of `variant` over that of `plain`, each after one untimed call."""
    variant()
    return times_faster(plain, variant)


def run_python(*arguments, **variables):
    """What a fresh interpreter prints, with these variables added to its environment."""
    return subprocess.check_output([sys.executable, *arguments], env=os.environ | variables, text=True)


def digits(error):
    """The correct digits that a relative error stands for, from 0 to 16."""
    return -math.log10(max(error, 1e-16)) if error < 1 else 0.0


def extra_mib(call):
    """How far `call` raises the peak of resident memory. Load its kernels first, on a few rows."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    call()
    unit = 1 if sys.platform == "darwin" else 1024
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * unit / MIB
