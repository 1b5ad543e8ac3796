"""The end of each of a PFG block's paths: response norm, layer scale, DropPath and the residual sum."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from pfg_jax.ops.kernels import Implementation, call_fused_op
from pfg_jax.ops.planar import Planar, find_plane_violation


def add_response(
    x: Planar,
    y: Planar,
    gamma: Float[Array, " C"],
    beta: Float[Array, " C"],
    scale: Float[Array, " C"],
    *,
    clip_scale: Float[Array, " #N"],
    y_bias: Float[Array, " C"] | None = None,
    with_gelu: bool = False,
    implementation: Implementation,
) -> Planar:
    """Returns x + clip_scale * scale * (f + gamma * f / |f| + beta) in float32.

    f is y + y_bias, or its GELU. |f| is the L2 norm of each plane: that is the released model's GRN, which is
    not ConvNeXt V2's. `clip_scale` is DropPath's mask and has no gradient.
    """
    y_bias = jnp.zeros_like(gamma) if y_bias is None else y_bias
    clip_scale = jnp.broadcast_to(clip_scale, x.shape[2])
    return call_fused_op(
        "response",
        x.astype(jnp.float32),
        y,
        (y_bias, gamma, beta, scale),
        clip_scale,
        with_gelu=with_gelu,
        implementation=implementation,
        unsupported_reason=find_plane_violation(x),
    )
