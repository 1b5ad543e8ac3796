"""The GPU kernels of the filter bank. A program applies one filter to every clip of one channel.

Each one-dimensional filter is a product with a banded matrix, and the 3x3 filter is three of those on shifted
rows. A tile of CLIPS planes is "wide", [ROWS, CLIPS * COLUMNS], for vertical filters, and "tall",
[ROWS * CLIPS, COLUMNS], for horizontal ones; a reshape converts between the two.

The taps are [filters, channels, 2 * SPAN + 9]: horizontal and vertical ones, each centered in SPAN entries,
then the 3x3 filter's.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def _multiply(a: tensor, b: tensor, accumulator: tensor | None = None) -> tensor:
    # The precision only applies to float32 operands, for which it is as accurate as float32 arithmetic.
    return tl.dot(a, b, accumulator, input_precision="tf32x3")


@triton.jit
def _load_band(taps: tensor, SPAN: constexpr, SIZE: constexpr, DTYPE: constexpr, SIGN: constexpr) -> tensor:
    """Returns the filter's matrix: [input, output] if SIGN is 1, and [output, input] if it is -1."""
    tap = SIGN * (tl.arange(0, SIZE)[:, None] - tl.arange(0, SIZE)[None, :]) + SPAN // 2
    return tl.load(taps + tap, (tap >= 0) & (tap < SPAN), 0).to(DTYPE)


@triton.jit
def _load_center_bands(taps: tensor, SIZE: constexpr, DTYPE: constexpr, SIGN: constexpr) -> tuple:
    """Returns `_load_band` of each row of the 3x3 filter."""
    shift = SIGN * (tl.arange(0, SIZE)[:, None] - tl.arange(0, SIZE)[None, :])
    bands = ()  # type: tuple
    for i in tl.static_range(3):
        band = tl.zeros((SIZE, SIZE), tl.float32)
        for j in tl.static_range(3):
            band = tl.where(shift == j - 1, tl.load(taps + 3 * i + j), band)
        bands = bands + (band.to(DTYPE),)
    return bands


@triton.jit
def _store_tap_grads(tap_grads: tensor, band_grad: tensor, SPAN: constexpr, BLOCK: constexpr) -> None:
    """Sums the diagonals of an [input, output] matrix. BLOCK is a power of two of at least SPAN."""
    size: constexpr = band_grad.shape[0]
    tap = tl.arange(0, BLOCK)
    output = tl.arange(0, size)[:, None] - tap[None, :] + SPAN // 2
    diagonals = tl.where((output >= 0) & (output < size), tl.gather(band_grad, output & (size - 1), 1), 0)
    tl.store(tap_grads + tap, tl.sum(diagonals, 0), tap < SPAN)


@triton.jit
def _locate(
    row: tensor, clip: tensor, column: tensor, HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr
) -> tuple:
    mask = (row >= 0) & (row < HEIGHT) & (clip < BATCH) & (column < WIDTH)
    return (row * BATCH + clip) * WIDTH + column, mask


@triton.jit
def _load_wide(
    values: tensor, first_clip: tensor, HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr,
    ROWS: constexpr, COLUMNS: constexpr, CLIPS: constexpr,
) -> tensor:  # fmt: skip
    index = tl.arange(0, CLIPS * COLUMNS)[None, :]
    row = tl.arange(0, ROWS)[:, None]
    offsets, mask = _locate(row, first_clip + index // COLUMNS, index % COLUMNS, HEIGHT, BATCH, WIDTH)
    return tl.load(values + offsets, mask, 0)


@triton.jit
def _locate_tall(
    first_clip: tensor, SHIFT: constexpr, HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr,
    ROWS: constexpr, COLUMNS: constexpr, CLIPS: constexpr,
) -> tuple:  # fmt: skip
    index = tl.arange(0, ROWS * CLIPS)[:, None]
    column = tl.arange(0, COLUMNS)[None, :]
    return _locate(index // CLIPS + SHIFT, first_clip + index % CLIPS, column, HEIGHT, BATCH, WIDTH)


@triton.jit
def forward(
    xs: tensor, taps: tensor, result: tensor,
    FILTERS: constexpr, CHANNELS: constexpr, HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr,
    ROWS: constexpr, COLUMNS: constexpr, CLIPS: constexpr, SPAN: constexpr,
) -> None:  # fmt: skip
    dtype: constexpr = xs.dtype.element_ty
    channel = tl.program_id(0) // FILTERS
    index = tl.program_id(0) % FILTERS * CHANNELS + channel
    xs += channel * (HEIGHT * BATCH * WIDTH)
    result += index * (HEIGHT * BATCH * WIDTH)
    taps += index * (2 * SPAN + 9)
    horizontal = _load_band(taps, SPAN, COLUMNS, dtype, 1)
    vertical = _load_band(taps + SPAN, SPAN, ROWS, dtype, -1)
    centers = _load_center_bands(taps + 2 * SPAN, COLUMNS, dtype, 1)
    for clip in range(0, BATCH, CLIPS):
        wide = _multiply(vertical, _load_wide(xs, clip, HEIGHT, BATCH, WIDTH, ROWS, COLUMNS, CLIPS))
        response = _multiply(tl.reshape(wide.to(dtype), (ROWS * CLIPS, COLUMNS)), horizontal)
        for i in tl.static_range(3):
            offsets, mask = _locate_tall(clip, i - 1, HEIGHT, BATCH, WIDTH, ROWS, COLUMNS, CLIPS)
            response = _multiply(tl.load(xs + offsets, mask, 0), centers[i], response)
        offsets, mask = _locate_tall(clip, 0, HEIGHT, BATCH, WIDTH, ROWS, COLUMNS, CLIPS)
        tl.store(result + offsets, response, mask)


@triton.jit
def backward(
    xs: tensor, taps: tensor, cotangents: tensor, x_grads: tensor, tap_grads: tensor,
    FILTERS: constexpr, CHANNELS: constexpr, HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr,
    ROWS: constexpr, COLUMNS: constexpr, CLIPS: constexpr, SPAN: constexpr,
) -> None:  # fmt: skip
    """`x_grads` holds each filter's term of the gradient of x."""
    dtype: constexpr = xs.dtype.element_ty
    channel = tl.program_id(0) // FILTERS
    index = tl.program_id(0) % FILTERS * CHANNELS + channel
    xs += channel * (HEIGHT * BATCH * WIDTH)
    cotangents += index * (HEIGHT * BATCH * WIDTH)
    x_grads += index * (HEIGHT * BATCH * WIDTH)
    taps += index * (2 * SPAN + 9)
    tap_grads += index * (2 * SPAN + 9)
    horizontal = _load_band(taps, SPAN, COLUMNS, dtype, -1)
    vertical = _load_band(taps + SPAN, SPAN, ROWS, dtype, 1)
    centers = _load_center_bands(taps + 2 * SPAN, COLUMNS, dtype, -1)
    horizontal_grad = tl.zeros((COLUMNS, COLUMNS), tl.float32)
    vertical_grad = tl.zeros((ROWS, ROWS), tl.float32)
    center_grads = (tl.zeros((COLUMNS, COLUMNS), tl.float32),) * 3
    for clip in range(0, BATCH, CLIPS):
        offsets, mask = _locate_tall(clip, 0, HEIGHT, BATCH, WIDTH, ROWS, COLUMNS, CLIPS)
        x = tl.load(xs + offsets, mask, 0)
        cotangent = _load_wide(cotangents, clip, HEIGHT, BATCH, WIDTH, ROWS, COLUMNS, CLIPS)
        filtered = tl.reshape(_multiply(x, tl.trans(horizontal)).to(dtype), cotangent.shape)
        vertical_grad = _multiply(filtered, tl.trans(cotangent), vertical_grad)
        filtered_grad = tl.reshape(_multiply(vertical, cotangent).to(dtype), x.shape)
        horizontal_grad = _multiply(tl.trans(x), filtered_grad, horizontal_grad)
        x_grad = _multiply(filtered_grad, horizontal)
        new_center_grads = ()  # type: tuple
        for i in tl.static_range(3):
            shifted_offsets, shifted_mask = _locate_tall(
                clip, 1 - i, HEIGHT, BATCH, WIDTH, ROWS, COLUMNS, CLIPS
            )
            shifted = tl.load(cotangents + shifted_offsets, shifted_mask, 0)
            x_grad = _multiply(shifted, centers[i], x_grad)
            new_center_grads = new_center_grads + (_multiply(tl.trans(x), shifted, center_grads[i]),)
        center_grads = new_center_grads
        tl.store(x_grads + offsets, x_grad, mask)
    _store_tap_grads(tap_grads, horizontal_grad, SPAN, SPAN)
    _store_tap_grads(tap_grads + SPAN, vertical_grad, SPAN, SPAN)
    for i in tl.static_range(3):
        _store_tap_grads(tap_grads + 2 * SPAN + 3 * i, center_grads[i], 3, 4)
