"""How near `cov` comes to this machine's two ceilings, and how it fares with narrower vectors."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from asv_runner.benchmarks.mark import SkipNotImplemented
from llvmlite import binding
from numba import njit

import chanford as cf
from chanford.kernels.simd.memory import address, location, prefetch
from chanford.kernels.simd.tiles import add_each, add_outer, load_tile, store_tile, zero_tile
from chanford.kernels.target import LANES, LINE
from chanford.sources.system.threads import thread_count

from ..conventions import best_seconds, run_python, sample, times_faster, tracks
from ..moments.covariance import WIDTHS

CORES = thread_count(None)
STEPS = 5_000_000
FLOPS = CORES * STEPS * 12 * LANES * 2


@njit(nogil=True)
def _multiply(values):
    """Twelve independent multiply-adds at each step, all in registers."""
    x, tile = address(values), zero_tile(12)
    left, right = load_tile(x, LANES, 1), load_tile(x, LANES, 12)
    for _ in range(STEPS):
        tile = add_outer(tile, left, right)
    store_tile(x + 12 * LANES, LANES, tile)


@njit(nogil=True)
def _read(values):
    """Read every value once, asking for memory well ahead."""
    x, tile = address(values), zero_tile(4)
    for i in range(0, values.size - 4 * LANES, 4 * LANES):
        for line in range(0, 32 * LANES, LINE):
            prefetch(location(x + i) + 8192 + line)
        tile = add_each(tile, load_tile(x + i, LANES, 4), load_tile(x + i, LANES, 4))
    store_tile(x, LANES, tile)  # or the compiler would drop the loop


def _on_every_core(kernel, values):
    pool, parts = ThreadPoolExecutor(CORES), np.array_split(values.ravel(), CORES)
    kernel(parts[0])
    return lambda: list(pool.map(kernel, parts))


def _reading():
    return _on_every_core(_read, sample(1))


def _multiplying():
    return _on_every_core(_multiply, np.ones(32 * LANES * CORES))


@tracks("This machine: memory bandwidth", "GB/s")
def track_bandwidth():
    return 2**28 / best_seconds(_reading())[0] / 1e9


@tracks("This machine: float64 multiply-add rate", "GFLOP/s")
def track_arithmetic():
    return FLOPS / best_seconds(_multiplying())[0] / 1e9


class Limit:
    params, param_names = (WIDTHS,), ("columns",)

    @tracks(
        "`cov` of 256 MiB against the time to read it or to multiply it, whichever is longer",
        "% of the limit",
    )
    def track_share(self, columns):
        X = sample(columns)
        cf.cov(X[:64])
        ours, reading, multiplying = best_seconds(lambda: cf.cov(X), _reading(), _multiplying())
        return 100 * max(reading, multiplying * X.size * (columns + 1) / FLOPS) / ours


def print_ratio_to_gram(columns):
    X = sample(columns)
    print(times_faster(lambda: cf.cov(X), lambda: X.T @ X))


class AVX2:
    params, param_names = (WIDTHS,), ("columns",)

    @tracks("`cov` of 256 MiB compiled for AVX2, against `X.T @ X` on OpenBLAS's Haswell kernels")
    def track_against_gram(self, columns):
        if not binding.get_host_cpu_features().get("avx2"):
            raise SkipNotImplemented("this processor cannot run AVX2")
        folder = Path(__file__).parents[2]
        script = f"import sys; sys.path.append({str(folder)!r}); from benchmarks.system import hardware\n"
        targets = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
        script += f"hardware.print_ratio_to_gram({columns})"
        return float(run_python("-c", script, OPENBLAS_CORETYPE="Haswell", **targets))
