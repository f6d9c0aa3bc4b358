"""Single rows and short runs of a block, for kernels that take Welford's steps."""

from chanford.kernels.blocks.block import Block
from chanford.kernels.jit import inline, inner
from chanford.kernels.simd.primitive import Pointer

FREQUENCY, PRECISION, VALUES = range(3)  # a row with its weights


@inline
def read_row(block: Block, i: int, row: Pointer) -> None:
    """Copy a row out of a weighed block. An absent one is all zeros, and a bad one is not finite."""
    weight = block.weights[i]
    row[FREQUENCY] = block.frequencies[i] if weight > 0.0 else weight
    row[PRECISION] = block.precisions[i] if weight > 0.0 else weight
    for j in range(block.width):
        row[VALUES + j] = block.values[j * block.pitch + i] * (1.0 if weight else 0.0)


@inner
def restore_weights(block: Block, rows: int) -> None:
    """Undo the padding of a block that was short, and yet is not the last."""
    for i in range(rows):
        block.frequencies[i] = block.weights[i] = 1.0
