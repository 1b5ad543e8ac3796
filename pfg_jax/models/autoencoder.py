"""The encoder and decoder that treat each frame alone, round a translator that mixes the frames."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
from jax import Array
from jaxtyping import Float

from pfg_jax.errors import InputError
from pfg_jax.models.layers import Conv, Video, pack_frames, pad_to_multiple, select_channels, unpack_frames
from pfg_jax.models.weights import Weight, Weights, constant, declare, norm_weights
from pfg_jax.ops.backend import check_dtype, compute_dtype
from pfg_jax.ops.conv import conv2d, copies_first
from pfg_jax.ops.kernels import Implementation, check_implementation
from pfg_jax.ops.norm_silu import norm_silu
from pfg_jax.ops.planar import Features, Images


def check_settings(model: Any) -> None:
    """Of the fields that every model built on the autoencoder has."""
    for name in ("width", "stages"):
        if getattr(model, name) < 2 or getattr(model, name) % 2:
            raise InputError(f"{name} must be even and positive, not {getattr(model, name)}")
    if not 0 <= (model.drop_path or 0) < 1:
        raise InputError(f"drop_path must be at least 0 and below 1, not {model.drop_path}")
    check_implementation(model.implementation)
    check_dtype(model.dtype)


@partial(jax.jit, static_argnames=("stride", "upsample", "implementation"))
def _stage(
    x: Images,
    skip: Features | None,
    weights: Weights,
    stride: int,
    upsample: bool,
    implementation: Implementation,
) -> Features:
    kernel, conv_bias = weights["kernel"], weights["conv_bias"]
    if upsample:
        kernel, conv_bias = copies_first(kernel), copies_first(conv_bias)
    y = conv2d(x, kernel, stride)
    return norm_silu(y, conv_bias, weights["scale"], weights["bias"], skip, implementation=implementation)


class Stage(nn.Module):
    """A 3x3 convolution, GroupNorm and SiLU. `skip` is added to the result."""

    width: int
    stride: int = 1
    upsample: bool = False
    implementation: Implementation = "auto"

    @nn.compact
    def __call__(self, x: Images, skip: Features | None = None) -> Features:
        outputs = self.width * (4 if self.upsample else 1)
        kernel = Weight(nn.initializers.normal(0.02), (3, 3, x.shape[-1], outputs))
        table = {"kernel": kernel, "conv_bias": constant(0, outputs), **norm_weights(self.width)}
        return _stage(x, skip, declare(self, table), self.stride, self.upsample, self.implementation)


def through_autoencoder(
    model: Any, past: Video, translate: Callable[[Images], Images]
) -> Float[Array, "B T H W targets"]:
    """The next T frames after T, for a model's compact method. `translate` sees T x width channels."""
    dtype = compute_dtype(model.dtype)
    stage = partial(
        nn.remat(Stage) if model.remat else Stage, model.width, implementation=model.implementation
    )
    padded = pad_to_multiple(past, 2 ** (model.stages // 2))
    batch, frames, height, width, _ = past.shape

    x = skip = stage(name="encoder_0")(padded.reshape(-1, *padded.shape[2:]).astype(dtype))
    for i in range(1, model.stages):
        x = stage(stride=1 + i % 2, name=f"encoder_{i}")(x)

    x = unpack_frames(translate(pack_frames(x, frames)).astype(dtype), frames)

    for i in range(model.stages):
        # The last stage's input includes the skip connection.
        x = stage(upsample=i % 2 == 0, name=f"decoder_{i}")(x, skip if i == model.stages - 2 else None)

    last = select_channels(past[:, -1:], model.target_channels)
    start = nn.initializers.zeros if model.residual else None
    x = Conv(last.shape[-1], 1, to_float32=True, kernel_init=start, bias_init=start, name="readout")(x)
    future = x.reshape(batch, frames, *x.shape[1:])[:, :, :height, :width]
    return future + last if model.residual else future
