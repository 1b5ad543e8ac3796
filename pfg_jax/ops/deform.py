"""Deformable convolution, with torchvision's semantics and channels last."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from pfg_jax.ops.deform_fusion import apply_deform_fusion
from pfg_jax.ops.deform_fusion.layout import Geometry, Pair
from pfg_jax.ops.kernels import Implementation
from pfg_jax.ops.planar import Images


def as_pair(value: int | Sequence[int]) -> Pair:
    """One number stands for both height and width."""
    first, second = np.broadcast_to(value, 2).tolist()
    return first, second


def output_size(
    size: Sequence[int], kernel_size: Sequence[int], strides: Pair, padding: Pair, dilation: Pair
) -> Pair:
    if min(*strides, *dilation) < 1 or min(padding) < 0:
        raise ValueError(f"bad strides {strides}, padding {padding} or dilation {dilation}")
    height, width = (
        (side + 2 * pad - spacing * (taps - 1) - 1) // stride + 1
        for side, taps, stride, pad, spacing in zip(
            size, kernel_size, strides, padding, dilation, strict=True
        )
    )
    if min(height, width) < 1:
        raise ValueError(f"a {kernel_size} kernel with dilation {dilation} does not fit a {size} input")
    return height, width


def _check(
    x: Array, offsets: Array, kernel: Array, mask: Array | None, bias: Array | None, size: Pair
) -> None:
    kernel_height, kernel_width, group_inputs, outputs = kernel.shape
    batch, channels, pairs = len(x), x.shape[3], 2 * kernel_height * kernel_width
    if channels % group_inputs or outputs % (channels // group_inputs):
        raise ValueError(f"kernel {kernel.shape} does not split {channels} channels into equal groups")
    groups, remainder = divmod(offsets.shape[3], pairs)
    if offsets.shape[:3] != (batch, *size) or remainder or not groups or channels % groups:
        expected = f"[{batch},{size[0]},{size[1]},{pairs} * groups], with groups dividing {channels}"
        raise ValueError(f"offsets must have shape {expected}, not {offsets.shape}")
    for name, array, shape in (
        ("mask", mask, (batch, *size, groups * pairs // 2)),
        ("bias", bias, (outputs,)),
    ):
        if array is not None and array.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, not {array.shape}")


def deform_conv2d(
    x: Images,
    offsets: Float[Array, "N h w offsets"],
    kernel: Float[Array, "kh kw group_inputs O"],
    mask: Float[Array, "N h w offsets//2"] | None = None,
    bias: Float[Array, " O"] | None = None,
    strides: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    *,
    implementation: Implementation = "auto",
) -> Float[Array, "N h w O"]:
    """Convolves with each tap moved by its offset, sampling bilinearly with zeros outside.

    Both group counts follow from the shapes. The result has the type of `x`; positions are always float32.

    Args:
        x: The images.
        offsets: In pixels, ordered (group, tap, y then x), with the taps row by row.
        kernel: The weights.
        mask: A factor on each tap, ordered (group, tap).
        bias: Added to each output channel.
        strides: One number, or (height, width). So are the next two.
        padding: The zeros on each side.
        dilation: The distance between taps.
        implementation: "auto", "xla" or "triton".
    """
    strides, padding, dilation = as_pair(strides), as_pair(padding), as_pair(dilation)
    if {x.ndim, offsets.ndim, kernel.ndim} != {4} or not jnp.issubdtype(x.dtype, jnp.floating):
        shapes = f"{x.dtype} {x.shape}, {offsets.shape} and {kernel.shape}"
        raise ValueError(f"x, offsets and kernel must be floats with four axes, not {shapes}")
    height, width = output_size(x.shape[1:3], kernel.shape[:2], strides, padding, dilation)
    _check(x, offsets, kernel, mask, bias, (height, width))
    geometry = Geometry(strides, padding, dilation)
    return apply_deform_fusion(
        x, kernel, bias, offsets, mask, geometry=geometry, implementation=implementation
    )
