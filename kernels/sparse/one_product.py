"""Sparse rows times a vector."""

import numpy as np

from chanford.kernels.jit import Floats, GivenFloats, GivenIndices, Integers, entry


@entry
def multiply_rows(
    starts: Integers, columns: GivenIndices, values: GivenFloats, vector: Floats, offset: float, out: Floats
) -> bool:
    """out = offset + rows @ vector. Returns whether every column is the vector's, and all is finite."""
    probe = 0.0
    for i in range(len(out)):
        total = 0.0
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            j = np.uint32(columns[k])
            if j >= len(vector):
                return False
            total += values[k] * vector[j]
        out[i] = total + offset
        probe += out[i] * 0.0
    return probe == 0.0
