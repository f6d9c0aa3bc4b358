"""Compiling and launching CUDA kernels. This is the one module that imports CuPy."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

try:
    import cupy
except ImportError:  # then no device is usable, and arrays are copied to the host
    cupy = None

THREADS, BATCH = 256, 8  # as in cells.cu
DeviceArray = Any  # a CuPy array
Macros = tuple[tuple[str, int], ...]

# Contraction into fused multiply-adds would spoil the exact sums and products of pairs.
_OPTIONS = ("--std=c++17", "--fmad=false")


class Declined(Exception):
    """The device has no sound result for these rows. The CPU will give one, or name the fault."""


class Limits(NamedTuple):
    multiprocessors: int
    shared_bytes: int  # that one thread block may have


@functools.cache
def limits_of(device: int) -> Limits | None:
    """None unless CuPy can compile for this device, and it has float64 tensor instructions (from 8.0 on)."""
    if cupy is None or cupy.cuda.runtime.is_hip:
        return None
    try:
        cupy.cuda.nvrtc.getVersion()
        attributes = cupy.cuda.Device(device).attributes
        if int(cupy.cuda.Device(device).compute_capability) < 80:
            return None
    except (RuntimeError, OSError):  # a CuPy for another version of CUDA, beside PyTorch's own
        return None
    return Limits(attributes["MultiProcessorCount"], attributes["MaxSharedMemoryPerBlockOptin"])


def source_of(file: str, macros: Macros) -> str:
    folder = Path(__file__).parent
    lines = [f"#define {name} {int(value)}" for name, value in macros]
    return "\n".join(lines + [(folder / name).read_text() for name in ("cells.cu", file)])


@functools.cache
def _module(file: str, macros: Macros) -> Any:
    return cupy.RawModule(code=source_of(file, macros), options=_OPTIONS)  # CuPy caches it on disk too


@functools.cache
def kernel(
    device: int, file: str, name: str, macros: Macros, threads: int = THREADS, shared_bytes: int = 0
) -> Callable[..., None]:
    """A function of a grid and the kernel's arguments, for the current stream of `device`, the current one.

    Python's integers arrive as `long long`, its floats as `double`, and None as a null pointer.
    """
    function = _module(file, macros).get_function(name)
    if shared_bytes:
        function.max_dynamic_shared_size_bytes = shared_bytes
    return lambda grid, *arguments: function(grid, (threads,), arguments, shared_mem=shared_bytes)


def ceiling(count: int, size: int) -> int:
    """How many parts of `size` cover `count`."""
    return -(-count // size)


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
