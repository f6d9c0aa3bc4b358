"""CUDA arrays as tables. Any pass can read them through copies, and CUDA kernels can read them in place."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.blocks.layout import BFLOAT16
from chanford.kernels.cuda.layout import Columns, describe, from_row
from chanford.kernels.cuda.runtime import cupy, limits_of
from chanford.kernels.cuda.shelf import REFUSED, Batch
from chanford.sources.tables.arrays import ArrayTable
from chanford.sources.tables.other_arrays import is_tensor, to_host

_HOST_DTYPES: dict[Any, np.dtype[Any]] = {}  # finding one takes a call to the device


class CudaArray(NamedTuple):
    """A CuPy array or a PyTorch tensor of real numbers, and where its cells are."""

    data: Any
    device: int
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    dtype: np.dtype[Any]  # on the host

    @property
    def suits_kernels(self) -> bool:
        aligned = not math.gcd(self.address, *self.strides) % self.dtype.itemsize
        return aligned and limits_of(self.device) is not None

    @property
    def bounds(self) -> tuple[int, int]:
        """The address of its first byte, and that after its last."""
        reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
        first = self.address + sum(min(reach, 0) for reach in reaches)
        return first, first + sum(map(abs, reaches)) + self.dtype.itemsize


class CudaTable(ArrayTable):
    """`array` has the dtype and the columns, on the host, but no rows."""

    def __init__(self, cuda: CudaArray) -> None:
        super().__init__(np.empty((0, *cuda.shape[1:]), cuda.dtype))
        self.cuda, self.device, self.rows, self.copies = cuda, cuda.device, cuda.shape[0], True
        self.on_device = cuda.suits_kernels

    def columns(self, start: int) -> Columns:
        """Where the chosen columns are, from this row on."""
        columns = describe(self.cuda.address, self.cuda.shape, self.cuda.strides, self.cuda.dtype)
        return from_row(columns if self._runs is None else columns[np.r_[*self._runs]], self.first + start)

    def storage(self) -> list[Any]:
        return [self.cuda.data]

    def _stored(self, start: int, stop: int) -> NDArray[Any]:
        return to_host(self.cuda.data[start:stop])


def open_cuda(data: Any) -> CudaTable | None:
    return CudaTable(cuda) if (cuda := ready_array(data)) else None


def open_batch(data: Any, shape: tuple[int, ...]) -> Batch | None:
    """None unless these are floats that a shelf can take, in contiguous rows of this shape."""
    cuda = ready_array(data)
    if not (cuda and cuda.shape[1:] == shape and cuda.dtype in REFUSED and cuda.suits_kernels):
        return None
    step = cuda.dtype.itemsize
    for length, stride in zip(shape[::-1], cuda.strides[:0:-1], strict=True):
        if length > 1 and stride != step:
            return None
        step *= length
    return Batch(cuda.device, cuda.dtype, math.prod(shape), cuda.shape[0], cuda.address, cuda.strides[0])


def ready_array(data: Any) -> CudaArray | None:
    """The array, once the work that the caller's stream has queued is done. None if it is no plain one.

    After that wait, any stream and any thread may read the rows.
    """
    if is_tensor(data):
        torch = sys.modules["torch"]
        plain = type(data) in (torch.Tensor, torch.nn.Parameter) and data.layout == torch.strided
        if not plain or data.is_neg() or data.is_nested or data.is_quantized:
            return None
        device, address, size = data.get_device(), data.data_ptr(), data.element_size()
        strides, stream = tuple([size * step for step in data.stride()]), torch.cuda.current_stream(device)
    elif (data := as_cupy(data)) is not None:
        device, address, size, strides = data.device.id, data.data.ptr, data.itemsize, data.strides
        stream = cupy.cuda.get_current_stream(device)
    else:
        return None
    if not (shape := tuple(data.shape)) or 0 in shape:
        return None
    stream.synchronize()
    dtype = _host_dtype(data)
    if dtype.itemsize != size or not (dtype.kind in "fiub" or dtype == BFLOAT16):
        return None
    return CudaArray(data, device, address, shape, strides, dtype)


def _host_dtype(data: Any) -> np.dtype[Any]:
    if data.dtype not in _HOST_DTYPES:
        _HOST_DTYPES[data.dtype] = to_host(data[:0]).dtype
    return _HOST_DTYPES[data.dtype]


def as_cupy(data: Any) -> Any:
    """A view of any array that has `__cuda_array_interface__`. CuPy waits for the stream that it names."""
    if cupy is None or isinstance(data, cupy.ndarray):
        return cupy and data
    try:
        return cupy.asarray(data) if data.__cuda_array_interface__ else None
    except (AttributeError, RuntimeError, TypeError, ValueError):  # as for a mask, or a dtype that CuPy lacks
        return None
