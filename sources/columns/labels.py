"""Columns that label rows: the keys of groups, clusters and folds, and the categoricals of a regression."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.grouped.keys import number_distinct
from chanford.kernels.jit import Integers
from chanford.sources.columns.label_identity import text_array


class Categorical(NamedTuple):
    """A categorical column of one chunk. Another chunk may have other levels."""

    codes: NDArray[Any]  # positions in `levels`, and -1 for a null
    levels: NDArray[Any]
    declared: bool = False  # whether the dtype put the levels in this order; if not, they are to be sorted
    zone: str | None = None  # that of levels which are times, and so in UTC
    base: Any = None  # the level that the caller chose to come first

    def values(self) -> NDArray[Any]:
        """Each row's level, and None for a null."""
        if (self.codes < 0).any():
            return np.append(self.levels.astype(object), np.array([None]))[self.codes]
        return self.levels[self.codes]

    def keys(self) -> NDArray[Any]:
        _refuse_missing(self.codes < 0)
        return self.levels.take(self.codes)


class BadRow(Exception):
    """A row that cannot be read, counted from the first that was asked for. The source words the error."""

    def __init__(self, row: int, found: str, advice: str = "", kind: type[Exception] = ValueError) -> None:
        self.row, self.found, self.advice, self.kind = row, found, advice, kind


def checked_keys(labels: NDArray[Any]) -> NDArray[Any]:
    """Keys that sort and compare."""
    if _starts_with_text(labels):
        return as_categorical(labels).keys()
    _refuse_missing(_is_missing(labels))
    return comparable(labels)


def as_categorical(labels: NDArray[Any]) -> Categorical:
    rows: Any = slice(None)
    if _starts_with_text(labels):  # Python objects are slow to check and convert, so do each text once
        labels, rows = _without_repeated_objects(labels)
    present, codes = ~_is_missing(labels), np.full(len(labels), -1)
    levels, codes[present] = number_keys(comparable(labels[present]))
    return Categorical(codes[rows], levels)


def number_keys(keys: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """The sorted keys, each once, and the position of each row's among them, perhaps as a view."""
    if keys.dtype.kind in "iu" and len(keys) and int(high := keys.max()) - int(low := keys.min()) < len(keys):
        steps = np.require(keys, np.int64, ["C", "W", "A", "E"])  # dense integers need no sort
        steps, occurs = (
            steps - low.astype(np.int64) if low else steps,
            np.zeros(int(high) - int(low) + 1, bool),
        )
        occurs[steps] = True
        positions = steps if occurs.all() else (occurs.cumsum() - 1).take(steps)
        return np.flatnonzero(occurs).astype(keys.dtype) + low, positions
    fewer, codes = _without_repeats(keys)
    order = _order(fewer)
    ordered, is_new, positions = fewer[order], np.ones(len(order), bool), np.empty(len(order), np.int64)
    is_new[1:] = ordered[1:] != ordered[:-1]
    positions[order] = is_new.cumsum() - 1
    return ordered.compress(is_new), positions[codes]


def _order(keys: NDArray[Any]) -> Integers:
    bits = len(keys).bit_length()
    if keys.dtype.kind in "iu" and len(keys) and int(keys.max()) - int(keys.min()) < 1 << (63 - bits):
        # With the row number in the low bits, NumPy's vectorised sort is several times as fast as argsort.
        tagged = (keys.astype(np.int64) - keys.min().astype(np.int64)) << bits | np.arange(len(keys))
        tagged.sort()
        return tagged & ((1 << bits) - 1)
    return np.argsort(keys, kind="stable")


def _without_repeats(keys: NDArray[Any]) -> tuple[NDArray[Any], Integers | slice]:
    """Fewer keys to sort, and what indexes those to give these. It gives up if repeats are rare."""
    kind, words = keys.dtype.kind, -(-keys.itemsize // 8)
    if _starts_with_text(keys):
        return _without_repeated_objects(keys)
    if keys.dtype.hasobject or (words > 1 and kind not in "SU"):  # equal keys can differ in their bytes
        return keys, slice(None)
    padded = {"U": f"U{2 * words}", "S": f"S{8 * words}", "f": "f8"}.get(kind, "i8")
    whole = np.require(keys, np.dtype(padded) if keys.itemsize % 8 else keys.dtype, ["C", "W", "A", "E"])
    most = len(keys) // (4 if kind in "SU" else 32)  # numbers sort quickly, so they must repeat more often
    bits, codes = most.bit_length() + 1, np.empty(len(keys), np.int64)
    table, distinct = np.zeros(1 << bits, np.int64), np.empty((1 << (bits - 1), words), np.int64)
    count = number_distinct(whole.view(np.int64).reshape(-1, words), bits, table, distinct, codes)
    if count < 0:
        return keys, slice(None)
    return distinct[:count].view(whole.dtype)[:, 0].astype(keys.dtype), codes


def _without_repeated_objects(labels: NDArray[Any]) -> tuple[NDArray[Any], Integers | slice]:
    seen = defaultdict[Any, int](itertools.count().__next__)
    try:
        rows = np.fromiter(map(seen.__getitem__, labels.tolist()), np.int64, len(labels))
    except TypeError:  # what cannot be hashed is refused later
        return labels, slice(None)
    return np.fromiter(seen, object, len(seen)), rows


def comparable(labels: NDArray[Any]) -> NDArray[Any]:
    """Labels, none of them missing, in a NumPy dtype if there is one. Every library's then compare alike."""
    if labels.ndim != 1 or labels.dtype.kind in "cV":
        raise TypeError("labels must be single values, such as integers, text or categories")
    if labels.dtype.kind not in "OT":
        return labels
    values = labels.tolist()
    kinds = set(map(type, values))
    is_text = [issubclass(kind, str) for kind in kinds]
    if all(is_text):
        return text_array(values)
    if any(is_text):
        raise TypeError("labels that mix text with other values cannot be put in order: make them all text")
    if all(issubclass(kind, (int, float, np.number, np.bool_)) for kind in kinds):
        return exact_array(values)
    if any(issubclass(kind, (list, dict, set, np.ndarray)) for kind in kinds):
        raise TypeError("labels must be single values, such as integers, text or categories")
    return labels


def exact_array(values: Sequence[Any]) -> NDArray[Any]:
    """Numbers as an array. NumPy makes floats of `[1, 2**63]`, which would join labels that differ."""
    array = np.array(values)
    if array.dtype.kind != "f" or array.ndim != 1 or not (abs(array) >= 2**53).any():
        return array
    exact = [value.item() if isinstance(value, np.generic) else value for value in values]
    if all(isinstance(value, int) and value >= 0 for value in exact):
        return np.array(exact, np.uint64)
    return array if array.tolist() == exact else np.array(exact, object)


def _starts_with_text(labels: NDArray[Any]) -> bool:
    return labels.dtype.kind in "OT" and len(labels) > 0 and isinstance(labels[0], str)


def _is_missing(labels: NDArray[Any]) -> NDArray[np.bool_]:
    if labels.dtype.kind in "OT":
        return np.array([is_null(label) for label in labels.tolist()], bool)
    return labels != labels if labels.dtype.kind in "fmM" else np.zeros(len(labels), bool)


def is_null(value: Any) -> bool:
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (not hasattr(value, "__len__") and bool(value != value))
    )


class MissingLabel(BadRow):
    pass


def _refuse_missing(missing: NDArray[np.bool_]) -> None:
    if missing.any():
        raise MissingLabel(
            int(missing.argmax()), "a missing label", "Give those rows a label, or leave them out"
        )
