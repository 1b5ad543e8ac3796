"""The fused GPU kernels of bilinear sampling. A program serves a block of pixels of one map, all taps."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from pfg_jax.ops.triton_bilinear import locate_neighbor, split_position


@triton.jit
def _block(PIXELS: constexpr, CHANNELS: constexpr, BLOCK_P: constexpr, BLOCK_C: constexpr) -> tuple:
    blocks: constexpr = (PIXELS + BLOCK_P - 1) // BLOCK_P
    # 64 bits, since the arrays of a large frame pass 2**31 values.
    map_index = (tl.program_id(0) // blocks).to(tl.int64)
    pixel = (tl.program_id(0) % blocks) * BLOCK_P + tl.arange(0, BLOCK_P)
    channel = tl.arange(0, BLOCK_C)[None, :]
    live = pixel < PIXELS
    return map_index, pixel, channel, live, live[:, None] & (channel < CHANNELS)


@triton.jit
def forward(
    source: tensor, ys: tensor, xs: tensor, weights: tensor, result: tensor,
    TAPS: constexpr, HEIGHT: constexpr, WIDTH: constexpr, CHANNELS: constexpr, PIXELS: constexpr,
    BLOCK_P: constexpr, BLOCK_C: constexpr,
) -> None:  # fmt: skip
    map_index, pixel, channel, live, cells = _block(PIXELS, CHANNELS, BLOCK_P, BLOCK_C)
    total = tl.zeros((BLOCK_P, BLOCK_C), tl.float32)
    for tap in range(TAPS):
        plane = map_index * TAPS + tap
        at = plane * PIXELS + pixel
        top, down = split_position(tl.load(ys + at, live, 0))
        left, right = split_position(tl.load(xs + at, live, 0))
        weight = tl.load(weights + at, live, 0).to(tl.float32)
        for corner in tl.static_range(4):
            row, row_share, row_inside = locate_neighbor(top, down, corner // 2, HEIGHT)
            column, column_share, column_inside = locate_neighbor(left, right, corner % 2, WIDTH)
            address = ((plane * HEIGHT + row) * WIDTH + column)[:, None] * CHANNELS + channel
            value = tl.load(source + address, cells & (row_inside & column_inside)[:, None], 0)
            total += (weight * row_share * column_share)[:, None] * value.to(tl.float32)
    tl.store(result + (map_index * PIXELS + pixel)[:, None] * CHANNELS + channel, total, cells)


@triton.jit
def backward(
    source: tensor, ys: tensor, xs: tensor, weights: tensor, cotangents: tensor,
    source_grad: tensor, y_grad: tensor, x_grad: tensor, weight_grad: tensor,
    TAPS: constexpr, HEIGHT: constexpr, WIDTH: constexpr, CHANNELS: constexpr, PIXELS: constexpr,
    BLOCK_P: constexpr, BLOCK_C: constexpr,
) -> None:  # fmt: skip
    """Adds to `source_grad`, which must start at zero."""
    map_index, pixel, channel, live, cells = _block(PIXELS, CHANNELS, BLOCK_P, BLOCK_C)
    cotangent = tl.load(cotangents + (map_index * PIXELS + pixel)[:, None] * CHANNELS + channel, cells, 0)
    cotangent = cotangent.to(tl.float32)
    for tap in range(TAPS):
        plane = map_index * TAPS + tap
        at = plane * PIXELS + pixel
        top, down = split_position(tl.load(ys + at, live, 0))
        left, right = split_position(tl.load(xs + at, live, 0))
        weight = tl.load(weights + at, live, 0).to(tl.float32)
        by_y = tl.zeros((BLOCK_P,), tl.float32)
        by_x = tl.zeros((BLOCK_P,), tl.float32)
        by_weight = tl.zeros((BLOCK_P,), tl.float32)
        for corner in tl.static_range(4):
            row, row_share, row_inside = locate_neighbor(top, down, corner // 2, HEIGHT)
            column, column_share, column_inside = locate_neighbor(left, right, corner % 2, WIDTH)
            address = ((plane * HEIGHT + row) * WIDTH + column)[:, None] * CHANNELS + channel
            inside = cells & (row_inside & column_inside)[:, None]
            product = tl.sum(cotangent * tl.load(source + address, inside, 0).to(tl.float32), 1)
            by_y += (2 * (corner // 2) - 1) * column_share * product
            by_x += (2 * (corner % 2) - 1) * row_share * product
            by_weight += row_share * column_share * product
            share = (weight * row_share * column_share)[:, None]
            tl.atomic_add(source_grad + address, cotangent * share, inside, sem="relaxed")
        tl.store(y_grad + at, by_y * weight, live)
        tl.store(x_grad + at, by_x * weight, live)
        tl.store(weight_grad + at, by_weight, live)
