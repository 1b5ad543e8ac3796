"""The GPU kernels of bias, GroupNorm, SiLU and pixel shuffle. Each direction is a reduction, then a map.

An image is split into PARTS parts of TILES tiles, and a program processes one part. A tile is
[BLOCK_P pixels, COPIES * BLOCK_C columns], where COPIES is 4 before a pixel shuffle and 1 otherwise.
The reductions write two sums for each of the two groups to an [images, PARTS, 4] array.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def _locate_part(PARTS: constexpr, REVERSE: constexpr) -> tuple:
    """Reductions run in reverse, so that each pass starts with what the previous one left in the L2 cache."""
    program = tl.num_programs(0) - 1 - tl.program_id(0) if REVERSE else tl.program_id(0)
    return (program // PARTS).to(tl.int64), program % PARTS  # A large batch exceeds 2**31 values.


@triton.jit
def _locate_columns(CHANNELS: constexpr, COPIES: constexpr, BLOCK_C: constexpr) -> tuple:
    """Returns each column's copy, its channel, and its mask."""
    column = tl.arange(0, COPIES * BLOCK_C)[None, :]
    channel = column % BLOCK_C
    return column // BLOCK_C, channel, channel < CHANNELS


@triton.jit
def _locate_tile(
    tile: tensor, PIXELS: constexpr, WIDTH: constexpr, CHANNELS: constexpr, COPIES: constexpr,
    BLOCK_P: constexpr, BLOCK_C: constexpr,
) -> tuple:  # fmt: skip
    """Returns the tile's offsets within an image before and after the shuffle, and its mask."""
    copy, channel, column_mask = _locate_columns(CHANNELS, COPIES, BLOCK_C)
    pixel = tile * BLOCK_P + tl.arange(0, BLOCK_P)[:, None]
    if COPIES == 1:
        output_pixel = pixel
    else:
        output_pixel = (pixel // WIDTH * 2 + copy // 2) * (2 * WIDTH) + pixel % WIDTH * 2 + copy % 2
    input_offsets = (pixel * COPIES + copy) * CHANNELS + channel
    return input_offsets, output_pixel * CHANNELS + channel, (pixel < PIXELS) & column_mask


@triton.jit
def _store_group_sums(sums: tensor, first: tensor, second: tensor, is_group_0: tensor) -> None:
    """Reduces two rows of per-column sums."""
    tl.store(sums, tl.sum(tl.where(is_group_0, first, 0)))
    tl.store(sums + 1, tl.sum(tl.where(is_group_0, 0, first)))
    tl.store(sums + 2, tl.sum(tl.where(is_group_0, second, 0)))
    tl.store(sums + 3, tl.sum(tl.where(is_group_0, 0, second)))


@triton.jit
def _load_group_means(sums: tensor, is_group_0: tensor, PARTS: constexpr, COUNT: constexpr) -> tuple:
    """Returns the two means of each column's group, from one image's sums."""
    part = tl.arange(0, 128)
    totals = ()  # type: tuple
    for i in tl.static_range(4):
        totals = totals + (tl.sum(tl.load(sums + 4 * part + i, part < PARTS, 0)) / COUNT,)
    return tl.where(is_group_0, totals[0], totals[1]), tl.where(is_group_0, totals[2], totals[3])


@triton.jit
def _load_coefficients(
    weights: tl.tuple, moments: tensor, PIXELS: constexpr, CHANNELS: constexpr, COPIES: constexpr,
    BLOCK_C: constexpr, PARTS: constexpr, EPSILON: constexpr,
) -> tuple:  # fmt: skip
    """Returns, for each column, the terms of (x + shift) * inverse_std * scale + bias."""
    copy, channel, mask = _locate_columns(CHANNELS, COPIES, BLOCK_C)
    input_bias = tl.load(weights[0] + copy * CHANNELS + channel, mask, 0)
    scale = tl.load(weights[1] + channel, mask, 0)
    bias = tl.load(weights[2] + channel, mask, 0)
    count: constexpr = PIXELS * COPIES * CHANNELS // 2
    mean, mean_square = _load_group_means(moments, channel < CHANNELS // 2, PARTS, count)
    return input_bias - mean, tl.rsqrt(tl.maximum(mean_square - mean * mean, 0) + EPSILON), scale, bias


@triton.jit
def _backpropagate_silu(xs: tensor, cotangents: tensor, mask: tensor, coefficients: tl.tuple) -> tuple:
    """Loads one tile, and returns its normalized values and the gradient of SiLU's input."""
    shift, inverse_std, scale, bias = coefficients
    normalized = (tl.load(xs, mask, 0).to(tl.float32) + shift) * inverse_std
    cotangent = tl.load(cotangents, mask, 0).to(tl.float32)
    y = normalized * scale + bias
    sigmoid = tl.sigmoid(y)
    return normalized, cotangent * (sigmoid * (1 + y * (1 - sigmoid)))


@triton.jit
def sum_moments(
    xs: tensor, input_biases: tensor, moments: tensor,
    PIXELS: constexpr, WIDTH: constexpr, CHANNELS: constexpr, COPIES: constexpr,
    BLOCK_P: constexpr, BLOCK_C: constexpr, PARTS: constexpr, TILES: constexpr,
) -> None:  # fmt: skip
    image, part = _locate_part(PARTS, True)
    xs += image * (PIXELS * COPIES * CHANNELS)
    copy, channel, column_mask = _locate_columns(CHANNELS, COPIES, BLOCK_C)
    input_bias = tl.load(input_biases + copy * CHANNELS + channel, column_mask, 0)
    sums = tl.zeros((BLOCK_P, COPIES * BLOCK_C), tl.float32)
    square_sums = tl.zeros((BLOCK_P, COPIES * BLOCK_C), tl.float32)
    for i in range(TILES):
        offsets, _, mask = _locate_tile(part * TILES + i, PIXELS, WIDTH, CHANNELS, COPIES, BLOCK_P, BLOCK_C)
        x = tl.where(mask, tl.load(xs + offsets, mask, 0).to(tl.float32) + input_bias, 0)
        sums += x
        square_sums += x * x
    _store_group_sums(moments + 4 * (image * PARTS + part), sums, square_sums, channel < CHANNELS // 2)


@triton.jit
def forward(
    xs: tensor, input_biases: tensor, scales: tensor, biases: tensor, moments: tensor, skips: tensor,
    result: tensor,
    PIXELS: constexpr, WIDTH: constexpr, CHANNELS: constexpr, COPIES: constexpr,
    BLOCK_P: constexpr, BLOCK_C: constexpr, PARTS: constexpr, TILES: constexpr,
    EPSILON: constexpr, HAS_SKIP: constexpr,
) -> None:  # fmt: skip
    image, part = _locate_part(PARTS, False)
    start = image * (PIXELS * COPIES * CHANNELS)
    shift, inverse_std, scale, bias = _load_coefficients(
        (input_biases, scales, biases), moments + 4 * PARTS * image,
        PIXELS, CHANNELS, COPIES, BLOCK_C, PARTS, EPSILON,
    )  # fmt: skip
    factor = inverse_std * scale
    bias += shift * factor
    for i in range(TILES):
        offsets, output_offsets, mask = _locate_tile(
            part * TILES + i, PIXELS, WIDTH, CHANNELS, COPIES, BLOCK_P, BLOCK_C
        )
        y = tl.load(xs + start + offsets, mask, 0).to(tl.float32) * factor + bias
        skip = tl.load(skips + start + output_offsets, mask, 0).to(tl.float32) if HAS_SKIP else 0.0
        tl.store(result + start + output_offsets, y * tl.sigmoid(y) + skip, mask)


@triton.jit
def sum_gradients(
    xs: tensor, input_biases: tensor, scales: tensor, biases: tensor, moments: tensor, cotangents: tensor,
    group_sums: tensor, weight_grads: tensor,
    PIXELS: constexpr, WIDTH: constexpr, CHANNELS: constexpr, COPIES: constexpr,
    BLOCK_P: constexpr, BLOCK_C: constexpr, PARTS: constexpr, TILES: constexpr, EPSILON: constexpr,
) -> None:  # fmt: skip
    """`weight_grads` is [images * PARTS * COPIES, 2, CHANNELS]: of the scale and the bias."""
    image, part = _locate_part(PARTS, True)
    start = image * (PIXELS * COPIES * CHANNELS)
    shift, inverse_std, scale, bias = _load_coefficients(
        (input_biases, scales, biases), moments + 4 * PARTS * image,
        PIXELS, CHANNELS, COPIES, BLOCK_C, PARTS, EPSILON,
    )  # fmt: skip
    scale_sums = tl.zeros((BLOCK_P, COPIES * BLOCK_C), tl.float32)
    bias_sums = tl.zeros((BLOCK_P, COPIES * BLOCK_C), tl.float32)
    for i in range(TILES):
        offsets, output_offsets, mask = _locate_tile(
            part * TILES + i, PIXELS, WIDTH, CHANNELS, COPIES, BLOCK_P, BLOCK_C
        )
        normalized, grad = _backpropagate_silu(
            xs + start + offsets, cotangents + start + output_offsets, mask, (shift, inverse_std, scale, bias)
        )
        scale_sums += grad * normalized
        bias_sums += grad
    scale_grad = tl.sum(scale_sums, 0, keep_dims=True)
    bias_grad = tl.sum(bias_sums, 0, keep_dims=True)
    copy, channel, column_mask = _locate_columns(CHANNELS, COPIES, BLOCK_C)
    program = image * PARTS + part
    weight_grads += (program * COPIES + copy) * (2 * CHANNELS) + channel
    tl.store(weight_grads, scale_grad, column_mask)
    tl.store(weight_grads + CHANNELS, bias_grad, column_mask)
    _store_group_sums(
        group_sums + 4 * program, scale * scale_grad, scale * bias_grad, channel < CHANNELS // 2
    )


@triton.jit
def backward(
    xs: tensor, input_biases: tensor, scales: tensor, biases: tensor, moments: tensor, cotangents: tensor,
    group_sums: tensor, x_grad: tensor, input_bias_grads: tensor,
    PIXELS: constexpr, WIDTH: constexpr, CHANNELS: constexpr, COPIES: constexpr,
    BLOCK_P: constexpr, BLOCK_C: constexpr, PARTS: constexpr, TILES: constexpr, EPSILON: constexpr,
) -> None:  # fmt: skip
    """`input_bias_grads` is [images * PARTS, COPIES * CHANNELS]."""
    image, part = _locate_part(PARTS, False)
    start = image * (PIXELS * COPIES * CHANNELS)
    shift, inverse_std, scale, bias = _load_coefficients(
        (input_biases, scales, biases), moments + 4 * PARTS * image,
        PIXELS, CHANNELS, COPIES, BLOCK_C, PARTS, EPSILON,
    )  # fmt: skip
    copy, channel, column_mask = _locate_columns(CHANNELS, COPIES, BLOCK_C)
    count: constexpr = PIXELS * COPIES * CHANNELS // 2
    slope, offset = _load_group_means(group_sums + 4 * PARTS * image, channel < CHANNELS // 2, PARTS, count)
    sums = tl.zeros((BLOCK_P, COPIES * BLOCK_C), tl.float32)
    for i in range(TILES):
        offsets, output_offsets, mask = _locate_tile(
            part * TILES + i, PIXELS, WIDTH, CHANNELS, COPIES, BLOCK_P, BLOCK_C
        )
        normalized, grad = _backpropagate_silu(
            xs + start + offsets, cotangents + start + output_offsets, mask, (shift, inverse_std, scale, bias)
        )
        grad = (grad * scale - offset - normalized * slope) * inverse_std
        tl.store(x_grad + start + offsets, grad, mask)
        sums += tl.where(mask, grad, 0)
    input_bias_grads += ((image * PARTS + part) * COPIES + copy) * CHANNELS + channel
    tl.store(input_bias_grads, tl.sum(sums, 0, keep_dims=True), column_mask)
