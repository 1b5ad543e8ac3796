"""The GPU kernels of the gated depthwise filter. A program processes one block of lanes of one channel."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from pfg_jax.ops.triton_stencil import apply_taps, gather_neighbors, load_row, locate_lanes, locate_row


@triton.jit
def _load_taps(taps: tensor, CHANNELS: constexpr) -> tuple:
    values = ()  # type: tuple
    for i in tl.static_range(9):
        values = values + (tl.load(taps + i * CHANNELS),)
    return values


@triton.jit
def _add_bias(row: tl.tuple, bias: tensor, masks: tl.tuple) -> tuple:
    """The zero padding gets no bias."""
    biased = ()  # type: tuple
    for i in tl.static_range(3):
        biased = biased + (row[i] + tl.where(masks[i], bias, 0),)
    return biased


@triton.jit
def forward(
    projections: tensor, gate_biases: tensor, value_biases: tensor, all_taps: tensor, result: tensor,
    CHANNELS: constexpr, HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr,
    LANES: constexpr, VECTOR: constexpr, ROW_COUNT: constexpr, BLOCKS: constexpr,
) -> None:  # fmt: skip
    channel = tl.program_id(0) // BLOCKS
    first_row, start, column = locate_lanes(tl.program_id(0) % BLOCKS, BATCH, WIDTH, LANES, VECTOR, ROW_COUNT)
    channel_size: constexpr = HEIGHT * BATCH * WIDTH
    gates = projections + channel * channel_size
    values = gates + CHANNELS * channel_size
    result += channel * channel_size
    gate_bias = tl.load(gate_biases + channel)
    value_bias = tl.load(value_biases + channel)
    taps = _load_taps(all_taps + channel, CHANNELS)
    location = locate_row(first_row - 1, start, column, HEIGHT, BATCH, WIDTH, VECTOR)
    above = _add_bias(load_row(values, location), value_bias, location[1])
    location = locate_row(first_row, start, column, HEIGHT, BATCH, WIDTH, VECTOR)
    middle = _add_bias(load_row(values, location), value_bias, location[1])
    for i in range(ROW_COUNT):
        offsets, masks = locate_row(first_row + i, start, column, HEIGHT, BATCH, WIDTH, VECTOR)
        gate = tl.load(gates + offsets[1], masks[1], 0).to(tl.float32) + gate_bias
        next_location = locate_row(first_row + i + 1, start, column, HEIGHT, BATCH, WIDTH, VECTOR)
        below = _add_bias(load_row(values, next_location), value_bias, next_location[1])
        filtered = apply_taps(gather_neighbors((above, middle, below)), taps, False)
        tl.store(result + offsets[1], gate * tl.sigmoid(gate) * filtered, masks[1])
        above = middle
        middle = below


@triton.jit
def _load_backward_row(pointers: tl.tuple, biases: tl.tuple, location: tl.tuple) -> tuple:
    """Returns a row of values, a row of the filter's cotangent, and the factor of the gate's gradient."""
    gates = load_row(pointers[0], location)
    values = load_row(pointers[1], location)
    cotangents = load_row(pointers[2], location)
    filter_cotangents = ()  # type: tuple
    for i in tl.static_range(3):
        gate = gates[i] + biases[0]
        sigmoid = tl.sigmoid(gate)
        filter_cotangents = filter_cotangents + (cotangents[i] * sigmoid * gate,)
        if i == 1:
            gate_factor = cotangents[i] * sigmoid * (1 + gate * (1 - sigmoid))
    return _add_bias(values, biases[1], location[1]), filter_cotangents, gate_factor


@triton.jit
def backward(
    projections: tensor, gate_biases: tensor, value_biases: tensor, all_taps: tensor, cotangents: tensor,
    projection_grads: tensor, weight_grads: tensor,
    CHANNELS: constexpr, HEIGHT: constexpr, BATCH: constexpr, WIDTH: constexpr,
    LANES: constexpr, VECTOR: constexpr, ROW_COUNT: constexpr, BLOCKS: constexpr,
) -> None:  # fmt: skip
    """`weight_grads` is [BLOCKS, 11, CHANNELS]: of the nine taps, the gate's bias and the value's."""
    channel = tl.program_id(0) // BLOCKS
    block = tl.program_id(0) % BLOCKS
    first_row, start, column = locate_lanes(block, BATCH, WIDTH, LANES, VECTOR, ROW_COUNT)
    gate_start = channel * (HEIGHT * BATCH * WIDTH)
    value_start = gate_start + CHANNELS * HEIGHT * BATCH * WIDTH
    pointers = (projections + gate_start, projections + value_start, cotangents + gate_start)
    biases = (tl.load(gate_biases + channel), tl.load(value_biases + channel))
    taps = _load_taps(all_taps + channel, CHANNELS)
    location = locate_row(first_row - 1, start, column, HEIGHT, BATCH, WIDTH, VECTOR)
    value_above, cotangent_above, _ = _load_backward_row(pointers, biases, location)
    location = locate_row(first_row, start, column, HEIGHT, BATCH, WIDTH, VECTOR)
    value, cotangent, gate_factor = _load_backward_row(pointers, biases, location)
    sums = (tl.zeros((LANES,), tl.float32),) * 11
    for i in range(ROW_COUNT):
        next_location = locate_row(first_row + i + 1, start, column, HEIGHT, BATCH, WIDTH, VECTOR)
        value_below, cotangent_below, next_gate_factor = _load_backward_row(pointers, biases, next_location)
        offsets, masks = locate_row(first_row + i, start, column, HEIGHT, BATCH, WIDTH, VECTOR)
        neighbors = gather_neighbors((value_above, value, value_below))
        gate_grad = gate_factor * apply_taps(neighbors, taps, False)
        value_grad = apply_taps(gather_neighbors((cotangent_above, cotangent, cotangent_below)), taps, True)
        tl.store(projection_grads + gate_start + offsets[1], gate_grad, masks[1])
        tl.store(projection_grads + value_start + offsets[1], value_grad, masks[1])
        tap_sums = ()  # type: tuple
        for tap in tl.static_range(9):
            tap_sums = tap_sums + (sums[tap] + tl.sum(neighbors[tap] * cotangent[1], 1),)
        value_sum = tl.sum(tl.where(masks[1], value_grad, 0), 1)
        sums = tap_sums + (sums[9] + tl.sum(gate_grad, 1), sums[10] + value_sum)
        value_above = value
        value = value_below
        cotangent_above = cotangent
        cotangent = cotangent_below
        gate_factor = next_gate_factor
    for index in tl.static_range(11):
        tl.store(weight_grads + (block * 11 + index) * CHANNELS + channel, tl.sum(sums[index]))
