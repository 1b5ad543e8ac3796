"""Backward warping by a flow field."""

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from pfg_jax.ops.kernels import Implementation
from pfg_jax.ops.planar import Images
from pfg_jax.ops.sampling import sample_and_sum


def _clamp(position: Array, side: int) -> Array:
    """Keeps a position in the frame. On the edge itself its gradient is zero, as in `grid_sample`."""
    inside = (position > 0) & (position < side - 1)
    return jnp.where(inside, position, lax.stop_gradient(jnp.clip(position, 0, side - 1)))


def warp(x: Images, flow: Float[Array, "N H W 2"], *, implementation: Implementation = "auto") -> Images:
    """Samples `x` bilinearly at p + flow(p), repeating the edge pixels.

    Args:
        x: The images.
        flow: (y, x), in pixels.
        implementation: "auto", "xla" or "triton".
    """
    if x.ndim != 4 or flow.shape != (*x.shape[:3], 2) or not jnp.issubdtype(x.dtype, jnp.floating):
        raise ValueError(f"need floats [N,H,W,C] and a flow [N,H,W,2], not {x.dtype} {x.shape}, {flow.shape}")
    batch, height, width, _ = x.shape
    if not batch:
        return jnp.asarray(x)
    flow = flow.astype(jnp.float32)
    rows = _clamp(flow[..., 0] + jnp.arange(height)[:, None], height).reshape(batch, 1, -1)
    columns = _clamp(flow[..., 1] + jnp.arange(width), width).reshape(batch, 1, -1)
    weights = jnp.ones_like(rows)
    sampled = sample_and_sum(x[:, None], rows, columns, weights, implementation=implementation, dtype=x.dtype)
    return sampled.reshape(x.shape)
