"""Multi-scale initialisation (section 3.2)."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike

from pfg_jax.models.weights import Weight, Weights, constant, declare, norm_weights, uniform_by_fan_in
from pfg_jax.ops.activations import gelu
from pfg_jax.ops.backend import compute_dtype, pin_row_major
from pfg_jax.ops.filter_bank import Filter, apply_filter_bank
from pfg_jax.ops.kernels import Implementation
from pfg_jax.ops.norms import group_norm_planar
from pfg_jax.ops.planar import Images, from_planar, pointwise, to_planar


def _branch_weights(size: int, channels: int, features: int) -> dict[str, Weight]:
    return {
        "horizontal": Weight(uniform_by_fan_in(size), (1, size, channels)),
        "vertical": Weight(uniform_by_fan_in(size), (size, 1, channels)),
        "local": Weight(uniform_by_fan_in(9), (3, 3, channels)),
        "identity": constant(1, channels),
        "projection": Weight(uniform_by_fan_in(channels), (features, channels)),
    }


def _make_filter(weights: Weights) -> Filter:
    """Equation 2."""
    center = jnp.asarray(weights["local"]).at[1, 1].add(weights["identity"])
    return Filter(weights["horizontal"], weights["vertical"], center)


class MSInit(nn.Module):
    """Equation 3: one branch per kernel size, concatenated to the input's channel count."""

    sizes: tuple[int, ...] = (3, 5, 7)
    dtype: DTypeLike | None = None
    implementation: Implementation = "auto"

    @nn.compact
    def __call__(self, x: Images) -> Images:
        channels = x.shape[-1]
        share, remainder = divmod(channels, len(self.sizes))
        shapes = {f"branch_{i}": (size, share) for i, size in enumerate(self.sizes)}
        branches = {
            name: _branch_weights(size, channels, features)
            for name, (size, features) in (shapes | {"tail": (self.sizes[0], remainder)}).items()
            if features
        }
        weights = declare(self, {**branches, "norm": norm_weights(channels)})
        z = to_planar(x).astype(compute_dtype(self.dtype))
        # Beside a kernel, XLA may otherwise store it channels last, which makes plain filters slow.
        z = pin_row_major(z)
        filters = [_make_filter(weights[name]) for name in branches]
        responses = apply_filter_bank(z, filters, implementation=self.implementation)
        projections = [weights[name]["projection"] for name in branches]
        z = jnp.concatenate(list(map(pointwise, responses, projections)))
        return from_planar(gelu(group_norm_planar(z, **weights["norm"], groups=1)))
