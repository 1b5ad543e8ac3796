"""Triton helpers for programs that hold one [height, width] plane of a planar array in registers.

The plane lies in the corner of a [ROWS, COLUMNS] block, whose sides are powers of two.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def first_plane(
    clip: tensor, HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr, ROWS: constexpr, COLUMNS: constexpr
) -> tuple:
    """The addresses of a clip's plane in channel 0, and which of the block's cells lie in it."""
    row, column = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    return (row * BATCH + clip) * WIDTH + column, (row < HEIGHT) & (column < WIDTH)
