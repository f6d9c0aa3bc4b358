"""Copying, saving and `+`, which accumulators and windows share."""

import os
import threading
from typing import Any, Self

from chanford.accumulators.core.hints import Hinted
from chanford.accumulators.saving.fields import Fields
from chanford.accumulators.saving.state_file import write_tree

_forks = 0  # between the first process and this one


def _count_fork() -> None:
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_count_fork)


class Mergeable(Hinted):
    """A subclass has `merge`, and never changes in place what it holds."""

    _locks: dict[int, Any]

    @property
    def _lock(self) -> Any:
        """One for each process. A forked child would otherwise wait for ever for a thread that it lacks."""
        return self._locks.get(_forks) or self._locks.setdefault(_forks, threading.RLock())

    def merge(self, other: Self) -> Self:
        raise NotImplementedError

    def copy(self) -> Self:
        """An independent copy with the same rows."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _locks={})
        return twin

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state to `path`, atomically, for `cf.load` to read back bit for bit."""

        write_tree(self._to_fields(), path)

    def _to_fields(self) -> Fields:
        """What a state file holds, as docs/file-format.md lists."""
        if not type(self).__module__.startswith("chanford."):
            raise TypeError(f"cannot save a {type(self).__name__}, only chanford's own accumulators")
        return {"kind": type(self).__name__}

    def __iadd__(self, other: Self) -> Self:
        return self.merge(other)

    def __add__(self, other: Self) -> Self:
        return self.copy().merge(other)

    def __radd__(self, zero: int) -> Self:
        return self.copy() if isinstance(zero, int) and zero == 0 else NotImplemented  # for sum()
