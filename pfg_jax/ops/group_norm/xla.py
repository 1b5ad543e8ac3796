"""GroupNorm of a residual path in plain XLA, for every device."""

from jax import Array
from jax.typing import DTypeLike

from pfg_jax.ops.norms import group_norm_planar
from pfg_jax.ops.planar import Planar


def compute(x: Planar, scale: Array, bias: Array, *, groups: int, dtype: DTypeLike) -> tuple[Planar, Planar]:
    return x, group_norm_planar(x, scale, bias, groups).astype(dtype)
