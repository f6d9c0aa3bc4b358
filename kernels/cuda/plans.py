"""How gram.cu divides its work: the shapes within a thread block, and the tiles in each launch."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from chanford.kernels.cuda.runtime import Macros, ceiling

_WORTH_A_LAUNCH = 1000  # rows that a thread block multiplies in about the time that a launch costs


class Plan(NamedTuple):
    """The constants of gram.cu."""

    diagonal: bool  # whether the two strips of a tile are one
    groups: int  # of 8 columns, in a strip
    down: int  # groups in a patch
    across: int
    teams: int  # of one warp for each patch; they share out a block's rows
    packers: int  # warps
    rows: int  # in a block
    stages: int
    resident: int  # thread blocks on a multiprocessor
    rows_per_sum: int  # N equal terms, summed plainly, err by up to N / 4 roundings
    run: int = 1  # rows of one column that neighbouring threads load
    ahead: int = 0
    unrolled: int = 4

    @property
    def strip(self) -> int:
        return 8 * self.groups

    @property
    def patches(self) -> int:
        rights = range(self.across, self.groups + 1, self.across)
        return sum(ceiling(right if self.diagonal else self.groups, self.down) for right in rights)

    @property
    def threads(self) -> int:
        return 32 * (self.teams * self.patches + self.packers)

    @property
    def shared_bytes(self) -> int:
        """The size of `Memory`."""
        block = self.rows * (self.strip * (1 if self.diagonal else 2) + 4)
        return 8 * (self.teams * self.patches * 64 * self.down * self.across + self.stages * (block + 2))

    @property
    def macros(self) -> Macros:
        return (*zip(map(str.upper, self._fields), self, strict=True), ("PATCHES", self.patches))


# For tiles on the diagonal and off it, from the narrowest strips on. Tuned on an H100.
_PLANS = (
    (Plan(True, 1, 1, 1, 4, 8, 256, 2, 3, 128, 4),),
    (Plan(True, 2, 2, 2, 4, 8, 128, 2, 2, 128),),
    (Plan(True, 4, 2, 2, 2, 8, 64, 3, 2, 128),),
    (Plan(True, 8, 2, 2, 1, 8, 64, 2, 1, 128), Plan(False, 8, 4, 4, 1, 4, 16, 3, 2, 128)),
    (Plan(True, 12, 4, 4, 2, 6, 32, 3, 1, 256), Plan(False, 12, 6, 3, 1, 6, 16, 3, 1, 256)),
    (Plan(True, 16, 4, 4, 1, 8, 32, 3, 1, 256), Plan(False, 16, 8, 4, 1, 4, 16, 3, 1, 256, 1, 0, 1)),
)


@functools.cache
def plans_for(width: int, shared_bytes: int, by_column: bool = False, weighs: bool = False) -> list[Plan]:
    """The fewest strips that the shared memory allows, and then the narrowest."""
    fitting = [plans for plans in _PLANS if all(plan.shared_bytes <= shared_bytes for plan in plans)]
    plans = list(min(fitting, key=lambda plans: ceiling(width, plans[0].strip)))
    if by_column:
        plans = [plan._replace(run=4) for plan in plans]
    if weighs:  # the roots need registers too
        plans = [plan._replace(resident=min(plan.resident, 2)) for plan in plans]
    return plans


def waves(plan: Plan, rows: int, width: int, multiprocessors: int) -> Iterator[tuple[int, int, int]]:
    """For each launch: its first tile, its number of tiles, and the thread blocks that share a tile's rows.

    All the thread blocks of a launch run at once and go down the rows together, so they share the cache.
    """
    strips, places = ceiling(width, plan.strip), multiprocessors * plan.resident
    first, tiles = 0, strips if plan.diagonal else strips * (strips - 1) // 2
    while first < tiles:
        count = min(tiles - first, places)
        idle = places % count / places
        if idle > 0.05 and idle * rows / (places // count) > _WORTH_A_LAUNCH:
            count = places // ceiling(places, count)
        yield first, count, min(places // count, ceiling(rows, 4 * plan.rows))
        first += count
