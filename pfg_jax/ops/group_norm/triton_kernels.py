"""The GPU kernels of planar GroupNorm. A program makes two passes over one group of one clip.

A tile is [BLOCK_C channels, pixels of a plane padded to ROWS x COLUMNS].
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def _locate_tile(
    start: tensor, HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr, ROWS: constexpr, COLUMNS: constexpr,
    GROUP_SIZE: constexpr, BLOCK_C: constexpr,
) -> tuple:  # fmt: skip
    """Returns the group's channels from index `start` and their mask, and the tile's offsets and mask."""
    index = start + tl.arange(0, BLOCK_C)[:, None]
    channel = tl.program_id(0) // BATCH * GROUP_SIZE + index
    channel_mask = index < GROUP_SIZE
    pixel = tl.arange(0, ROWS * COLUMNS)[None, :]
    row = pixel // COLUMNS
    column = pixel % COLUMNS
    offsets = ((channel * HEIGHT + row) * BATCH + tl.program_id(0) % BATCH) * WIDTH + column
    return channel, channel_mask, offsets, channel_mask & (row < HEIGHT) & (column < WIDTH)


@triton.jit
def forward(
    xs: tensor, scales: tensor, biases: tensor, result: tensor, statistics: tensor,
    HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr, ROWS: constexpr, COLUMNS: constexpr,
    GROUP_SIZE: constexpr, BLOCK_C: constexpr, EPSILON: constexpr,
) -> None:  # fmt: skip
    """`statistics` is [programs, 2]: the mean and the inverse standard deviation."""
    sums = tl.zeros((BLOCK_C, ROWS * COLUMNS), tl.float32)
    square_sums = tl.zeros((BLOCK_C, ROWS * COLUMNS), tl.float32)
    for start in range(0, GROUP_SIZE, BLOCK_C):
        _, _, offsets, mask = _locate_tile(start, HEIGHT, BATCH, WIDTH, ROWS, COLUMNS, GROUP_SIZE, BLOCK_C)
        x = tl.load(xs + offsets, mask, 0)
        sums += x
        square_sums += x * x
    count: constexpr = GROUP_SIZE * HEIGHT * WIDTH
    mean = tl.sum(sums) / count
    inverse_std = tl.rsqrt(tl.maximum(tl.sum(square_sums) / count - mean * mean, 0) + EPSILON)
    for start in range(0, GROUP_SIZE, BLOCK_C):
        channel, channel_mask, offsets, mask = _locate_tile(
            start, HEIGHT, BATCH, WIDTH, ROWS, COLUMNS, GROUP_SIZE, BLOCK_C
        )
        x = tl.load(xs + offsets, mask, 0)
        factor = inverse_std * tl.load(scales + channel, channel_mask, 0)
        tl.store(result + offsets, (x - mean) * factor + tl.load(biases + channel, channel_mask, 0), mask)
    tl.store(statistics + 2 * tl.program_id(0), mean)
    tl.store(statistics + 2 * tl.program_id(0) + 1, inverse_std)


@triton.jit
def backward(
    xs: tensor, scales: tensor, statistics: tensor, x_cotangents: tensor, cotangents: tensor,
    x_grad: tensor, weight_grads: tensor,
    HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr, ROWS: constexpr, COLUMNS: constexpr,
    GROUP_SIZE: constexpr, BLOCK_C: constexpr, CHANNELS: constexpr,
) -> None:  # fmt: skip
    """`weight_grads` is [BATCH, 2, CHANNELS]: of the scale and the bias."""
    mean = tl.load(statistics + 2 * tl.program_id(0))
    inverse_std = tl.load(statistics + 2 * tl.program_id(0) + 1)
    weight_grads += tl.program_id(0) % BATCH * 2 * CHANNELS
    shift_sums = tl.zeros((BLOCK_C, 1), tl.float32)
    slope_sums = tl.zeros((BLOCK_C, 1), tl.float32)
    for start in range(0, GROUP_SIZE, BLOCK_C):
        channel, channel_mask, offsets, mask = _locate_tile(
            start, HEIGHT, BATCH, WIDTH, ROWS, COLUMNS, GROUP_SIZE, BLOCK_C
        )
        normalized = (tl.load(xs + offsets, mask, 0) - mean) * inverse_std
        cotangent = tl.load(cotangents + offsets, mask, 0).to(tl.float32)
        scale = tl.load(scales + channel, channel_mask, 0)
        scale_grad = tl.sum(cotangent * normalized, 1, keep_dims=True)
        bias_grad = tl.sum(cotangent, 1, keep_dims=True)
        tl.store(weight_grads + channel, scale_grad, channel_mask)
        tl.store(weight_grads + CHANNELS + channel, bias_grad, channel_mask)
        slope_sums += scale * scale_grad
        shift_sums += scale * bias_grad
    count: constexpr = GROUP_SIZE * HEIGHT * WIDTH
    slope = tl.sum(slope_sums) * inverse_std / count
    shift = tl.sum(shift_sums) / count
    for start in range(0, GROUP_SIZE, BLOCK_C):
        channel, channel_mask, offsets, mask = _locate_tile(
            start, HEIGHT, BATCH, WIDTH, ROWS, COLUMNS, GROUP_SIZE, BLOCK_C
        )
        centered = tl.load(xs + offsets, mask, 0) - mean
        cotangent = tl.load(cotangents + offsets, mask, 0).to(tl.float32)
        grad = (
            cotangent * tl.load(scales + channel, channel_mask, 0) - shift - centered * slope
        ) * inverse_std
        tl.store(x_grad + offsets, tl.load(x_cotangents + offsets, mask, 0) + grad, mask)
