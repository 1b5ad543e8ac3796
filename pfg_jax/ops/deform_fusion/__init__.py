"""Deformable convolution as one op, which can read offsets and masks as a network's head writes them."""

from typing import Any

from jax import Array

from pfg_jax.ops.deform_fusion import xla
from pfg_jax.ops.deform_fusion.layout import Geometry, OffsetHead, infer_grouping
from pfg_jax.ops.kernels import Implementation, call_fused_op
from pfg_jax.ops.planar import Features, Images

# One thread multiplies all channels of a unit. Wider units use matrix products and the sampling kernel.
MAX_UNIT_INPUTS = 16
MAX_UNIT_OUTPUTS = 8
MAX_TAPS = 32


def apply_deform_fusion(
    x: Images,
    kernel: Array,
    bias: Array | None,
    offsets: Array,
    mask: Array | None = None,
    flow: Array | None = None,
    *,
    geometry: Geometry,
    head: OffsetHead | None = None,
    implementation: Implementation,
) -> Features:
    """Computes `deform_conv2d` on arguments of consistent shapes.

    With `head`, `offsets` is the head's raw output, `mask` is None, and `flow` is None or
    [N, h, w, 2 * frames]. The head's offset groups must be the kernel's weight groups.
    """
    arrays = (x, kernel, bias, offsets, mask, flow)
    options: dict[str, Any] = {"geometry": geometry, "head": head, "sampling": implementation}
    grouping = infer_grouping(x, kernel, offsets, head)
    is_narrow = grouping.unit_inputs <= MAX_UNIT_INPUTS and grouping.unit_outputs <= MAX_UNIT_OUTPUTS
    if not is_narrow or grouping.taps > MAX_TAPS:
        return xla.compute(*arrays, **options)
    return call_fused_op(
        "deform_fusion", *arrays, implementation=implementation, unsupported_reason=None, **options
    )
