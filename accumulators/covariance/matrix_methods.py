"""What people do with a covariance: invert it, shrink it, and measure distances and directions by it."""

import functools
from typing import Any, Self

import numpy as np

from chanford.accumulators.arithmetic.projection import Projection, far_columns
from chanford.accumulators.columns.fitted import FittedColumns
from chanford.accumulators.core.accumulator import Accumulator, Held
from chanford.accumulators.core.checks import as_number
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.geometry.components import PrincipalComponents, Spreads
from chanford.accumulators.geometry.eigenvectors import leading_axes
from chanford.accumulators.geometry.roots import dependent_columns, squared_bures_distance, whitener_of
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.least_squares.cholesky import MOST_INFLATION, factor_and_invert
from chanford.sources import Chunk, Data, NanPolicy, Options, Schema
from chanford.sources.chunks.chunk import reads_sparse
from chanford.sources.columns.schema import listing
from chanford.sources.system.threads import share


class Geometry(Accumulator[Moments]):
    """The methods of `Covariance` that treat it as a matrix."""

    def precision(self, ddof: float = 1) -> Any:
        """The inverse of the covariance, shape (d, d). Raises if that is singular.

        >>> import chanford as cf
        >>> cf.Covariance.from_summary(10, [0, 0], [[2, 1], [1, 1]]).precision()
        array([[ 1., -1.],
               [-1.,  2.]])
        """
        held = self._read()
        whitener = _whitener(held, ddof, None)
        return held.schema.matrix(whitener @ whitener.T)

    def mahalanobis(
        self,
        X: Data,
        squared: bool = False,
        *,
        ddof: float = 1,
        out: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """How far each row of X, (n, d), is from the mean, in standard deviations: shape (n,).

        >>> import chanford as cf
        >>> c = cf.Covariance.from_summary(10, [0, 0], [[4, 0], [0, 1]])
        >>> c.mahalanobis([[2, 0], [0, 2], [6, 4]])
        array([1., 2., 5.])
        """
        held = self._read()
        source = FittedColumns(held.schema).open(X, Options(self.nan_policy, threads, progress))
        projection = Projection(held.summary.mean_pair(), _whitener(held, ddof, threads))
        projection = projection._replace(far=far_columns(held.summary.means(), held.summary.variances(0)))
        fill = projection.squares if squared else functools.partial(_fill_distances, projection)
        return source.label_rows(source.map(fill, out=out), name="mahalanobis")

    def shrunk(self, amount: float = 0.1) -> Self:
        """A copy whose covariance is (1 - amount) C + amount * mean(diag C) * I, which is invertible.

        The target treats all columns alike, so they should be in comparable units.

        >>> import chanford as cf
        >>> cf.Covariance().update([[0, 0], [1, 1], [2, 2]]).shrunk(0.25).cov()
        array([[1.  , 0.75],
               [0.75, 1.  ]])
        """
        if not 0 <= (share := as_number(amount, "amount")) <= 1:
            raise ValueError(f"amount must lie between 0 and 1; got {amount}")
        twin = self.copy()
        held = twin._read()
        twin._held = held._replace(summary=held.summary.shrunk(share))
        return twin

    def pca(self, k: float | None = None, ddof: float = 1) -> PrincipalComponents:
        """The first `k` principal components: all by default, and for k < 1 that share of the variance.

        >>> import chanford as cf
        >>> cf.Covariance.from_summary(10, [0, 0], [[1, 0], [0, 3]]).pca(1)
        <PrincipalComponents: 1 of 2, with 75.0% of the variance>
        """
        summary, schema, _ = self._read()
        return components_of(summary, k, ddof, schema, self.nan_policy)

    def frechet_distance(self, other: "Geometry", ddof: float = 1) -> float:
        """The squared Frechet distance between Gaussians with these means and covariances, as in FID.

        It is |m1 - m2|^2 + tr(C1 + C2 - 2 (C1 C2)^(1/2)). Either covariance may be singular.

        >>> import chanford as cf
        >>> a, b = cf.Covariance.from_summary(9, [0], [[1]]), cf.Covariance.from_summary(9, [3], [[25]])
        >>> a.frechet_distance(b)
        25.0
        """
        if not isinstance(other, Geometry):
            raise TypeError(
                f"frechet_distance takes another Covariance, not a {type(other).__name__}: "
                "pass cf.Covariance().update(data)"
            )
        (ours, schema, _), (theirs, their_schema, _) = self._read(), other._read()
        if order := schema.order_in(their_schema):
            theirs = theirs.take(order)
        gap = (ours.mean_pair() - theirs.mean_pair()).sum(axis=0)
        return float(gap @ gap) + squared_bures_distance(_defined(ours, ddof), _defined(theirs, ddof))


def components_of(
    moments: Moments, k: float | None, ddof: float, schema: Schema, nan_policy: NanPolicy, kept: Any = None
) -> PrincipalComponents:
    covariance = _defined(moments, ddof)
    columns = Spreads(
        moments.mean_pair().copy(), covariance.diagonal().copy(), moments.relative_noise(), kept
    )
    return PrincipalComponents(*leading_axes(covariance, k, moments.count), columns, schema, nan_policy)


def _defined(moments: Moments, ddof: float) -> Matrix:
    covariance = moments.covariance(as_number(ddof, "ddof"))
    if not np.isfinite(ddof + covariance[0, 0]):
        count = moments.count
        raise ValueError(f"there is no covariance with ddof={ddof} of {count:g} row(s): add more rows")
    return covariance


def _whitener(held: Held[Moments], ddof: float, threads: int | None) -> Matrix:
    """Kept with the summary, so that a loop over batches of queries factors the matrix once."""
    summary, ddof = held.summary, as_number(ddof, "ddof")
    if (known := summary.whitener) is None or known[0] != ddof:
        summary.whitener = known = ddof, _find_whitener(held, ddof, threads)
    return known[1]


def _find_whitener(held: Held[Moments], ddof: float, threads: int | None) -> Matrix:
    summary, schema, _ = held
    noise, variances = summary.relative_noise(), summary.variances(ddof)
    # LAPACK only for a doubtful rank: its threads would go on spinning through the pass that follows.
    is_clear = (variances > 0).all() and np.square(noise).sum() * MOST_INFLATION < 1
    if is_clear and (found := factor_and_invert(summary.states, functools.partial(share, threads=threads))):
        return found[1] * np.sqrt(summary.squares()[0] / variances[0])
    if (whitener := whitener_of(covariance := _defined(summary, ddof), noise)) is not None:
        return whitener
    spare = dependent_columns(covariance, noise)
    count, names = summary.count, schema.names or range(schema.width)
    if constant := [names[j] for j in spare if covariance[j, j] == 0]:
        cause = f"these columns are constant: {listing(constant)}. Leave them out"
    elif count <= schema.width:
        cause = f"{count:g} rows are too few for {schema.width} columns. Add rows"
    else:
        cause = f"these columns depend on the others: {listing([names[j] for j in spare])}. Leave them out"
    raise ValueError(
        f"the covariance is singular, since {cause}, or use c.shrunk(amount) with an amount such as 0.01."
    )


@reads_sparse
def _fill_distances(projection: Projection, chunk: Chunk, out: Floats) -> None:
    projection.squares(chunk, out)
    np.sqrt(out, out=out)
