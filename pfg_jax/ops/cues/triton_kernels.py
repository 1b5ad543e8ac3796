"""The GPU kernels of the frequency cues."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from pfg_jax.ops.triton_stencil import gather_neighbors, load_row, locate_lanes, locate_row, shift_row


@triton.jit
def _apply_filters(neighbors: tl.tuple) -> tuple:
    """From the nine neighbors, returns both Sobel filters, the Laplacian, and the local mean and variance."""
    sobel_x = neighbors[2] - neighbors[0] + 2 * (neighbors[5] - neighbors[3]) + neighbors[8] - neighbors[6]
    sobel_y = neighbors[6] - neighbors[0] + 2 * (neighbors[7] - neighbors[1]) + neighbors[8] - neighbors[2]
    laplacian = neighbors[1] + neighbors[3] + neighbors[5] + neighbors[7] - 4 * neighbors[4]
    total = neighbors[0]
    squares = neighbors[0] * neighbors[0]
    for i in tl.static_range(1, 9):
        total += neighbors[i]
        squares += neighbors[i] * neighbors[i]
    mean = total * (1 / 9)
    return sobel_x, sobel_y, laplacian, mean, squares * (1 / 9) - mean * mean


@triton.jit
def forward(
    xs: tensor, sums: tensor,
    CHANNELS: constexpr, HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr,
    LANES: constexpr, VECTOR: constexpr, ROW_COUNT: constexpr, BLOCKS: constexpr,
) -> None:  # fmt: skip
    """A thread sums one row's cues over a run of CHANNELS channels. `sums` is [runs, 3, H, N, W]."""
    tl.static_assert(ROW_COUNT == 1)
    run = tl.program_id(0) // BLOCKS
    row, start, column = locate_lanes(tl.program_id(0) % BLOCKS, BATCH, WIDTH, LANES, VECTOR, ROW_COUNT)
    channel_size: constexpr = HEIGHT * BATCH * WIDTH
    gradient = tl.zeros((LANES, VECTOR), tl.float32)
    curvature = tl.zeros((LANES, VECTOR), tl.float32)
    spread = tl.zeros((LANES, VECTOR), tl.float32)
    for i in range(CHANNELS):
        rows = ()  # type: tuple
        for shift in tl.static_range(-1, 2):
            location = locate_row(row + shift, start, column, HEIGHT, BATCH, WIDTH, VECTOR)
            rows = rows + (load_row(xs + (run * CHANNELS + i) * channel_size, location),)
        sobel_x, sobel_y, laplacian, _, variance = _apply_filters(gather_neighbors(rows))
        gradient += tl.sqrt(sobel_x * sobel_x + sobel_y * sobel_y + 1e-6)
        curvature += tl.abs(laplacian)
        spread += tl.maximum(variance, 0)
    offsets, masks = locate_row(row, start, column, HEIGHT, BATCH, WIDTH, VECTOR)
    sums += 3 * run * channel_size + offsets[1]
    tl.store(sums, gradient, masks[1])
    tl.store(sums + channel_size, curvature, masks[1])
    tl.store(sums + 2 * channel_size, spread, masks[1])


@triton.jit
def _load_wide_row(
    xs: tensor, row: tensor, start: tensor, column: tensor,
    HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr, VECTOR: constexpr,
) -> tuple:  # fmt: skip
    """Returns three rows: around the column to the left, the thread's own columns, and that to the right."""
    offsets, masks = locate_row(row, start, column, HEIGHT, BATCH, WIDTH, VECTOR)
    own = load_row(xs, (offsets, masks))
    second_left = tl.load(xs + offsets[0] - 1, masks[1] & (column > 1), 0).to(tl.float32)
    first = tl.load(xs + offsets[0] + 1, masks[1], 0).to(tl.float32)
    last = tl.load(xs + offsets[2] - 1, masks[1], 0).to(tl.float32)
    second_right = tl.load(xs + offsets[2] + 1, masks[1] & (column + VECTOR + 1 < WIDTH), 0).to(tl.float32)
    return (second_left, own[0], first), own, (last, own[2], second_right)


@triton.jit
def _differentiate_filters(rows: tl.tuple, cotangents: tl.tuple) -> tuple:
    """Returns the cotangents of both Sobel filters and the Laplacian, and two terms of the variance's."""
    sobel_x, sobel_y, laplacian, mean, variance = _apply_filters(gather_neighbors(rows))
    slope = cotangents[0] * tl.rsqrt(sobel_x * sobel_x + sobel_y * sobel_y + 1e-6)
    laplacian_grad = tl.where(laplacian < 0, -cotangents[1], cotangents[1])
    deviation_grad = tl.where(variance > 0, cotangents[2] * (2 / 9), 0)
    return slope * sobel_x, slope * sobel_y, laplacian_grad, deviation_grad, deviation_grad * mean


@triton.jit
def backward(
    xs: tensor, cotangents: tensor, x_grad: tensor,
    HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr,
    LANES: constexpr, VECTOR: constexpr, ROW_COUNT: constexpr, BLOCKS: constexpr,
) -> None:  # fmt: skip
    """`cotangents`, [3, H, N, W], are those of the sums over all channels.

    Each row's filters add to the gradient of three rows, so the loop stores one row behind its position.
    """
    first_row, start, column = locate_lanes(tl.program_id(0) % BLOCKS, BATCH, WIDTH, LANES, VECTOR, ROW_COUNT)
    channel_size: constexpr = HEIGHT * BATCH * WIDTH
    xs += tl.program_id(0) // BLOCKS * channel_size
    x_grad += tl.program_id(0) // BLOCKS * channel_size
    above = _load_wide_row(xs, first_row - 2, start, column, HEIGHT, BATCH, WIDTH, VECTOR)
    middle = _load_wide_row(xs, first_row - 1, start, column, HEIGHT, BATCH, WIDTH, VECTOR)
    grad_above = tl.zeros((LANES, VECTOR), tl.float32)
    grad_middle = tl.zeros((LANES, VECTOR), tl.float32)
    for i in range(-1, ROW_COUNT + 1):
        row = first_row + i
        below = _load_wide_row(xs, row + 1, start, column, HEIGHT, BATCH, WIDTH, VECTOR)
        location = locate_row(row, start, column, HEIGHT, BATCH, WIDTH, VECTOR)
        gradient = load_row(cotangents, location)
        curvature = load_row(cotangents + channel_size, location)
        spread = load_row(cotangents + 2 * channel_size, location)
        parts = ()  # type: tuple
        for j in tl.static_range(3):
            rows = (above[j], middle[j], below[j])
            parts = parts + (_differentiate_filters(rows, (gradient[j], curvature[j], spread[j])),)
        terms = ()  # type: tuple
        for j in tl.static_range(5):
            terms = terms + (shift_row((parts[0][j], parts[1][j], parts[2][j])),)
        sobel_x, sobel_y, laplacian, deviation, mean = terms
        horizontal = sobel_x[0] - sobel_x[2]
        vertical = sobel_y[0] + 2 * sobel_y[1] + sobel_y[2]
        factor = deviation[0] + deviation[1] + deviation[2]
        shared = horizontal + laplacian[1] - (mean[0] + mean[1] + mean[2])
        offsets, masks = locate_row(row - 1, start, column, HEIGHT, BATCH, WIDTH, VECTOR)
        finished = grad_above + shared - vertical + factor * above[1][1]
        tl.store(x_grad + offsets[1], finished, masks[1] & (i > 0))
        own_row = horizontal + laplacian[0] + laplacian[2] - 5 * laplacian[1]
        grad_above = grad_middle + shared + own_row + factor * middle[1][1]
        grad_middle = shared + vertical + factor * below[1][1]
        above = middle
        middle = below
