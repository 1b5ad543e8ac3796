"""A convolution's bias, GroupNorm, SiLU and pixel shuffle as one op."""

from jax import Array
from jaxtyping import Float

from pfg_jax.ops.kernels import Implementation, call_fused_op
from pfg_jax.ops.planar import find_size_violation

MAX_KERNEL_CHANNELS = 1024  # A program holds all channels of a pixel.


def norm_silu(
    x: Float[Array, "N H W channels"],
    input_bias: Float[Array, " channels"],
    scale: Float[Array, " C"],
    bias: Float[Array, " C"],
    skip: Float[Array, "N h w C"] | None = None,
    *,
    implementation: Implementation,
) -> Float[Array, "N h w C"]:
    """Returns silu(GroupNorm(x + input_bias)) + skip with two groups, in the dtype of `x`.

    If `x` has 4C channels, ordered as `conv.copies_first` does, they are pixel-shuffled to twice the size.
    """
    reason = find_size_violation(x.shape[1:])
    if x.shape[3] > MAX_KERNEL_CHANNELS:
        reason = f"{x.shape[3]} channels exceed {MAX_KERNEL_CHANNELS}"
    weights = (input_bias, scale, bias)
    return call_fused_op(
        "norm_silu", x, weights, skip, implementation=implementation, unsupported_reason=reason
    )
