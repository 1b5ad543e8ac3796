"""Launches the kernels of deformable convolution."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import triton
from jax import Array

from pfg_jax.ops.backend import precision_for
from pfg_jax.ops.deform_fusion import triton_kernels
from pfg_jax.ops.deform_fusion.layout import Geometry, Grouping, OffsetHead, infer_grouping, split_kernel
from pfg_jax.ops.kernels.specs import Example
from pfg_jax.ops.triton_launch import (
    MAX_LOAD_BYTES,
    THREADS_PER_WARP,
    draw_normal,
    launch_kernel,
    make_float32_type,
)

FORWARD_TILING = {"block_units": 4, "num_warps": 4}
BACKWARD_TILING = {"block_units": 4, "num_warps": 4}


class Sizes(NamedTuple):
    """The kernels' compile-time constants."""

    height: int
    width: int
    pixels: int  # Of the output.
    output_width: int
    taps: int
    kernel_width: int
    stride_y: int
    stride_x: int
    padding_y: int
    padding_x: int
    dilation_y: int
    dilation_x: int
    units: int
    offset_groups: int
    frames: int  # The number of flows, which may be 0.
    outputs: int  # Of one unit.
    chunks: int
    chunk_size: int
    has_head: bool
    has_mask: bool
    magnitude: float
    offset_stride: int
    mask_stride: int
    mask_start: int
    block_units: int
    block_pixels: int


def _split_sources(x: Array, grouping: Grouping) -> Array:
    """Returns [N, units, H, W, unit inputs]."""
    return jnp.moveaxis(x.reshape(*x.shape[:3], grouping.units, grouping.unit_inputs), 3, 1)


def _launch(
    kernel_function: Any,
    arrays: tuple[Any, ...],
    last_input: Array,
    result_types: Any,
    geometry: Geometry,
    head: OffsetHead | None,
    tiling: dict[str, int],
    **options: Any,
) -> Any:
    x, kernel, _, offsets, mask, flow = arrays
    grouping = infer_grouping(x, kernel, offsets, head)
    chunk_size = min(triton.next_power_of_2(grouping.unit_inputs), MAX_LOAD_BYTES // x.dtype.itemsize)
    chunks = triton.cdiv(grouping.unit_inputs, chunk_size)

    def pad_channels(array: Array) -> Array:
        return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, chunks * chunk_size - grouping.unit_inputs)])

    masks = offsets if mask is None else mask
    block_units = math.gcd(grouping.units, tiling["block_units"])
    sizes = Sizes(
        height=x.shape[1],
        width=x.shape[2],
        pixels=offsets.shape[1] * offsets.shape[2],
        output_width=offsets.shape[2],
        taps=grouping.taps,
        kernel_width=kernel.shape[1],
        stride_y=geometry.strides[0],
        stride_x=geometry.strides[1],
        padding_y=geometry.padding[0],
        padding_x=geometry.padding[1],
        dilation_y=geometry.dilation[0],
        dilation_x=geometry.dilation[1],
        units=grouping.units,
        offset_groups=grouping.offset_groups,
        frames=0 if flow is None else flow.shape[3] // 2,
        outputs=grouping.unit_outputs,
        chunks=chunks,
        chunk_size=chunk_size,
        has_head=head is not None,
        has_mask=head.has_mask if head else mask is not None,
        magnitude=head.magnitude if head else 1.0,
        offset_stride=offsets.shape[3],
        mask_stride=masks.shape[3],
        mask_start=2 * grouping.offset_groups * grouping.taps if head else 0,
        block_units=block_units,
        block_pixels=tiling["num_warps"] * THREADS_PER_WARP // block_units,
    )
    sources = pad_channels(_split_sources(x, grouping))
    weights = pad_channels(split_kernel(kernel.astype(x.dtype), grouping).transpose(1, 0, 3, 2))
    inputs = (sources, weights, offsets, masks, offsets if flow is None else flow, last_input)
    program_count = len(x) * triton.cdiv(sizes.pixels, sizes.block_pixels) * (sizes.units // block_units)
    constants = Sizes._make(map(triton.language.constexpr, sizes))
    return launch_kernel(
        kernel_function,
        inputs,
        result_types,
        program_count,
        SIZES=constants,
        num_warps=tiling["num_warps"],
        **options,
    )


def _repeat_for_units(values: Array, grouping: Grouping) -> Array:
    """Maps the last axis from the output channels to [units, unit outputs]."""
    by_group = values.reshape(*values.shape[:-1], grouping.weight_groups, grouping.unit_outputs)
    return jnp.repeat(by_group, grouping.units // grouping.weight_groups, -2)


def _sum_units(values: Array, group_count: int, values_per_unit: int, dtype: Any) -> Array:
    """Sums, along the channels of [N, h, w, channels], the units of each group."""
    by_unit = values.reshape(*values.shape[:3], group_count, -1, values_per_unit)
    return by_unit.sum(4, jnp.float32).reshape(*values.shape[:3], -1).astype(dtype)


def forward(*arrays: Any, geometry: Geometry, head: OffsetHead | None, sampling: str) -> tuple[Array, None]:
    x, kernel, bias, offsets, _, _ = arrays
    grouping = infer_grouping(x, kernel, offsets, head)
    units_per_group = grouping.units // grouping.weight_groups
    bias = jnp.zeros(kernel.shape[3]) if bias is None else bias
    unit_biases = _repeat_for_units(bias.astype(jnp.float32) / units_per_group, grouping)
    shape = (*offsets.shape[:3], grouping.units * grouping.unit_outputs)
    result_type = jax.ShapeDtypeStruct(shape, x.dtype if units_per_group == 1 else jnp.float32)
    by_unit = _launch(
        triton_kernels.forward, arrays, unit_biases, result_type, geometry, head, FORWARD_TILING
    )
    return _sum_units(by_unit, grouping.weight_groups, grouping.unit_outputs, x.dtype), None


def _pull_back_maps(x: Array, kernel: Array, map_grads: Array, grouping: Grouping) -> tuple[Array, Array]:
    """Returns the gradients of `x` and `kernel` from those of their per-tap products."""

    def multiply(x: Array, kernel: Array) -> Array:
        weights = split_kernel(kernel.astype(x.dtype), grouping)
        einsum = partial(jnp.einsum, precision=precision_for(x))
        return einsum("nuhwc,kuco->nukohw", _split_sources(x, grouping), weights)

    return jax.vjp(multiply, x, kernel)[1](map_grads.astype(x.dtype))


def backward(
    arrays: tuple[Any, ...],
    _residuals: None,
    cotangent: Array,
    *,
    geometry: Geometry,
    head: OffsetHead | None,
    sampling: str,
) -> Any:
    x, kernel, bias, offsets, mask, flow = arrays
    grouping = infer_grouping(x, kernel, offsets, head)
    taps, _, offset_groups, units, _, unit_outputs = grouping
    has_mask = head.has_mask if head else mask is not None
    head_dtype = offsets.dtype if mask is None else jnp.result_type(offsets, mask)
    head_type = jax.ShapeDtypeStruct((*offsets.shape[:3], (3 if has_mask else 2) * units * taps), head_dtype)
    map_grads, (head_grad, unit_flow_grad) = _launch(
        triton_kernels.backward,
        arrays,
        _repeat_for_units(cotangent, grouping),
        (head_type, make_float32_type(*offsets.shape[:3], 2 * units)),
        geometry,
        head,
        BACKWARD_TILING,
        accumulator_shape=(len(x), units, taps, unit_outputs, *x.shape[1:3]),
    )
    x_grad, kernel_grad = _pull_back_maps(x, kernel, map_grads, grouping)
    bias_grad = None if bias is None else cotangent.sum((0, 1, 2), jnp.float32).astype(bias.dtype)
    flow_grad = None if flow is None else _sum_units(unit_flow_grad, flow.shape[3] // 2, 2, flow.dtype)
    if head is not None:  # Its offset groups are the units.
        return x_grad, kernel_grad, bias_grad, head_grad, None, flow_grad
    unit_offset_grad, unit_mask_grad = jnp.split(head_grad, [2 * units * taps], -1)
    offset_grad = _sum_units(unit_offset_grad, offset_groups, 2 * taps, offsets.dtype)
    mask_grad = None if mask is None else _sum_units(unit_mask_grad, offset_groups, taps, mask.dtype)
    return x_grad, kernel_grad, bias_grad, offset_grad, mask_grad, None


def make_examples() -> list[Example]:
    rng = np.random.default_rng(0)

    def draw_offsets(*shape: int) -> np.ndarray:
        """Away from integers, where the gradient jumps and rounding would decide its value."""
        return (rng.integers(-3, 3, shape) + rng.uniform(0.2, 0.8, shape)).astype(np.float32)

    raw = np.concatenate([np.arctanh(draw_offsets(2, 9, 11, 144) / 5), draw_normal(rng, 2, 9, 11, 72)], -1)
    flow = rng.integers(-2, 3, (2, 9, 11, 4)).astype(np.float32)
    x = draw_normal(rng, 2, 9, 11, 96, dtype=jnp.bfloat16)
    guided = (x, draw_normal(rng, 3, 3, 12, 24), draw_normal(rng, 24), raw.astype(jnp.bfloat16), None, flow)
    x = draw_normal(rng, 2, 9, 11, 6)
    general = (
        x,
        draw_normal(rng, 3, 2, 3, 4),
        None,
        draw_offsets(2, 5, 11, 36),
        draw_normal(rng, 2, 5, 11, 18),
        None,
    )
    return [
        Example(guided, {"geometry": Geometry(), "head": OffsetHead(5.0, True), "sampling": "xla"}),
        Example(general, {"geometry": Geometry((2, 1), (1, 1), (1, 2)), "head": None, "sampling": "xla"}),
    ]
