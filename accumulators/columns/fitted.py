"""Matching the rows that are given to a result with the columns that it was computed from."""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chanford.accumulators.columns.encoding import Encoding
from chanford.accumulators.columns.formulas import Formula
from chanford.sources import Data, Expected, Name, Options, Schema, Source, open_source
from chanford.sources.arguments.options import TABLE


class FittedColumns(NamedTuple):
    """The columns that a result was computed from. Every result opens further rows through these."""

    schema: Schema  # of the predictors
    targets: Schema | None = None
    encoding: Encoding | Formula | None = None  # how they came from other columns
    inputs: Schema | None = None  # if they are only some of the columns that were added: those,
    kept: Sequence[int] = ()  # and their positions among them
    omitted_by: tuple[
        Name | None, ...
    ] = ()  # if rows lacked a cluster label: its column, or None for an array

    def only(self, kept: list[int]) -> "FittedColumns":
        inputs = self.schema
        names = tuple(inputs.names[j] if inputs.names else f"x{j}" for j in kept)
        schema = Schema((len(kept),), names, inputs.pandas, inputs.chosen)
        return self._replace(schema=schema, inputs=inputs, kept=kept)

    def open(self, X: Data, options: Options, expected: Expected = TABLE, **roles: Data) -> Source:
        """The predictors in X, by name or by position. It may have other columns too."""
        if self.encoding and (isinstance(self.encoding, Formula) or self.encoding.order):
            return self.encoding.open(X, options, expected._replace(may_be_empty=True), **roles)
        if (columns := self._positions_in(X) if self.schema.width else []) is not None:
            return open_source(
                X, options._replace(columns=columns), expected._replace(may_be_empty=True), **roles
            )
        try:
            return open_source(X, options, expected._replace(like=self.schema._replace(chosen=True)), **roles)
        except ValueError as error:
            if self.schema.width > 1 and hasattr(X, "iloc") and X.ndim == 1:
                raise ValueError(f"{error}. X is 1-D: for one row, pass df.iloc[[i]]") from None
            raise

    def open_with_targets(
        self, X: Data, y: Data, options: Options, expected: Expected = TABLE, **roles: Data
    ) -> Source:
        """The same with y, which may be left out if the fit had it by name."""
        targets = self.targets
        assert targets is not None
        if y is None and targets.chosen and targets.names:
            y = list(targets.names) if targets.shape else targets.names[0]
        source = self.open(X, options, expected._replace(y=True), y=y, **roles)
        if source.targets is None or source.targets.width != targets.width:
            found = source.targets.width if source.targets else "none"
            raise ValueError(f"the fit has {targets.width} target column(s), but y has {found}")
        return source

    def _positions_in(self, X: Data) -> list[int] | None:
        """Rows without names may hold the predictors alone, or every column that was added."""
        if (inputs := self.inputs) and (inputs.names is None or isinstance(X, np.ndarray)):
            width = _width(X)
            if inputs.positions and width in (None, inputs.among):
                return [inputs.positions[j] for j in self.kept]
            if width in (None, inputs.width):
                return list(self.kept)
        return None


def _width(X: Data) -> int | None:
    """The number of columns of an array or a list, and None where that is not known unread."""
    if isinstance(X, (list, tuple)) and X and not isinstance(X[0], (str, os.PathLike)):
        is_x_and_y = isinstance(X[0], tuple) and np.ndim(X[0][0])
        shape = np.shape(X[0][0] if is_x_and_y else X[0])  # of a row, or of a chunk
        return shape[-1] if shape else 1
    return math.prod(X.shape[1:]) if hasattr(X, "shape") else None
