"""Categorical columns as dummies: their levels, and a source whose chunks hold the dummies."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from chanford.accumulators.columns.levels import Levels, codes_in, dummies, levels_in, unite
from chanford.sources import Chunk, Data, Expected, Name, Options, Schema, Source, open_source
from chanford.sources.chunks.selection import pieces, select_columns


class Encoding(NamedTuple):
    """How the columns of X become predictors: each categorical column gives way to its dummies.

    A categorical column's first level has no dummy. Without an intercept the first categorical column keeps
    it, as in R, since otherwise that level's mean would be forced to zero.
    """

    inputs: Schema  # of the columns that are numbers
    order: tuple[Name, ...]  # all columns: their names, or else their positions in the input
    categoricals: tuple[Levels, ...]
    intercept: bool

    def terms(self) -> Iterator[tuple[Name, Levels | None, int]]:
        """Each column, with its levels if it is categorical, and the first level that has a dummy."""
        categoricals, first = {levels.name: levels for levels in self.categoricals}, int(self.intercept)
        for name in self.order:
            yield name, categoricals.get(name), first
            first |= name in categoricals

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
        """The source with dummies for its categorical columns. An unknown level is an error."""
        return self._applied(source, self.schema())

    def _applied(self, source: Source, schema: Schema) -> Source:
        return source.transformed(functools.partial(_encode_chunk, self, schema), schema)

    def open(self, X: Data, options: Options, expected: Expected, **roles: Data) -> Source:
        """`open_source` for other rows with the same columns, encoded."""
        categoricals = [levels.name for levels in self.categoricals]
        if self.inputs.names is None and not self.inputs.chosen:
            expected = expected._replace(like=self.inputs)
        else:
            options = options._replace(columns=list(self.order))
        source = open_source(X, options._replace(categorical=categoricals), expected, **roles)
        if len(source.categorical_names) > len(categoricals):
            name = next(name for name in source.categorical_names if name not in categoricals)
            raise ValueError(f"column {name!r} is categorical, but it held numbers in the fit")
        # A table with names reports its categoricals by those, even if they were asked for by position.
        names = dict(
            zip([name for name in self.order if name in categoricals], source.categorical_names, strict=True)
        )
        renamed = tuple(levels._replace(name=names[levels.name]) for levels in self.categoricals)
        order = tuple(names.get(name, name) for name in self.order)
        return self._replace(order=order, categoricals=renamed)._applied(source, self.schema())


def encode(source: Source, intercept: bool) -> tuple[Source, Encoding | None]:
    """The source with dummies for its categoricals, if it has any. Finding their levels takes a pass."""
    if not source.categorical_names:
        return source, None
    if not source.repeatable:
        raise ValueError(
            "categorical columns take a pass of their own here, but an iterator can be read only once. "
            "Pass a list of chunks, or a function that returns a new iterator."
        )
    source.watch()
    encoding = Encoding(source.schema, source.column_order, source.reduce(levels_in, unite), intercept)
    for levels in encoding.categoricals:
        levels.require_base()
    return encoding.apply(source), encoding


def _encode_chunk(encoding: Encoding, schema: Schema, chunk: Chunk) -> Iterator[Chunk]:
    chunk, codes = codes_in(chunk, encoding.categoricals)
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
        yield dataclasses.replace(piece, arrays=arrays, schema=schema, categoricals={})


def rows_with_dummies(width: int) -> int:
    """As many rows as take 4 MiB in bytes, but enough to outweigh the merge of their summary."""
    return max((4 << 20) // max(width, 16), 32 * width)
