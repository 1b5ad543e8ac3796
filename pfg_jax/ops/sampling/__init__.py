"""Bilinear sampling, the core of warping and of deformable convolution."""

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from pfg_jax.ops.kernels import Implementation, call_fused_op

MAX_KERNEL_CHANNELS = 2048  # A program holds all channels of a pixel.


def sample_and_sum(
    source: Float[Array, "M K H W C"],
    y: Float[Array, "M K P"],
    x: Float[Array, "M K P"],
    weight: Float[Array, "M K P"],
    *,
    implementation: Implementation,
    dtype: DTypeLike = jnp.float32,
) -> Float[Array, "M P C"]:
    """Sums over K, in float32, `weight` times the map's value at (y, x), which is zero outside."""
    height, width, channels = source.shape[2:]
    # Everything past these bounds samples zeros, so clipping only tames huge positions. NaN stays NaN.
    y, x = jnp.clip(y, -2, height), jnp.clip(x, -2, width)
    reason = f"{channels} channels exceed {MAX_KERNEL_CHANNELS}" if channels > MAX_KERNEL_CHANNELS else None
    return call_fused_op(
        "sampling",
        source,
        y,
        x,
        weight,
        dtype=dtype,
        implementation=implementation,
        unsupported_reason=reason,
    )
