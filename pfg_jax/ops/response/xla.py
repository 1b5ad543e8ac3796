"""The response norm and residual sum in plain XLA, for every device."""

import jax.numpy as jnp
from jax import Array, lax

from pfg_jax.ops.activations import gelu
from pfg_jax.ops.planar import Planar, per_channel


def compute(
    x: Planar, y: Planar, weights: tuple[Array, ...], clip_scale: Array, *, with_gelu: bool
) -> Planar:
    y_bias, gamma, beta, scale = map(per_channel, weights)
    gain = scale * lax.stop_gradient(clip_scale)[:, None]
    features = gelu(y + y_bias) if with_gelu else y + y_bias
    # The tiny term keeps the root's gradient finite at zero.
    norm = jnp.sqrt(jnp.sum(features * features, (1, 3), keepdims=True) + 1e-20)
    # Grouped so, or XLA on a CPU adds up all earlier blocks again wherever the sum is read.
    return x + (features * (gain + gain * gamma / (norm + 1e-6)) + gain * beta)
