"""Bias, GroupNorm and SiLU in plain XLA, with a gradient that stores nothing in float32."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from pfg_jax.ops.activations import silu, silu_slope
from pfg_jax.ops.backend import apart, materialise_on_cpu, varying_alike
from pfg_jax.ops.conv import spread_copies
from pfg_jax.ops.norms import PerClip, as_multiply_add
from pfg_jax.ops.planar import Features, Images

GROUPS = 2
Weights = tuple[Array, Array, Array]
Moments = tuple[PerClip, PerClip]


def _factor_and_shift(moments: Moments, weights: Weights) -> tuple[PerClip, PerClip]:
    """From each channel's mean and mean square before its bias."""
    (mean, mean_square), (input_bias, scale, bias) = moments, weights
    copies = len(input_bias) // len(scale)
    biased = mean + input_bias, mean_square + input_bias * (2 * mean + input_bias)
    mean, mean_square = (moment.reshape(len(mean), copies, GROUPS, -1).mean((1, 3)) for moment in biased)
    factor, shift = (jnp.tile(values, copies) for values in as_multiply_add(mean, mean_square, scale, bias))
    return factor, shift + factor * input_bias


def _over_pixels(values: PerClip) -> Array:
    # A CPU does not vectorize a loop over pixels into which the groups' indexing has been fused.
    return materialise_on_cpu(values)[:, None, None]


def _forward(x: Images, weights: Weights) -> tuple[Images, Any]:
    wide = x.astype(jnp.float32)
    moments = wide.mean((1, 2)), (wide * wide).mean((1, 2))
    factor, shift = map(_over_pixels, _factor_and_shift(moments, weights))
    return silu(x * factor + shift).astype(x.dtype), (x, moments, weights)


def _backward(saved: Any, cotangent: Images) -> tuple[Images, Weights]:
    x, moments, weights = saved
    cotangent = materialise_on_cpu(cotangent)
    (factor, shift), to_inputs = jax.vjp(_factor_and_shift, moments, weights)
    by_input = cotangent * silu_slope(x * _over_pixels(factor) + _over_pixels(shift))
    (by_mean, by_mean_square), by_weights = to_inputs(((by_input * x).sum((1, 2)), by_input.sum((1, 2))))
    # Otherwise a GPU stores the forward pass's float32 sigmoid, which costs more than computing it again.
    x, cotangent, by_mean = apart(x, cotangent, by_mean)
    factor, shift, by_mean, by_mean_square = map(_over_pixels, (factor, shift, by_mean, by_mean_square))
    through_moments = (by_mean + 2 * by_mean_square * x) / (x.shape[1] * x.shape[2])
    return (cotangent * silu_slope(x * factor + shift) * factor + through_moments).astype(x.dtype), by_weights


@jax.custom_vjp
def _norm_silu(x: Images, weights: Weights) -> Images:
    return _forward(x, weights)[0]


_norm_silu.defvjp(_forward, _backward)


def compute(x: Images, weights: Weights, skip: Features | None) -> Features:
    x, input_bias, scale, bias = varying_alike(x, *weights)
    y = _norm_silu(x, (input_bias, scale, bias))
    # The shuffle keeps each group together, so it can come last, where it moves the narrow dtype.
    y = spread_copies(materialise_on_cpu(y)) if len(input_bias) > len(scale) else y
    return y if skip is None else y + skip
