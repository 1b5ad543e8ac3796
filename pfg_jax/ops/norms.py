"""Normalisations. Statistics and results are float32, whatever the input."""

import math

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from pfg_jax.ops.planar import Planar, per_channel

EPSILON = 1e-5
PerClip = Float[Array, "N C"]


def as_multiply_add(
    mean: Float[Array, "N groups"], mean_square: Float[Array, "N groups"], scale: Array, bias: Array
) -> tuple[PerClip, PerClip]:
    """Folds the groups' statistics and the channels' weights into one factor and one shift."""
    group_size = len(scale) // mean.shape[1]
    inverse_std = lax.rsqrt(jnp.maximum(mean_square - mean * mean, 0) + EPSILON)
    factor = jnp.repeat(inverse_std, group_size, 1) * scale
    return factor, bias - jnp.repeat(mean, group_size, 1) * factor


def count_groups(channels: int, max_groups: int) -> int:
    """Returns the largest group count up to `max_groups` that divides `channels`."""
    return max(count for count in range(1, max_groups + 1) if channels % count == 0)


def group_norm_planar(x: Planar, scale: Array, bias: Array, groups: int) -> Planar:
    x = x.astype(jnp.float32)
    grouped = x.reshape(groups, -1, *x.shape[2:])
    mean, mean_square = (v.mean(1).mean(2).T for v in (grouped, grouped * grouped))
    factor, shift = as_multiply_add(mean, mean_square, scale, bias)
    return x * factor.T[:, None, :, None] + shift.T[:, None, :, None]


def batch_moments(x: Planar, axes: tuple[str, ...]) -> tuple[Float[Array, " C"], Float[Array, " C"], int]:
    """Each channel's mean and variance, also over the named `axes`, and how many values they are of."""
    x = x.astype(jnp.float32)
    mean, mean_square = lax.pmean(jnp.stack([v.reshape(len(x), -1).mean(1) for v in (x, x * x)]), axes)
    count = x[0].size * math.prod(lax.axis_size(axis) for axis in axes)
    return mean, jnp.maximum(mean_square - mean * mean, 0), count


def normalise_planar(x: Planar, mean: Array, variance: Array, scale: Array, bias: Array) -> Planar:
    factor = scale * lax.rsqrt(variance + EPSILON)
    return x * per_channel(factor) + per_channel(bias - mean * factor)
