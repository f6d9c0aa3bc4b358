"""The levels of categorical columns: which occur, in what order, and each row's among them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from chanford.kernels.jit import Integers
from chanford.sources import Chunk, Name, require_memory
from chanford.sources.chunks.chunk import OMIT_ADVICE
from chanford.sources.chunks.selection import present_rows, select_rows
from chanford.sources.columns.label_identity import CSV_ADVICE, as_level, identity, positions_among
from chanford.sources.columns.labels import Categorical
from chanford.sources.columns.schema import listing
from chanford.sources.system.messages import option

_NULL, _UNSEEN = -1, -2


class Levels(NamedTuple):
    """The levels of one column that occur in rows which count."""

    name: Name
    values: tuple[Any, ...]  # as declared, and then any others sorted
    declared: tuple[Any, ...] = ()  # the order that the dtype gave, unused levels included
    base: Any = None  # the level that the caller chose to come first, which may be yet to occur

    @classmethod
    def of(
        cls, name: Name, values: Sequence[Any], declared: Sequence[Any] = (), base: Any = None
    ) -> "Levels":
        found, order = ({identity(value): value for value in reversed(each)} for each in (values, declared))
        places = [*dict.fromkeys(map(identity, declared))]
        try:
            others = sorted(found.keys() - order.keys())
        except TypeError:
            examples = listing(list({type(value): value for value in values}.values()))
            advice = ". " + CSV_ADVICE if any(isinstance(value, str) for value in values) else ""
            raise TypeError(
                f"the levels of column {name!r} must be of one type, but there are {examples}" + advice
            ) from None
        listed = [found[key] for key in (*places, *others) if key in found]
        if base is not None and (position := positions_among(listed, [base])[0]) > 0:
            listed.insert(0, listed.pop(position))
        return cls(name, tuple(listed), tuple(order[key] for key in places), base)

    def codes(self, categorical: Categorical) -> Integers:
        """The position of each row's level among these."""
        table = [_UNSEEN if k < 0 else k for k in positions_among(self.values, _values(categorical))]
        return np.array([*table, _NULL]).take(categorical.codes)

    def require_base(self) -> None:
        if self.base is not None and self.values and positions_among(self.values, [self.base]) != [0]:
            raise ValueError(
                f"no row has the base level {self.base!r} of column {self.name!r}. Its levels are "
                f"{listing(self.values)}."
            )


def _values(categorical: Categorical, which: Any = slice(None)) -> list[Any]:
    levels = categorical.levels[which]
    return (
        levels.tolist()
        if levels.dtype.kind in "biuU"
        else [as_level(each, categorical.zone) for each in levels]
    )


def levels_in(chunk: Chunk) -> tuple[Levels, ...]:
    present, found = present_rows(chunk), []
    for name, categorical in chunk.categoricals.items():
        occurs = np.zeros(len(categorical.levels) + 1, bool)
        occurs[categorical.codes[present]] = True
        declared = _values(categorical) if categorical.declared else ()
        found.append(Levels.of(name, _values(categorical, occurs[:-1]), declared, categorical.base))
    return _within_memory(found)


def unite(ours: Sequence[Levels], theirs: Sequence[Levels]) -> tuple[Levels, ...]:
    """The levels of both, for the same categoricals, which come in our order."""
    others = {levels.name: levels for levels in theirs}
    return _within_memory([_union(levels, others[levels.name]) for levels in ours])


def _union(a: Levels, b: Levels) -> Levels:
    if a.base is not None and b.base is not None and positions_among([a.base], [b.base]) != [0]:
        raise ValueError(f"the base level of column {a.name!r} was {a.base!r}, and cannot become {b.base!r}")
    base = b.base if a.base is None else a.base
    return a if a == b else Levels.of(a.name, a.values + b.values, a.declared + b.declared, base)


def _within_memory(categoricals: list[Levels]) -> tuple[Levels, ...]:
    largest = max(categoricals, key=lambda levels: len(levels.values))
    require_memory(
        48 * sum(len(levels.values) for levels in categoricals) ** 2,
        f"a dummy for each of {len(largest.values):,} levels of column {largest.name!r}",
        "If it identifies rows, leave it out with " + option("columns") + ".",
    )
    return tuple(categoricals)


def codes_in(chunk: Chunk, categoricals: Sequence[Levels]) -> tuple[Chunk, dict[Name, Integers]]:
    """Each categorical column's codes, and the chunk with NaN weights at the rows that a null level omits."""
    codes = {levels.name: levels.codes(chunk.categoricals[levels.name]) for levels in categoricals}
    if all(each.min(initial=0) >= 0 for each in codes.values()):
        return chunk, codes
    table = np.array(list(codes.values())).T
    if (bad := (table < 0) & present_rows(chunk)[:, None]).any():
        row, k = divmod(int(bad.argmax()), len(categoricals))
        _refuse(chunk, row, categoricals[k])
    if chunk.omit:
        chunk = chunk.omitting((table == _NULL).any(axis=1))
    return chunk, codes


def dummies(codes: Integers, count: int) -> NDArray[np.bool_]:
    """A column for each of `count` levels. A negative code is in none."""
    return (np.arange(count, dtype=np.int32)[:, None] == codes.astype(np.int32)).T


def _refuse(chunk: Chunk, row: int, levels: Levels) -> NoReturn:
    if chunk.width:
        select_rows(chunk, slice(0, row)).check()  # an earlier fault is named first
    categorical, place = chunk.categoricals[levels.name], chunk.place(row, repr(levels.name))
    if categorical.codes[row] < 0:
        raise ValueError(f"the data has a missing level at {place}. " + OMIT_ADVICE)
    raise ValueError(
        "the data has the level "
        f"{as_level(categorical.levels[categorical.codes[row]], categorical.zone)!r} at {place}, "
        f"which no row of the fit had. Its levels are {listing(levels.values)}."
    )
