"""Numbers for the labels of whole columns, so that every chunk knows a level by the same one."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from chanford.accumulators.core.keyed import Keyed, Keys, Pile, add_at
from chanford.kernels.jit import Integers
from chanford.sources import Chunk, Source
from chanford.sources.chunks.selection import present_rows
from chanford.sources.columns.label_identity import as_level, find_keys
from chanford.sources.columns.labels import number_keys


class Numbering(NamedTuple):
    """The levels of one column of labels, or of the interaction of several."""

    roles: tuple[str, ...]
    labels: tuple[Keys, ...]  # sorted, for each of those
    combinations: Integers | None = None  # those that occur, in mixed radix, if there are several

    @property
    def size(self) -> int:
        return len(self.labels[0] if self.combinations is None else self.combinations)

    def codes(self, chunk: Chunk) -> Integers:
        """Each row's level, or -1 for one that did not occur."""
        codes = _positions(self.labels[0], chunk.roles[self.roles[0]])
        for role, labels in zip(self.roles[1:], self.labels[1:], strict=True):
            own = _positions(labels, chunk.roles[role])
            codes = np.where((codes < 0) | (own < 0), -1, codes * len(labels) + own)
        return codes if self.combinations is None else _positions(self.combinations, codes)

    def levels(self) -> list[Any]:
        if self.combinations is None:
            return list(map(as_level, self.labels[0]))
        parts = np.unravel_index(self.combinations, tuple(map(len, self.labels)))
        return list(
            zip(
                *(map(as_level, labels[own]) for labels, own in zip(self.labels, parts, strict=True)),
                strict=True,
            )
        )


def number_labels(source: Source, groups: Sequence[tuple[str, ...]]) -> list[Numbering]:
    """The levels of each group of roles, in the rows that count. That takes a pass; interactions, two."""
    roles = [role for group in groups for role in group]
    labels = dict(
        zip(roles, _distinct(source, [functools.partial(labels_in, role) for role in roles]), strict=True)
    )
    found = [crossed([Numbering((role,), (labels[role],)) for role in group]) for group in groups]
    if several := [k for k, group in enumerate(groups) if len(group) > 1]:
        for k, codes in zip(several, _distinct(source, [found[k].codes for k in several]), strict=True):
            found[k] = found[k]._replace(combinations=codes)
    return found


def crossed(numberings: Sequence[Numbering]) -> Numbering:
    """Every combination of the levels of some single columns."""
    if math.prod(each.size for each in numberings) >= 2**63:
        raise ValueError("these labels have over 2^63 combinations. Number those that occur, in one column.")
    return Numbering(
        tuple(each.roles[0] for each in numberings), tuple(each.labels[0] for each in numberings)
    )


def _positions(labels: Keys, wanted: Keys) -> Integers:
    if labels.dtype.kind == wanted.dtype.kind == "i" and len(labels) and len(wanted):
        low, high = int(labels[0]), int(labels[-1])
        if high - low == len(labels) - 1 and low <= wanted.min() and wanted.max() <= high:
            return np.subtract(wanted, low, dtype=np.int64)  # consecutive integers number themselves
    distinct, slots = number_keys(wanted)
    return find_keys(labels, distinct)[slots]


def labels_in(role: str, chunk: Chunk) -> Keys:
    return chunk.roles[role]


def _distinct(source: Source, readers: list[Callable[[Chunk], Keys]]) -> list[Keys]:
    piles = source.reduce(functools.partial(_piles, readers), _joined, 1 << 20)
    return [pile.merged(add_at).keys for pile in piles]


def _piles(readers: list[Callable[[Chunk], Keys]], chunk: Chunk) -> list[Pile]:
    rows = slice(None) if chunk.is_plain else present_rows(chunk)
    found = [number_keys(read(chunk)[rows])[0] for read in readers]
    return [Pile((Keyed(keys, np.zeros((len(keys), 0))),)) for keys in found]


def _joined(ours: list[Pile], theirs: list[Pile]) -> list[Pile]:
    return [a.plus(b, add_at) for a, b in zip(ours, theirs, strict=True)]
