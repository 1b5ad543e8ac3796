"""GroupNorm at the start of a residual path, in the planar layout."""

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from pfg_jax.ops.kernels import Implementation, call_fused_op
from pfg_jax.ops.norms import count_groups
from pfg_jax.ops.planar import Planar, find_plane_violation


def normalize_residual(
    x: Planar,
    scale: Float[Array, " C"],
    bias: Float[Array, " C"],
    *,
    max_groups: int,
    dtype: DTypeLike,
    implementation: Implementation,
) -> tuple[Planar, Planar]:
    """Returns `x` in float32, and its GroupNorm in `dtype`.

    If the residual sum uses the returned `x`, the kernel adds both gradients without an extra pass.
    """
    return call_fused_op(
        "group_norm",
        x.astype(jnp.float32),
        scale,
        bias,
        groups=count_groups(len(x), max_groups),
        dtype=dtype,
        implementation=implementation,
        unsupported_reason=find_plane_violation(x),
    )
