"""CUDA arrays as tables. Any pass can read them through copies, and CUDA kernels can read them in place."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.blocks.layout import BFLOAT16
from chanford.kernels.cuda.layout import ADDRESS, STRIDE, Columns, describe, from_row
from chanford.kernels.cuda.runtime import cupy, limits_of
from chanford.sources.tables.arrays import ArrayTable
from chanford.sources.tables.other_arrays import is_tensor, to_host


class CudaTable(ArrayTable):
    """A CuPy array or a PyTorch tensor. `array` has its dtype and columns, on the host, but no rows."""

    def __init__(
        self, data: Any, sample: NDArray[Any], device: int, address: int, strides: tuple[int, ...]
    ) -> None:
        super().__init__(sample)
        self._data, self.device, self.rows, self.copies = data, device, len(data), True
        self._columns = describe(address, sample.shape, strides, sample.dtype)
        aligned = not (self._columns[:, [ADDRESS, STRIDE]] % sample.itemsize).any()
        self.on_device = aligned and limits_of(device) is not None

    def columns(self, start: int) -> Columns:
        """Where the chosen columns are, from this row on."""
        chosen = self._columns if self._runs is None else self._columns[np.r_[*self._runs]]
        return from_row(chosen, self.first + start)

    def _stored(self, start: int, stop: int) -> NDArray[Any]:
        return to_host(self._data[start:stop])


def open_cuda(data: Any) -> CudaTable | None:
    """A table, once the work that the caller's stream has queued is done. None for what is no plain array.

    After that wait, any stream and any thread may read the rows.
    """
    if is_tensor(data):
        torch = sys.modules["torch"]
        plain = type(data) in (torch.Tensor, torch.nn.Parameter) and data.layout == torch.strided
        if not plain or data.is_neg() or data.is_nested or data.is_quantized:
            return None
        device, address, size = data.device.index, data.data_ptr(), data.element_size()
        strides, stream = tuple(size * step for step in data.stride()), torch.cuda.current_stream(device)
    elif (data := _as_cupy(data)) is not None:
        device, address, size, strides = data.device.id, data.data.ptr, data.itemsize, data.strides
        stream = cupy.cuda.get_current_stream(device)
    else:
        return None
    if not data.shape or 0 in data.shape:
        return None
    stream.synchronize()
    sample = to_host(data[:0])
    if sample.itemsize != size or not (sample.dtype.kind in "fiub" or sample.dtype == BFLOAT16):
        return None
    return CudaTable(data, sample, device, address, strides)


def _as_cupy(data: Any) -> Any:
    """A view of any array that has `__cuda_array_interface__`. CuPy waits for the stream that it names."""
    if cupy is None or isinstance(data, cupy.ndarray):
        return cupy and data
    try:
        return cupy.asarray(data) if data.__cuda_array_interface__ else None
    except (AttributeError, RuntimeError, TypeError, ValueError):  # as for a mask, or a dtype that CuPy lacks
        return None
