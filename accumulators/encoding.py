"""Categorical columns as dummies: their levels, and a source whose chunks hold the dummies."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from chanford.accumulators.levels import Levels, codes_in, dummies, levels_in, unite
from chanford.accumulators.projection import pieces
from chanford.sources import Chunk, Data, Name, Schema, Source, open_source
from chanford.sources.selection import select_columns


class Encoding(NamedTuple):
    """How the columns of X become predictors: each factor gives way to its dummies.

    A factor's first level has no dummy. Without an intercept the first factor keeps it, as in R, since
    otherwise that level's mean would be forced to zero.
    """

    inputs: Schema  # of the columns that are numbers
    order: tuple[Name, ...]  # all columns: their names, or else their positions in the input
    factors: tuple[Levels, ...]
    intercept: bool
    counted_by: tuple[Name, ...] = ()  # if there are no columns, one of the input's, which gives the rows

    def terms(self) -> Iterator[tuple[Name, Levels | None, int]]:
        """Each column, with its levels if it is a factor, and the first level that has a dummy."""
        factors, first = {levels.name: levels for levels in self.factors}, int(self.intercept)
        for name in self.order:
            yield name, factors.get(name), first
            first |= name in factors

    def predictors(self) -> dict[Name, list[Name]]:
        """The predictors that each column becomes."""
        predictors: dict[Name, list[Name]] = {}
        for name, levels, first in self.terms():
            shown = name if self.inputs.names is not None else f"x{name}"
            predictors[shown] = [f"{shown}[{each}]" for each in levels.values[first:]] if levels else [shown]
        return predictors

    def schema(self) -> Schema:
        names = tuple(itertools.chain(*self.predictors().values()))
        return Schema((len(names),), names, self.inputs.pandas)

    def apply(self, source: Source) -> Source:
        """The source with dummies in place of its factors. A level that is not one of ours is an error."""
        return cast(Source, _Encoded(source, self))

    def open(self, X: Data, y: Data = None, **options: Any) -> Source:
        """`open_source` for other rows with the same columns, encoded."""
        if not self.order:
            return self.apply(open_source(X, y, columns=[], categorical=list(self.counted_by), **options))
        factors = [levels.name for levels in self.factors]
        if self.inputs.names is None and not self.inputs.chosen:
            source = open_source(X, y, like=self.inputs, categorical=factors, **options)
        else:
            source = open_source(X, y, columns=list(self.order), categorical=factors, **options)
        if len(source.factor_names) > len(factors):
            name = next(name for name in source.factor_names if name not in factors)
            raise ValueError(f"column {name!r} is categorical, but it held numbers in the fit")
        # A table with names reports its factors by those, even if they were asked for by position.
        names = dict(zip([name for name in self.order if name in factors], source.factor_names, strict=True))
        renamed = tuple(levels._replace(name=names[levels.name]) for levels in self.factors)
        order = tuple(names.get(name, name) for name in self.order)
        return cast(Source, _Encoded(source, self._replace(order=order, factors=renamed), self.schema()))


def wanted_factors(X: Data, categorical: Sequence[Name] | None) -> Sequence[Name] | None:
    """`categorical` for `open_source` in a regression, which also takes every column of categorical dtype."""
    return () if categorical is None and not isinstance(X, np.ndarray) else categorical


def encode(source: Source, intercept: bool) -> tuple[Source, Encoding | None]:
    """The source with dummies for its factors, if it has any. Finding their levels takes a pass."""
    if not source.factor_names:
        return source, None
    if not source.repeatable:
        raise ValueError(
            "categorical columns take a pass of their own here, but an iterator can be read only once. "
            "Pass a list of chunks, or a function that returns a new iterator."
        )
    encoding = Encoding(source.schema, source.column_order, source.reduce(levels_in, unite), intercept)
    return encoding.apply(source), encoding


class _Encoded:
    """A source whose passes see each chunk as a few shorter ones, so that dummies take little memory."""

    factor_names = ()

    def __init__(self, source: Source, encoding: Encoding, schema: Schema | None = None) -> None:
        self._source, self.schema = source, schema or encoding.schema()
        self._pieces = functools.partial(_encode_chunk, encoding, self.schema)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def reduce(self, summarise: Any, merge: Any, *more: Any, **options: Any) -> Any:
        each = functools.partial(_reduce_pieces, self._pieces, summarise, merge)
        return self._source.reduce(each, merge, *more, **options)

    def map(self, function: Any, *more: Any, **options: Any) -> Any:
        return self._source.map(functools.partial(_map_pieces, self._pieces, function), *more, **options)

    def write(self, function: Any, *more: Any) -> None:
        self._source.write(functools.partial(_map_pieces, self._pieces, function), *more)

    def scan(self, step: Any, carry: Any) -> Any:
        return self._source.scan(functools.partial(_scan_pieces, self._pieces, step), carry)

    def scan_into(
        self, step: Any, carry: Any, shape: Any, out: Any = None, every: int = 1, *more: Any
    ) -> Any:
        each = functools.partial(_scan_pieces_into, self._pieces, step, every)
        return self._source.scan_into(each, carry, shape, out, every, *more)


Pieces = Callable[[Chunk], Iterator[tuple[slice, Chunk]]]


def _reduce_pieces(encoded: Pieces, summarise: Any, merge: Any, chunk: Chunk) -> Any:
    return functools.reduce(merge, (summarise(piece) for _, piece in encoded(chunk)))


def _map_pieces(encoded: Pieces, function: Any, chunk: Chunk, out: Any) -> None:
    for rows, piece in encoded(chunk):
        function(piece, out[rows])


def _scan_pieces(encoded: Pieces, step: Any, carry: Any, chunk: Chunk) -> Any:
    return functools.reduce(step, (piece for _, piece in encoded(chunk)), carry)


def _scan_pieces_into(encoded: Pieces, step: Any, every: int, carry: Any, chunk: Chunk, out: Any) -> Any:
    first = -(-chunk.offset // every)
    for _, piece in encoded(chunk):
        start, stop = (-(-row // every) - first for row in (piece.offset, piece.offset + piece.rows))
        carry = step(carry, piece, out[start:stop])
    return carry


def _encode_chunk(encoding: Encoding, schema: Schema, chunk: Chunk) -> Iterator[tuple[slice, Chunk]]:
    chunk, codes = codes_in(chunk, encoding.factors)
    for rows, piece in pieces(chunk, rows_with_dummies(schema.width)):
        arrays, done, waiting = [], 0, 0
        for name, levels, first in encoding.terms():
            if levels is None:
                waiting += 1
                continue
            arrays += select_columns(piece.arrays, done, done + waiting)
            arrays.append(dummies(codes[name][rows], len(levels.values))[:, first:])
            done, waiting = done + waiting, 0
        arrays += select_columns(piece.arrays, done, done + waiting)
        arrays += select_columns(piece.arrays, piece.schema.width, piece.width)
        arrays = [array for array in arrays if array.shape[1]] or [np.zeros((piece.rows, 1), bool)[:, :0]]
        yield rows, dataclasses.replace(piece, arrays=arrays, schema=schema, factors={})


def rows_with_dummies(width: int) -> int:
    """As many rows as take 4 MiB in bytes, but enough to outweigh the merge of their summary."""
    return max((4 << 20) // max(width, 16), 32 * width)
