"""Reading a source back, for the tests of every kind of input."""

import operator

import numpy as np

from chanford import sources
from chanford.sources.chunks.chunk import as_floats
from chanford.sources.files.opening import open_files
from chanford.sources.tables.table import NUMBERS


def open_source(X, y=None, *, needs_y=False, **keywords):
    """A source from flat keywords: options, what is expected, and roles."""
    options, expected = (
        kind(**{name: keywords.pop(name) for name in kind._fields if name in keywords})
        for kind in (sources.Options, sources.Expected)
    )
    return sources.open_source(X, options, expected._replace(y=needs_y), y=y, **keywords)


def cells(chunk):
    return np.hstack([np.empty((chunk.rows, 0)), *map(as_floats, chunk.arrays)])


def collect(source, read=cells):
    """`read(chunk)` of every chunk, end to end."""
    return np.concatenate(source.reduce(lambda chunk: [np.array(read(chunk))], operator.add))


def values_of(*args, **kwargs):
    """The columns of X and then y, as the kernels would see them."""
    return collect(open_source(*args, **kwargs))


def row_numbers(chunk, part):
    part[:] = chunk.offset + np.arange(chunk.rows)


def list_columns(path):
    """The names of a file's numeric columns, and those of its others."""
    sample = open_files(path).sample
    numeric = [name for j, name in enumerate(sample.schema.names) if sample.holds(j) == NUMBERS]
    return numeric, [name for name in sample.schema.names if name not in numeric]
