"""The PFG block (section 3.3): peripheral gating, then channel mixing, each on a scaled residual path."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from pfg_jax.models.drop_path import kept_paths
from pfg_jax.models.pfgnet.gating import Gating, gating_weights, peripheral_gating
from pfg_jax.models.weights import Weight, Weights, constant, declare, norm_weights, normal_by_fan_out
from pfg_jax.ops.backend import compute_dtype, materialise
from pfg_jax.ops.gated_filter import apply_gated_filter
from pfg_jax.ops.group_norm import normalize_residual
from pfg_jax.ops.kernels import Implementation
from pfg_jax.ops.planar import Images, Planar, from_planar, pointwise, to_planar
from pfg_jax.ops.response import add_response

EXPANSION = 4
MAX_GROUPS = 32


def _mixer_weights(channels: int) -> dict[str, Weight]:
    hidden = EXPANSION * channels
    # The released model expands with one convolution and splits it, which sets the initial values.
    expand = Weight(normal_by_fan_out(2 * hidden), (hidden, channels))
    return {
        "gate": expand,
        "gate_bias": constant(0, hidden),
        "value": expand,
        "value_bias": constant(0, hidden),
        "local": Weight(normal_by_fan_out(9 * hidden), (3, 3, hidden)),
        "output": Weight(normal_by_fan_out(channels), (channels, hidden)),
        "output_bias": constant(0, channels),
    }


def _mix_channels(z: Planar, weights: Weights, implementation: Implementation) -> Planar:
    """Equation 11, before its last bias. As released, the gate is SiLU where the paper writes sigma."""
    matrices = weights["gate"], weights["value"]
    biases = weights["gate_bias"], weights["value_bias"]
    gated = apply_gated_filter(z, matrices, biases, weights["local"], implementation=implementation)
    return pointwise(gated, weights["output"])


# Under jit, so that all of a model's blocks share one trace.
@partial(jax.jit, static_argnames=("gating", "dtype", "implementation"))
def _block(
    images: Images, weights: Weights, kept: Array, gating: Gating, dtype: Any, implementation: Implementation
) -> tuple[Images, dict[str, Array]]:
    def start_path(x: Planar, path: str) -> tuple[Planar, Planar]:
        norm = weights[f"{path}_norm"]
        return normalize_residual(
            x, **norm, max_groups=MAX_GROUPS, dtype=dtype, implementation=implementation
        )

    def end_path(x: Planar, y: Planar, path: str, **options: Any) -> Planar:
        response = weights[f"{path}_response"]
        scale = weights[f"{path}_scale"]
        return add_response(
            x, y, response["scale"], response["bias"], scale, implementation=implementation, **options
        )

    # XLA cancels the transposes between one block and the next.
    x, y = start_path(to_planar(images), "spatial")
    # Otherwise XLA normalises again for each of the filters' taps.
    y, seen = peripheral_gating(materialise(y), weights["gating"], gating, implementation)
    x = end_path(x, y.astype(dtype), "spatial", clip_scale=kept[0], with_gelu=True)
    x, y = start_path(x, "channel")
    y = _mix_channels(y, weights["mixer"], implementation)
    x = end_path(x, y, "channel", clip_scale=kept[1], y_bias=weights["mixer"]["output_bias"])
    return from_planar(x), jax.tree.map(from_planar, seen)


class PFGBlock(nn.Module):
    """Takes and returns [N,H,W,C]; the result is float32. `keys`, one per sample, turns on DropPath."""

    gating: Gating = Gating()
    drop_path: float = 0.0
    layer_scale: float = 1e-6
    dtype: DTypeLike | None = None
    implementation: Implementation = "auto"

    @nn.compact
    def __call__(self, x: Images, keys: Array | None = None) -> Images:
        channels = x.shape[-1]
        table: dict[str, Any] = {"gating": gating_weights(self.gating, channels)}
        table["mixer"] = _mixer_weights(channels)
        for path in ("spatial", "channel"):
            table[f"{path}_norm"] = table[f"{path}_response"] = norm_weights(channels)
            table[f"{path}_scale"] = constant(self.layer_scale, channels)
        weights, kept = declare(self, table), kept_paths(keys, self.drop_path)
        dtype = compute_dtype(self.dtype)
        x, seen = _block(x.astype(jnp.float32), weights, kept, self.gating, dtype, self.implementation)
        if self.is_mutable_collection("intermediates"):
            self.put_variable("intermediates", "gating", {name: (value,) for name, value in seen.items()})
        return x
