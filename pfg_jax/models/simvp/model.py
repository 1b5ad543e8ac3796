"""SimVP (its second version, with gated attention) and TAU, as OpenSTL has them."""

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
from pfg_jax.models.simvp.layer import Attention, Layer
from pfg_jax.ops.kernels import Implementation
from pfg_jax.ops.planar import Images


class SimVP(nn.Module):
    """Maps T frames to the next T. The defaults are the Moving MNIST model.

    Attributes:
        width: Channels per frame in the encoder and decoder.
        stages: Encoder stages; every second one halves the frame.
        hidden: The translator's channels.
        depth: The translator's layers, at least 2.
        drop_path: The last layer's rate. The first's is 0.01 even if this is 0; None turns DropPath off.
        residual: Forecast the change from the last frame.
        target_channels: The channels to forecast, if not all.
        remat: Compute activations again in the backward pass instead of storing them.
        dtype: "float32" or "bfloat16"; None is bfloat16 on an accelerator.
        implementation: "auto", "xla" or "triton".
    """

    attention: ClassVar[Attention] = "gated"
    pools_over_frame: ClassVar[bool] = True
    mixed_precision: ClassVar[bool] = True

    width: int = 64
    stages: int = 4
    hidden: int = 512
    depth: int = 8
    drop_path: float | None = 0.0
    residual: bool = False
    target_channels: tuple[int, ...] | None = None
    remat: bool = False
    dtype: DTypeLike | None = None
    implementation: Implementation = "auto"

    def __post_init__(self) -> None:
        check_settings(self)
        if self.depth < 2 or self.hidden < 1:
            raise InputError(f"depth must be at least 2 and hidden 1, not {self.depth} and {self.hidden}")
        super().__post_init__()

    @nn.compact
    def __call__(
        self, past: Video, keys: Array | None = None, *, train: bool = False
    ) -> Float[Array, "B T H W targets"]:
        """`train` normalises by the batch's own statistics, and moves those in `batch_stats`."""
        keys = clip_keys(self, keys, len(past), train)

        def translate(z: Images) -> Images:
            layer, widths = nn.remat(Layer) if self.remat else Layer, [self.hidden] * (self.depth - 1)
            for i, (features, rate) in enumerate(zip([*widths, z.shape[-1]], self.drop_rates(), strict=True)):
                z = layer(self.attention, features, rate, train, self.dtype, name=f"layer_{i}")(
                    z, keys_for(keys, i)
                )
            return z

        return through_autoencoder(self, past, translate)

    @nn.nowrap
    def drop_rates(self) -> list[float]:
        return (
            [0.0] * self.depth
            if self.drop_path is None
            else np.linspace(0.01, self.drop_path, self.depth).tolist()
        )


class TAU(SimVP):
    """SimVP with the temporal attention unit, and the same fields. It is trained with the loss "tau"."""

    attention: ClassVar[Attention] = "temporal"
