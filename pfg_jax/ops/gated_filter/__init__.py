"""The gated 3x3 depthwise filter of PFGNet's channel mixer (equation 11)."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from pfg_jax.ops.gated_filter import xla
from pfg_jax.ops.kernels import Implementation, call_fused_op, select_kernel
from pfg_jax.ops.planar import Planar, find_size_violation, pointwise


def apply_gated_filter(
    x: Planar,
    matrices: tuple[Float[Array, "hidden C"], Float[Array, "hidden C"]],
    biases: tuple[Float[Array, " hidden"], Float[Array, " hidden"]],
    taps: Float[Array, "3 3 hidden"],
    *,
    implementation: Implementation,
) -> Float[Array, "hidden H N W"]:
    """Returns silu(gate) * depthwise(value, taps), where gate and value are two 1x1 convolutions of `x`."""
    reason = find_size_violation((2 * taps.shape[2], *x.shape[1:]))
    if not select_kernel("gated_filter", implementation, reason):
        # Separate products spare XLA a copy of each half.
        gate, value = (pointwise(x, matrix) for matrix in matrices)
        return xla.gate_and_filter(gate, value, biases, taps)
    projections = pointwise(x, jnp.concatenate([matrix.astype(x.dtype) for matrix in matrices]))
    return call_fused_op(
        "gated_filter", projections, biases, taps, implementation=implementation, unsupported_reason=None
    )
