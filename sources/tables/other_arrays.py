"""Other libraries' arrays, which may live on a GPU: recognising them, and copying them to the host."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.blocks.layout import BFLOAT16


def is_cuda(data: Any) -> bool:
    if is_tensor(data):
        return bool(data.is_cuda)
    return hasattr(type(data), "__cuda_array_interface__") or "__cuda_array_interface__" in getattr(
        data, "__dict__", ()
    )


def is_tensor(data: Any) -> bool:
    return "torch" in sys.modules and isinstance(data, sys.modules["torch"].Tensor)


def is_viewable(data: Any) -> bool:
    """Whether `to_host` copies nothing, so that it may be given all the rows at once."""
    if not (is_tensor(data) and data.device.type == "cpu" and data.layout == sys.modules["torch"].strided):
        return False
    return not (data.is_floating_point() and data.element_size() == 1)


def to_host(data: Any) -> NDArray[Any]:
    if is_tensor(data):
        return _from_tensor(data)
    if hasattr(data, "__cuda_array_interface__") and hasattr(data, "get"):  # CuPy
        data = data.get()
    elif hasattr(data, "toarray"):  # sparse
        data = data.toarray()
    array = np.asanyarray(data)
    if array.dtype.type.__module__ != "ml_dtypes":
        return array
    return array.view(BFLOAT16) if array.dtype.name == "bfloat16" else array.astype(np.float32)


def _from_tensor(tensor: Any) -> NDArray[Any]:
    torch = sys.modules["torch"]
    tensor = tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        return tensor.resolve_neg().view(torch.int16).numpy().view(BFLOAT16)
    if tensor.is_floating_point() and tensor.element_size() == 1:
        tensor = tensor.float()
    return tensor.numpy(force=True)
