"""PFGNet's frequency cues (equation 4): fixed 3x3 filters, averaged over channels."""

from jax import Array
from jaxtyping import Float

from pfg_jax.ops.cues.xla import CUES
from pfg_jax.ops.kernels import Implementation, call_fused_op
from pfg_jax.ops.planar import Planar, find_size_violation

CUE_NAMES = tuple(CUES)


def frequency_cues(
    x: Planar, names: tuple[str, ...], *, implementation: Implementation
) -> Float[Array, "cues H N W"]:
    """The named cues, in float32."""
    reason = find_size_violation(x.shape)
    return call_fused_op("cues", x, names=names, implementation=implementation, unsupported_reason=reason)
