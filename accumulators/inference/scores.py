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
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from chanford.accumulators.arithmetic.projection import Projection
from chanford.accumulators.columns.numbering import Numbering, crossed, labels_in, number_labels
from chanford.accumulators.core.keyed import Keyed, Keys, Pile, add_at
from chanford.accumulators.inference.deletion import Deletions, Model
from chanford.accumulators.inference.one_target import only_target
from chanford.accumulators.inference.sandwich import Sandwich
from chanford.accumulators.least_squares.passes import quick_triangle
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.least_squares.triangle import Triangle, require_room
from chanford.kernels.jit import Floats, Integers, Matrix
from chanford.kernels.least_squares import scores as kernels
from chanford.kernels.least_squares.scores import SCORE, WEIGHT
from chanford.sources import Chunk, Schema, Source
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.long_numbers import about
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
            middle = _lagged_middle(target, lags, source)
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


class _Middle(NamedTuple):
    root: Matrix  # of the Gram matrix, with 1 + p columns
    clusters: int = 0
    blind: Matrix | None = None
    is_whitened: bool = False


def _piece_rows(width: int) -> int:
    return max(32768, 32 * width)


def _triangle_of(rows: Matrix, repeats: Floats | None = None) -> Triangle:
    weights = {} if repeats is None else {"fweights": repeats[:, None]}
    return quick_triangle(Chunk([rows], Schema(rows.shape[1:]), roles=weights))


def _sum_scores(residuals: Projection, chunk: Chunk, slots: Integers, count: int) -> Matrix:
    """For each of `count` slots, the weight of its rows and then the sum of their scores."""
    p, (chunk, origin) = chunk.schema.width, about(chunk, residuals.origin)
    sums = np.zeros((count, kernels.sums_width(p)))
    if not kernels.add_scores(chunk.layout(), origin.flatten(), residuals.matrix.flatten(), slots, sums):
        chunk.refuse()
    return np.ascontiguousarray(sums[:, : SCORE + 1 + p])


# Independent rows: the Gram matrix of the scores is that of [1, x - mean] with the weights f (a e)^2.


class _Rows(NamedTuple):
    triangle: Triangle
    blind: Matrix

    def absorb(self, other: "_Rows") -> "_Rows":
        blind = np.vstack([self.blind, other.blind])
        blind = np.asarray(np.linalg.qr(blind, "r")) if len(blind) > blind.shape[1] else blind
        return _Rows(self.triangle.absorb(other.triangle), blind)


def _row_middle(solution: Solution, residuals: Projection, power: int, source: Source) -> _Middle:
    model = Model.of(solution, math.nan, math.nan, dfbetas=False)
    model = model._replace(projection=residuals if power else residuals._replace(whitener=np.empty((0, 0))))
    summarise = functools.partial(_weigh_rows, model, solution.whitening(), power)
    triangle, blind = source.reduce(summarise, _Rows.absorb, max(4096, 32 * solution.triangle.width))
    return _Middle(solution.moments_of(triangle, residuals.origin), blind=blind if len(blind) else None)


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
) -> _Middle:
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
    return _Middle((axes * np.sqrt(variances.clip(0))).T, min(counts), is_whitened=True)


def _cluster_middle(residuals: Projection, source: Source, read: Callable[[Chunk], Keys]) -> _Middle:
    pile = source.reduce(
        functools.partial(_sum_clusters, residuals, read),
        functools.partial(Pile.plus, merge_at=add_at),
        _CLUSTER_ROWS,
    )
    sums = pile.merged(add_at).states
    if (clusters := int(np.count_nonzero(sums[:, WEIGHT]))) < 2:
        raise OneCluster("clustered errors need at least two clusters, but all rows are in one")
    return _Middle(_triangle_of(sums[:, SCORE:]).factor(centred=False), clusters)


def _sum_clusters(residuals: Projection, read: Callable[[Chunk], Keys], chunk: Chunk) -> Pile:
    keys, slots = number_keys(read(chunk))
    sums = _sum_scores(residuals, chunk, slots, len(keys))
    has_rows = sums[:, WEIGHT] > 0  # rows that lack a label have been given any
    return Pile((Keyed(keys, sums) if has_rows.all() else Keyed(keys[has_rows], sums[has_rows]),))


# Newey and West (1987). Two scores j apart share L + 1 - j windows of length L + 1, which is Bartlett's
# weight. So the middle is the Gram matrix of all moving sums, the series padded with zeros, over L + 1.


class _Stretch(NamedTuple):
    """Consecutive rows: the windows that lie within them, and the scores that others may reach."""

    windows: Triangle
    head: Matrix  # the first L scores, or all if there are fewer
    tail: Matrix

    @classmethod
    def of(cls, scores: Matrix, lags: int, repeats: Floats | None = None) -> "_Stretch":
        windows = np.empty((max(len(scores) - lags, 0), scores.shape[1]))
        if len(windows):
            kernels.sum_windows(scores, windows)
        return cls(_triangle_of(windows, repeats), scores[:lags].copy(), scores[len(windows) :].copy())

    def follow(self, later: "_Stretch", lags: int) -> "_Stretch":
        seam = _Stretch.of(np.vstack([self.tail, later.head]), lags)
        return _Stretch(
            self.windows.absorb(seam.windows).absorb(later.windows),
            self.head if len(self.head) == lags else seam.head,
            later.tail if len(later.tail) == lags else seam.tail,
        )


def _lagged_middle(residuals: Projection, lags: int, source: Source) -> _Middle:
    follow, width = functools.partial(_Stretch.follow, lags=lags), source.schema.width
    series = source.reduce(
        functools.partial(_sum_lags, residuals, lags), follow, max(4096, 32 * width, lags), ordered=True
    )
    before, after = (_Stretch.of(np.zeros((lags, SCORE + 1 + width)), lags) for _ in range(2))
    root = follow(follow(before, series), after).windows.factor(centred=False)[:, SCORE:]
    return _Middle(root / math.sqrt(lags + 1))


def _sum_lags(residuals: Projection, lags: int, chunk: Chunk) -> _Stretch:
    return functools.reduce(functools.partial(_Stretch.follow, lags=lags), _stretches(residuals, lags, chunk))


def _stretches(residuals: Projection, lags: int, chunk: Chunk) -> Iterator[_Stretch]:
    size = max((1 << 18) // chunk.width, 32 * chunk.width, lags)
    for _, piece in pieces(chunk, size):
        scores = _sum_scores(residuals, piece, np.arange(piece.rows), piece.rows)
        present = scores[:, WEIGHT] > 0
        scores = scores if present.all() else scores[present]
        scores[:, WEIGHT] = 0.0
        if piece.fweights is None:
            yield _Stretch.of(scores, lags)
            continue
        # A row is repeated in place. Past L + 1 copies, each further one adds the same window again.
        f = _whole_frequencies(piece, present)
        copies = np.minimum(f, lags + 1).astype(np.int64)
        for rows in np.split(
            np.arange(len(f)), copies.cumsum().searchsorted(range(size, copies.sum(), size))
        ):
            repeats = np.ones(copies[rows].sum())
            repeats[copies[rows].cumsum() - 1] += f[rows] - copies[rows]
            repeated = np.repeat(scores[rows] / f[rows, None], copies[rows], axis=0)
            yield _Stretch.of(repeated, lags, repeats[lags:])


def _whole_frequencies(chunk: Chunk, present: Any) -> Floats:
    assert chunk.fweights is not None
    f = as_floats(chunk.fweights)[:, 0]
    if (broken := present & (f != np.floor(f))).any():
        row = int(broken.argmax())
        raise ValueError(
            f"HAC errors repeat rows in time, so fweights must be whole, but {chunk.place(row)} has {f[row]}"
        )
    return f[present]
