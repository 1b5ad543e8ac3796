"""Deformable convolution as a Flax layer."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from flax.linen.dtypes import promote_dtype
from jax import Array, lax
from jax.nn.initializers import Initializer
from jax.typing import DTypeLike

from pfg_jax.ops.deform import Pair, as_pair, deform_conv2d
from pfg_jax.ops.kernels import Implementation
from pfg_jax.ops.planar import Features, Images


class DeformConv(nn.Module):
    """Has `nn.Conv`'s fields and parameters, and equals it at zero offsets.

    Given no offsets it predicts its own with a convolution that starts at zero.
    """

    features: int
    kernel_size: int | Sequence[int] = (3, 3)
    strides: int | Sequence[int] | None = 1
    padding: str | int | Sequence[int | Pair] = "SAME"
    kernel_dilation: int | Sequence[int] | None = 1
    feature_group_count: int = 1
    offset_groups: int = 1
    use_bias: bool = True
    dtype: DTypeLike | None = None
    param_dtype: DTypeLike = jnp.float32
    kernel_init: Initializer = nn.linear.default_kernel_init
    bias_init: Initializer = nn.initializers.zeros
    implementation: Implementation = "auto"

    @nn.compact
    def __call__(self, x: Images, offsets: Array | None = None, mask: Array | None = None) -> Features:
        size, strides, dilation = (
            as_pair(self.kernel_size),
            as_pair(self.strides or 1),
            as_pair(self.kernel_dilation or 1),
        )
        if x.ndim != 4 or x.shape[3] % self.feature_group_count:
            raise ValueError(f"x must be [N,H,W,C] in {self.feature_group_count} groups, not {x.shape}")
        shape = (*size, x.shape[3] // self.feature_group_count, self.features)
        kernel = self.param("kernel", self.kernel_init, shape, self.param_dtype)
        bias = self.param("bias", self.bias_init, shape[3:], self.param_dtype) if self.use_bias else None
        x, kernel, bias = promote_dtype(x, kernel, bias, dtype=self.dtype)

        margins, channels = self.margins(x), 2 * size[0] * size[1] * self.offset_groups
        if offsets is None:
            predictor = nn.Conv(
                channels,
                size,
                strides,
                margins,
                kernel_dilation=dilation,
                dtype=jnp.float32,
                kernel_init=nn.initializers.zeros,
                name="offsets",
            )
            offsets = predictor(x)
        elif offsets.shape[-1] != channels:
            raise ValueError(f"offset_groups={self.offset_groups} needs {channels} offsets: {offsets.shape}")
        # The operator pads both sides alike; whatever one side has beyond that is added here.
        padding = min(margins[0]), min(margins[1])
        extra = [(before - min(before, after), after - min(before, after)) for before, after in margins]
        x = jnp.pad(x, [(0, 0), *extra, (0, 0)])
        return deform_conv2d(
            x, offsets, kernel, mask, bias, strides, padding, dilation, implementation=self.implementation
        )

    @nn.nowrap
    def margins(self, x: Images) -> Sequence[Pair]:
        """The zeros before and after each of the two axes."""
        if isinstance(self.padding, str):
            pairs = zip(as_pair(self.kernel_size), as_pair(self.kernel_dilation or 1), strict=True)
            extent = [(taps - 1) * spacing + 1 for taps, spacing in pairs]
            return lax.padtype_to_pads(x.shape[1:3], extent, as_pair(self.strides or 1), self.padding)
        per_axis = [self.padding] * 2 if isinstance(self.padding, int) else self.padding
        return [(side, side) if isinstance(side, int) else side for side in per_axis]
