"""One layer of SimVP's or TAU's translator: attention and an MLP, each after a BatchNorm."""

from functools import partial
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from pfg_jax.models.batch_axes import batch_axes
from pfg_jax.models.drop_path import kept_paths
from pfg_jax.models.weights import (
    Weight,
    Weights,
    constant,
    declare,
    norm_weights,
    normal_by_fan_out,
    uniform_by_fan_in,
)
from pfg_jax.ops.activations import gelu
from pfg_jax.ops.backend import compute_dtype
from pfg_jax.ops.norms import batch_moments, normalise_planar
from pfg_jax.ops.planar import Images, Planar, depthwise, from_planar, per_channel, pointwise, to_planar
from pfg_jax.ops.separable import wide_depthwise

Attention = Literal["gated", "temporal"]  # SimVP's and TAU's.
PATHS = ("attention", "mlp")
EXPANSION, LAYER_SCALE, DILATION = 8, 0.01, 3
MOMENTUM = 0.1  # How far the running statistics move in a step.


def _convolution(shape: tuple[int, ...], *, as_pytorch: bool = False) -> dict[str, Weight]:
    """A 1x1 kernel [outputs, inputs] or a depthwise one [k, k, channels], with its bias."""
    taps = shape[0] * shape[1]
    outputs, fan_in, fan_out = (shape[0], shape[1], shape[0]) if len(shape) == 2 else (shape[2], taps, taps)
    if as_pytorch:
        return {"kernel": Weight(init := uniform_by_fan_in(fan_in), shape), "bias": Weight(init, (outputs,))}
    return {"kernel": Weight(normal_by_fan_out(fan_out), shape), "bias": constant(0, outputs)}


def _layer_weights(attention: Attention, channels: int, features: int) -> dict[str, Any]:
    hidden, in_attention = EXPANSION * channels, partial(_convolution, as_pytorch=attention == "temporal")
    table: dict[str, Any] = {
        "attention": {
            "input": in_attention((channels, channels)),
            "near": in_attention((5, 5, channels)),
            "far": in_attention((7, 7, channels)),
            "mix": in_attention((2 * channels if attention == "gated" else channels, channels)),
            "output": in_attention((channels, channels)),
        },
        "mlp": {
            "input": _convolution((hidden, channels)),
            "local": _convolution((3, 3, hidden)),
            "output": _convolution((channels, hidden)),
        },
    }
    if attention == "temporal":
        units = max(channels // max(channels // 16, 4), 1)
        table["attention"]["squeeze"] = Weight(uniform_by_fan_in(channels), (units, channels))
        table["attention"]["excite"] = Weight(uniform_by_fan_in(units), (channels, units))
    for path in PATHS:
        table |= {f"{path}_norm": norm_weights(channels), f"{path}_scale": constant(LAYER_SCALE, channels)}
    if features != channels:
        table["reduction"] = _convolution((features, channels), as_pytorch=True)
    return table


def _attend(x: Planar, weights: Weights) -> Planar:
    u = wide = gelu(pointwise(x, **weights["input"])).astype(x.dtype)
    for name, dilation in (("near", 1), ("far", DILATION)):
        wide = wide_depthwise(wide, weights[name]["kernel"], dilation)
        wide += per_channel(weights[name]["bias"]).astype(x.dtype)
    wide = pointwise(wide, **weights["mix"]).astype(jnp.float32)
    if "squeeze" in weights:
        pooled = u.mean((1, 3), keepdims=True)
        gate = pointwise(nn.relu(pointwise(pooled, weights["squeeze"])), weights["excite"])
        value = u * wide
    else:
        value, gate = jnp.split(wide, 2)
    attended = value * jax.nn.sigmoid(gate.astype(jnp.float32))
    return x + pointwise(attended.astype(x.dtype), **weights["output"])


def _mlp(x: Planar, weights: Weights) -> Planar:
    hidden = depthwise(pointwise(x, **weights["input"]), weights["local"]["kernel"])
    hidden = (hidden + per_channel(weights["local"]["bias"])).astype(x.dtype)
    return pointwise(gelu(hidden).astype(x.dtype), **weights["output"])


# Under jit, so that layers of one shape share one trace.
@partial(jax.jit, static_argnames=("train", "axes", "dtype"))
def _layer(
    images: Images,
    weights: Weights,
    running: Weights,
    kept: Array,
    train: bool,
    axes: tuple[str, ...],
    dtype: Any,
) -> tuple[Float[Array, "N H W features"], Weights]:
    x, moved = to_planar(images), dict(running)
    for path, branch, keep in zip(PATHS, (_attend, _mlp), kept, strict=True):
        mean, variance = running[path]["mean"], running[path]["var"]
        if train:
            mean, variance, count = batch_moments(x, axes)
            seen = {"mean": mean, "var": variance * count / max(count - 1, 1)}
            moved[path] = {name: old + MOMENTUM * (seen[name] - old) for name, old in running[path].items()}
        y = normalise_planar(x, mean, variance, **weights[f"{path}_norm"]).astype(dtype)
        x += branch(y, weights[path]) * (per_channel(weights[f"{path}_scale"]) * keep[:, None])
    if "reduction" in weights:
        x = pointwise(x.astype(dtype), **weights["reduction"]).astype(jnp.float32)
    return from_planar(x), moved


class Layer(nn.Module):
    """A block at the input's channel count, then a 1x1 convolution to `features` if that differs."""

    attention: Attention
    features: int
    drop_path: float
    train: bool
    dtype: DTypeLike | None

    @nn.compact
    def __call__(self, x: Images, keys: Array | None) -> Float[Array, "N H W features"]:
        channels = x.shape[-1]
        weights = declare(self, _layer_weights(self.attention, channels, self.features))
        running = self.variable(
            "batch_stats",
            "running",
            lambda: {path: {"mean": jnp.zeros(channels), "var": jnp.ones(channels)} for path in PATHS},
        )
        kept, dtype = kept_paths(keys, self.drop_path), compute_dtype(self.dtype)
        x, moved = _layer(
            x.astype(jnp.float32), weights, running.value, kept, self.train, batch_axes(), dtype
        )
        if self.train and not self.is_initializing():
            running.value = moved
        return x
