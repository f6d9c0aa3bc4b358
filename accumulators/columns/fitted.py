"""Matching the rows that are given to a fit with the columns, targets and weights that it had."""

import math
import os
from typing import Any

import numpy as np

from chanford.accumulators.arithmetic.projection import Projection
from chanford.accumulators.columns.encoding import Encoding
from chanford.accumulators.least_squares.solution import Solution
from chanford.sources import Data, NanPolicy, Schema, Source, open_source


class Matching:
    """The part of `Fit` that opens rows."""

    _solution: Solution
    _schema: Schema  # of the predictors
    _targets: Schema
    _nan_policy: NanPolicy
    _inputs: Schema  # of the rows that were added
    _kept: list[int] | None  # which of their columns are predictors, if not all
    _encoding: Encoding | None  # how they came from categorical columns

    def _weights_again(self, method: str, fweights: Data, aweights: Data) -> dict[str, Data]:
        """The weights given, or else the columns that held the fit's."""
        if self._solution.forgets:
            raise ValueError(f"{method} needs each row's weight, which a fit with a halflife does not know")
        weights, known = {"fweights": fweights, "aweights": aweights}, self._solution.triangle.weighted_by
        for kind, given in weights.items():
            if given is None and kind in known:
                if known[kind] is None:
                    raise ValueError(f"this fit has {kind}, so {method} needs them too: pass {kind}=")
                weights[kind] = known[kind]
            elif given is not None and kind not in known:
                raise ValueError(f"this fit has no {kind}, so {method} cannot take any")
        return weights

    def _open(self, X: Data, y: Data = None, **options: Any) -> Source:
        """The predictors in X, by name or by position."""
        if self._encoding:
            return self._encoding.open(X, y, nan_policy=self._nan_policy, **options)
        if not self._schema.width:  # the data only gives the number of rows
            return open_source(X, y, columns=[], may_be_empty=True, nan_policy=self._nan_policy, **options)
        like: Schema | None = self._schema._replace(chosen=True)
        # Rows without names may hold the predictors alone, or every column that was added.
        if self._kept is not None and (self._inputs.names is None or isinstance(X, np.ndarray)):
            inputs, width = self._inputs, _width(X)
            if inputs.positions and width in (None, inputs.among):
                like, options["columns"] = None, [inputs.positions[j] for j in self._kept]
            elif width in (None, inputs.width):
                like, options["columns"] = None, self._kept
        return open_source(X, y, like=like, nan_policy=self._nan_policy, **options)

    def _open_with_targets(self, X: Data, y: Data, **options: Any) -> Source:
        if y is None and self._targets.chosen and (names := self._targets.names):
            y = list(names) if self._targets.shape else names[0]
        source = self._open(X, y, needs_y=True, **options)
        if source.targets is None or source.targets.width != self._targets.width:
            found = source.targets.width if source.targets else "none"
            raise ValueError(f"the fit has {self._targets.width} target column(s), but y has {found}")
        return source

    def _residuals_in(self, source: Source) -> Projection:
        """The residuals of the source's rows, whose named targets may come in another order."""
        residuals, p = self._solution.residuals(), self._solution.predictors
        if source.targets and source.targets.width > 1 and (order := source.targets.order_in(self._targets)):
            rows = [*range(p), *(p + k for k in order)]
            return residuals._replace(origin=residuals.origin[:, rows], matrix=residuals.matrix[rows])
        return residuals


def _width(X: Data) -> int | None:
    """The number of columns of an array or a list, and None where that is not known unread."""
    if isinstance(X, (list, tuple)) and X and not isinstance(X[0], (str, os.PathLike)):
        is_pair = isinstance(X[0], tuple) and np.ndim(X[0][0])
        shape = np.shape(X[0][0] if is_pair else X[0])  # of a row, or of a chunk
        return shape[-1] if shape else 1
    return math.prod(X.shape[1:]) if hasattr(X, "shape") else None
