"""Layers that both models use, and that drop into any channels-last network."""

import math
from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.nn.initializers import Initializer
from jaxtyping import Float

from pfg_jax.models.weights import Weight, Weights, declare, uniform_by_fan_in
from pfg_jax.ops.conv import conv2d_of_joined, conv2d_to_float32, pixel_shuffled
from pfg_jax.ops.planar import Features, Images
from pfg_jax.ops.separable import separable_conv

Video = Float[Array, "B T H W C"]


def pad_to_multiple(video: Video, multiple: int) -> Float[Array, "B T h w C"]:
    """Repeats the bottom and right edges."""
    if video.ndim != 5:
        raise ValueError(f"video must have shape [batch, time, height, width, channels], not {video.shape}")
    below, right = (-side % multiple for side in video.shape[2:4])
    return jnp.pad(video, ((0, 0), (0, 0), (0, below), (0, right), (0, 0)), mode="edge")


def pack_frames(x: Images, frames: int) -> Float[Array, "N//{frames} H W {frames}*C"]:
    return lax.collapse(jnp.moveaxis(x.reshape(-1, frames, *x.shape[1:]), 1, 3), 3)


def unpack_frames(x: Images, frames: int) -> Float[Array, "N*{frames} H W C//{frames}"]:
    return lax.collapse(jnp.moveaxis(x.reshape(*x.shape[:3], frames, -1), 3, 1), 0, 2)


def select_channels(x: Array, channels: tuple[int, ...] | None) -> Array:
    return x if channels is None else x[..., list(channels)]


@partial(jax.jit, static_argnames=("stride", "upsample", "to_float32"))
def _conv(
    parts: Sequence[Float[Array, "N H W _"]], weights: Weights, stride: int, upsample: bool, to_float32: bool
) -> Features:
    def convolve(kernel: Array, bias: Array) -> Array:
        if to_float32:
            return conv2d_to_float32(jnp.concatenate(parts, -1), kernel) + bias
        return conv2d_of_joined(parts, kernel, bias, stride)

    return pixel_shuffled(convolve, **weights) if upsample else convolve(**weights)


class Conv(nn.Module):
    """A square convolution with PyTorch's padding and initial values, computed in the input's type.

    Several inputs count as one, with their channels side by side.
    """

    features: int
    size: int = 3
    stride: int = 1
    upsample: bool = False  # Pixel-shuffle the result to twice the size and a quarter of the features.
    to_float32: bool = False  # For a model's last layer. Only at stride 1.
    kernel_init: Initializer | None = None
    bias_init: Initializer | None = None

    @nn.compact
    def __call__(self, *parts: Float[Array, "N H W _"]) -> Features:
        shape = (self.size, self.size, sum(part.shape[-1] for part in parts), self.features)
        default = uniform_by_fan_in(math.prod(shape[:3]))
        kernel, bias = (
            Weight(self.kernel_init or default, shape),
            Weight(self.bias_init or default, shape[3:]),
        )
        weights = declare(self, {"kernel": kernel, "bias": bias})
        return _conv(parts, weights, self.stride, self.upsample, self.to_float32)


class SeparableConv(nn.Module):
    """A depthwise 1 x k convolution, then a k x 1 one, without bias, computed in the input's type."""

    kernel_size: int
    kernel_init: Initializer | None = None

    @nn.compact
    def __call__(self, x: Images) -> Images:
        initialise = self.kernel_init or uniform_by_fan_in(self.kernel_size)
        shape = (self.kernel_size, x.shape[-1])
        return separable_conv(
            x, self.param("horizontal", initialise, shape), self.param("vertical", initialise, shape)
        )
