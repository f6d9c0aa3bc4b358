"""The levels of categorical columns: which occur, in what order, and each row's among them."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from chanford.kernels import panels
from chanford.kernels.blocks import MOST_ROWS
from chanford.kernels.jit import Integers
from chanford.sources import Chunk, Factor, Name, require_memory
from chanford.sources.chunk import as_floats
from chanford.sources.schema import listing
from chanford.sources.selection import select_rows

OMIT_ADVICE = 'Pass nan_policy="omit" to leave out missing values'

_NULL, _UNSEEN = -1, -2


class Levels(NamedTuple):
    """The levels of one column that occur in rows which count."""

    name: Name
    values: tuple[Any, ...]  # as declared, and then any others sorted
    declared: tuple[Any, ...] = ()  # the order that the dtype gave, unused levels included

    @classmethod
    def of(cls, name: Name, values: Iterable[Any], declared: Iterable[Any] = ()) -> "Levels":
        found, order = set(values), tuple(dict.fromkeys(declared))
        try:
            others = sorted(found.difference(order))
        except TypeError:
            examples = listing(list({type(value): value for value in found}.values()))
            raise TypeError(
                f"the levels of column {name!r} must be of one type, but there are {examples}"
            ) from None
        return cls(name, (*(value for value in order if value in found), *others), order)

    def codes(self, factor: Factor) -> Integers:
        """The position of each row's level among these."""
        position = {value: k for k, value in enumerate(self.values)}
        table = [position.get(value, _UNSEEN) for value in _values(factor.levels)]
        return np.array([*table, _NULL]).take(factor.codes)


def as_level(label: Any) -> Any:
    """A label in the form that is the same whatever dtype it came in."""
    if isinstance(label, np.datetime64):
        return np.datetime64(str(np.datetime_as_string(label, "auto")))
    if isinstance(label, np.generic) and not isinstance(label, np.timedelta64):
        label = label.item()
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _values(levels: NDArray[Any]) -> list[Any]:
    return levels.tolist() if levels.dtype.kind in "biuU" else [as_level(label) for label in levels]


def levels_in(chunk: Chunk) -> tuple[Levels, ...]:
    present, found = _present_rows(chunk), []
    for name, factor in chunk.factors.items():
        occurs = np.zeros(len(factor.levels) + 1, bool)
        occurs[factor.codes[present]] = True
        declared = _values(factor.levels) if factor.declared else ()
        found.append(Levels.of(name, _values(factor.levels[occurs[:-1]]), declared))
    return _within_memory(found)


def unite(ours: Sequence[Levels], theirs: Sequence[Levels]) -> tuple[Levels, ...]:
    """The levels of both, for the same factors, which come in our order."""
    others = {levels.name: levels for levels in theirs}
    pairs = ((levels, others[levels.name]) for levels in ours)
    return _within_memory(
        [a if a == b else Levels.of(a.name, a.values + b.values, a.declared + b.declared) for a, b in pairs]
    )


def _within_memory(factors: list[Levels]) -> tuple[Levels, ...]:
    largest = max(factors, key=lambda levels: len(levels.values))
    require_memory(
        48 * sum(len(levels.values) for levels in factors) ** 2,
        f"a dummy for each of {len(largest.values):,} levels of column {largest.name!r}",
        "If it identifies rows, leave it out with columns=.",
    )
    return tuple(factors)


def codes_in(chunk: Chunk, factors: Sequence[Levels]) -> tuple[Chunk, dict[Name, Integers]]:
    """Each factor's codes, and the chunk with NaN weights at the rows that a null level omits."""
    codes = {levels.name: levels.codes(chunk.factors[levels.name]) for levels in factors}
    if all(each.min(initial=0) >= 0 for each in codes.values()):
        return chunk, codes
    table = np.array(list(codes.values())).T
    if (bad := (table < 0) & _present_rows(chunk)[:, None]).any():
        row, k = divmod(int(bad.argmax()), len(factors))
        _refuse(chunk, row, factors[k])
    if chunk.omit:
        f = np.ones((chunk.rows, 1)) if chunk.fweights is None else as_floats(chunk.fweights)
        null = (table == _NULL).any(axis=1, keepdims=True)
        chunk = dataclasses.replace(chunk, fweights=np.where(null & (f > 0) & (f < np.inf), np.nan, f))
    return chunk, codes


def dummies(codes: Integers, count: int) -> NDArray[np.bool_]:
    """A column for each of `count` levels. A negative code is in none."""
    return (np.arange(count, dtype=np.int32)[:, None] == codes.astype(np.int32)).T


def _present_rows(chunk: Chunk) -> NDArray[np.bool_]:
    """Whether each row counts: its weight is not zero, and it is not omitted."""
    present = np.ones(chunk.rows, bool)
    for weights in (chunk.fweights, chunk.aweights):
        if weights is not None:
            present &= as_floats(weights)[:, 0] > 0
    if chunk.omit:
        for factor in chunk.factors.values():
            present &= factor.codes >= 0
        if chunk.width:
            panels.mark_incomplete_rows(chunk.layout(), MOST_ROWS, marks := np.ones(chunk.rows))
            present &= marks == 1
    return present


def _refuse(chunk: Chunk, row: int, levels: Levels) -> NoReturn:
    if chunk.width:
        select_rows(chunk, slice(0, row)).check()  # an earlier fault is named first
    factor, place = chunk.factors[levels.name], chunk.place(row, repr(levels.name))
    if factor.codes[row] < 0:
        raise ValueError(f"the data has a missing level at {place}. {OMIT_ADVICE}")
    raise ValueError(
        f"the data has the level {as_level(factor.levels[factor.codes[row]])!r} at {place}, which no row "
        f"of the fit had. Its levels are {listing(levels.values)}."
    )
