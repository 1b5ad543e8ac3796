"""PFGNet's peripheral gating in a network that pools over nothing, and so suits a frame of any size."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from pfg_jax.models.pfgnet.gating import Gating, gating_weights, peripheral_gating
from pfg_jax.models.weights import Weight, Weights, constant, declare
from pfg_jax.ops.backend import materialise
from pfg_jax.ops.kernels import Implementation
from pfg_jax.ops.planar import Planar, from_planar, per_channel, pointwise

EXPANSION = 2


def dense(outputs: int, inputs: int, size: float = 1.0) -> dict[str, Weight]:
    initial = nn.initializers.normal(size / inputs**0.5)
    return {"kernel": Weight(initial, (outputs, inputs)), "bias": constant(0, outputs)}


def _normalised(x: Planar, dtype: Any) -> Planar:
    """Each pixel by itself. Small signals stay small."""
    return materialise((x * lax.rsqrt(jnp.mean(x * x, 0) + 1)).astype(dtype))


# Under jit, so that all of a model's blocks share one trace.
@partial(jax.jit, static_argnames=("gating", "dtype", "implementation"))
def _block(
    x: Planar, weights: Weights, kept: Array, gating: Gating, dtype: Any, implementation: Implementation
) -> tuple[Planar, dict[str, Array]]:
    around, seen = peripheral_gating(_normalised(x, dtype), weights["gating"], gating, implementation)
    x = x + kept[0] * per_channel(weights["spatial_scale"]) * around
    y = _normalised(x, dtype)
    gate, value = (pointwise(y, weights[name]["kernel"], weights[name]["bias"]) for name in ("gate", "value"))
    mixed = pointwise(jax.nn.silu(gate) * value, weights["output"]["kernel"], weights["output"]["bias"])
    return x + kept[1] * per_channel(weights["channel_scale"]) * mixed, jax.tree.map(from_planar, seen)


class LocalBlock(nn.Module):
    gating: Gating
    layer_scale: float
    dtype: Any
    implementation: Implementation

    @nn.compact
    def __call__(self, x: Planar, kept: Array) -> Planar:
        width = len(x)
        table: dict[str, Any] = {"gating": gating_weights(self.gating, width)}
        table |= dict.fromkeys(("gate", "value"), dense(EXPANSION * width, width))
        table["output"] = dense(width, EXPANSION * width)
        table |= dict.fromkeys(("spatial_scale", "channel_scale"), constant(self.layer_scale, width))
        x, seen = _block(x, declare(self, table), kept, self.gating, self.dtype, self.implementation)
        if self.is_mutable_collection("intermediates"):
            self.put_variable("intermediates", "gating", {name: (value,) for name, value in seen.items()})
        return x
