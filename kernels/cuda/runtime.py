"""Compiling and launching CUDA kernels. This is the one module that imports CuPy."""

import functools
import re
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
NO_CELLS: Macros = (("TYPES", 0), ("WEIGHT_TYPES", 0), ("OMIT", False))  # for kernels that take no layout

# Contraction into fused multiply-adds would spoil the exact sums and products of pairs.
_OPTIONS = ("--std=c++17", "--fmad=false")

# How the driver, cuBLAS and cuSOLVER say that there is no memory to load their code or to start in.
_FULL = re.compile("out of memory|ALLOC_FAILED|STATUS_NOT_INITIALIZED|CUSOLVER_STATUS_INTERNAL_ERROR")


class Declined(Exception):
    """The device has no sound result for these rows, or no room. The CPU will give one, or name the fault."""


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


class Streams(NamedTuple):
    """Neither waits for the caller's streams, nor holds them up."""

    work: Any  # every thread uses this one, so what it leaves on a device is ready for whichever comes next
    intake: Any  # for short copies, which overtake the work and are waited for at once


_streams: dict[int, Streams] = {}


def streams_of(device: int) -> Streams:
    if device not in _streams:
        with cupy.cuda.Device(device):
            work, intake = (cupy.cuda.Stream(non_blocking=True, priority=priority) for priority in (0, -1))
        _streams.setdefault(device, Streams(work, intake))  # if threads race, the first one wins
    return _streams[device]


class Working:
    """Makes a device and one of its streams the current ones. A lack of memory leaves it as Declined."""

    def __init__(self, device: int, intake: bool = False) -> None:
        try:
            self._device, self._stream = cupy.cuda.Device(device), streams_of(device)[intake]
        except RuntimeError as error:
            _decline_if_full(error)
            raise

    def __enter__(self) -> Any:
        self._device.__enter__()
        return self._stream.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._stream.__exit__(kind, error, trace)
        self._device.__exit__(kind, error, trace)
        if error is not None:
            _decline_if_full(error)


def _decline_if_full(error: BaseException) -> None:
    if type(error).__module__.startswith("cupy") and (
        isinstance(error, MemoryError) or _FULL.search(str(error))
    ):
        raise Declined from error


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
