"""The effects of a call, and a number for each of their levels."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from chanford.accumulators.arithmetic.dense import with_gaps_marked
from chanford.accumulators.columns.numbering import Numbering, number_labels
from chanford.accumulators.panels.links import require_few_links
from chanford.sources import Chunk, Source
from chanford.sources.arguments.inputs import is_dask
from chanford.sources.chunks.selection import present_rows
from chanford.sources.columns.label_identity import as_level


def effect_roles(absorb: Any) -> tuple[list[tuple[str, ...]], dict[str, Any]]:
    """The roles that make up each effect, and what was given for each."""
    is_list = isinstance(absorb, list) and len(absorb) <= 16
    several = is_list and all(
        isinstance(each, (str, tuple)) or np.ndim(each) or is_dask(each) for each in absorb
    )
    groups, roles = [], dict[str, Any]()
    for k, effect in enumerate(absorb if several else [absorb]):
        is_crossed = isinstance(effect, tuple) and len(effect) <= 16
        own = (
            {f"absorb[{k}][{m}]": each for m, each in enumerate(effect)}
            if is_crossed
            else {f"absorb[{k}]": effect}
        )
        groups.append(tuple(own))
        roles |= own
    if not groups or not all(groups):
        raise ValueError("absorb lists no effect: give a column's name, or leave it out")
    return groups, roles


class Coding(NamedTuple):
    """The effects, the largest first, and then any clusters."""

    numberings: list[Numbering]
    effects: int  # how many of those are effects
    ways: Sequence[int] = ()  # which of them are clusters

    @classmethod
    def of(cls, source: Source, groups: list[tuple[str, ...]], clusters: Sequence[str] = ()) -> "Coding":
        """That takes a pass. A cluster that is also an effect is numbered once."""
        source.watch()
        named = {source.references.get(group[0]): group for group in groups if len(group) == 1} | {None: None}
        ways = [named.get(source.references.get(role)) or (role,) for role in clusters]
        numberings = number_labels(source, [*groups, *(way for way in ways if way not in groups)])
        numberings[: len(groups)] = sorted(numberings[: len(groups)], key=lambda each: -each.size)
        return cls(numberings, len(groups), [k for k, each in enumerate(numberings) if each.roles in ways])

    @property
    def sizes(self) -> list[int]:
        return [each.size for each in self.numberings[: self.effects]]

    def require_leverage(self) -> None:
        """Refuse, before any further pass, effects whose exact leverage is out of reach."""
        require_few_links(sum(self.sizes[1:]))

    def without_clusters(self) -> "Coding":
        return self._replace(numberings=self.numberings[: self.effects], ways=())

    def coded(self, chunk: Chunk) -> Iterator[Chunk]:
        """The chunk with the role "levels", which numbers them in turn. A row that is absent has any."""
        chunk, codes, start = (
            with_gaps_marked(chunk),
            np.empty((chunk.rows, len(self.numberings)), np.int32),
            0,
        )
        for k, numbering in enumerate(self.numberings):
            own = numbering.codes(chunk)
            if own.min(initial=0) < 0:
                if (unseen := (own < 0) & present_rows(chunk)).any():
                    row = int(unseen.argmax())
                    level = ", ".join(repr(as_level(chunk.roles[role][row])) for role in numbering.roles)
                    raise ValueError(
                        f"absorb has the level {level} at {chunk.place(row)}, which no row of the fit had"
                    )
                own = own.clip(0)
            np.add(own, start, out=codes[:, k], casting="unsafe")
            start += numbering.size
        yield chunk.with_roles(levels=codes)
