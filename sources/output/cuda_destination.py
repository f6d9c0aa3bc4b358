"""Per-row results that go to the caller's array on a GPU."""

import sys
from typing import Any

import numpy as np

from chanford.kernels.cuda.runtime import cupy, streams_of
from chanford.sources.chunks.chunk import Chunk
from chanford.sources.output.destination import Inputs, Output
from chanford.sources.tables.cuda_arrays import as_cupy, ready_array
from chanford.sources.tables.other_arrays import is_tensor


class DeviceOutput(Output):
    """A part is on the side of its chunk, until the library of `out` stores it."""

    def _adopt(self, out: Any, inputs: Inputs) -> None:
        self._given, self.out = out, _writable(out)
        self._check_shape(tuple(self.out.shape))
        self.array = _Rows(self.out, waits=any(_overlap(out, each) for each in inputs.on_devices))

    def part(self, chunk: Chunk) -> Any:
        return cupy.empty((chunk.rows, *self.shape)) if chunk.device else super().part(chunk)

    def result(self) -> Any:
        self.array.flush()
        return self._given


class _Rows:
    """Stores parts in an array. If that replaces an input, it `waits` until all of it has been read."""

    def __init__(self, out: Any, waits: bool) -> None:
        self._out, self._waits, self._parts = out, waits, list[tuple[slice, Any]]()

    def __setitem__(self, rows: slice, part: Any) -> None:
        self._parts.append((rows, part))
        if not self._waits:
            self.flush()

    def flush(self) -> None:
        for rows, part in self._parts:
            if len(part):
                _store(part, self._out[rows])
        self._parts.clear()


def _store(part: Any, target: Any) -> None:
    """Copy on the caller's stream, after the work that is queued there, and wait."""
    if not isinstance(part, np.ndarray):
        streams_of(part.device.id).work.synchronize()
    if is_tensor(target):
        torch = sys.modules["torch"]
        if isinstance(part, np.ndarray):
            target.copy_(torch.from_numpy(np.require(part, requirements=["C", "W"])))
        else:
            target.copy_(torch.from_dlpack(part))
        torch.cuda.current_stream(target.device).synchronize()
        return
    with target.device:
        if isinstance(part, np.ndarray) and target.flags.c_contiguous:
            target.set(np.ascontiguousarray(part, target.dtype))  # needs no memory on the device
        else:
            target[...] = cupy.asarray(part)
        cupy.cuda.get_current_stream().synchronize()


def _writable(out: Any) -> Any:
    """A tensor, or a CuPy view."""
    if is_tensor(out):
        view, has_floats = out, out.is_floating_point()
        if out.requires_grad:
            raise ValueError("out requires grad, but results have no gradient. Pass out.detach().")
    elif (view := as_cupy(out)) is None:
        raise TypeError(
            f"out is a {type(out).__name__} on a GPU that CuPy cannot write to, or CuPy is missing"
        )
    else:
        has_floats = view.dtype.kind == "f"
        if view is not out and out.__cuda_array_interface__["data"][1]:
            raise ValueError("out is read-only")
    if not has_floats:
        raise TypeError(f"out must be an array of floats; got {view.dtype}")
    return view


def _overlap(first: Any, second: Any) -> bool:
    """Whether two CUDA arrays may share memory."""
    ours, theirs = ready_array(first), ready_array(second)
    if not (ours and theirs):
        return True
    return ours.bounds[0] < theirs.bounds[1] and theirs.bounds[0] < ours.bounds[1]
