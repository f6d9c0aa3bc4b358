"""Where per-row results go: a new array, the caller's array, or a .npy file."""

import math
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.sources.system.atomic_write import Path, replacing
from chanford.sources.system.memory import NEVER_REFUSED, TooLargeError, require_memory

OUT_ADVICE = "Pass a memmap or a .npy path as out=."


class Inputs(NamedTuple):
    """What a call reads, and no result may destroy."""

    paths: list[str]
    arrays: list[NDArray[Any]]

    @classmethod
    def of(cls, paths: Sequence[str], arrays: list[NDArray[Any]]) -> "Inputs":
        return cls([*paths, *filter(None, map(_file_of, arrays))], arrays)


class Spill(NamedTuple):
    """An `out` that has room for all but the last few `rows` of each result. Those are gathered in `last`."""

    out: Any
    rows: int
    last: list[NDArray[np.float64]]


class Output:
    """A result of `shape` for each row whose number is a multiple of `every`, of `rows` if that is known."""

    def __init__(
        self,
        out: Any,
        rows: int | None,
        shape: tuple[int, ...],
        every: int = 1,
        advice: str = OUT_ADVICE,
        inputs: Inputs | None = None,
    ) -> None:
        self.shape, self.every, self.advice = shape, every, advice
        self.length = None if rows is None else -(-rows // every)
        self._stored, self._spill = shape, None
        if type(out) is Spill:
            out, self._stored, self._spill = out.out, (shape[0] - out.rows, *shape[1:]), out
        self.out, self._is_draft = out, False
        self.array: Any = None
        if isinstance(out, (str, os.PathLike)):
            self._check_path(out)
            protect_inputs(out, inputs.paths if inputs else ())
        elif out is not None:
            self._check_array(out)
            # Results that are to replace an input wait until all of it has been read, and found sound.
            self._is_draft = inputs is not None and _overlaps(out, inputs)
            self.array = np.empty(out.shape) if self._is_draft else np.asarray(out)
        elif self.length is not None:
            self._require_memory(self.length)
            self.out = self.array = np.empty((self.length, *shape))
        array = self.array  # tasks write straight into it if it is `direct`
        self.direct = (
            array is not None and self._spill is None and array.dtype == np.float64 and array.flags.carray
        )

    def part(self, offset: int, rows: int) -> NDArray[np.float64]:
        """Contiguous room for the results of a chunk."""
        start, stop = -(-offset // self.every), -(-(offset + rows) // self.every)
        if self.direct and stop <= len(self.array):
            return self.array[start:stop]
        return np.empty((stop - start, *self.shape))

    def gather(self, parts: Iterable[NDArray[np.float64]], foreign: bool = False) -> Any:
        """The whole result, from the filled parts in row order. `foreign` ones did not come from `part`."""
        if self._spill is not None:
            parts = _without_last(parts, self._spill)
        if self.out is None:
            return self._grow(parts)
        if self.array is None:
            write_npy(self.out, parts, self._stored)
            return np.load(os.path.expanduser(self.out), mmap_mode="r")
        done = 0
        for part in parts:
            if done + len(part) > len(self.out):
                raise ValueError(f"out has shape {self.out.shape}, but the result has more rows")
            if foreign or not self.direct:
                self.array[done : done + len(part)] = part
            done += len(part)
        if done != len(self.out):
            raise ValueError(
                f"out has shape {self.out.shape}, but the result has shape {(done, *self._stored)}"
            )
        return self.result()

    def result(self) -> Any:
        """The result, once `array` is full."""
        if self._is_draft:
            np.asarray(self.out)[...] = self.array
        if type(self.out) is not np.ndarray and np.ma.is_masked(self.out):
            self.out.mask[...] = False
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
        if not out.ndim or out.shape[1:] != self._stored or self.length not in (None, len(out)):
            wanted = (
                f"rows of shape {self._stored}"
                if self.length is None
                else f"shape {(self.length, *self._stored)}"
            )
            raise ValueError(f"out has shape {out.shape}, but the result has {wanted}")


def _without_last(parts: Iterable[NDArray[np.float64]], spill: Spill) -> Iterator[NDArray[np.float64]]:
    for part in parts:
        spill.last.append(part[:, -spill.rows :].copy())
        yield np.ascontiguousarray(part[:, : -spill.rows])


def _file_of(array: Any) -> str | None:
    """The file that an array is mapped from, if it is."""
    while isinstance(array, np.ndarray):
        if filename := getattr(array, "filename", None):
            return os.fspath(filename)
        array = array.base
    return None


def _overlaps(out: NDArray[Any], inputs: Inputs) -> bool:
    """Whether `out` may lie in the memory of an input. Another mapping of an input's file is refused."""
    if any(np.may_share_memory(out, array) for array in inputs.arrays):
        return True
    if path := _file_of(out):
        mapped = {_file_of(array) for array in inputs.arrays if _root_of(array) is _root_of(out)}
        protect_inputs(path, [each for each in inputs.paths if each not in mapped])
    return False


def _root_of(array: Any) -> Any:
    return _root_of(array.base) if isinstance(array, np.ndarray) and array.base is not None else array


def protect_inputs(path: Path | None, inputs: Sequence[str]) -> None:
    """Refuse to put results in the place of a file that they are computed from."""
    if path is None or not (inputs and os.path.exists(target := os.path.expanduser(path))):
        return
    if any(os.path.exists(each) and os.path.samefile(target, each) for each in inputs):
        raise ValueError(
            f"writing to {os.fspath(path)} would overwrite one of the inputs. Choose another path."
        )


def write_npy(path: Path, parts: Iterable[NDArray[np.float64]], shape: tuple[int, ...]) -> None:
    """Write contiguous parts with rows of `shape`. NumPy pads the header so that the length can grow."""

    def write_header(length: int) -> None:
        fields = {
            "descr": np.dtype(np.float64).str,
            "fortran_order": False,
            "shape": (length, *map(int, shape)),
        }
        np.lib.format.write_array_header_1_0(file, fields)

    with replacing(path) as file:
        write_header(length := 0)
        for part in parts:
            file.write(part.reshape(-1).data)
            length += len(part)
        file.seek(0)
        write_header(length)
