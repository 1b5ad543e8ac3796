"""PFGNet (section 3.1): encoder, translator and decoder, as its authors released it."""

from functools import partial
from typing import ClassVar

import flax.linen as nn
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from pfg_jax.errors import InputError
from pfg_jax.models.autoencoder import check_settings, through_autoencoder
from pfg_jax.models.drop_path import clip_keys, keys_for
from pfg_jax.models.layers import Video
from pfg_jax.models.pfgnet.block import PFGBlock
from pfg_jax.models.pfgnet.gating import Gating
from pfg_jax.models.pfgnet.msinit import MSInit
from pfg_jax.ops.kernels import Implementation
from pfg_jax.ops.planar import Images


class PFGNet(nn.Module):
    """Maps T frames to the next T. The defaults are the paper's Moving MNIST model."""

    pools_over_frame: ClassVar[bool] = True  # So it is right only at the frame size that it trained on.
    mixed_precision: ClassVar[bool] = True

    width: int = 64  # Channels per frame; the translator has T times as many.
    stages: int = 4  # N_s: every second one halves the frame.
    depth: int = 8  # N_t: the number of PFG blocks.
    drop_path: float = 0.0
    layer_scale: float = 1e-6
    msinit: bool = True
    gating: Gating = Gating()
    residual: bool = False  # Forecast the change from the last frame. Not in the paper.
    target_channels: tuple[int, ...] | None = None
    remat: bool = False
    dtype: DTypeLike | None = None
    implementation: Implementation = "auto"

    def __post_init__(self) -> None:
        check_settings(self)
        if self.depth < 0:
            raise InputError(f"depth must not be negative, not {self.depth}")
        super().__post_init__()

    @nn.compact
    def __call__(
        self, past: Video, keys: Array | None = None, *, train: bool = False
    ) -> Float[Array, "B T H W targets"]:
        """DropPath draws from `keys`, one for each clip, or else in training from the dropout stream."""
        keys = clip_keys(self, keys, len(past), train)
        return through_autoencoder(self, past, partial(self.translate, keys=keys))

    @nn.nowrap
    def translate(self, z: Images, keys: Array | None) -> Images:
        if self.msinit:
            msinit = nn.remat(MSInit) if self.remat else MSInit
            z = msinit(dtype=self.dtype, implementation=self.implementation, name="msinit")(z)
        block = nn.remat(PFGBlock) if self.remat else PFGBlock
        for i, rate in enumerate(self.drop_rates()):
            settings = self.gating, rate, self.layer_scale, self.dtype, self.implementation
            z = block(*settings, name=f"block_{i}")(z, keys_for(keys, i))
        return z

    @nn.nowrap
    def drop_rates(self) -> list[float]:
        """DropPath rises linearly from 0.01 in the first block."""
        first = 0.01 if self.drop_path and self.depth > 1 else self.drop_path
        return np.linspace(first, self.drop_path, self.depth).tolist()
