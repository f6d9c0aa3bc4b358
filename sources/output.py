"""Where per-row results go: a new array, the caller's array, or a .npy file."""

import math
import os
import shutil
import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.sources.atomic import Path, replacing
from chanford.sources.memory import NEVER_REFUSED, TooLargeError, require_memory

OUT_ADVICE = "Pass a memmap or a .npy path as out=."


class Output:
    """A result of `shape` for each row whose number is a multiple of `every`, of `rows` if that is known."""

    def __init__(
        self, out: Any, rows: int | None, shape: tuple[int, ...], every: int = 1, advice: str = OUT_ADVICE
    ) -> None:
        self.shape, self.every, self.advice = shape, every, advice
        self.length = None if rows is None else -(-rows // every)
        if out is None and self.length is not None:
            self._require_memory(self.length)
            out = np.empty((self.length, *shape))
        elif isinstance(out, (str, os.PathLike)):
            self._check_path(out)
        elif out is not None:
            self._check_array(out)
        self.out = out
        # Whether tasks write straight into the result.
        self.direct = isinstance(out, np.ndarray) and out.dtype == np.float64 and out.flags.carray

    def part(self, offset: int, rows: int) -> NDArray[np.float64]:
        """Contiguous room for the results of a chunk."""
        start, stop = -(-offset // self.every), -(-(offset + rows) // self.every)
        if self.direct and stop <= len(self.out):
            return np.asarray(self.out[start:stop])
        return np.empty((stop - start, *self.shape))

    def gather(self, parts: Iterable[NDArray[np.float64]], foreign: bool = False) -> Any:
        """The whole result, from the filled parts in row order. `foreign` ones did not come from `part`."""
        if self.out is None:
            return self._grow(parts)
        if not isinstance(self.out, np.ndarray):
            write_npy(self.out, parts, self.shape)
            return np.load(os.path.expanduser(self.out), mmap_mode="r")
        done = 0
        for part in parts:
            if done + len(part) > len(self.out):
                raise ValueError(f"out has shape {self.out.shape}, but the result has more rows")
            if foreign or not self.direct:
                self.out[done : done + len(part)] = part
            done += len(part)
        if done != len(self.out):
            raise ValueError(
                f"out has shape {self.out.shape}, but the result has shape {(done, *self.shape)}"
            )
        return self.out

    def _grow(self, parts: Iterable[NDArray[np.float64]]) -> NDArray[np.float64]:
        result, done = np.empty((0, *self.shape)), 0
        for part in parts:
            if (needed := done + len(part)) > len(result):
                self._require_memory(needed)
                result.resize((needed + done // 4, *self.shape), refcheck=False)  # large blocks move unread
            result[done:needed], done = part, needed
        result.resize((done, *self.shape), refcheck=False)
        return result

    def _require_memory(self, length: int) -> None:
        if (size := 8 * length * math.prod(self.shape)) > NEVER_REFUSED:
            require_memory(size, f"a result of shape {(length, *self.shape)}", self.advice)

    def _check_path(self, path: Path) -> None:
        if not os.fspath(path).lower().endswith(".npy"):
            raise ValueError(f"a path given as out= must end in .npy; got {os.fspath(path)!r}")
        size = 8 * (self.length or 0) * math.prod(self.shape)
        if size > (
            free := shutil.disk_usage(os.path.dirname(os.path.abspath(os.path.expanduser(path)))).free
        ):
            raise TooLargeError(
                f"{os.fspath(path)} would take {size / 2**30:,.1f} GiB, "
                f"and its disk has {free / 2**30:,.1f} free"
            )

    def _check_array(self, out: Any) -> None:
        if not isinstance(out, np.ndarray) or out.dtype.kind != "f":
            raise TypeError("out must be an array of floats, a memmap or a .npy path")
        if not out.flags.writeable:
            raise ValueError("out is read-only")
        if not out.ndim or out.shape[1:] != self.shape or self.length not in (None, len(out)):
            wanted = (
                f"rows of shape {self.shape}"
                if self.length is None
                else f"shape {(self.length, *self.shape)}"
            )
            raise ValueError(f"out has shape {out.shape}, but the result has {wanted}")


def protect_inputs(out: Any, inputs: Sequence[str]) -> None:
    """Refuse to put results in the place of a file that they are computed from."""
    exists = (
        inputs and isinstance(out, (str, os.PathLike)) and os.path.exists(path := os.path.expanduser(out))
    )
    if exists and any(os.path.samefile(path, each) for each in inputs):
        raise ValueError(
            f"writing to {os.fspath(out)} would overwrite one of the inputs. Choose another path."
        )


def write_npy(path: Path, parts: Iterable[NDArray[np.float64]], shape: tuple[int, ...]) -> None:
    """Write contiguous parts with rows of `shape`. The header comes last, once the length is known."""
    with replacing(path) as file:
        file.write(_npy_header((0, *shape)))
        length = 0
        for part in parts:
            file.write(part.reshape(-1).data)
            length += len(part)
        file.seek(0)
        file.write(_npy_header((length, *shape)))


def _npy_header(shape: tuple[int, ...]) -> bytes:
    """A version 1.0 header, of the same size for any number of rows."""
    fields = {"descr": np.dtype(np.float64).str, "fortran_order": False, "shape": tuple(map(int, shape))}
    text = repr(fields).ljust(245).encode() + b"\n"
    return np.lib.format.magic(1, 0) + struct.pack("<H", len(text)) + text
