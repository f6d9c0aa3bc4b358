"""Newton's method, as reweighted least squares. It stops when no row's linear predictor moves."""

import contextlib
import functools
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import numpy as np

from chanford.accumulators.core.checks import ConvergenceError
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.least_squares.passes import summarise_triangle
from chanford.accumulators.least_squares.solution import Solution
from chanford.accumulators.least_squares.triangle import Inverted
from chanford.accumulators.panels.coding import Coding
from chanford.accumulators.panels.effects import Effects
from chanford.kernels.jit import Floats
from chanford.kernels.models.links import (
    ASTRAY,
    BINOMIAL,
    COUNT,
    DEVIANCE,
    OUTCOMES,
    SATURATED,
    TOWARDS,
    WEIGHT,
)
from chanford.models.glm.working import Point, Working
from chanford.sources import Chunk, Source
from chanford.sources.chunks.selection import select_rows
from chanford.sources.columns.schema import listing

_SETTLED, _ROUGHLY = 2e-5, 0.05  # a step this small leaves an error of about its square
_PLAIN_STEPS = 7  # after which every step is examined for separation
_SAMPLE_ROWS, _SAMPLE_SHARE = 1 << 15, 8


class SeparationError(ConvergenceError):
    """Some columns predict some outcomes perfectly, so the likelihood has no maximum."""


class Iterate(NamedTuple):
    """The least squares fit at one point."""

    point: Point | None
    solution: Solution
    effects: Effects | None
    totals: Floats
    number: int


class Problem(NamedTuple):
    source: Source  # coded, if there are effects
    family: int
    intercept: bool
    ridge: float
    coding: Coding | None

    def solve(self, max_iter: int) -> Iterate:
        """A sample of a large table gives a start that saves passes. If that fails, all rows start anew."""
        source = self.source
        every = (source.rows or 0) // max(_SAMPLE_ROWS, 200 * source.width)
        if source.in_memory and every >= _SAMPLE_SHARE and not self.coding:
            sample = self._replace(
                source=source.transformed(functools.partial(_every, every)), ridge=self.ridge / every
            )
            with contextlib.suppress(ValueError):
                rough = sample._iterate(None, 12, _ROUGHLY)
                return self._iterate(Point.of(rough.solution, None, None), max_iter, _SETTLED)
        return self._iterate(None, max_iter, _SETTLED)

    def _iterate(self, start: Point | None, max_iter: int, tolerance: float) -> Iterate:
        best = first = self._fit_at(start, None, None, 1)
        ends = (0.0, first.totals[WEIGHT]) if self.family == BINOMIAL else (0.0,)
        if self.intercept and first.totals[OUTCOMES] in ends:
            raise SeparationError(
                "y has only one value or class, at the end of its range, so there is nothing to fit"
            )
        point, share = Point.of(best.solution, best.effects, start), 1.0
        base = start or point.plus(point, -1.0)  # with no start, a first step is halved towards zero
        overshot = np.inf
        for number in range(2, max_iter + 1):
            step = point.plus(base, -1.0)
            noise = _rounding(first, point)
            settled = max(tolerance, 100 * noise)
            is_examined = best.point is not None and (
                number > _PLAIN_STEPS or _typical_move(best, step) < settled
            )
            found = self._fit_at(point, step if is_examined else None, best, number)
            loss = self._loss(found)
            if best.point:
                is_too_far = not loss <= self._loss(best) + _slack(best, noise)
            else:  # no deviance to beat, but means far above the outcomes would take many steps to come down
                has_swollen = found.solution.triangle.weight > 4 * first.solution.triangle.weight
                is_too_far, overshot = not loss <= 1e100 or (has_swollen and not loss >= overshot), loss
            if is_too_far:
                point, share = base.plus(step, 0.5), share / 2
                continue
            towards, astray = found.totals[[TOWARDS, ASTRAY]]
            if not self.ridge and (
                found.solution.rank < first.solution.rank
                or (towards > 0.01 and astray < 1e-9 * min(towards, 1.0))
            ):
                self._refuse(step, first)
            if is_examined and share == 1.0 and max(towards, astray) < settled:
                found.totals[SATURATED] = first.totals[SATURATED]
                return found
            best, base, point, share = found, point, Point.of(found.solution, found.effects, point), 1.0
        raise ConvergenceError(f"glm did not converge in {max_iter} iterations; a larger max_iter= may help")

    def _fit_at(
        self, point: Point | None, step: Point | None, before: Iterate | None, number: int
    ) -> Iterate:
        working, reports, effects = Working(self.family, point, step, before is None), list[Floats](), None
        rows = working.apply(self.source, reports.append)
        if self.coding:
            plain = Working(self.family, point).apply(self.source, _ignore)
            effects = Effects.of(plain, self.coding, _moments_like(before))
            rows = effects.absorbed(rows)
        triangle = summarise_triangle(
            rows, reflects=bool(before and not isinstance(before.solution.triangle, Inverted))
        ).require_rows()
        triangle = effects.with_resolution(triangle, rows.schema.width) if effects else triangle
        solution = Solution.of(triangle, rows.schema.width, self.intercept and not effects, self.ridge)
        return Iterate(point, solution, effects, reports[-1], number)

    def _loss(self, iterate: Iterate) -> float:
        coef = iterate.point.coef if iterate.point else np.zeros(0)
        return float(iterate.totals[DEVIANCE] + self.ridge * coef @ coef)

    def _refuse(self, step: Point, first: Iterate) -> NoReturn:
        """The step points along the columns that separate."""
        schema, moves = self.source.schema, abs(step.coef) * _spreads(first)
        names = [
            (schema.names or [f"x{j}" for j in range(schema.width)])[j]
            for j in np.flatnonzero(moves > 1e-4 * max(moves.max(initial=0), 1e-2))
        ]
        raise SeparationError(
            f"the outcomes are separated by {listing(names, 20) or 'the effects together'}: some are "
            "predicted perfectly, so there is no finite estimate. Leave out those columns or rows"
            + ("." if self.coding else ", or pass ridge=.")
        )


def _every(count: int, chunk: Chunk) -> Iterator[Chunk]:
    yield select_rows(chunk, np.arange(0, chunk.rows, count))


def _ignore(totals: Floats) -> None:
    pass


def _moments_like(before: Iterate | None) -> Moments | None:
    """Those of an earlier step, while they tell the scale of the weights and of the working response."""
    if before is None or before.effects is None:
        return None
    moments = before.effects.moments
    is_alike = 0.25 < before.solution.triangle.weight / moments.weight < 4
    return moments if is_alike and moments.squares()[-1] > 0.01 * moments.weight else None


def _spreads(iterate: Iterate) -> Floats:
    return np.sqrt(iterate.solution.squares()[:-1] / iterate.solution.triangle.weight)


def _rounding(first: Iterate, point: Point) -> float:
    """That of a linear predictor, whose terms cancel if columns are nearly dependent."""
    return float(np.finfo(float).eps * (abs(point.coef) * _spreads(first)).sum())


def _slack(iterate: Iterate, noise: float) -> float:
    """What rounding can add to a deviance, with so much `noise` in each linear predictor."""
    totals = iterate.totals
    return 1e-11 * totals[DEVIANCE] + (1e-13 + noise) * (totals[COUNT] + totals[OUTCOMES])


def _typical_move(iterate: Iterate, step: Point) -> float:
    """The weighted spread of what the step's coefficients add to the rows, which is less than their most."""
    solution = iterate.solution
    moves = np.einsum("ij,j->i", solution.predictor_factor(), step.coef)
    return float(np.sqrt(np.square(moves).sum() / solution.triangle.weight))
