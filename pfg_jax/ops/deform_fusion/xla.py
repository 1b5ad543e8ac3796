"""Deformable convolution as bilinear sampling and matrix products, for every device and every width."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from pfg_jax.ops.backend import on_gpu, on_tpu, precision_for, varying_alike
from pfg_jax.ops.deform_fusion.layout import Geometry, OffsetHead, infer_grouping, split_kernel
from pfg_jax.ops.kernels import Implementation, select_kernel
from pfg_jax.ops.planar import Features, Images
from pfg_jax.ops.sampling import sample_and_sum

# A GPU processes all taps at once while their maps hold at most this many values.
MAX_VALUES_AT_ONCE = 2**27


def _split_pairs(pairs: Array) -> list[Array]:
    """Returns the y and the x of interleaved channels. A TPU would pad a last axis of size 2 to 128."""
    if on_tpu():
        return [lax.slice_in_dim(pairs, i, None, 2, axis=3) for i in range(2)]
    return [pairs.reshape(*pairs.shape[:3], -1, 2)[..., i] for i in range(2)]


def _add_flow(offsets: Array, flow: Array) -> Array:
    by_frame = (*flow.shape[:3], flow.shape[3] // 2)
    if not on_tpu():
        return (offsets.reshape(*by_frame, -1, 2) + flow.reshape(*by_frame, 1, 2)).reshape(offsets.shape)
    flow_y, flow_x = _split_pairs(flow)
    is_x = jnp.arange(offsets.shape[3] // by_frame[3]) % 2 == 1
    return offsets + jnp.where(is_x, flow_x[..., None], flow_y[..., None]).reshape(offsets.shape)


def decode_head(raw: Images, flow: Array | None, head: OffsetHead) -> tuple[Array, Array | None]:
    """Returns the float32 offsets in pixels, and the masks. Each pair of `flow` serves a run of groups."""
    offset_count = raw.shape[3] // 3 * 2 if head.has_mask else raw.shape[3]
    raw_offsets, logits = jnp.split(raw, [offset_count], -1)
    offsets = jnp.tanh(raw_offsets.astype(jnp.float32)) * head.magnitude
    if flow is not None:
        offsets = _add_flow(offsets, flow)
    return offsets, jax.nn.sigmoid(logits) if head.has_mask else None


def _add_taps(x: Array, kernel: Array, *sampling: Array, implementation: Implementation) -> Array:
    """Returns what some taps add to the output, [N, units, pixels, outputs of the unit's weight group].

    `x` is [N, H, W, units, c], `kernel` [taps, units, c, o], and `sampling` the rows, columns and mask.
    """
    batch, *_, units, inputs = x.shape
    einsum = partial(jnp.einsum, precision=precision_for(x))
    # Sampling is linear, so it may come before or after the weights: whichever has fewer channels.
    if kernel.shape[3] <= inputs:
        maps = einsum("nhwuc,kuco->nukhwo", x, kernel)
        total = sample_and_sum(
            *(lax.collapse(v, 0, 2) for v in (maps, *sampling)), implementation=implementation
        )
        return total.reshape(batch, units, *total.shape[1:])
    maps = lax.collapse(jnp.moveaxis(x, 3, 1), 0, 2)[:, None]
    sampled = sample_and_sum(
        maps, *(v.reshape(len(maps), 1, -1) for v in sampling), implementation=implementation
    )
    patches = sampled.reshape(batch, units, len(kernel), -1, inputs).astype(x.dtype)
    return einsum("nukpc,kuco->nupo", patches, kernel, preferred_element_type=jnp.float32)


def compute(
    x: Images,
    kernel: Array,
    bias: Array | None,
    offsets: Array,
    mask: Array | None,
    flow: Array | None,
    *,
    geometry: Geometry,
    head: OffsetHead | None,
    sampling: Implementation,
) -> Features:
    """`sampling` is the implementation of the bilinear sampling."""
    batch, height, width, _ = offsets.shape
    _, kernel_width, _, outputs = kernel.shape
    if not batch:
        return jnp.zeros((0, height, width, outputs), x.dtype)
    grouping = infer_grouping(x, kernel, offsets, head)
    taps, weight_groups, offset_groups, units, *_ = grouping
    if head is not None:
        offsets, mask = decode_head(offsets, flow, head)
    x = x.reshape(*x.shape[:3], units, -1)
    kernel = split_kernel(kernel.astype(x.dtype), grouping)

    def move_taps_first(values: Array) -> Float[Array, "taps N units h w"]:
        values = values.reshape(batch, height, width, offset_groups, taps).transpose(4, 0, 3, 1, 2)
        return jnp.repeat(values, units // offset_groups, 2)

    strides, padding, dilation = geometry
    tap_row, tap_column = jnp.divmod(jnp.arange(taps).reshape(-1, 1, 1, 1, 1), kernel_width)
    grid_rows = jnp.arange(height)[:, None] * strides[0] - padding[0] + tap_row * dilation[0]
    grid_columns = jnp.arange(width) * strides[1] - padding[1] + tap_column * dilation[1]
    offset_y, offset_x = _split_pairs(offsets.astype(jnp.float32))
    rows = move_taps_first(offset_y) + grid_rows
    columns = move_taps_first(offset_x) + grid_columns
    weights = jnp.ones_like(rows) if mask is None else move_taps_first(mask)

    def add_taps(kernel: Array, *positions_and_weights: Array) -> Array:
        by_unit = (jnp.moveaxis(lax.collapse(v, 3, 5), 0, 2) for v in positions_and_weights)
        by_group = _add_taps(x, kernel, *by_unit, implementation=sampling)
        return by_group.reshape(batch, weight_groups, -1, *by_group.shape[2:]).sum(2)

    values_per_tap = batch * units * min(kernel.shape[2:]) * x.shape[1] * x.shape[2]
    max_values = MAX_VALUES_AT_ONCE
    if select_kernel("sampling", sampling):
        # The kernel copies nothing, so the maps may take as much memory as the positions already do.
        max_values = max(max_values, 2 * rows.size * rows.dtype.itemsize // x.dtype.itemsize)
    if on_gpu() and taps * values_per_tap <= max_values:
        total = add_taps(kernel, rows, columns, weights)
    else:
        # One tap at a time, sampled again in the backward pass: memory stays near the input's size.
        add_tap = jax.checkpoint(add_taps, prevent_cse=False)
        zeros = jnp.zeros((batch, weight_groups, height * width, kernel.shape[3]))
        start, *_ = varying_alike(zeros, x, kernel, rows, weights)
        one_by_one = [v[:, None] for v in (kernel, rows, columns, weights)]
        total, _ = lax.scan(lambda total, tap: (total + add_tap(*tap), None), start, one_by_one)
    y = total.swapaxes(1, 2).reshape(batch, height, width, outputs)
    return (y if bias is None else y + bias).astype(x.dtype)
