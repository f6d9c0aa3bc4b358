"""Keys: the label of each row's group, cluster or fold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_key_array(values: Any, argument: str) -> NDArray[Any]:
    """One key for each row. Missing ones are left for `checked_keys` to find."""
    if np.ma.isMaskedArray(values) and values.mask.any():
        values = np.where(values.mask, None, values.data)
    keys = np.asarray(values)
    if keys.dtype.kind == "U" and isinstance(values, (list, tuple)):
        keys = np.array(values, object)  # NumPy would spell out a NaN or a number among the text
    if keys.ndim == 2 and keys.shape[1] == 1:
        keys = keys[:, 0]
    if keys.ndim != 1:
        raise ValueError(f"{argument} must hold one label for each row, but has shape {keys.shape}")
    return keys


def checked_keys(keys: NDArray[Any], offset: int, argument: str) -> NDArray[Any]:
    """Keys that sort and compare: none is missing, and text has a NumPy string dtype."""
    if keys.dtype.kind in "OT":
        keys = _from_objects(keys.tolist(), offset, argument)
    if keys.dtype.kind in "fmM" and (missing := keys != keys).any():
        raise ValueError(_missing(argument, offset + int(missing.argmax())))
    if keys.dtype.kind in "cV":
        raise TypeError(f"{argument} must hold integers, text or categories, but holds {keys.dtype}")
    return keys


def _from_objects(keys: list[Any], offset: int, argument: str) -> NDArray[Any]:
    kinds = set(map(type, keys))
    text = [issubclass(kind, str) for kind in kinds]
    if all(text):
        return np.array(keys, str)
    for row, key in enumerate(keys):
        if key is None or type(key).__name__ == "NAType" or key != key:
            raise ValueError(_missing(argument, offset + row))
    if any(text):
        raise TypeError(f"{argument} mixes text with other labels, which cannot be put in order")
    if all(issubclass(kind, (int, float, np.number, np.bool_)) for kind in kinds):
        return np.array(keys)
    return np.fromiter(keys, object, len(keys))


def _missing(argument: str, row: int) -> str:
    return f"{argument} has a missing label at row {row}. Give those rows a label, or leave them out."
