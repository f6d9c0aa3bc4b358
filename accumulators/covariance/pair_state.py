"""Pairwise deletion as an accumulator, whose named columns may come and go."""

import math
from typing import Any, NoReturn, Self

import numpy as np

from chanford.accumulators.core.accumulator import Accumulator, Held, as_counts
from chanford.accumulators.core.checks import as_number, check_ddof, require_table
from chanford.accumulators.core.clock import STOPPED, Clock
from chanford.accumulators.covariance.moments import Moments
from chanford.accumulators.covariance.pairwise import Pairs, pair_states, reduce_pairs, require_room
from chanford.accumulators.covariance.passes import column_moments
from chanford.accumulators.covariance.updates import MomentAccumulator
from chanford.accumulators.saving.fields import Fields, checked_states
from chanford.kernels.covariance.pairwise import FLIPPED, PAIR_SIZE
from chanford.kernels.jit import Floats, Integers
from chanford.kernels.states.scatter import entry_count, new_stack
from chanford.sources import Chunk, Data, Options, Schema, Source, open_source


class PairMoments(Moments):
    """A state of two columns for each pair, for the upper triangle row by row."""

    __slots__ = ()

    @classmethod
    def of_chunk(cls, chunk: Chunk) -> Self:
        (moments := cls(pair_states(chunk))).omitted[:] = 0.0
        moments.omitted[moments.diagonal] = column_moments(chunk).omitted
        return moments

    @property
    def columns(self) -> int:
        return math.isqrt(2 * len(self.states))

    @property
    def diagonal(self) -> Integers:
        return self._places(own := np.arange(self.columns), own)

    def _places(self, low: Integers, high: Integers) -> Integers:
        return low * self.columns - low * (low + 1) // 2 + high

    def step(self, row: Floats, frequency: float, precision: float) -> bool:
        return False  # a row costs O(d^2) anyway, so it may as well go through `update`

    def widened(self, columns: list[int], clock: Clock) -> tuple[Self, Clock]:
        """The moments of these columns and their clock. Column -1 is a new one, with no rows."""
        if columns == list(range(self.columns)):
            return self, clock
        down, across = (np.array(columns)[each] for each in np.triu_indices(len(columns)))
        is_new = (down < 0) | (across < 0)
        places = np.where(is_new, 0, self._places(np.minimum(down, across), np.maximum(down, across)))
        states, is_flipped = self.states[places], down > across
        states[is_flipped], states[is_new] = states[is_flipped][:, FLIPPED], new_stack(1, 2)
        return type(self)(states), clock.for_states(lambda each: np.where(is_new, each.max(), each[places]))


class Pairwise(MomentAccumulator):
    """What differs from `Covariance` when each pair of columns uses the rows that have both."""

    _omits_rows = False

    def mean(self) -> Any:
        """The weighted mean of each column, over the rows that have it."""
        moments, schema = self._pairs()
        return schema.vector(Moments(moments.states[moments.diagonal]).means()[::2])

    def var(self, ddof: float = 1) -> Any:
        """The variance of each column, over the rows that have it."""
        moments, schema = self._pairs()
        return schema.vector(
            Moments(moments.states[moments.diagonal]).variances(check_ddof(ddof))[::2].copy()
        )

    def std(self, ddof: float = 1) -> Any:
        """The standard deviation of each column, over the rows that have it."""
        return self.var(ddof) ** 0.5

    def cov(self, ddof: float = 1, *, min_periods: int = 0) -> Any:
        """Each pair's covariance, or NaN under `min_periods` rows. The matrix may be indefinite."""
        moments, schema = self._pairs()
        return schema.matrix(
            Pairs(moments.states, schema.width).covariance(
                check_ddof(ddof), as_number(min_periods, "min_periods")
            )
        )

    def corr(self, *, min_periods: int = 0) -> Any:
        """Each pair's correlation, or NaN under `min_periods` rows."""
        moments, schema = self._pairs()
        return schema.matrix(
            Pairs(moments.states, schema.width).correlation(as_number(min_periods, "min_periods"))
        )

    def __repr__(self) -> str:
        return super().__repr__().replace("PairwiseCovariance:", "Covariance, pairwise:")

    def _pairs(self) -> tuple[PairMoments, Schema]:
        held: Any = Accumulator._read(self)
        return held.summary, held.schema

    def _read(self) -> NoReturn:
        raise ValueError(
            "a pairwise covariance may be indefinite, so this is not defined. Repair it first, as in "
            "cf.Covariance.from_summary(count, mean, cf.nearest_psd(cov))."
        )

    def _check_removable(self) -> NoReturn:
        raise ValueError("cannot remove rows from a pairwise covariance. Use cf.Window.")

    def _total(self, field: str, whole: bool) -> Any:
        held: Any = self._held
        if held is None:
            return super()._total(field, whole)
        return held.schema.vector(as_counts(getattr(held.summary, field)[held.summary.diagonal], whole))

    def _open(self, X: Data, options: Options, **roles: Data) -> Source:
        options, held = options._replace(nan_policy="omit"), self._held
        if held is None or held.schema.names is None or (held.schema.chosen and options.columns is None):
            return super()._open(X, options, **roles)
        expected = self._expected._replace(ordered=bool(self.halflife), remembered=self._references)
        return open_source(X, options, expected, **roles)

    def _add(self, source: Source, elapsed: Any = None) -> Self:
        return Accumulator._add(self, source, elapsed)

    def _summarise(self, source: Source) -> Moments:
        require_table(source.schema)
        return reduce_pairs(source, PairMoments.of_chunk, PairMoments.absorb)

    def _absorb(self, new: Any, *more: Any, clock: Clock = STOPPED, **options: Any) -> None:
        """Both sides first get all the columns. A copy does that, so that a failure changes nothing."""
        with self._lock:
            old: Any = (twin := self.copy())._held
            if old and old.schema.names and new.schema.names:
                names = tuple(dict.fromkeys([*old.schema.names, *new.schema.names]))
                require_room(len(names))
                schema = old.schema._replace(shape=(len(names),), names=names, grid=None)
                schema = old.schema if names == old.schema.names else schema
                (twin._held, twin._clock), (new, clock) = (
                    _widened(old, twin._clock, schema),
                    _widened(new, clock, schema),
                )
            Accumulator._absorb(twin, new, *more, clock=clock, **options)  # type: ignore[misc]
            self._held, self._clock, self._references = twin._held, twin._clock, twin._references

    @staticmethod
    def _summary_from(fields: Fields, schema: Schema, width: int) -> Moments:
        return PairMoments(checked_states(fields["states"], entry_count(width, 0), 2, PAIR_SIZE))


def _widened(held: Any, clock: Clock, schema: Any) -> tuple[Held[Moments], Clock]:
    positions = {name: j for j, name in enumerate(held.schema.names)}
    moments, clock = held.summary.widened([positions.get(name, -1) for name in schema.names], clock)
    return Held(moments, schema), clock
