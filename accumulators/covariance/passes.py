"""The passes that turn a source into `Moments`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chanford.accumulators.core.summary import keeping_digits, resolution_of
from chanford.accumulators.covariance.moments import Moments
from chanford.kernels.blocks.block import block_rows
from chanford.kernels.blocks.layout import describe
from chanford.kernels.covariance import gram, panels, variance
from chanford.kernels.covariance.plain_variance import summarise_in_blocks, summarise_in_place
from chanford.kernels.jit import Matrix
from chanford.kernels.states import scatter
from chanford.kernels.states.chan import MEAN
from chanford.sources import Chunk, Source, require_memory
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.chunks.selection import select_columns
from chanford.sources.system.threads import thread_count
from chanford.sources.tables.other_arrays import reads_devices

_LIGHT_VALUES = 1 << 20  # in a chunk that needs only a sum or two of each
_BROADEST = 8192  # beyond this many columns of variances, threads share the columns and not the rows
_WIDE = 640  # beyond this many columns a block outgrows the cache, and panels are faster
_THREAD_ENTRIES = 1 << 20  # scatter entries on all threads together, beyond which they share one state
_STRIP = 256  # columns in a task that centres
_TALL, _BROAD = 144, 1024  # rows and columns of the scatter in a task that multiplies
_PANEL_VALUES = gram.BLOCKS_PER_SUM * 256 * _WIDE


def summarise_variances(source: Source, spread: bool = True) -> Moments:
    """One state for each column. Without `spread`, only the means have to be finite."""
    summarise, width = column_moments if spread else _column_means, source.schema.width
    if width > _BROADEST:
        return source.reduce(summarise, Moments.absorb, 32768, "columns")
    return source.reduce(summarise, Moments.absorb, max(_LIGHT_VALUES // width, 512))


@reads_devices
def _column_means(chunk: Chunk) -> Moments:
    return column_moments(chunk, spread=False)


@reads_devices
@keeping_digits
def column_moments(chunk: Chunk, spread: bool = True) -> Moments:
    if chunk.device:
        from chanford.kernels.cuda.sums import column_states

        return Moments(column_states(chunk.device))
    width = chunk.width
    states = np.empty((width, variance.STATE_SIZE))
    if width <= _BROADEST:
        _fill_columns(states, chunk, chunk.arrays, spread)
    else:
        chunk.share(
            lambda left: _fill_columns(
                states[left : left + _BROAD], chunk, select_columns(chunk.arrays, left, left + _BROAD), spread
            ),
            range(0, width, _BROAD),
        )
    return Moments(states)


def _fill_columns(states: Matrix, chunk: Chunk, arrays: list[NDArray[Any]], spread: bool) -> None:
    """Make `states` those of `arrays`, which are some of the chunk's columns."""
    if not chunk.is_plain:
        states[:], layout = 0.0, describe(arrays, chunk.fweights, chunk.aweights, chunk.omit)
        variance.add_columns(states, layout, block_rows(min(len(states), variance.STRIP), chunk.rows), spread)
        finite = scatter.is_finite(states)
    else:
        finite = _fill_in_place(states, arrays, spread) or summarise_in_blocks(
            states, describe(arrays), spread
        )
    if not finite:
        chunk.refuse()


def _fill_in_place(states: Matrix, arrays: list[NDArray[Any]], spread: bool) -> bool:
    left = 0
    for array in arrays:
        own = states[left : (left := left + array.shape[1])]
        if array.dtype != np.float64 or not summarise_in_place(own, array, spread):
            return False
    return True


def summarise_covariance(source: Source, split: int = 0, resolved: bool = False) -> Moments:
    """One state for the columns of X and y. With a `split`, only the block that pairs its two sides."""
    width = width_of(source)
    if width > _WIDE:
        advice = (
            "Rows are observations: if the data has variables in its rows, pass rowvar=True or transpose it."
        )
        require_memory(32 * scatter.entry_count(width, split), f"the covariance of {width:,} columns", advice)
    summarise = (
        functools.partial(chunk_moments, split=split)
        if split
        else resolved_moments
        if resolved
        else chunk_moments
    )
    if _is_thin(width, split):
        return source.reduce(summarise, Moments.absorb, 1024)
    return reduce_scatter(source, summarise, Moments.absorb)


def _is_thin(width: int, split: int) -> bool:
    """Whether a cross covariance has so few columns on one side that reading the other is the cost."""
    return 0 < min(split, width - split) <= 16 and width <= 1 << 14


def width_of(source: Source) -> int:
    """The number of columns of X and y."""
    return source.schema.width + (source.targets.width if source.targets else 0)


def reduce_scatter[Result](
    source: Source, summarise: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]
) -> Result:
    """`source.reduce`, with the chunks and threads that suit a `summarise` which calls `chunk_moments`."""
    width = width_of(source)
    # Panels give the same bits as blocks, so this choice may depend on the threads.
    shared = width > _WIDE or (width > 256 and thread_count(source.threads) * width**2 > _THREAD_ENTRIES)
    least_rows = max(4096, 24 * width)
    if source.rows and width <= _WIDE:  # two chunks, if they can outweigh their merge
        least_rows = min(least_rows, max(source.rows // 2 + 1, 1024))
    return source.reduce(summarise, merge, least_rows, "columns" if shared else "rows")


@reads_devices
def resolved_moments(chunk: Chunk) -> Moments:
    """`chunk_moments` with the resolution of its columns, which only a rank needs."""
    moments = chunk_moments(chunk)
    if any(array.dtype != np.float64 for array in chunk.arrays):
        moments.resolution = resolution_of(chunk)
    return moments


@reads_devices
@keeping_digits
def chunk_moments(chunk: Chunk, split: int = 0) -> Moments:
    if chunk.device:
        from chanford.accumulators.covariance.cuda_moments import DeviceMoments
        from chanford.kernels.cuda.gram import scatter_states

        return DeviceMoments.of(scatter_states(chunk.device, split))
    width = chunk.width
    if width == 1 and chunk.is_plain:
        return column_moments(chunk)
    states = scatter.new_stack(1, width, split)
    if _is_thin(width, split):
        finite = gram.add_chunk(states, chunk.layout(), block_rows(min(width, 72), chunk.rows))
    elif width > _WIDE or chunk.threads != 1:
        _add_panels(states, chunk, split)
        finite = scatter.is_finite(states)
    else:
        finite = gram.add_chunk(states, chunk.layout(), block_rows(width, chunk.rows))
    if not finite:
        chunk.refuse()
    return Moments(states)


def _add_panels(states: Matrix, chunk: Chunk, split: int) -> None:
    width, rows = chunk.width, block_rows(chunk.width, chunk.rows)
    if chunk.omit:
        marks = np.ones(chunk.rows) if chunk.fweights is None else as_floats(chunk.fweights).flatten()
        panels.mark_incomplete_rows(chunk.layout(), rows, marks)
        chunk = dataclasses.replace(chunk, fweights=marks[:, None])
    layout, room = chunk.layout(), max(_PANEL_VALUES, states.size)
    rows = min(rows, block_rows(width, room // width))
    blocks = max(1, min(gram.BLOCKS_PER_SUM, room // (width * rows), -(-chunk.rows // rows)))
    panel = panels.new_panel(blocks, width, rows)
    strips = [(left, min(left + _STRIP, width)) for left in range(0, width, _STRIP)]
    patches = [
        (top, min(top + _TALL, split or width), left, min(left + _BROAD, width))
        for top in range(0, split or width, _TALL)
        for left in range(split or top, width, _BROAD)
    ]
    patches.sort(key=lambda p: (p[1] - p[0]) * (p[3] - p[2]), reverse=True)
    for first in range(0, chunk.rows, blocks * rows):
        count = min(blocks * rows, chunk.rows - first)
        used, totals = panel[: -(-count // rows)], states[0, :MEAN].copy()
        chunk.share(functools.partial(panels.centre_strip, states, totals, layout, used, rows, first), strips)
        chunk.share(functools.partial(panels.multiply_patch, states, used, rows, count), patches)
