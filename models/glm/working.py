"""The weighted least squares problem that stands for a generalised linear model near one point."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from chanford.accumulators.arithmetic.projection import Projection
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.panels.effects import Effects
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.models.links import BINOMIAL, POISSON, TOTALS, TOWARDS, reweigh
from chanford.sources import Chunk, Source
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.selection import select_columns, with_columns

FAMILIES = {"binomial": BINOMIAL, "poisson": POISSON}
_NONE = np.empty(0)


class Point(NamedTuple):
    """A linear predictor: level + (x - origin) . coef, plus the value of each of the row's effects."""

    origin: Matrix
    level: float
    coef: Floats
    values: Floats = _NONE
    effects: int = 0

    @classmethod
    def of(cls, solution: Solution, effects: Effects | None, like: "Point | None") -> "Point":
        """The fit of a solution, about the origin of another point."""
        p, coef = solution.predictors, solution.params[0, 1:]
        centre = effects.origin if effects else solution.origin
        origin = like.origin if like else centre[:, :p].copy()
        level = float(centre[:, p].sum() + (origin - centre[:, :p]).sum(axis=0) @ coef)
        if effects is None:
            return cls(origin, level, coef)
        values = effects.values[:, p] - np.einsum("lj,j->l", effects.values[:, :p], coef)
        return cls(origin, level, coef, values, effects.coding.effects)

    def plus(self, other: "Point", factor: float) -> "Point":
        return self._replace(
            level=self.level + factor * other.level,
            coef=self.coef + factor * other.coef,
            values=self.values + factor * other.values,
        )

    def at(self, chunk: Chunk) -> Floats:
        """For each row; NaN for one that is omitted."""
        result, projection = (
            np.full(chunk.rows, self.level),
            Projection(self.origin, matrix=self.coef[:, None], offsets=np.array([self.level])),
        )
        try:
            if len(self.coef):
                projection.products(with_columns(chunk, 0, len(self.coef)), result)
        except ValueError:
            chunk.refuse()  # which knows the names of the columns
        for codes in chunk.roles["levels"].T[: self.effects] if self.effects else ():
            result += self.values.take(codes)
        return result


class Working(NamedTuple):
    family: int
    point: Point | None  # None to start from the outcomes themselves
    step: Point | None = None  # that led there, if the totals are to describe it

    def apply(self, source: Source, report: Callable[[Floats], object] | None = None) -> Source:
        """The source with the working response as y, and its precisions. Each pass may `report` its totals.

        Then the precisions are joined to the frequencies, which is faster.
        """
        source = source.transformed(functools.partial(self._chunks, report is not None))
        return source.observed(_totals_in, _add_totals, report) if report else source

    def _chunks(self, joins: bool, chunk: Chunk) -> Iterator[Chunk]:
        p, weights, totals = chunk.schema.width, np.empty((chunk.rows, 1)), np.zeros(TOTALS)
        y = np.ascontiguousarray(as_floats(select_columns(chunk.arrays, p, p + 1)[0])[:, 0])
        given = (
            np.ascontiguousarray(as_floats(chunk.roles[role])[:, 0]) if role in chunk.roles else _NONE
            for role in ("offset", "fweights", "aweights")
        )
        eta = (self.point or Point(np.zeros((2, p)), 0.0, np.zeros(p))).at(chunk)
        moves = self.step.at(chunk) if self.step else _NONE
        row = reweigh(self.family, self.point is None, y, *given, moves, eta, weights.ravel(), totals)
        if row >= 0 or (not chunk.omit and np.isnan(weights.sum())):
            chunk.check()
            if not np.isfinite(chunk.roles["offset"][row, 0] if "offset" in chunk.roles else 0.0):
                raise ValueError(f"offset has infinity at {chunk.place(row)}. Leave out rows of no exposure.")
            wanted = "0 or 1, or a proportion" if self.family == BINOMIAL else "a count, at least 0"
            raise ValueError(f"y must be {wanted}, but has {y[row]:g} at {chunk.place(row)}")
        chunk = dataclasses.replace(chunk, arrays=[*select_columns(chunk.arrays, 0, p), eta[:, None]])
        if not joins:
            yield chunk.with_roles(aweights=weights)
            return
        weights = weights if chunk.fweights is None else _joined(as_floats(chunk.fweights), weights)
        yield chunk.with_roles(fweights=weights, aweights=None, totals=totals)


@np.errstate(invalid="ignore")
def _joined(f: Matrix, a: Matrix) -> Matrix:
    return np.where((f == 0) | (a == 0), 0.0, f * a)


def _totals_in(chunk: Chunk) -> Floats:
    return chunk.roles["totals"]


def _add_totals(ours: Floats, theirs: Floats) -> Floats:
    return np.append(ours[:TOWARDS] + theirs[:TOWARDS], np.maximum(ours[TOWARDS:], theirs[TOWARDS:]))


def means_at(family: int, point: Point, chunk: Chunk) -> Floats:
    from scipy.special import expit

    eta = point.at(chunk) + (chunk.roles["offset"][:, 0] if "offset" in chunk.roles else 0.0)
    with np.errstate(over="ignore"):
        return np.exp(eta) if family == POISSON else expit(eta)
