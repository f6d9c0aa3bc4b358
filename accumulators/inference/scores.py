"""The passes that estimate a sandwich covariance from the scores w e [1, x - mean].

Each ends with a triangular factor of some rows, whose Gram matrix is the middle of the sandwich:
the scores themselves for HC, their sums by key for clusters, and their moving sums for HAC. Squares
are never multiplied by (X'WX)^-1, so the errors are as accurate as the fit.
"""

import dataclasses
import functools
import itertools
import math
import numbers
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chanford.accumulators.arithmetic.projection import Projection
from chanford.accumulators.columns.numbering import Numbering, crossed, labels_in, number_labels
from chanford.accumulators.core.keyed import Keyed, Keys, Pile, add_at
from chanford.accumulators.inference.deletion import Deletions, Model
from chanford.accumulators.inference.lags import lagged_middle
from chanford.accumulators.inference.middle import Middle, sum_scores, triangle_of
from chanford.accumulators.inference.one_target import only_target
from chanford.accumulators.inference.sandwich import Sandwich
from chanford.accumulators.least_squares.passes import quick_triangle
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.least_squares.triangle import Triangle, require_room
from chanford.kernels.jit import Integers, Matrix
from chanford.kernels.least_squares.scores import SCORE, WEIGHT
from chanford.sources import Chunk, Source
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.selection import pieces, select_rows
from chanford.sources.columns.labels import number_keys
from chanford.sources.system.messages import option

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster")

_CLUSTER_ROWS = 1 << 18  # in a chunk: each may hold every cluster, and its sums have to be merged
_LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}  # a squared residual is divided by (1 - h)^power


class OneCluster(ValueError):
    """The rows of a fit are all in one cluster."""


def check_cov_type(cov_type: str, maxlags: int | None, clustered: bool, ridge: float) -> str:
    """The kind of errors that the arguments ask for."""
    if cov_type not in COV_TYPES:
        raise ValueError(f"cov_type must be one of {', '.join(COV_TYPES)}; got {cov_type!r}")
    if clustered and cov_type not in ("nonrobust", "cluster"):
        clash = option("cov_type", cov_type)
        raise ValueError(option("cluster") + " chooses clustered errors, so it cannot go with " + clash)
    if cov_type == "cluster" and not clustered:
        raise ValueError("clustered errors need cluster=: a label for each row, or a column's name")
    if (cov_type == "HAC") != (maxlags is not None):
        raise ValueError(
            option("cov_type", "HAC") + " and " + option("maxlags") + " go together: give both or neither"
        )
    if maxlags is not None and (isinstance(maxlags, bool) or not isinstance(maxlags, numbers.Integral)):
        raise TypeError(f"maxlags must be an integer; got {maxlags!r:.60}")
    if maxlags is not None and maxlags < 0:
        raise ValueError(f"maxlags cannot be negative; got {maxlags}")
    if ridge and (clustered or cov_type != "nonrobust"):
        raise ValueError("a ridge fit has no standard errors, robust or not, since the penalty biases it")
    return "cluster" if clustered else cov_type


def estimate_sandwich(
    solution: Solution, residuals: Projection, source: Source, cov_type: str, maxlags: int | None
) -> Sandwich:
    """One pass for each target, over the rows of the fit. `residuals` are those of the source's chunks."""
    triangle, p, lags = solution.triangle, solution.predictors, int(maxlags or 0)
    count = triangle.count
    require_room(p)
    if lags and lags >= count:
        raise ValueError(f"maxlags must be less than the number of rows, {count:,.15g}; got {lags}")
    if residuals.targets is not None:
        return _by_target(
            solution, np.arange(len(solution.ssr))[residuals.targets], source, cov_type, maxlags
        )
    df, roots = count - solution.rank - solution.absorbed, []
    ways = cluster_roles(source) if cov_type == "cluster" else []
    numberings = number_labels(source, [(role,) for role in ways]) if len(ways) > 1 else []
    for k, squares in enumerate(solution.squares()[p:]):
        # In this unit w e is near 1, so that its square neither overflows nor underflows.
        unit = math.sqrt(triangle.weight) * math.sqrt(squares or triangle.weight) / count
        target = residuals._replace(matrix=residuals.matrix[:, k : k + 1] / unit, offsets=np.zeros(1))
        if cov_type == "cluster":
            middle = (
                _multiway_middle(solution, target, source, numberings)
                if numberings
                else _cluster_middle(target, source, functools.partial(labels_in, ways[0]))
            )
        elif cov_type == "HAC":
            middle = lagged_middle(target, lags, source)
        else:
            middle = _row_middle(solution, target, _LEVERAGE_POWERS[cov_type], source)
        correction = count / df if cov_type == "HC1" and df > 0 else 1.0 if df > 0 else math.nan
        if clusters := middle.clusters:  # Stata's correction
            correction *= clusters / (clusters - 1) * (count - 1) / (df or 1)
        whitened = middle.root if middle.is_whitened else solution.whitened(middle.root)
        roots.append(whitened * (unit * math.sqrt(correction)))
    description = {
        "cluster": f"robust to correlation within {clusters:,} clusters"
        + f", the fewest of {len(ways)} ways" * (len(ways) > 1),
        "HAC": f"robust to unequal variances and autocorrelation (HAC, maxlags={lags})",
    }.get(cov_type, f"robust to unequal variances ({cov_type})")
    error = Model.of(solution, math.nan, math.nan, dfbetas=False).leverage_error
    floors = np.minimum(
        error * np.sqrt(solution.squares()[p:]), 1e-6 * np.sqrt(solution.ssr / count)
    ).tolist()
    return Sandwich(description, clusters - 1 if clusters else df, roots, cov_type, middle.blind, floors)


def _by_target(
    solution: Solution, columns: Integers, source: Source, cov_type: str, maxlags: int | None
) -> Sandwich:
    """For many targets, passes that each read one: the column of y that `columns` gives for it."""
    parts, marked = [], bool(solution.triangle.omitted[0])
    for k, column in enumerate(columns.tolist()):
        one = solution.target(k)
        parts.append(
            estimate_sandwich(one, one.residuals(), only_target(source, column, marked), cov_type, maxlags)
        )
    return parts[0]._replace(
        roots=[part.roots[0] for part in parts], floors=[part.floors[0] for part in parts]
    )


def _piece_rows(width: int) -> int:
    return max(32768, 32 * width)


# Independent rows: the Gram matrix of the scores is that of [1, x - mean] with the weights f (a e)^2.


class _Rows(NamedTuple):
    triangle: Triangle
    blind: Matrix

    def absorb(self, other: "_Rows") -> "_Rows":
        blind = np.vstack([self.blind, other.blind])
        blind = np.asarray(np.linalg.qr(blind, "r")) if len(blind) > blind.shape[1] else blind
        return _Rows(self.triangle.absorb(other.triangle), blind)


def _row_middle(solution: Solution, residuals: Projection, power: int, source: Source) -> Middle:
    model = Model.of(solution, math.nan, math.nan, dfbetas=False)
    model = model._replace(projection=residuals if power else residuals._replace(whitener=np.empty((0, 0))))
    summarise = functools.partial(_weigh_rows, model, solution.whitening(), power)
    triangle, blind = source.reduce(summarise, _Rows.absorb, max(4096, 32 * solution.triangle.width))
    return Middle(solution.moments_of(triangle, residuals.origin), blind=blind if len(blind) else None)


def _weigh_rows(model: Model, whitening: Projection, power: int, chunk: Chunk) -> _Rows:
    def summarise(piece: Chunk) -> _Rows:
        f, a = (1.0 if w is None else as_floats(w)[:, 0] for w in (piece.fweights, piece.aweights))
        with np.errstate(all="ignore"):
            rows = Deletions(model, piece)
            present, weights = ~np.isnan(rows.residuals), f * (a * rows.residuals) ** 2
            weights = weights / rows.freedom**power if power else weights
        # At leverage 1 the weight is 0 / 0, and so is the variance of all that depends on the row.
        undefined = np.isnan(weights)
        weights[undefined], alone = (
            0.0,
            np.flatnonzero(
                undefined & present & (rows.leverage - piece.roles.get("leverage", 0) > model.leverage_error)
            ),
        )
        blind = np.empty((len(alone), whitening.matrix.shape[1]))
        if len(alone):
            whitening.products(select_rows(piece, alone), blind)
            blind /= np.linalg.norm(blind, axis=1, keepdims=True)
        weighed = dataclasses.replace(piece, roles={"fweights": weights[:, None]}, omit=False)
        return _Rows(quick_triangle(weighed), blind)

    return functools.reduce(
        _Rows.absorb, (summarise(piece) for _, piece in pieces(chunk, _piece_rows(chunk.width)))
    )


# Clusters.


def cluster_roles(source: Source) -> list[str]:
    return [role for role in source.roles if role.startswith("cluster")]


def _multiway_middle(
    solution: Solution, residuals: Projection, source: Source, numberings: list[Numbering]
) -> Middle:
    """Inclusion and exclusion over the ways of clustering (Cameron, Gelbach and Miller, 2011).

    Negative eigenvalues become zero, in whitened coordinates, so that the repair does not depend on units.
    """
    size, counts = 1 + solution.whitener.shape[1], []
    middle = np.zeros((size, size))
    for count in range(1, len(numberings) + 1):
        for ways in itertools.combinations(numberings, count):
            own = _cluster_middle(residuals, source, crossed(ways).codes)
            whitened = solution.whitened(own.root)
            middle -= (-1) ** count * whitened.T @ whitened
            counts.append(own.clusters)
    variances, axes = np.linalg.eigh(middle)
    return Middle((axes * np.sqrt(variances.clip(0))).T, min(counts), is_whitened=True)


def _cluster_middle(residuals: Projection, source: Source, read: Callable[[Chunk], Keys]) -> Middle:
    pile = source.reduce(
        functools.partial(_sum_clusters, residuals, read),
        functools.partial(Pile.plus, merge_at=add_at),
        _CLUSTER_ROWS,
    )
    sums = pile.merged(add_at).states
    if (clusters := int(np.count_nonzero(sums[:, WEIGHT]))) < 2:
        raise OneCluster("clustered errors need at least two clusters, but all rows are in one")
    return Middle(triangle_of(sums[:, SCORE:]).factor(centred=False), clusters)


def _sum_clusters(residuals: Projection, read: Callable[[Chunk], Keys], chunk: Chunk) -> Pile:
    keys, slots = number_keys(read(chunk))
    sums = sum_scores(residuals, chunk, slots, len(keys))
    has_rows = sums[:, WEIGHT] > 0  # rows that lack a label have been given any
    return Pile((Keyed(keys, sums) if has_rows.all() else Keyed(keys[has_rows], sums[has_rows]),))
