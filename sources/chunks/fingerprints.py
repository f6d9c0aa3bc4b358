"""Noticing that one pass over a source read other rows than an earlier pass, or in another order."""

import os
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.blocks.fingerprint import MOST_WEIGHT, hash_rows
from chanford.kernels.blocks.layout import describe
from chanford.sources.chunks.chunk import Chunk
from chanford.sources.chunks.roles import holds_labels
from chanford.sources.columns.labels import number_keys

# A query that sums in parallel rounds differently each time. Each value may be off by so many last bits.
ROUNDING = 1 << 12
_CLOCK_TICK = 0.02  # seconds

_REMEDY = (
    "Read it once, with y and the weights as its columns, and pass the result: a list of its chunks, "
    "a file, or the whole Dask frame after persist()."
)


class ChangedRows(ValueError):
    def __init__(self) -> None:
        super().__init__(f"this needs several passes over the data, but it changed between them. {_REMEDY}")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


class ChangedOrder(ChangedRows):
    def __init__(self) -> None:
        ValueError.__init__(
            self,
            "this depends on the order of the rows, but the data gave them in another order when it was read "
            f"again, as a shuffle, a join or a group-by may. {_REMEDY}",
        )


class Fingerprint(NamedTuple):
    """Sums over some rows, so it does not depend on how they are cut into chunks."""

    values: int = 0  # how many there are
    unordered: int = 0
    ordered: int = 0

    @classmethod
    def of(cls, chunk: Chunk, offset: int) -> "Fingerprint":
        """That of a chunk whose first row has the number `offset`."""
        columns = [*chunk.arrays]
        columns += [
            _hashes(each)[:, None] if holds_labels(role) else each for role, each in chunk.roles.items()
        ]
        columns += [
            np.append(_hashes(each.levels), 0.5)[each.codes, None] for each in chunk.categoricals.values()
        ]
        columns = [array for array in columns if array.shape[1]]
        if not (width := sum(array.shape[1] for array in columns)):
            return cls(chunk.rows)
        return cls(chunk.rows * width, *hash_rows(describe(columns), offset))

    def plus(self, other: "Fingerprint") -> "Fingerprint":
        return Fingerprint(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))

    def check_rows(self, earlier: "Fingerprint", rounding: int) -> None:
        if self.values != earlier.values or _gap(self.unordered, earlier.unordered) > rounding * self.values:
            raise ChangedRows

    def check_order(self, earlier: "Fingerprint", rounding: int) -> None:
        slack = MOST_WEIGHT * rounding * self.values
        if self.values != earlier.values or _gap(self.ordered, earlier.ordered) > slack:
            raise ChangedOrder


@dataclass(slots=True)
class History:
    """What the passes over a source have found, for later ones to agree with."""

    rows: int | None
    rounding: int = 0  # how far a value may move, in last bits
    watching: bool = False  # whether passes take fingerprints
    fingerprints: Sequence[Fingerprint] = ()  # of the first pass that did: one, or one for each partition
    stamps: dict[str, tuple[int, int]] = field(default_factory=dict)  # of the files, when they were opened

    def record(self, fingerprints: Sequence[Fingerprint], ordered: bool) -> None:
        """Compare a whole pass with the first. If it is not `ordered`, any order of the rows will do."""
        if not self.fingerprints:
            self.fingerprints = fingerprints
            return
        _total(fingerprints).check_rows(_total(self.fingerprints), self.rounding)
        for found, earlier in zip(fingerprints, self.fingerprints, strict=True) if ordered else ():
            found.check_order(earlier, self.rounding)

    def check_files(self) -> None:
        for path, stamp in self.stamps.items():
            if stamp_of(path) != stamp:
                raise ValueError(f"{path} has changed since it was first read. Start again from the fit.")

    def outwait_files(self) -> None:
        """Wait until the files' clock has moved on from their last change, so that another would show."""
        latest = max((changed for _, changed in self.stamps.values()), default=0)
        if (wait := latest * 1e-9 + _CLOCK_TICK - time.time()) > 0:
            time.sleep(min(wait, _CLOCK_TICK))


def stamp_of(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _total(parts: Sequence[Fingerprint]) -> Fingerprint:
    return Fingerprint(*map(sum, zip(*parts, strict=True)))


def _gap(first: int, second: int) -> int:
    return min((first - second) % 2**64, (second - first) % 2**64)


def _hashes(labels: NDArray[Any]) -> NDArray[Any]:
    """Numbers that stand for labels, and are the same in every process."""
    if labels.dtype.kind in "biuf":
        return labels.astype(np.float64)
    if labels.dtype.kind in "mM":
        return labels.astype(f"{labels.dtype.kind}8[us]").view(np.int64).astype(np.float64)
    distinct, positions = number_keys(labels)
    return np.array([zlib.crc32(ascii(label).encode()) for label in distinct.tolist()], float)[positions]
