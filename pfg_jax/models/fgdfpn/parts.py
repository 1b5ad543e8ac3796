"""The sub-networks of FG-DFPN. There are no norms, and only residual blocks have activations."""

import math

import flax.linen as nn
from jax import Array
from jaxtyping import Float

from pfg_jax.models.layers import Conv
from pfg_jax.models.weights import Weight, declare, uniform_by_fan_in
from pfg_jax.ops.activations import relu
from pfg_jax.ops.deform_fusion import apply_deform_fusion
from pfg_jax.ops.deform_fusion.layout import Geometry, OffsetHead
from pfg_jax.ops.kernels import Implementation
from pfg_jax.ops.planar import Features, Images

Level = Float[Array, "N _ _ _"]  # Each level has its own size and width.


class Branch(nn.Module):
    @nn.compact
    def __call__(self, x: Images) -> Images:
        width = x.shape[-1]
        x = relu(Conv(width, 1, name="input")(x))
        x = relu(Conv(width, 3, name="spatial")(x))
        return Conv(width, 1, name="output")(x)


class Part(nn.Module):
    """A sub-network: convolutions, each followed by `blocks` residual blocks."""

    blocks: int
    remat: bool

    @nn.nowrap
    def residual(self, name: str, x: Images) -> Images:
        for i in range(self.blocks):
            x += (nn.remat(Branch) if self.remat else Branch)(name=f"{name}_block_{i}")(x)
        return x

    @nn.nowrap
    def stage(self, name: str, inputs: list[Array], width: int, size: int, stride: int = 1) -> Features:
        return self.residual(name, Conv(width, size, stride, name=name)(*inputs))

    @nn.nowrap
    def up(self, name: str, x: Images, width: int, to_float32: bool = False) -> Features:
        return Conv(4 * width, upsample=True, to_float32=to_float32, name=name)(x)


class FlowEstimator(Part):
    """Section III-A: a U-Net from the stacked frames to a float32 flow for each."""

    widths: tuple[int, ...]
    frames: int

    @nn.compact
    def __call__(self, x: Images) -> Float[Array, "N H W 2*{self.frames}"]:
        skips = []
        for level, width in enumerate(self.widths):
            x = self.stage(f"down_{level}", [x], width, 3, stride=2)
            skips.append(x)
        x = self.residual("bottom", x)
        for level in reversed(range(len(skips) - 1)):
            width = self.widths[level]
            x = self.stage(f"merge_{level}", [self.up(f"up_{level}", x, width), skips[level]], width, 1)
        return self.up("output", x, 2 * self.frames, to_float32=True)


class FeatureExtractor(Part):
    """Section III-B: one frame's features at each level, finest first."""

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, x: Images) -> list[Level]:
        levels = []
        for level, width in enumerate(self.widths):
            x = self.stage(f"down_{level}", [x], width, 3, stride=2 if level else 1)
            levels.append(x)
        return levels


class OffsetPredictor(Part):
    """Section III-C: raw offsets and masks at each level, zero at first."""

    down_widths: tuple[int, ...]
    head_widths: tuple[int, ...]
    outputs: int

    @nn.compact
    def __call__(self, contexts: list[Level]) -> list[Level]:
        below: list[Level] = []
        for level, (context, width) in enumerate(zip(contexts, self.down_widths, strict=True)):
            below = [self.stage(f"down_{level}", [*below, context], width, 5, stride=2)]
        y, zeros = self.residual("bottom", below[0]), nn.initializers.zeros
        heads: list[Level] = []
        for level in reversed(range(len(contexts))):
            width = self.head_widths[level]
            inputs = [self.up(f"up_{level}", y, width), contexts[level]]
            output = Conv(self.outputs, kernel_init=zeros, bias_init=zeros, name=f"output_{level}")
            heads.insert(0, output(self.stage(f"head_{level}", inputs, width, 3)))
            if level:
                y = self.stage(f"merge_{level}", inputs, width, 1)
        return heads


class Fusion(nn.Module):
    """Section III-D: a 3x3 deformable convolution whose groups each have their own offsets and weights."""

    width: int
    groups: int
    head: OffsetHead
    implementation: Implementation

    @nn.compact
    def __call__(self, x: Images, raw: Level, flow: Level | None) -> Features:
        shape = (3, 3, x.shape[3] // self.groups, self.width)
        initializer = uniform_by_fan_in(math.prod(shape[:3]))
        weights = declare(
            self, {"kernel": Weight(initializer, shape), "bias": Weight(initializer, shape[3:])}
        )
        return apply_deform_fusion(
            x,
            **weights,
            offsets=raw,
            flow=flow,
            geometry=Geometry(),
            head=self.head,
            implementation=self.implementation,
        )


class Reconstructor(Part):
    """Section III-E: from the fused features of every level to a float32 frame."""

    channels: int
    start_at_zero: bool

    @nn.compact
    def __call__(self, fused: list[Level]) -> Features:
        x = self.residual("bottom", fused[-1])
        for level in reversed(range(len(fused) - 1)):
            inputs = [fused[level], self.up(f"up_{level}", x, x.shape[-1])]
            x = self.stage(f"merge_{level}", inputs, fused[level].shape[-1], 1)
        start = nn.initializers.zeros if self.start_at_zero else None
        return Conv(self.channels, to_float32=True, kernel_init=start, bias_init=start, name="output")(x)
