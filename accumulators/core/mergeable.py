"""Copying, saving and `+`, which accumulators and windows share."""

import functools
import os
import threading
from collections.abc import Mapping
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

    @functools.cached_property
    def metadata(self) -> dict[Any, Any]:
        """Your own notes, such as the last day held. They are saved, and a merge keeps ours."""
        return {}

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
        if "metadata" in vars(self):
            twin.metadata = dict(self.metadata)
        return twin

    def save(self, path: str | os.PathLike[str], metadata: Mapping[Any, Any] | None = None) -> None:
        """Write the state to `path`, atomically, for `cf.load` to read back bit for bit.

        `metadata` replaces the notes in `.metadata`: text, numbers, dates and lists or dicts of those.
        """
        if not isinstance(notes := self.metadata if metadata is None else metadata, Mapping):
            raise TypeError(f"metadata must be a dict; got {metadata!r:.60}")
        write_tree({**self._to_fields(), "metadata": _as_entries(notes)}, path)
        self.metadata = dict(notes)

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


def _as_entries(value: Any) -> Any:
    """Notes with each dict as {"entries": its pairs}, since its keys may be any value, or look like tags."""
    if isinstance(value, Mapping):
        return {"entries": [[key, _as_entries(each)] for key, each in value.items()]}
    return type(value)(map(_as_entries, value)) if type(value) in (list, tuple) else value


def from_entries(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: from_entries(each) for key, each in value["entries"]}
    return type(value)(map(from_entries, value)) if type(value) in (list, tuple) else value
