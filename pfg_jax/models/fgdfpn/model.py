"""FG-DFPN (section III). No code was released and the paper gives no widths: this is a reconstruction.

Flows and offsets are (y, x), in pixels, and float32: bfloat16 has no fractions above 128.
"""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Float

from pfg_jax.errors import InputError
from pfg_jax.models.fgdfpn.parts import (
    FeatureExtractor,
    FlowEstimator,
    Fusion,
    OffsetPredictor,
    Reconstructor,
)
from pfg_jax.models.layers import (
    Video,
    pack_frames,
    pad_to_multiple,
    select_channels,
    unpack_frames,
)
from pfg_jax.ops.backend import check_dtype, compute_dtype
from pfg_jax.ops.deform_fusion.layout import OffsetHead
from pfg_jax.ops.deform_fusion.xla import decode_head
from pfg_jax.ops.kernels import Implementation, check_implementation
from pfg_jax.ops.planar import Images
from pfg_jax.ops.warp import warp

TAPS = 9
Flow = Float[Array, "B H W pairs"]  # To each frame in turn.


def flow_at_level(flow: Images, level: int) -> Float[Array, "N H//2**{level} W//2**{level} C"]:
    """A bilinear resize without antialiasing: the mean of the four pixels round each centre."""
    if level == 0:
        return flow
    stride = 2**level
    near = (stride // 2 - 1, stride // 2)
    return sum(flow[:, i::stride, j::stride] for i in near for j in near) / jnp.float32(4 * stride)


class FGDFPN(nn.Module):
    """Maps `frames` frames in -1..1 to the next one. The defaults have the paper's 45.8 M parameters.

    Tuples other than `flow_widths` have one entry per level, finest first.
    """

    pools_over_frame: ClassVar[bool] = False
    mixed_precision: ClassVar[bool] = True

    frames: int = 4
    channels: int = 1
    flow_widths: tuple[int, ...] = (64, 128, 256, 256)
    flow_blocks: int = 2
    feature_widths: tuple[int, ...] = (64, 96, 128)
    offset_widths: tuple[int, ...] = (128, 192, 224)
    head_widths: tuple[int, ...] = (64, 128, 192)
    magnitudes: tuple[float, ...] = (40.0, 20.0, 10.0)
    blocks: int = 3
    groups: int = 8  # Per frame, of both offsets and weights.
    flow_guidance: bool = True
    mask: bool = True
    warp_features: bool = True
    residual: bool = False  # Add the output to the flow-warped last frame. Not in the paper.
    target_channels: tuple[int, ...] | None = None
    implementation: Implementation = "auto"
    remat: bool = False
    dtype: DTypeLike | None = None

    def __post_init__(self) -> None:
        per_level = (self.feature_widths, self.offset_widths, self.head_widths, self.magnitudes)
        if len({len(values) for values in per_level}) > 1 or not self.feature_widths or not self.flow_widths:
            raise InputError(
                "feature_widths, offset_widths, head_widths and magnitudes need one entry a level"
            )
        if self.groups < 1 or any(width % self.groups for width in self.feature_widths):
            raise InputError(f"groups, {self.groups}, must divide feature_widths {self.feature_widths}")
        check_implementation(self.implementation)
        check_dtype(self.dtype)
        super().__post_init__()

    @nn.compact
    def __call__(
        self, past: Video, keys: Array | None = None, *, train: bool = False
    ) -> Float[Array, "B 1 H W targets"]:
        """It is the same in training. Taking `keys` says that it needs no `vmap` to keep clips apart."""
        padded = pad_to_multiple(past, 2 ** max(len(self.flow_widths), len(self.feature_widths)))
        if (past.shape[1], past.shape[4]) != (self.frames, self.channels):
            raise ValueError(f"need {self.frames} frames of {self.channels} channel(s), not {past.shape}")
        frames = lax.collapse(padded, 0, 2).astype(compute_dtype(self.dtype))

        flow = self.estimate_flow(frames)
        features = FeatureExtractor(self.blocks, self.remat, self.feature_widths, name="features")(frames)
        flows = [flow_at_level(flow, level) for level in range(len(features))]
        contexts = [self.context(*pair) for pair in zip(features, flows, strict=True)]

        outputs = (3 if self.mask else 2) * self.frames * self.groups * TAPS
        widths = (self.offset_widths, self.head_widths)
        raw = OffsetPredictor(self.blocks, self.remat, *widths, outputs, name="offset_predictor")(contexts)
        fused = [self.fuse(level, *each) for level, each in enumerate(zip(features, flows, raw, strict=True))]

        last = select_channels(padded[:, -1], self.target_channels).astype(jnp.float32)
        frame = Reconstructor(self.blocks, self.remat, last.shape[-1], self.residual, name="reconstruct")(
            fused
        )
        if self.residual:
            frame += warp(last, flow[..., -2:], implementation=self.implementation)
        return frame[:, None, : past.shape[2], : past.shape[3]]

    @nn.nowrap
    def estimate_flow(self, frames: Images) -> Float[Array, "B H W 2*{self.frames}"]:
        stacked = pack_frames(frames, self.frames)
        if self.flow_guidance or self.warp_features or self.residual:
            flow = FlowEstimator(self.flow_blocks, self.remat, self.flow_widths, self.frames, name="flow")(
                stacked
            )
        else:
            flow = jnp.zeros((*stacked.shape[:3], 2 * self.frames))
        self.sow("intermediates", "flows", flow.reshape(*flow.shape[:3], self.frames, 2))
        return flow

    @nn.nowrap
    def context(self, features: Images, flow: Flow) -> Float[Array, "B H W context"]:
        """Section III-B: every frame's features, then their warps."""
        if not self.warp_features:
            return pack_frames(features, self.frames)
        warped = warp(features, unpack_frames(flow, self.frames), implementation=self.implementation)
        # One copy, where packing each and joining the two would be three.
        by_frame = (maps[frame :: self.frames] for maps in (features, warped) for frame in range(self.frames))
        return jnp.concatenate(list(by_frame), -1)

    @nn.nowrap
    def fuse(
        self, level: int, features: Images, flow: Flow, raw: Float[Array, "B H W raw"]
    ) -> Float[Array, "B H W fused"]:
        """Section III-D: bounds the offsets, adds the flow, and fuses the unwarped features."""
        head = OffsetHead(self.magnitudes[level], self.mask)
        guide = flow if self.flow_guidance else None
        offsets, mask = decode_head(raw, guide, head)  # The fusion decodes `raw` itself; these are for logs.
        if self.is_mutable_collection("intermediates"):
            shape = (*raw.shape[:3], self.frames, self.groups, TAPS)
            self.sow("intermediates", "offsets", offsets.reshape(*shape, 2))
            if mask is not None:
                self.sow("intermediates", "masks", mask.reshape(shape))
        if not self.is_initializing():  # Runaway offsets are how this family of models fails.
            self.sow("monitored", f"offset_size_{level + 1}", jnp.abs(offsets).mean((1, 2, 3)))

        groups = self.frames * self.groups
        # One frame's width, rounded up for frame counts that do not divide it.
        width = features.shape[-1] + -features.shape[-1] % groups
        fusion = Fusion(width, groups, head, self.implementation, name=f"fuse_{level + 1}")
        return fusion(pack_frames(features, self.frames), raw, guide)
