"""The GPU kernels of deformable convolution. A thread processes all taps of one unit at one output pixel.

`sources` is [images, units, height, width, channels] and `weights` [units, taps, outputs, channels]. Channels
are padded to whole chunks, each one vector load. Adjacent threads take `block_units` units, whose offsets
share cache lines, and then adjacent pixels, whose samples do. `SIZES` is a `triton_call.Sizes`.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from pfg_jax.ops.triton_bilinear import locate_neighbor, split_position


@triton.jit
def _locate_lanes(SIZES: constexpr) -> tuple:
    """Returns the image, and each thread's unit, output pixel and mask."""
    unit_blocks: constexpr = SIZES.units // SIZES.block_units
    pixel_blocks: constexpr = (SIZES.pixels + SIZES.block_pixels - 1) // SIZES.block_pixels
    lane = tl.arange(0, SIZES.block_pixels * SIZES.block_units)
    unit = tl.program_id(0) % unit_blocks * SIZES.block_units + lane % SIZES.block_units
    block = tl.program_id(0) // unit_blocks
    pixel = block % pixel_blocks * SIZES.block_pixels + lane // SIZES.block_units
    # 64 bits, since the arrays of a large frame exceed 2**31 values.
    return (block // pixel_blocks).to(tl.int64), unit, pixel, pixel < SIZES.pixels


@triton.jit
def _load_pairs(pointers: tensor, mask: tensor) -> tuple:
    return tl.split(tl.load(pointers[:, None] + tl.arange(0, 2)[None, :], mask[:, None], 0).to(tl.float32))


@triton.jit
def _load_flow(flows: tensor, row: tensor, unit: tensor, mask: tensor, SIZES: constexpr) -> tuple:
    if SIZES.frames:
        flow = _load_pairs(flows + 2 * (row * SIZES.frames + unit // (SIZES.units // SIZES.frames)), mask)
    else:
        flow = (0.0, 0.0)
    return flow


@triton.jit
def _clip(position: tensor, SIZE: constexpr) -> tensor:
    """Beyond these bounds all samples are zero. The comparisons keep NaN."""
    return tl.where(position < -2, -2.0, tl.where(position > SIZE, SIZE, position))


@triton.jit
def _decode_tap(
    offsets: tensor, masks: tensor, flow: tl.tuple, pixel: tensor, tap: tensor, mask: tensor, SIZES: constexpr
) -> tuple:
    """Returns the tap's row, column and weight, and its two offsets after any tanh."""
    offset_y, offset_x = _load_pairs(offsets + 2 * tap, mask)
    weight = (
        tl.load(masks + tap, mask, 0).to(tl.float32)
        if SIZES.has_mask
        else tl.full(pixel.shape, 1, tl.float32)
    )
    if SIZES.has_head:
        offset_y = 2 * tl.sigmoid(2 * offset_y) - 1
        offset_x = 2 * tl.sigmoid(2 * offset_x) - 1
        if SIZES.has_mask:
            weight = tl.sigmoid(weight)
    tap_row = tap // SIZES.kernel_width
    tap_column = tap - tap_row * SIZES.kernel_width
    grid_y = pixel // SIZES.output_width * SIZES.stride_y - SIZES.padding_y + tap_row * SIZES.dilation_y
    grid_x = pixel % SIZES.output_width * SIZES.stride_x - SIZES.padding_x + tap_column * SIZES.dilation_x
    y = _clip(offset_y * SIZES.magnitude + flow[0] + grid_y, SIZES.height)
    x = _clip(offset_x * SIZES.magnitude + flow[1] + grid_x, SIZES.width)
    return y, x, weight, offset_y, offset_x


@triton.jit
def _locate_corners(y: tensor, x: tensor, mask: tensor, SIZES: constexpr) -> tuple:
    """Returns, for each of the four corners, its pixel index, its mask, and its row and column weights."""
    top, down = split_position(y)
    left, right = split_position(x)
    corners = ()  # type: tuple
    for corner in tl.static_range(4):
        row, row_weight, row_mask = locate_neighbor(top, down, corner // 2, SIZES.height)
        column, column_weight, column_mask = locate_neighbor(left, right, corner % 2, SIZES.width)
        corners = corners + (
            (row * SIZES.width + column, mask & row_mask & column_mask, row_weight, column_weight),
        )
    return corners


@triton.jit
def _load_chunk(pointers: tensor, index: tensor, mask: tensor, CHUNK: constexpr, SIZES: constexpr) -> tensor:
    """Loads one chunk of the channel vector at `index`."""
    start = pointers + (index * SIZES.chunks + CHUNK) * SIZES.chunk_size
    return tl.load(start[:, None] + tl.arange(0, SIZES.chunk_size)[None, :], mask[:, None], 0).to(tl.float32)


@triton.jit
def _advance_pointers(
    arrays: tl.tuple, image: tensor, unit: tensor, pixel: tensor, SIZES: constexpr
) -> tuple:
    """Moves the pointers to the sources, weights, offsets and masks to each thread's own."""
    channels: constexpr = SIZES.chunks * SIZES.chunk_size
    row = image * SIZES.pixels + pixel
    first_tap = unit // (SIZES.units // SIZES.offset_groups) * SIZES.taps
    return (
        arrays[0] + (image * SIZES.units + unit) * (SIZES.height * SIZES.width * channels),
        arrays[1] + unit * (SIZES.taps * SIZES.outputs * channels),
        arrays[2] + row * SIZES.offset_stride + 2 * first_tap,
        arrays[3] + row * SIZES.mask_stride + SIZES.mask_start + first_tap,
    )


@triton.jit
def forward(
    sources: tensor, weights: tensor, offsets: tensor, masks: tensor, flows: tensor, biases: tensor,
    result: tensor, SIZES: constexpr,
) -> None:  # fmt: skip
    """`result` is [images, pixels, units, outputs]."""
    image, unit, pixel, mask = _locate_lanes(SIZES)
    row = image * SIZES.pixels + pixel
    sources, weights, offsets, masks = _advance_pointers(
        (sources, weights, offsets, masks), image, unit, pixel, SIZES
    )
    flow = _load_flow(flows, row, unit, mask, SIZES)
    totals = ()  # type: tuple
    for output in tl.static_range(SIZES.outputs):
        totals = totals + (tl.load(biases + unit * SIZES.outputs + output),)
    for tap in range(SIZES.taps):
        y, x, weight, _, _ = _decode_tap(offsets, masks, flow, pixel, tap, mask, SIZES)
        corners = _locate_corners(y, x, mask, SIZES)
        for chunk in tl.static_range(SIZES.chunks):
            sample = tl.zeros((pixel.shape[0], SIZES.chunk_size), tl.float32)
            for corner in tl.static_range(4):
                index, corner_mask, row_weight, column_weight = corners[corner]
                value = _load_chunk(sources, index, corner_mask, chunk, SIZES)
                sample += (weight * row_weight * column_weight)[:, None] * value
            new_totals = ()  # type: tuple
            for output in tl.static_range(SIZES.outputs):
                taps = _load_chunk(weights, tap * SIZES.outputs + output, mask, chunk, SIZES)
                new_totals = new_totals + (totals[output] + tl.sum(sample * taps, 1),)
            totals = new_totals
    for output in tl.static_range(SIZES.outputs):
        tl.store(result + (row * SIZES.units + unit) * SIZES.outputs + output, totals[output], mask)


@triton.jit
def backward(
    sources: tensor, weights: tensor, offsets: tensor, masks: tensor, flows: tensor, cotangents: tensor,
    map_grads: tensor, head_grads: tensor, flow_grads: tensor, SIZES: constexpr,
) -> None:  # fmt: skip
    """Writes the gradients of the offsets, masks and flow, and scatters the cotangent.

    `map_grads`, [images, units, taps, outputs, height * width], must start at zero. It is the gradient of the
    sources times each tap's weights: with fewer outputs than inputs, that takes fewer atomic additions.
    `head_grads` has each pixel's offset gradients for every unit, then any mask gradients.
    `flow_grads` is [images, pixels, units, 2].
    """
    image, unit, pixel, mask = _locate_lanes(SIZES)
    row = image * SIZES.pixels + pixel
    sources, weights, offsets, masks = _advance_pointers(
        (sources, weights, offsets, masks), image, unit, pixel, SIZES
    )
    flow = _load_flow(flows, row, unit, mask, SIZES)
    map_size: constexpr = SIZES.height * SIZES.width
    map_grads += (image * SIZES.units + unit) * (SIZES.taps * SIZES.outputs * map_size)
    head_grads += row * ((3 if SIZES.has_mask else 2) * SIZES.units * SIZES.taps)
    pair = tl.arange(0, 2)[None, :]
    cotangents += (row * SIZES.units + unit) * SIZES.outputs
    cotangent = ()  # type: tuple
    for output in tl.static_range(SIZES.outputs):
        cotangent = cotangent + (tl.load(cotangents + output, mask, 0).to(tl.float32),)
    flow_y_grad = tl.zeros(pixel.shape, tl.float32)
    flow_x_grad = tl.zeros(pixel.shape, tl.float32)
    for tap in range(SIZES.taps):
        y, x, weight, offset_y, offset_x = _decode_tap(offsets, masks, flow, pixel, tap, mask, SIZES)
        corners = _locate_corners(y, x, mask, SIZES)
        y_grad = tl.zeros(pixel.shape, tl.float32)
        x_grad = tl.zeros(pixel.shape, tl.float32)
        weight_grad = tl.zeros(pixel.shape, tl.float32)
        for chunk in tl.static_range(SIZES.chunks):
            sample_grad = tl.zeros((pixel.shape[0], SIZES.chunk_size), tl.float32)
            for output in tl.static_range(SIZES.outputs):
                taps = _load_chunk(weights, tap * SIZES.outputs + output, mask, chunk, SIZES)
                sample_grad += cotangent[output][:, None] * taps
            for corner in tl.static_range(4):
                index, corner_mask, row_weight, column_weight = corners[corner]
                product = tl.sum(sample_grad * _load_chunk(sources, index, corner_mask, chunk, SIZES), 1)
                y_grad += (2 * (corner // 2) - 1) * column_weight * product
                x_grad += (2 * (corner % 2) - 1) * row_weight * product
                weight_grad += row_weight * column_weight * product
        for corner in tl.static_range(4):
            index, corner_mask, row_weight, column_weight = corners[corner]
            for output in tl.static_range(SIZES.outputs):
                targets = map_grads + (tap * SIZES.outputs + output) * map_size + index
                term = cotangent[output] * (weight * row_weight * column_weight)
                tl.atomic_add(targets, term, corner_mask, sem="relaxed")
        y_grad *= weight
        x_grad *= weight
        flow_y_grad += y_grad
        flow_x_grad += x_grad
        if SIZES.has_head:
            y_grad *= SIZES.magnitude * (1 - offset_y * offset_y)
            x_grad *= SIZES.magnitude * (1 - offset_x * offset_x)
            weight_grad *= weight * (1 - weight)
        column = unit * SIZES.taps + tap
        tl.store((head_grads + 2 * column)[:, None] + pair, tl.join(y_grad, x_grad), mask[:, None])
        if SIZES.has_mask:
            tl.store(head_grads + 2 * SIZES.units * SIZES.taps + column, weight_grad, mask)
    flow_grads += 2 * (row * SIZES.units + unit)
    tl.store(flow_grads[:, None] + pair, tl.join(flow_y_grad, flow_x_grad), mask[:, None])
