"""The passes that turn a source into `Moments`."""

import functools
from collections.abc import Callable

import numpy as np

from chanford.accumulators.arithmetic.choice import Arithmetic, kernels_for, scatter_kernel
from chanford.accumulators.arithmetic.dense import BROADEST
from chanford.accumulators.covariance.moments import Moments
from chanford.kernels.covariance import gram
from chanford.kernels.covariance.panels import WIDE
from chanford.kernels.states import scatter
from chanford.sources import Chunk, Source, require_memory
from chanford.sources.chunks.chunk import reads_devices
from chanford.sources.chunks.long_numbers import resolution_of
from chanford.sources.system.threads import thread_count

_LIGHT_VALUES = 1 << 20  # in a chunk that needs only a sum or two of each
_THREAD_ENTRIES = 1 << 20  # scatter entries on all threads together, beyond which they share one state


def summarise_variances(source: Source, spread: bool = True) -> Moments:
    """One state for each column. Without `spread`, only the means have to be finite."""
    return reduce_columns(source, column_moments if spread else _column_means, Moments.absorb)


def reduce_columns[Result](
    source: Source, summarise: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]
) -> Result:
    """`source.reduce`, with the chunks and threads that suit a state for each column."""
    if (width := source.width) > BROADEST:
        return source.reduce(summarise, merge, 32768, "columns")
    return source.reduce(summarise, merge, max(_LIGHT_VALUES // width, 512))


def summarise_covariance(
    source: Source, split: int = 0, resolved: bool = False, arithmetic: Arithmetic = "float64"
) -> Moments:
    """One state for the columns of X and y. With a `split`, only the block that pairs its two sides.

    `resolved` asks for the resolution of the columns, which only a rank needs.
    """
    width, summarise = source.width, resolved_moments if resolved else chunk_moments
    if width > WIDE:
        advice = (
            "Rows are observations: if variables are in the rows, pass rowvar=True or transpose the data."
        )
        require_memory(32 * scatter.entry_count(width, split), f"the covariance of {width:,} columns", advice)
    if split or arithmetic != "float64":
        summarise = functools.partial(summarise, split=split, arithmetic=check_arithmetic(arithmetic))
    if split and gram.is_thin(width, split):
        return source.reduce(summarise, Moments.absorb, 1024)
    return reduce_scatter(source, summarise, Moments.absorb)


def check_arithmetic(arithmetic: Arithmetic) -> Arithmetic:
    if not (isinstance(arithmetic, str) and arithmetic in ("float64", "float32")):
        raise ValueError(f'arithmetic must be "float64" or "float32"; got {arithmetic!r}')
    return arithmetic


def reduce_scatter[Result](
    source: Source, summarise: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]
) -> Result:
    """`source.reduce`, with the chunks and threads that suit a `summarise` which calls `chunk_moments`."""
    width = source.width
    # Panels give the same bits as blocks, so this choice may depend on the threads.
    shared = width > WIDE or (
        width > 256 and thread_count(source.options.threads) * width**2 > _THREAD_ENTRIES
    )
    least_rows = max(4096, 24 * width)
    if source.rows and width <= WIDE:  # two chunks, if they can outweigh their merge
        least_rows = min(least_rows, max(source.rows // 2 + 1, 1024))
    return source.reduce(summarise, merge, least_rows, "columns" if shared else "rows")


@reads_devices
def column_moments(chunk: Chunk) -> Moments:
    return Moments(kernels_for(chunk).column_states(chunk, True))


@reads_devices
def _column_means(chunk: Chunk) -> Moments:
    return Moments(kernels_for(chunk).column_states(chunk, False))


@reads_devices
def chunk_moments(chunk: Chunk, split: int = 0, arithmetic: Arithmetic = "float64") -> Moments:
    return Moments(scatter_kernel(chunk, split, arithmetic)(chunk, split), is_coarse=arithmetic == "float32")


@reads_devices
def resolved_moments(chunk: Chunk, split: int = 0, arithmetic: Arithmetic = "float64") -> Moments:
    moments = chunk_moments(chunk, split, arithmetic)
    if any(array.dtype != np.float64 for array in chunk.arrays):
        moments.resolution = resolution_of(chunk)
    return moments
