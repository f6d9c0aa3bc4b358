"""The weighted least squares problem that stands for a generalised linear model near one point."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np

from chanford.accumulators.arithmetic.projection import Projection
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.panels.effects import Effects
from chanford.kernels.jit import Floats, Matrix
from chanford.kernels.models.links import (
    BINOMIAL,
    POISSON,
    RANGE,
    SATURATED,
    TOTALS,
    TOWARDS,
    measure_moves,
    reweigh,
    saturated_likelihood,
)
from chanford.kernels.panels.effects import add_effects
from chanford.kernels.target import LANES
from chanford.sources import Chunk, Source
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.roles import WEIGHTS
from chanford.sources.chunks.selection import present_rows, select_columns, with_columns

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
        """For each row, and then padding to whole vectors. NaN for a row that is omitted."""
        padded = np.full(chunk.rows + -chunk.rows % LANES, self.level)
        own, columns = padded[: chunk.rows], with_columns(chunk, 0, len(self.coef))
        if len(self.coef):
            # Without weights it is faster. A row that they make absent may hold anything, so it can fail.
            projection = Projection(self.origin, matrix=self.coef[:, None], offsets=np.array([self.level]))
            try:
                projection.products(columns.with_roles(fweights=None, aweights=None), own)
            except ValueError:
                chunk.check()
                projection.products(columns, own)
        if self.effects:
            add_effects(chunk.roles["levels"], self.effects, np.require(self.values, None, "W"), own)
        return padded


class Working(NamedTuple):
    family: int
    point: Point | None  # None to start from the outcomes themselves
    step: Point | None = None  # that led there, if the totals are to describe it
    is_first: bool = False  # whether they are to have the saturated likelihood

    def apply(self, source: Source, report: Callable[[Floats], object] | None = None) -> Source:
        """The source with the working response as y, and its precisions. Each pass may `report` its totals.

        Then the precisions are joined to the frequencies, which is faster.
        """
        source = source.transformed(functools.partial(self._chunks, report is not None))
        return source.observed(_totals_in, _add_totals, report) if report else source

    def _chunks(self, joins: bool, chunk: Chunk) -> Iterator[Chunk]:
        p, totals = chunk.schema.width, np.zeros(TOTALS)
        y = _flat(select_columns(chunk.arrays, p, p + 1)[0])
        offsets, f, a = (
            _flat(chunk.roles[role]) if role in chunk.roles else _NONE for role in ("offset", *WEIGHTS)
        )
        eta = (self.point or Point(np.zeros((2, p)), 0.0, np.zeros(p))).at(chunk)
        is_sound = reweigh(
            self.family, self.point is None, y, offsets, f, a, eta, padded := np.empty(len(eta)), totals
        )
        weights = padded[: chunk.rows, None]
        if not is_sound or (not chunk.omit and np.isnan(weights.sum())):
            self._refuse(chunk, y, offsets)
        if self.step:
            measure_moves(self.family, y, padded, self.step.at(chunk), totals)
        if self.is_first:
            totals[SATURATED] = saturated_likelihood(self.family, y, f, a, padded)
        chunk = dataclasses.replace(
            chunk, arrays=[*select_columns(chunk.arrays, 0, p), eta[: chunk.rows, None]]
        )
        if not joins:
            yield chunk.with_roles(aweights=weights)
            return
        weights = np.multiply(weights, f[:, None], out=weights, where=weights > 0) if len(f) else weights
        yield chunk.with_roles(fweights=weights, aweights=None, totals=totals)

    def _refuse(self, chunk: Chunk, y: Floats, offsets: Floats) -> NoReturn:
        chunk.check()
        present = present_rows(chunk)
        if len(offsets) and (infinite := present & np.isinf(offsets)).any():
            raise ValueError(
                f"offset has infinity at {chunk.place(int(infinite.argmax()))}. Leave out rows of no "
                "exposure."
            )
        top, wanted = (
            (1, "0 or 1, or a proportion") if self.family == BINOMIAL else (RANGE, "a count, at least 0")
        )
        if (outside := present & ((y < 0) | (y > top))).any():
            raise ValueError(
                f"y must be {wanted}, but has {y[outside][0]:g} at {chunk.place(int(outside.argmax()))}"
            )
        raise chunk.overflow()


def _flat(column: Any) -> Floats:
    return np.require(as_floats(column)[:, 0], None, ["C", "A"])


def _totals_in(chunk: Chunk) -> Floats:
    return chunk.roles["totals"]


def _add_totals(ours: Floats, theirs: Floats) -> Floats:
    return np.append(ours[:TOWARDS] + theirs[:TOWARDS], np.maximum(ours[TOWARDS:], theirs[TOWARDS:]))


def means_at(family: int, point: Point, chunk: Chunk) -> Floats:
    from scipy.special import expit

    eta = point.at(chunk)[: chunk.rows] + (chunk.roles["offset"][:, 0] if "offset" in chunk.roles else 0.0)
    with np.errstate(over="ignore"):
        return np.exp(eta) if family == POISSON else expit(eta)
