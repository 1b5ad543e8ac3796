"""Several depthwise filters of one input, each a separable kernel plus a small square one.

These are PFGNet's peripheral responses (equations 7 and 8) and MSInit's branches (equation 2).
"""

from collections.abc import Sequence

import jax.numpy as jnp

from pfg_jax.ops.filter_bank.xla import Filter
from pfg_jax.ops.kernels import Implementation, call_fused_op
from pfg_jax.ops.planar import Planar, find_size_violation

# The banded matrices of one side must fit in registers and shared memory.
MAX_BFLOAT16_SIDE = 64
MAX_FLOAT32_SIDE = 16
MAX_FILTER_SIZE = 63


def _find_violation(x: Planar, filters: Sequence[Filter]) -> str | None:
    if violation := find_size_violation((len(filters), *x.shape)):
        return violation
    height, width = x.shape[1::2]
    max_side = MAX_BFLOAT16_SIDE if x.dtype == jnp.bfloat16 else MAX_FLOAT32_SIDE
    if max(height, width) > max_side:
        return f"a {height}x{width} plane of {x.dtype} has a side over {max_side}"
    if any(len(each.vertical) > MAX_FILTER_SIZE for each in filters):
        return f"a scale exceeds {MAX_FILTER_SIZE}"
    if any(len(each.horizontal) != 1 or len(each.center) != 3 for each in filters):
        return "it needs thickness=1 and center_size=3"
    return None


def apply_filter_bank(
    x: Planar, filters: Sequence[Filter], *, implementation: Implementation
) -> list[Planar]:
    """Returns the response to each filter, in the dtype of `x`."""
    reason = _find_violation(x, filters)
    return call_fused_op(
        "filter_bank", x, list(filters), implementation=implementation, unsupported_reason=reason
    )
