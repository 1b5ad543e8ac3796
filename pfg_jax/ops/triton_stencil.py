"""Triton helpers for 3x3 stencils on planar arrays, without shared memory or warp shuffles.

A thread owns VECTOR adjacent columns of one clip and walks down ROW_COUNT rows. It holds a row as a tuple:
the [LANES, 1] column to the left, its own [LANES, VECTOR] columns, and the column to the right.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def locate_lanes(
    block: tensor,
    BATCH: constexpr,
    WIDTH: constexpr,
    LANES: constexpr,
    VECTOR: constexpr,
    ROW_COUNT: constexpr,
) -> tuple:
    """Returns each thread's first row, its first offset within a row of all clips, and its first column."""
    lane = block * LANES + tl.arange(0, LANES)[:, None]
    lanes_per_row: constexpr = BATCH * WIDTH // VECTOR
    start = lane % lanes_per_row * VECTOR
    return lane // lanes_per_row * ROW_COUNT, start, start % WIDTH


@triton.jit
def locate_row(
    row: tensor, start: tensor, column: tensor,
    HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr, VECTOR: constexpr,
) -> tuple:  # fmt: skip
    """Returns the offsets of a row's three parts within a channel, and their masks."""
    first = row * (BATCH * WIDTH) + start
    mask = (row >= 0) & (row < HEIGHT)
    offsets = (first - 1, first + tl.arange(0, VECTOR)[None, :], first + VECTOR)
    return offsets, (mask & (column > 0), mask, mask & (column + VECTOR < WIDTH))


@triton.jit
def _shift_columns(x: tensor, edge: tensor, FROM_LEFT: constexpr) -> tensor:
    """Shifts `x` by one column and fills in `edge`. Splits and joins only rename a thread's registers."""
    if x.shape[1] == 1:
        shifted = edge
    else:
        even, odd = tl.split(tl.reshape(x, (x.shape[0], x.shape[1] // 2, 2)))
        if FROM_LEFT:
            pairs = tl.join(_shift_columns(odd, edge, True), even)
        else:
            pairs = tl.join(odd, _shift_columns(even, edge, False))
        shifted = tl.reshape(pairs, x.shape)
    return shifted


@triton.jit
def load_row(values: tensor, location: tl.tuple) -> tuple:
    """Loads the parts of a row at a location from `locate_row`, in float32 and with zero padding."""
    offsets, masks = location
    row = ()  # type: tuple
    for i in tl.static_range(3):
        row = row + (tl.load(values + offsets[i], masks[i], 0).to(tl.float32),)
    return row


@triton.jit
def shift_row(row: tl.tuple) -> tuple:
    """Returns the left neighbors of a thread's own columns, those columns, and their right neighbors."""
    left, center, right = row
    return _shift_columns(center, left, True), center, _shift_columns(center, right, False)


@triton.jit
def gather_neighbors(rows: tl.tuple) -> tuple:
    """From three rows, returns the nine neighbors of the middle row's own columns, row by row."""
    return shift_row(rows[0]) + shift_row(rows[1]) + shift_row(rows[2])


@triton.jit
def apply_taps(neighbors: tl.tuple, taps: tl.tuple, FLIP: constexpr) -> tensor:
    total = neighbors[0] * taps[8 if FLIP else 0]
    for i in tl.static_range(1, 9):
        total += neighbors[i] * taps[8 - i if FLIP else i]
    return total
