"""`Moments` that stay on a GPU for as long as the rows come from there."""

import contextlib
from typing import Any, Self

from chanford.accumulators.core.accumulator import Held
from chanford.accumulators.covariance.cuda_backlog import GROWTH, SHELF_BYTES, Backlog, OnHost
from chanford.accumulators.covariance.moments import Moments
from chanford.kernels.cuda import scatter
from chanford.kernels.cuda.runtime import Declined
from chanford.kernels.cuda.scatter import DeviceState, States
from chanford.kernels.cuda.shelf import LARGEST
from chanford.kernels.jit import Matrix
from chanford.sources.tables.cuda_arrays import open_batch


class DeviceMoments(Moments):
    """Reading `states` brings them to the host for good, so whatever is not overridden here runs there.

    The content may change its form while it is shared, but never its value.
    """

    __slots__ = ("_content",)
    _content: Backlog | States

    @classmethod
    def of(cls, content: Backlog | States, like: Moments | None = None) -> Self:
        states: Any = content
        return cls(states, like.rounding, like.resolution) if like else cls(states)

    @property
    def states(self) -> Matrix:
        self._content = states = scatter.on_host(self._settled())
        return states

    @states.setter
    def states(self, states: Matrix) -> None:
        self._content = states

    def _settled(self) -> States:
        if isinstance(content := self._content, Backlog):
            self._content = content = content.total()
        return content

    @property
    def heads(self) -> Matrix:
        return _heads(self._settled())

    @property
    def width(self) -> int:
        content = self._content
        return Moments(_heads(content.done if isinstance(content, Backlog) else content)).width

    def is_empty(self) -> bool:
        return not isinstance(self._content, Backlog) and super().is_empty()

    def copy(self) -> Self:
        states = self._settled()
        return self.of(states if isinstance(states, DeviceState) else states.copy(), self)

    def _merge_states(self, other: Moments) -> bool:
        theirs = other._settled() if isinstance(other, DeviceMoments) else other.states
        if (states := scatter.merged(self._settled(), theirs)) is not None:
            self._content = states
        return states is not None

    def covariance(self, ddof: float) -> Matrix:
        if isinstance(state := self._settled(), DeviceState):
            with contextlib.suppress(Declined):
                return scatter.read_covariance(state, ddof)
        return super().covariance(ddof)

    def correlation(self) -> Matrix:
        if isinstance(state := self._settled(), DeviceState):
            with contextlib.suppress(Declined):
                return scatter.read_correlation(state)
        return super().correlation()

    def __reduce__(self) -> tuple[Any, ...]:
        return Moments, (self.states, self.rounding, self.resolution)


def _heads(states: States) -> Matrix:
    return states.head[None] if isinstance(states, DeviceState) else states


def with_batch(held: Held[Moments], X: Any, on_host: OnHost) -> Held[Moments] | None:
    """What is held and X, if that is a small batch of sound rows, with no new columns or resolution."""
    moments, schema, _ = held
    batch = None if schema.names or schema.positions else open_batch(X, schema.shape)
    if batch is None or GROWTH * batch.size > SHELF_BYTES or not moments.has_seen(batch.dtype):
        return None
    content = moments._content if isinstance(moments, DeviceMoments) else moments.states
    try:
        if not isinstance(content, Backlog):
            if moments.is_empty() or not scatter.is_below(content, LARGEST):
                return None
            content = Backlog.after(content, moments.width == 1, on_host, batch)
        backlog = content.plus(batch)
    except Declined:
        return None
    return backlog and Held(DeviceMoments.of(backlog, moments), schema)
