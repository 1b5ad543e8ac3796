"""The gated depthwise filter in plain XLA, for every device."""

import jax.numpy as jnp
from jax import Array

from pfg_jax.ops.activations import silu
from pfg_jax.ops.planar import Planar, depthwise, per_channel


def gate_and_filter(gate: Planar, value: Planar, biases: tuple[Array, Array], taps: Array) -> Planar:
    gate_bias, value_bias = map(per_channel, biases)
    filtered = depthwise((value + value_bias).astype(value.dtype), taps).astype(gate.dtype)
    return (silu(gate.astype(jnp.float32) + gate_bias) * filtered).astype(gate.dtype)


def compute(projections: Planar, biases: tuple[Array, Array], taps: Array) -> Array:
    """`projections` holds the gate's channels, then the value's, before their biases."""
    gate, value = jnp.split(projections, 2)
    return gate_and_filter(gate, value, biases, taps)
