"""Frequency-guided peripheral gating (section 3.3), with every switch of the paper's ablations."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from pfg_jax.errors import InputError
from pfg_jax.models.weights import Weight, Weights, constant, normal_by_fan_out
from pfg_jax.ops.cues import CUE_NAMES, frequency_cues
from pfg_jax.ops.filter_bank import Filter, apply_filter_bank
from pfg_jax.ops.kernels import Implementation
from pfg_jax.ops.planar import Planar, per_channel

ACTIVATIONS = {"tanh": jnp.tanh, "sigmoid": jax.nn.sigmoid}


@dataclasses.dataclass(frozen=True)
class Gating:
    """The defaults are the paper's model."""

    scales: tuple[int, ...] = (9, 15, 31)
    cues: tuple[str, ...] = CUE_NAMES
    fusion: str = "softmax"  # Or "mean": every scale has the same weight.
    center_size: int = 3
    fixed_beta: float | None = None  # None learns it. Either way it goes through the activation.
    beta_activation: str = "tanh"
    thickness: int = 1  # The n of the n x k and k x n kernels.

    def __post_init__(self) -> None:
        for name in ("scales", "cues"):  # A list would make the model unhashable, and so unfit for jit.
            object.__setattr__(self, name, tuple(getattr(self, name)))
        sizes = {"scales": self.scales, "center_size": [self.center_size], "thickness": [self.thickness]}
        for name, values in sizes.items():
            if not values or any(value < 1 or value % 2 == 0 for value in values):
                raise InputError(f"gating.{name} must be odd and positive, not {getattr(self, name)}")
        if not self.cues or not set(self.cues) <= set(CUE_NAMES):
            raise InputError(f"gating.cues must be one or more of {', '.join(CUE_NAMES)}, not {self.cues}")
        if self.fusion not in ("softmax", "mean"):
            raise InputError(f"gating.fusion must be softmax or mean, not {self.fusion!r}")
        if self.beta_activation not in ACTIVATIONS:
            raise InputError(f"gating.beta_activation must be tanh or sigmoid, not {self.beta_activation!r}")

    def suppression(self, beta: Array | None) -> Array:
        """The factor on the centre response, given the learned beta if there is one."""
        return ACTIVATIONS[self.beta_activation](jnp.asarray(self.fixed_beta if beta is None else beta))


def gating_weights(gating: Gating, channels: int) -> dict[str, Any]:
    """As released, and unlike the paper, each scale has its own centre kernel."""
    count, thickness, center = len(gating.scales), gating.thickness, gating.center_size
    table: dict[str, Any] = {}
    if gating.fusion == "softmax":
        table["gate"] = Weight(normal_by_fan_out(count), (count, len(gating.cues)))
        table["gate_bias"] = constant(0, count)
    for i, size in enumerate(gating.scales):
        long_init = normal_by_fan_out(channels * thickness * size)
        table[f"scale_{i}"] = {
            "horizontal": Weight(long_init, (thickness, size, channels)),
            "vertical": Weight(long_init, (size, thickness, channels)),
            "center": Weight(normal_by_fan_out(channels * center**2), (center, center, channels)),
        } | ({"beta": constant(0, channels)} if gating.fixed_beta is None else {})
    return table


def _make_filter(weights: Weights, gating: Gating) -> Filter:
    """Equations 7 and 8: the peripheral response minus the suppressed centre response."""
    center = -gating.suppression(weights.get("beta")) * weights["center"]
    return Filter(weights["horizontal"], weights["vertical"], center)


def _scale_shares(
    cues: Float[Array, "cues H N W"], weights: Weights, gating: Gating
) -> Float[Array, "scales H N W"]:
    """Equations 5 and 6."""
    if gating.fusion == "mean":
        return jnp.full((len(gating.scales), *cues.shape[1:]), 1 / len(gating.scales))
    # Multiply-adds fuse with their neighbours; a matrix product this small would be a kernel of its own.
    terms = (per_channel(weights["gate"][:, i]) * cues[i] for i in range(len(cues)))
    return jax.nn.softmax(sum(terms, per_channel(weights["gate_bias"])), axis=0)


def peripheral_gating(
    y: Planar, weights: Weights, gating: Gating, implementation: Implementation = "auto"
) -> tuple[Planar, dict[str, Array]]:
    """Equation 9: the peripheral responses, weighted per pixel. Also returns what the gate saw and chose."""
    cues = frequency_cues(y, gating.cues, implementation=implementation)
    alpha = _scale_shares(cues, weights, gating)
    filters = [_make_filter(weights[f"scale_{i}"], gating) for i in range(len(gating.scales))]
    responses = apply_filter_bank(y, filters, implementation=implementation)
    first, *rest = (jnp.broadcast_to(alpha[i], y.shape) * response for i, response in enumerate(responses))
    return sum(rest, first), {"input": y, "cues": cues, "alpha": alpha}
