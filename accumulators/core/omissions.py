"""Warning when `nan_policy="omit"` leaves out most of the rows."""

import operator
import warnings
from collections import Counter

import numpy as np

from chanford.accumulators.core.hints import stack_level
from chanford.accumulators.core.summary import Summary
from chanford.sources import Chunk, Source
from chanford.sources.chunks.chunk import as_floats, reads_devices
from chanford.sources.chunks.roles import WEIGHTS
from chanford.sources.chunks.selection import dense_pieces, select_rows
from chanford.sources.system.messages import option

_LEAST_ROWS = 10  # omitted, before it is worth a warning
_SAMPLE_VALUES = 1 << 14  # of a chunk


class Omissions:
    """Passes over `source` note which columns have gaps. Data in memory is looked at only if need be."""

    def __init__(self, source: Source) -> None:
        self._gaps: list[Counter[str]] = []
        observe = source.omit and not source.in_memory
        self.source = source.observed(_count_gaps, operator.iadd, self._gaps.append) if observe else source

    def warn_if_most(self, summary: Summary, advice: str = "") -> bool:
        """Warn if the summary of the source omitted most of its rows, and say whether it did."""
        if not self.source.omit:
            return False
        rows, omitted = self.source.rows or 0, summary.omitted.sum()
        if omitted < max(_LEAST_ROWS, rows // 2 + 1):
            return False
        gaps = self._gaps[0] if self._gaps else self.source.reduce(_count_gaps, operator.iadd)
        worst = [name for name, count in gaps.most_common() if 10 * count >= max(gaps.values())]
        named = ", ".join(worst[:12]) + f" and {len(worst) - 12:,} more" * (len(worst) > 12)
        cause = f" Most gaps are in {named}: consider leaving some of those out." if worst else ""
        warnings.warn(
            option("nan_policy", "omit") + f" left out {omitted:,.0f} of {rows:,} rows.{cause}{advice}",
            stacklevel=stack_level(),
        )
        return True


@reads_devices
def _count_gaps(chunk: Chunk) -> Counter[str]:
    """About how many values each column lacks. Rows on a device are not fetched for that."""
    if chunk.device:
        return Counter()
    step = chunk.rows * chunk.width // _SAMPLE_VALUES | 1
    sample, width = select_rows(chunk, np.arange(0, chunk.rows, step)), chunk.schema.width
    if sample.is_sparse:
        _, sample = next(dense_pieces(sample, sample.rows))
    counts, gaps = (
        np.hstack([np.isnan(as_floats(array)).sum(axis=0) for array in sample.arrays]),
        Counter[str](),
    )
    for j in np.flatnonzero(counts).tolist():
        gaps[f"column {chunk.schema.name_of(j)}" if j < width else "y"] += step * int(counts[j])
    for name, categorical in sample.categoricals.items():
        gaps[f"column {name!r}"] += step * int((categorical.codes < 0).sum())
    if sample.roles.keys() <= set(WEIGHTS):  # a gap in another role is marked in the weights too
        for name, weights in sample.roles.items():
            gaps[name] += step * int(np.isnan(as_floats(weights)).sum())
    return +gaps
