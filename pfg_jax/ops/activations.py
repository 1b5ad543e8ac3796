"""Activations."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from pfg_jax.ops.backend import on_cpu


def gelu(x: Array) -> Array:
    """The exact GELU, in float32. XLA's erf costs less than half of the erfc that `jax.nn.gelu` uses."""
    x = x.astype(jnp.float32)
    return 0.5 * x * (1 + lax.erf(x / math.sqrt(2)))


def _compute_sigmoid(x: Array) -> Array:
    """On a CPU, XLA's tanh is faster than the exponential and the division of `lax.logistic`."""
    x = x.astype(jnp.float32)
    return 0.5 + 0.5 * lax.tanh(0.5 * x) if on_cpu() else lax.logistic(x)


@jax.custom_jvp
def silu(x: Array) -> Array:
    """In float32. Its gradient stores one array."""
    return x * _compute_sigmoid(x)


def silu_slope(x: Array) -> Array:
    sigmoid = _compute_sigmoid(x)
    return sigmoid * (1 + x * (1 - sigmoid))


silu.defjvps(lambda tangent, _, x: tangent * silu_slope(x))


@jax.custom_jvp
def relu(x: Array) -> Array:
    """ReLU whose gradient reads its result, so that the convolution before it need not store its own."""
    return jnp.maximum(x, 0)


# XLA would rewrite `result > 0` to read the input.
relu.defjvps(lambda tangent, result, _: lax.select(result != 0, tangent, lax.full_like(tangent, 0)))
