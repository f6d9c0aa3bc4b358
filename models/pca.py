"""`pca`: principal components from the smaller side of the data.

The rows are kept until they are as many as the columns, and only then summarised.
"""

import copy
import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.arithmetic.choice import Arithmetic
from chanford.accumulators.core.checks import check_ddof, require_table
from chanford.accumulators.core.omissions import Omissions
from chanford.accumulators.core.summary import NO_ROWS
from chanford.accumulators.covariance.matrix_methods import components_of
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.covariance.passes import (
    check_arithmetic,
    column_moments,
    reduce_scatter,
    resolved_moments,
    summarise_covariance,
)
from chanford.accumulators.covariance.row_space import CentredRows
from chanford.accumulators.geometry.components import PrincipalComponents, Spreads
from chanford.accumulators.geometry.eigenvectors import most_components
from chanford.sources import Axis, Chunk, Data, Dim, Name, NanPolicy, Options, open_source, require_memory
from chanford.sources.chunks.selection import only_columns

_LEAST_COLUMNS = 64  # with fewer, the d x d way takes no longer


def pca(
    X: Data,
    k: float | None = None,
    *,
    ddof: float = 1,
    axis: Axis = 0,
    dim: Dim = None,
    fweights: Data = None,
    aweights: Data = None,
    columns: Sequence[Name] | None = None,
    nan_policy: NanPolicy = "raise",
    arithmetic: Arithmetic = "float64",
    threads: int | None = None,
    progress: bool | None = None,
) -> PrincipalComponents:
    """The first `k` principal components of X, (n, d), or for k < 1 that share of the variance. One pass.

    They are exact, and take O(min(n, d) d) memory. Wide data has at most n of them. A row may be a stack,
    such as a map. With `nan_policy="omit"`, a column that has no value at all gets NaN loadings, and costs no
    rows.

    >>> import chanford as cf
    >>> cf.pca([[0, 0], [3, 4], [6, 8]], 1).components
    array([[0.6, 0.8]])
    """
    ddof, arithmetic = check_ddof(ddof), check_arithmetic(arithmetic)
    options = Options(nan_policy, threads, progress, columns, None, axis, dim)
    source = open_source(X, options, fweights=fweights, aweights=aweights)
    schema, rows = source.schema, source.rows
    if not schema.shape:
        require_table(schema)
    most_components(k, schema.width)
    may_be_wide = schema.width >= _LEAST_COLUMNS and (rows or 0) < schema.width
    if not (may_be_wide or source.omit):
        moments = summarise_covariance(source, resolved=True, arithmetic=arithmetic).require_rows()
        return components_of(moments, k, ddof, schema, nan_policy)
    side, omissions = min(rows or 0, schema.width), Omissions(source)
    require_memory(
        8 * side * (schema.width + 4 * side), f"the components of {schema.width:,} columns", "Use fewer."
    )
    summarise = functools.partial(_Part.of, may_be_wide, not source.in_memory, arithmetic)
    kept, content = reduce_scatter(
        omissions.source, summarise, functools.partial(_Part.absorb, arithmetic=arithmetic)
    )
    marks = None if kept.all() else kept
    if not content:
        raise ValueError(NO_ROWS)
    if isinstance(content, Moments):
        omissions.warn_if_most(content.require_rows())
        return components_of(content, k, ddof, schema, nan_policy, marks)
    centred = CentredRows(content, threads, arithmetic)
    omissions.warn_if_most(Moments(centred.moments.states[:1]))
    variances, axes = centred.leading_axes(k, ddof)
    found = Spreads(centred.origin, centred.moments.variances(ddof), centred.relative_noise(), marks)
    return PrincipalComponents(variances, axes, found, schema, nan_policy)


class _Part(NamedTuple):
    """Some rows, in the columns that any of them has."""

    kept: NDArray[np.bool_]
    content: Moments | list[Chunk]

    @classmethod
    def of(cls, may_be_wide: bool, copies: bool, arithmetic: Arithmetic, chunk: Chunk) -> "_Part":
        kept = np.ones(chunk.width, bool)
        if chunk.omit and not (kept := column_moments(chunk).counts > 0).all():
            chunk = only_columns(chunk, kept)
        if not (kept.any() and chunk.rows):
            return cls(kept, [])
        if not may_be_wide:
            return cls(kept, resolved_moments(chunk, 0, arithmetic))
        if copies:  # its arrays may be filled again
            arrays, roles = copy.deepcopy((chunk.arrays, chunk.roles))
            chunk = dataclasses.replace(chunk, arrays=arrays, roles=roles, locate=None)
        return cls(kept, [chunk])

    def absorb(self, other: "_Part", arithmetic: Arithmetic) -> "_Part":
        """Where the other has a column that these rows lack, they are all incomplete."""
        kept = self.kept | other.kept
        parts = [part.content for part in (self, other) if (part.kept == kept).all() and part.content]
        chunks = [chunk for part in parts if isinstance(part, list) for chunk in part]
        summaries = [part for part in parts if isinstance(part, Moments)]
        if not summaries and sum(chunk.rows for chunk in chunks) < len(kept):
            return _Part(kept, chunks)
        later = (resolved_moments(chunk, 0, arithmetic) for chunk in chunks)
        return _Part(kept, functools.reduce(Moments.absorb, itertools.chain(summaries, later)))
